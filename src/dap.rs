//! `hunt dap`

mod recording;

use std::io::{self, BufReader};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;
use hunt_dap::{Job, Launch};
use hunt_replayer::Recording;

use crate::record;

const EXAMPLES: &str = "\
Examples:
  hunt dap    An editor starts this, and speaks to it on standard input and output

It is launched with `trace`, or with `program` and optional `args`, `cwd`, `env` and `options`.";

/// Serve the Debug Adapter Protocol, to step backward in an editor
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {}

#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Options {
    #[command(flatten)]
    record: record::Arguments,
}

pub fn run() -> Result<ExitCode> {
    let launcher = |arguments, job: &Job| match launch(arguments, job) {
        // SQL needs a recording that lasts as long as the process.
        Ok(recording) => Ok(&*Box::leak(Box::new(recording))),
        Err(error) => Err(format!("{error:#}")),
    };
    hunt_dap::serve(BufReader::new(io::stdin()), io::stdout(), &launcher).context("cannot write to standard output")?;
    Ok(ExitCode::SUCCESS)
}

fn launch(launch: Launch, job: &Job) -> Result<Recording> {
    if let Some(folder) = &launch.cwd {
        std::env::set_current_dir(folder).with_context(|| format!("cannot go to {}", folder.display()))?;
    }
    let words = launch.options.iter().map(String::as_str).chain(["--", "program"]);
    let Options { record: options } = Options::try_parse_from(words).map_err(|error| {
        let text = error.to_string();
        anyhow!("in `options`: {}", text.lines().next().unwrap_or_default().trim_start_matches("error: "))
    })?;
    ensure!(
        options.command.len() == 1,
        "in `options`: {} is no option; each word is an item of its own",
        options.command[0].display()
    );
    let suppressions = options.reading.suppressions()?;
    match (&launch.program, &launch.trace) {
        (None, None) => bail!("the launch configuration needs a `program` to record, or a `trace` to open"),
        (None, Some(trace)) => options.reading.open_with(trace, suppressions),
        (Some(_), Some(_)) if options.output.is_some() => bail!("both `trace` and `-o` name the trace"),
        (Some(program), named) => {
            // An open trace outlasts its name.
            let scratch =
                tempfile::Builder::new().prefix("hunt-").tempdir().context("cannot make a temporary folder")?;
            let kept = named.clone().or(options.output.clone());
            let trace = kept.clone().unwrap_or(scratch.path().join("editor.hunt"));
            let wanted = recording::Wanted {
                launch: &launch,
                program,
                trace: &trace,
                is_named: options.output.is_some(),
                is_kept: kept.is_some(),
            };
            recording::record(&wanted, job)?;
            options.reading.open_with(&trace, suppressions)
        }
    }
}
