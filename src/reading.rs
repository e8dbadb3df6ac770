//! What the commands that read a trace share.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use hunt_replayer::{OwnCode, Recording, Suppressions};

#[derive(Default, clap::Args)]
pub struct Reading {
    /// Lead with the frames in this source file, module or folder; may be repeated
    /// [default: whatever is outside system and toolchain folders]
    #[arg(long, value_name = "PATH")]
    own_code: Vec<PathBuf>,
    /// Leave out the findings and leaks that match a rule of this file; may be repeated
    #[arg(long, value_name = "FILE")]
    suppressions: Vec<PathBuf>,
    /// Search the whole history for a crash's origin and for the events that lost the leaks, however long that takes
    #[arg(long)]
    search_all: bool,
    /// Check the whole file for damage [default: up to 256 MiB; of a larger one, whatever is read]
    #[arg(long)]
    check_all: bool,
}

impl Reading {
    pub fn suppressions(&self) -> Result<Suppressions> {
        let mut rules = Suppressions::default();
        for path in &self.suppressions {
            rules.add(&read(path)?).with_context(|| path.display().to_string())?;
        }
        Ok(rules)
    }

    pub fn own_code(&self) -> OwnCode {
        OwnCode::under(self.own_code.iter().cloned())
    }

    pub fn open(&self, trace: &Path) -> Result<Recording> {
        self.open_with(trace, self.suppressions()?)
    }

    pub fn open_with(&self, trace: &Path, suppressions: Suppressions) -> Result<Recording> {
        crate::allocator::keep_freed_memory();
        let recording = Recording::open(trace, self.own_code());
        let recording = recording.map_err(|error| anyhow!("cannot read {}: {error}", trace.display()))?;
        let recording = if self.check_all { recording.checking_all(true) } else { recording };
        if self.check_all {
            // The views that read nothing for their flaws then know them too.
            recording.flaws();
        }
        Ok(if self.search_all { recording.searching_all() } else { recording }.suppressing(suppressions))
    }
}

/// Fails if the answers that were just given cannot be trusted.
pub fn expect_unchanged(recording: &Recording) -> Result<()> {
    ensure!(!recording.was_overwritten(), "the trace was written over while it was read, so answers may be wrong");
    Ok(())
}

/// Names the damage that questions have met, where the answers have no place for it.
pub fn tell_damage(recording: &Recording) {
    if let Some(flaw) = recording.damage_met().first() {
        crate::output::say(format_args!("the trace is incomplete, so answers may have lacked events: {flaw}"));
    }
}

/// A file that the user named.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

/// The trace that was named, else the newest of the current folder.
pub fn named_or_newest(named: Option<PathBuf>) -> Result<PathBuf> {
    match named {
        Some(trace) => Ok(trace),
        None => hunt_replayer::newest_trace(Path::new("."))
            .context("cannot list the current folder")?
            .context("there is no .hunt file in this folder: name a trace, or make one with `hunt record PROGRAM`"),
    }
}
