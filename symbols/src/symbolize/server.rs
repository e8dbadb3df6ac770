//! Asks debuginfod's servers through its own client, which knows their protocol and keeps a cache.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::debug_files::{hex, path_of};

const CLIENT: &str = "debuginfod-find";
/// How the client says that a server has answered, and has no such file.
const NOT_THERE: [&str; 2] = ["No such file or directory", "Invalid argument"];

#[derive(Default)]
pub(super) struct Servers {
    /// The first reason why there was no answer. Each further question would wait as long, so none is asked.
    pub failure: OnceCell<String>,
}

impl Servers {
    /// `what` is `debuginfo`, `executable` or `source`.
    pub fn fetch(&self, what: &str, build_id: &[u8], source: Option<&Path>) -> Option<PathBuf> {
        if self.failure.get().is_some() || source.is_some_and(Path::is_relative) {
            return None;
        }
        let mut client = Command::new(CLIENT);
        client.args([OsStr::new(what), hex(build_id).as_ref()]).args(source).env("LC_ALL", "C").stdin(Stdio::null());
        let failure = match client.output() {
            Ok(ran) if ran.status.success() => return Some(path_of(ran.stdout.trim_ascii_end()).to_owned()),
            Ok(ran) => String::from_utf8_lossy(&ran.stderr).lines().last().unwrap_or("it gave no reason").to_owned(),
            Err(error) => format!("cannot run {CLIENT} ({}); install debuginfod", error.kind()),
        };
        if !NOT_THERE.iter().any(|words| failure.contains(words)) {
            _ = self.failure.set(failure);
        }
        None
    }
}
