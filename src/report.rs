//! `hunt report`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::output;
use crate::reading::{Reading, expect_unchanged, named_or_newest, tell_damage};

const EXAMPLES: &str = "\
Examples:
  hunt report                                   The newest trace of this folder
  hunt report app.4711.hunt --format json       For a script
  hunt report --own-code src                    Lead with the frames under src
  hunt report --print-suppressions >> known     Accept today's findings; use with --suppressions";

/// Say how a recorded run ended, and name its bad reads, writes and frees
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The trace [default: the newest .hunt file of the current folder]
    trace: Option<PathBuf>,
    /// The form of the report
    #[arg(long, value_enum, default_value = "text")]
    format: Format,
    /// Print a suppression rule for each finding and leak, in place of the report
    #[arg(long, conflicts_with = "format")]
    print_suppressions: bool,
    /// Show every caller in the text report
    #[arg(long)]
    whole_stacks: bool,
    #[command(flatten)]
    reading: Reading,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let recording = arguments.reading.open(&named_or_newest(arguments.trace)?)?;
    output::print(|out, palette| match arguments.format {
        _ if arguments.print_suppressions => hunt_report::write_suppressions(&recording, out),
        Format::Sarif => hunt_report::write_sarif(&recording, out),
        Format::Text if arguments.whole_stacks => hunt_report::write_text_with_whole_stacks(&recording, palette, out),
        Format::Text => hunt_report::write_text(&recording, palette, out),
        Format::Json => hunt_report::write_json(&recording, out),
    })?;
    expect_unchanged(&recording)?;
    if arguments.print_suppressions {
        tell_damage(&recording);
    }
    Ok(ExitCode::SUCCESS)
}
