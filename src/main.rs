//! The `hunt` command line.

#![deny(unsafe_code)]

mod allocator;
mod dap;
mod demo;
mod live;
mod output;
mod progress;
mod query;
mod reading;
mod record;
mod replay;
mod report;
mod share;
mod status;
mod symbolize;

use std::env;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::status::{FAILED, RECORD_FAILED};

const EXAMPLES: &str = "\
Examples:
  hunt demo                   See it work on a small buggy program
  hunt record ./app in.txt    Run a program and record its heap
  hunt report                 Name the faulty line in the newest trace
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
    Symbolize(symbolize::Arguments),
    Dap(dap::Arguments),
    Demo(demo::Arguments),
}

fn main() -> ExitCode {
    if let Some(folder) = share::requested() {
        return finish(share::write(Arguments::command(), &folder), FAILED);
    }
    match Arguments::try_parse().map(|arguments| arguments.command) {
        Ok(Command::Record(arguments)) => finish(record::run(arguments), RECORD_FAILED),
        Ok(Command::Report(arguments)) => finish(report::run(arguments), FAILED),
        Ok(Command::Replay(arguments)) => finish(replay::run(arguments), FAILED),
        Ok(Command::Query(arguments)) => finish(query::run(arguments), FAILED),
        Ok(Command::Symbolize(arguments)) => finish(symbolize::run(arguments), FAILED),
        Ok(Command::Dap(_)) => finish(dap::run(), FAILED),
        Ok(Command::Demo(_)) => finish(demo::run(), FAILED),
        Err(error) => usage(&error),
    }
}

fn finish(result: anyhow::Result<ExitCode>, failed: u8) -> ExitCode {
    result.unwrap_or_else(|error| {
        output::say(format_args!("{error:#}"));
        failed.into()
    })
}

fn usage(error: &clap::Error) -> ExitCode {
    _ = error.print();
    match env::args_os().nth(1) {
        _ if !error.use_stderr() => ExitCode::SUCCESS,
        Some(command) if command == "record" => RECORD_FAILED.into(),
        _ => FAILED.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The command lines that a help text shows, without their comments and redirections.
    fn examples(command: &clap::Command) -> Vec<Vec<String>> {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        let lines = help.lines().filter(|line| line.starts_with("  hunt "));
        let words = lines.map(|line| shlex::split(line.trim().split("  ").next().unwrap()).unwrap());
        words.map(|words| words.into_iter().take_while(|word| !word.starts_with('>')).collect()).collect()
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        let hunt = Arguments::command();
        for command in hunt.get_subcommands().chain([&hunt]) {
            let (name, examples) = (command.get_name(), examples(command));
            assert!(!examples.is_empty(), "{name} has no example");
            for words in examples {
                assert!(words[..2].iter().any(|word| word == name), "{words:?} is no example of {name}");
                Arguments::try_parse_from(&words).unwrap_or_else(|error| panic!("{words:?}: {error}"));
            }
        }
    }
}
