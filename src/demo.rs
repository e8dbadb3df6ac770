//! `hunt demo`

use std::process::{Command, ExitCode};
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, bail, ensure};
use hunt_recorder::Options;

use crate::output::{print, say};
use crate::reading::Reading;
use crate::{progress, replay};

const SOURCE: &str = include_str!("demo.c");
const COMPILER: &str = "cc";
const COMPILER_ARGUMENTS: [&str; 4] = ["-g", "demo.c", "-o", "demo"];

const EXAMPLES: &str = "\
Examples:
  hunt demo             The report, then the replayer; q quits
  hunt demo > report    The report alone

It needs a C compiler named cc, and works in a temporary folder that it removes.";

/// Compile a small buggy C program, record it, print the report and replay it
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {}

pub fn run() -> Result<ExitCode> {
    let folder = tempfile::Builder::new().prefix("hunt-demo-").tempdir().context("cannot make a temporary folder")?;
    // The report names files from the program's folder, and a core dump goes away with it.
    env::set_current_dir(&folder).context("cannot enter the temporary folder")?;
    fs::write("demo.c", SOURCE).context("cannot write the demo's source")?;
    compile()?;

    say("running `hunt record ./demo`");
    let options = Options::new(vec!["./demo".into()]);
    let recorded = hunt_recorder::record(&options, &mut progress::show).map_err(|error| anyhow!("{error}"))?;
    if let Some(why) = recorded.cut_short {
        bail!("the trace could not be written to the end: {why}");
    }

    say("running `hunt report`");
    let recording = Reading::default().open(&recorded.trace)?;
    print(|out, palette| {
        writeln!(out)?;
        hunt_report::write_text(&recording, palette, out)
    })?;
    if !hunt_tui::has_terminal() {
        return Ok(ExitCode::SUCCESS);
    }
    say("running `hunt replay`");
    replay::show(&recording, None)
}

fn compile() -> Result<()> {
    say(format_args!("running `{COMPILER} {}`", COMPILER_ARGUMENTS.join(" ")));
    let status = match Command::new(COMPILER).args(COMPILER_ARGUMENTS).status() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            bail!("the demo needs a C compiler, and `{COMPILER}` is not on the PATH: install gcc or clang")
        }
        result => result.with_context(|| format!("cannot run `{COMPILER}`"))?,
    };
    ensure!(status.success(), "`{COMPILER}` could not compile the demo");
    Ok(())
}
