//! `hunt record`

use std::ffi::OsString;
use std::fs;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::ValueHint;
use hunt_recorder::{MaxSize, Options, Recorded, Rescue, Routine, Snapshots, Timing};
use hunt_replayer::{Comparison, Recording};
use hunt_report::words::counted;

use crate::live::Live;
use crate::output::say;
use crate::reading::Reading;
use crate::{progress, status};

const EXAMPLES: &str = "\
Examples:
  hunt record ./app in.txt                      Writes app.<pid>.hunt
  hunt record -o crash.hunt -- ./app --fast     Names the trace
  hunt record --error-exitcode 99 make check    Fails a CI job on any finding
  hunt record --until-failure=100 ./app         Catches a rare crash
  hunt record --live ./server                   Prints findings as they come
  hunt record --allocator alloc:pool_get,size=2 --allocator free:pool_put,pointer=2 ./app

The exit status is the program's, or 128 + N after signal N. It is 125 when hunt itself fails,
126 when the program cannot be run, and 127 when it is not found.";

/// Run a program and record its allocations, frees and heap writes
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("on_failure").args(["error_exitcode", "until_failure"]).multiple(true))]
#[command(after_help = EXAMPLES, override_usage = "hunt record [OPTIONS] [--] <PROGRAM> [ARG]...")]
pub struct Arguments {
    /// Where to write the trace [default: <program>.<pid>.hunt]
    #[arg(short, long, value_name = "TRACE")]
    pub output: Option<PathBuf>,
    /// Keep the trace within this size, such as 200M or 4G, by dropping its oldest history; or `unlimited`
    /// [default: 8G, or half of the free space if that is less]
    #[arg(long, value_name = "SIZE")]
    max_size: Option<MaxSize>,
    /// Exit with this status when there are findings
    #[arg(long, value_name = "N")]
    error_exitcode: Option<u8>,
    /// Count leaks too, for --error-exitcode and --until-failure
    #[arg(long, requires = "on_failure")]
    fail_on_leaks: bool,
    /// Pad each request and delay each free, to expose writes that land inside another block. This changes the
    /// heap's layout, so the crash may change or go away
    #[arg(long)]
    guard: bool,
    /// Also keep the writes to stacks, globals and mapped memory, such as a language runtime's own heap
    #[arg(long)]
    all_writes: bool,
    /// Check writes and frees only, which is a little faster
    #[arg(long)]
    no_reads: bool,
    /// Check the objects of the program's own pool too; once for each of its routines, as in the examples
    #[arg(long, value_name = "ROLE:FUNCTION,...")]
    allocator: Vec<Routine>,
    /// Run again until a crash or a finding, at most RUNS times, and keep that trace alone
    #[arg(long, value_name = "RUNS", require_equals = true, num_args = 0..=1, value_parser = clap::value_parser!(u64).range(1..))]
    until_failure: Option<Option<u64>>,
    /// Print each new finding while the program runs, once for each line
    #[arg(long)]
    live: bool,
    /// `hunt dap` has started this, gives the verdict itself, and must not be outlived
    #[arg(long, hide = true)]
    for_editor: bool,
    /// End the program soon after its first finding
    #[arg(long, conflicts_with = "suppressions")]
    stop_on_finding: bool,
    /// Compare the memory rebuilt from the trace with the real live blocks at each process's end
    #[arg(long)]
    verify: bool,
    /// Say how much CPU time the recorder took, and how much of that more cores could not share
    #[arg(long)]
    timing: bool,
    #[command(flatten)]
    pub reading: Reading,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

impl Arguments {
    fn minds_leaks_of(&self, recording: &Recording) -> bool {
        self.fail_on_leaks && !recording.leaks().is_empty()
    }

