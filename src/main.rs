//! The `hunt` command line.

#![forbid(unsafe_code)]

mod demo;
mod output;
mod query;
mod reading;
mod record;
mod replay;
mod report;

use std::env;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The status of every command but `record` after an error.
const FAILED: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  hunt demo                   See it work on a small buggy program
  hunt record ./app in.txt    Run a program and record its heap
  hunt report                 Name the bad write in the newest trace
  hunt replay                 Step backward from its crash
  hunt query app.4711.hunt    Ask a trace questions in SQL";

/// A record-and-replay debugger for heap corruption
#[derive(Parser)]
#[command(name = "hunt", version, after_help = EXAMPLES, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Record(record::Arguments),
    Report(report::Arguments),
    Replay(replay::Arguments),
    Query(query::Arguments),
    /// Compile a small buggy C program, record it, print the report and replay it
    Demo,
}

fn main() -> ExitCode {
    let command = match Arguments::try_parse() {
        Ok(arguments) => arguments.command,
        Err(error) => return usage(&error),
    };
    let (result, failed) = match command {
        Command::Record(arguments) => (record::run(arguments), record::FAILED),
        Command::Report(arguments) => (report::run(arguments), FAILED),
        Command::Replay(arguments) => (replay::run(arguments), FAILED),
        Command::Query(arguments) => (query::run(arguments), FAILED),
        Command::Demo => (demo::run(), FAILED),
    };
    result.unwrap_or_else(|error| {
        output::say(format_args!("{error:#}"));
        failed.into()
    })
}

fn usage(error: &clap::Error) -> ExitCode {
    _ = error.print();
    match env::args_os().nth(1) {
        _ if !error.use_stderr() => ExitCode::SUCCESS,
        Some(command) if command == "record" => record::FAILED.into(),
        _ => FAILED.into(),
    }
}
