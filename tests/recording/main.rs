//! A recorded program runs as it does natively, whatever it does and whatever is done to it.

mod confined;
mod faults;
mod inheritance;
mod job_control;
mod limits;
mod long_runs;
mod probes;
mod processes;
mod races;
mod relayed_signals;