    fn options(&self) -> Options {
        let mut options = Options::new(self.command.clone());
        options.output.clone_from(&self.output);
        options.max_size = self.max_size.unwrap_or_default();
        options.guard = self.guard;
        options.all_writes = self.all_writes;
        options.no_reads = self.no_reads;
        options.allocators.clone_from(&self.allocator);
        options.stop_on_finding = self.stop_on_finding;
        options.verify = self.verify;
        options.hand_over_descriptors = self.until_failure.is_none();
        options
    }
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    crate::allocator::exits_with(status::RECORD_FAILED);
    let (options, suppressions) = (arguments.options(), arguments.reading.suppressions()?);
    if arguments.for_editor {
        rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    }
    let (mut runs, live) = (0, Live::default());
    loop {
        runs += 1;
        let look = arguments.live.then(|| live.look(arguments.reading.own_code(), suppressions.clone()));
        let recorded = match hunt_recorder::record_live(&options, &mut progress::show, look) {
            Ok(recorded) => recorded,
            Err(error) => {
                say(&error);
                return Ok(exit_code(error.status()));
            }
        };
        let recording = arguments.reading.open_with(&recorded.trace, suppressions.clone());
        recording.iter().filter(|_| arguments.live).for_each(|recording| live.tell_new(recording));
        let went_well = recording.as_ref().is_ok_and(|it| !has_failed(it, &recorded) && !arguments.minds_leaks_of(it));
        let Some(most_runs) = arguments.until_failure else { return conclude(&arguments, recorded, recording) };
        if !went_well || loss(&recorded, &recording).is_some() {
            say(format_args!("this was run {runs}"));
            return conclude(&arguments, recorded, recording);
        }
        fs::remove_file(&recorded.trace).with_context(|| format!("cannot remove {}", recorded.trace.display()))?;
        if recorded.interrupted || most_runs == Some(runs) {
            say(format_args!("no crash or finding in {}, so no trace was kept", counted(runs, "run")));
            return Ok(exit_code(recorded.ending.status()));
        }
    }
}

/// A process that runs unrecorded, or that hunt had to kill, leaves no crash in the trace.
fn has_failed(recording: &Recording, recorded: &Recorded) -> bool {
    recorded.has_crashed()
        || recording.crash().is_some()
        || recording.fatal_gap().is_some()
        || !recording.findings().is_empty()
}

/// Why there is no whole trace, if there is none.
fn loss(recorded: &Recorded, recording: &Result<Recording>) -> Option<String> {
    match (&recorded.rescue, &recorded.cut_short) {
        (Some(Rescue { failure: Some(why), .. }), _) => Some(format!("could not be saved: {why}")),
        (Some(Rescue { was_overwritten: true, .. }), _) => Some("lacks what was written over".to_owned()),
        (_, Some(why)) => Some(format!("could not be written to the end: {why}")),
        // hunt wrote all of it, so something else has changed the file.
        _ => recording.as_ref().ok()?.evident_flaws().first().map(|flaw| format!("was damaged during the run: {flaw}")),
    }
}

fn conclude(arguments: &Arguments, recorded: Recorded, recording: Result<Recording>) -> Result<ExitCode> {
    if recorded.stopped {
        say("killed the program after its first finding");
    }
    if arguments.timing {
        let Timing { total, ordering, storing } = recorded.timing;
        let [ordering, storing] = [ordering, storing].map(|part| 100.0 * part.div_duration_f64(total));
        let total = total.as_secs_f64();
        say(format_args!(
            "the recorder took {total:.2} s of CPU time: {ordering:.1}% to order events, {storing:.1}% to store them"
        ));
    }
    let mut name = &recorded.trace;
    if let Some(rescue) = &recorded.rescue {
        let fate = if rescue.was_overwritten { "written over" } else { "deleted or moved" };
        let outcome = match &rescue.failure {
            Some(_) => String::new(),
            None if recorded.trace == rescue.name => ", and has been put back".to_owned(),
            None => format!(", and has been saved as {}", recorded.trace.display()),
        };
        say(format_args!("{} was {fate} during the run{outcome}", rescue.name.display()));
        name = if rescue.failure.is_some() { &rescue.name } else { name };
    }
    if let (Ok(recording), false) = (&recording, arguments.for_editor) {
        if recording.crash().is_some() && io::stderr().is_terminal() {
            progress::index_blocks(recording);
        }
        // The program's status matters more than a verdict that nobody is reading.
        _ = hunt_report::write_verdict(recording, name, crate::output::palette(&io::stderr()), &mut io::stderr());
    }
    if let Some(loss) = loss(&recorded, &recording) {
        bail!("{} {loss}", name.display());
    }
    let recording = recording?;
    if let Some(snapshots) = &recorded.snapshots {
        verify(&recording, snapshots)?;
    }
    let status =
        arguments.error_exitcode.filter(|_| !recording.findings().is_empty() || arguments.minds_leaks_of(&recording));
    Ok(status.map_or(exit_code(recorded.ending.status()), ExitCode::from))
}

fn verify(recording: &Recording, snapshots: &Snapshots) -> Result<()> {
    let mut comparison = Comparison::default();
    snapshots.for_each(|snapshot| comparison.add(recording, snapshot)).context("cannot keep the memory to verify")?;
    let Comparison { matched, unknown, wrong, first_wrong, .. } = comparison;
    say(format_args!("verified the live blocks at the end: {matched} bytes matched, {unknown} unknown, {wrong} wrong"));
    match first_wrong {
        Some((address, traced, real)) => {
            bail!("the trace has {traced:#04x} at {address}, where the process had {real:#04x}")
        }
        None => Ok(()),
    }
}

fn exit_code(status: i32) -> ExitCode {
    u8::try_from(status).unwrap_or(status::RECORD_FAILED).into()
}
