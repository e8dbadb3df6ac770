//! Why a program could not be recorded.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

/// Each displays as one line that says what to do, where there is something.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("cannot run {}: {reason}", program.display())]
    CannotRun { program: OsString, reason: String },
    #[error("cannot run {}: not found{}", program.display(), hint(program, *is_here))]
    NotFound { program: OsString, is_here: bool },
    #[error("{} was killed before its first instruction, so there is no trace", program.display())]
    DiedAtStart { program: OsString, status: i32 },
    #[error(
        "ptrace was refused ({}); in a container add `--cap-add=SYS_PTRACE`, elsewhere set \
         kernel.yama.ptrace_scope to 0 or 1, and run hunt outside any debugger",
        plain(.0)
    )]
    PtraceRefused(io::Error),
    #[error(
        "/proc is missing, or is that of another PID namespace; mount one for this namespace, as `unshare --mount-proc` does"
    )]
    ForeignProc,
    #[error("cannot write the trace {}: {reason}", path.display())]
    Output { path: PathBuf, reason: String },
    #[error("the recording failed: {0}")]
    Broken(String),
    #[error("the recording failed: {}", explain(.0))]
    Io(#[from] io::Error),
}

fn hint(program: &OsString, is_here: bool) -> String {
    if is_here { format!(" in PATH; did you mean ./{}?", program.display()) } else { String::new() }
}

impl Error {
    /// The exit status that `env` would give.
    pub fn status(&self) -> i32 {
        match self {
            Error::NotFound { .. } => 127,
            Error::CannotRun { .. } => 126,
            Error::DiedAtStart { status, .. } => *status,
            _ => 125,
        }
    }

    pub(crate) fn from_exec(program: OsString, error: &io::Error) -> Error {
        let reason = match error.kind() {
            // The file itself was there a moment ago.
            io::ErrorKind::NotFound => "its interpreter or dynamic loader is missing".to_owned(),
            _ => plain(error),
        };
        Error::CannotRun { program, reason }
    }
}

/// The system's words for an error, without its number.
pub(crate) fn plain(error: &io::Error) -> String {
    let text = error.to_string();
    let mut words = text.split(" (os error").next().unwrap_or_default().to_owned();
    if let Some(first) = words.get_mut(..1) {
        first.make_ascii_lowercase();
    }
    words
}

/// The system's words for an error, and the limit that is likely behind it.
pub(crate) fn explain(error: &io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::ENOMEM) => "out of memory; raise `ulimit -v`".to_owned(),
        Some(libc::EMFILE) => "too many open files; raise `ulimit -n`".to_owned(),
        Some(libc::EAGAIN) => "no more threads or processes can be started; raise `ulimit -u`".to_owned(),
        _ => plain(error),
    }
}
