//! A test program, built in a scratch folder of its own.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::process::{Run, run, run_within};

/// A first Go or Haskell build also fills the compiler's cache.
const BUILD_LIMIT: Duration = Duration::from_secs(300);

/// The binary under test. Cargo names it at compile time only to the tests of its own package, and at run time only
/// in newer versions. It lies one folder above the running test.
pub(crate) fn hunt_path() -> PathBuf {
    let above_the_test = || Some(env::current_exe().ok()?.parent()?.with_file_name("hunt"));
    env::var_os("CARGO_BIN_EXE_hunt").map(PathBuf::from).or_else(above_the_test).expect("the test has a path")
}

/// A command for the binary under test.
pub fn hunt() -> Command {
    Command::new(hunt_path())
}

/// Runs the binary under test in `folder`.
pub fn hunt_in(folder: impl AsRef<Path>, arguments: &[&str]) -> Result<Run> {
    run(hunt().args(arguments).current_dir(folder))
}

/// The names of the traces in `folder`.
pub fn traces_in(folder: impl AsRef<Path>) -> Result<Vec<String>> {
    let names = fs::read_dir(folder)?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    Ok(names.filter(|name| name.ends_with(".hunt")).collect())
}

/// The folder, and with it any trace, is removed when this is dropped.
pub struct Program {
    folder: TempDir,
    /// How to run it, from its folder.
    pub argv: Vec<String>,
}

/// One run of `hunt record`.
pub struct Recording {
    pub run: Run,
    pub trace: PathBuf,
}

impl Program {
    /// Compiles `source` as `app.c`. It is not optimised, so every store and allocation in it happens.
    pub fn from_c(source: &str) -> Result<Program> {
        Program::build("app.c", source, "cc -g -O0 -fno-builtin -pthread $SRC -o app", vec!["./app".to_owned()])
    }

    /// Saves `source` as `file_name` and runs the shell command `script`, in which `$SRC` is that name.
    pub fn build(file_name: &str, source: &str, script: &str, argv: Vec<String>) -> Result<Program> {
        let folder = tempfile::Builder::new().prefix("hunt-test-").tempdir()?;
        fs::write(folder.path().join(file_name), source)?;
        let mut shell = Command::new("sh");
        let built = run_within(shell.args(["-c", script]).env("SRC", file_name).current_dir(&folder), BUILD_LIMIT)?;
        ensure!(built.status == 0, "{file_name} does not build:\n{}", built.stderr_text());
        Ok(Program { folder, argv })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Runs the program without hunt.
    pub fn run(&self) -> Result<Run> {
        let (program, arguments) = self.argv.split_first().context("the command is empty")?;
        run(Command::new(program).args(arguments).current_dir(self.folder()))
    }

    /// Runs the program under `hunt record` with the options `flags`, replacing any earlier trace.
    pub fn record(&self, flags: &[&str]) -> Result<Recording> {
        let trace = self.folder().join("case.hunt");
        _ = fs::remove_file(&trace);
        let mut command = hunt();
        command.args(["record", "-o"]).arg(&trace).args(flags).arg("--").args(&self.argv).current_dir(self.folder());
        let run = run(&mut command)?;
        ensure!(trace.exists(), "no trace was written:\n{}", run.stderr_text());
        Ok(Recording { run, trace })
    }

    /// Records the program, which must print and end as it does without hunt, and leave a complete trace.
    pub fn record_faithfully(&self) -> Result<Recording> {
        let recording = self.record(&[])?;
        recording.expect_same_as(&self.run()?)?;
        Ok(recording)
    }
}

impl Recording {
    /// What `hunt report --format json` prints.
    pub fn report(&self) -> Result<Value> {
        json_report(&self.trace)
    }

    /// What `hunt report` prints.
    pub fn text(&self) -> Result<String> {
        self.text_with(&[])
    }

    /// What `hunt report` prints with these options.
    pub fn text_with(&self, options: &[&str]) -> Result<String> {
        Ok(report(&self.trace, options)?.stdout_text())
    }

    pub fn expect_same_as(&self, native: &Run) -> Result<()> {
        let [native, recorded] = [native, &self.run].map(|run| (run.status, run.stdout_text()));
        ensure!(native == recorded, "{native:?} became {recorded:?}\n{}", self.run.stderr_text());
        ensure!(self.report()?["complete"] == true, "the trace is incomplete:\n{}", self.text()?);
        Ok(())
    }
}

/// What `hunt report --format json` prints for a trace.
pub fn json_report(trace: &Path) -> Result<Value> {
    serde_json::from_slice(&report(trace, &["--format", "json"])?.stdout).context("hunt report gave no JSON")
}

fn report(trace: &Path, options: &[&str]) -> Result<Run> {
    let folder = trace.parent().context("the trace is in no folder")?;
    let report = run(hunt().arg("report").arg(trace).args(options).current_dir(folder))?;
    ensure!(report.status == 0, "hunt report exited with {}:\n{}", report.status, report.stderr_text());
    Ok(report)
}
