//! `hunt replay`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use hunt_replayer::{EventId, Recording};
use hunt_report::Palette;
use hunt_tui::Options;

use crate::reading::{Reading, expect_unchanged, named_or_newest, tell_damage};
use crate::status;

const EXAMPLES: &str = "\
Examples:
  hunt replay                           The newest trace of this folder, at its crash
  hunt replay app.4711.hunt --at 702    At an event that the report names

Press w to go one step back toward the cause, e for all steps, ? for all keys, and q to quit.";

/// Step backward from the crash to the write that caused it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The trace [default: the newest .hunt file of the current folder]
    trace: Option<PathBuf>,
    /// Open at this event [default: the crash, else the first finding, else the end]
    #[arg(long, value_name = "EVENT")]
    at: Option<u64>,
    #[command(flatten)]
    reading: Reading,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let recording = arguments.reading.open(&named_or_newest(arguments.trace)?)?;
    if let Some(at) = arguments.at {
        let last = recording.last_event();
        ensure!((1..=last.0).contains(&at), "there is no event {at}: the trace has events 1 to {last}");
    }
    ensure!(hunt_tui::has_terminal(), "replay needs a terminal; `hunt report` prints the verdict without one");
    show(&recording, arguments.at.map(EventId))
}

pub fn show(recording: &Recording, at: Option<EventId>) -> Result<ExitCode> {
    let colour = crate::output::palette(&std::io::stdout()) == Palette::Colour;
    let mut options = Options::default();
    (options.at, options.colour) = (at, colour);
    let signal = hunt_tui::run(recording, options)?;
    expect_unchanged(recording)?;
    tell_damage(recording);
    Ok(signal.map_or(ExitCode::SUCCESS, status::after_signal))
}
