//! What the commands that read a trace share.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use hunt_replayer::{OwnCode, Recording};

#[derive(Default, clap::Args)]
pub struct Reading {
    /// Lead with the frames in this source file, module or folder; may be repeated
    /// [default: whatever is outside system and toolchain folders]
    #[arg(long, value_name = "PATH")]
    own_code: Vec<PathBuf>,
}

impl Reading {
    pub fn open(self, trace: &Path) -> Result<Recording> {
        Recording::open(trace, OwnCode::under(self.own_code))
            .map_err(|error| anyhow!("cannot read {}: {error}", trace.display()))
    }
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
