//! The file that a trace goes to.
//!
//! Only a trace is ever replaced, and only under a name that the user gave. That is decided on the open file and not on
//! its name, which another process could give to something else in between. The older trace is moved aside and not
//! written over, so whoever is reading it keeps it, and it comes back if the program cannot start.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{self, Path, PathBuf};

use hunt_traces::read::Trace;

use super::files::{EXTENSION, MODE, START_LEN, create, create_numbered, in_use, is_named, lock, options};
use super::rescue::{Rescue, settle};
use crate::error::{Error, explain, plain};

/// If it is dropped before anything was recorded, the folder is left as it was.
pub struct Destination {
    pub path: PathBuf,
    pub file: File,
    /// Where the trace that had this name waits, until the program has started.
    pub older: Option<PathBuf>,
    absolute: PathBuf,
    keep: bool,
}

impl Destination {
    pub fn create(given: Option<&Path>, program: &Path, pid: i32) -> Result<Destination, Error> {
        let default = || {
            let mut name = program.file_name().unwrap_or_default().to_owned();
            name.push(format!(".{pid}.{EXTENSION}"));
            PathBuf::from(name)
        };
        let path = given.map_or_else(default, Path::to_owned);
        let opened = match given {
            Some(_) => open(&path).map(|(file, older)| (path.clone(), file, older)),
            // In a container every run has the same pid.
            None => create_numbered(&path).map(|(path, file)| (path, file, None)),
        };
        match opened {
            Ok((path, file, older)) => {
                let absolute = path::absolute(&path).unwrap_or_else(|_| path.clone());
                Ok(Destination { path, file, older, absolute, keep: false })
            }
            Err(error) => {
                let reason = match error.kind() {
                    _ if given.is_some() || error.raw_os_error() == Some(libc::EMFILE) => explain(&error),
                    ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                        "the current folder is read-only; choose another place with -o".to_owned()
                    }
                    _ => plain(&error) + "; choose another place with -o",
                };
                Err(Error::Output { path, reason })
            }
        }
    }

    /// Where the trace can be read, and what it took if the program did not leave it alone.
    pub fn keep(mut self) -> (PathBuf, Option<Rescue>) {
        self.keep = true;
        settle(&self.file, &self.path, &self.absolute)
    }

    fn has_no_chunks(&self) -> bool {
        self.file.metadata().is_ok_and(|status| status.len() == 0)
            || Trace::open(&self.path).is_ok_and(|trace| trace.chunks().is_empty())
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        if !self.keep && is_named(&self.file, &self.path) && self.has_no_chunks() {
            let _ = fs::remove_file(&self.path);
            self.older.iter().for_each(|older| _ = fs::rename(older, &self.path));
        }
    }
}

/// Gives a file that is empty or a trace, that its owner alone can read, and that nobody else uses; and the name to
/// which an older trace was moved.
fn open(path: &Path) -> io::Result<(File, Option<PathBuf>)> {
    let older = match create(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => open_older(path)?,
        created => return created.map(|file| (file, None)),
    };
    if older.metadata()?.len() > 0 {
        if let Ok(aside) = move_aside(path) {
            let file = create(path).inspect_err(|_| _ = fs::rename(&aside, path))?;
            return Ok((file, Some(aside)));
        }
        // Its folder is read-only, or it is mounted there by itself.
        if is_open_elsewhere(&older) {
            return Err(io::Error::other("it is being read, and cannot be moved aside"));
        }
    }
    // Some file systems have no mode to set.
    let _ = older.set_permissions(Permissions::from_mode(MODE));
    Ok((older, None))
}

fn move_aside(path: &Path) -> io::Result<PathBuf> {
    let mut names = tempfile::Builder::new();
    names.prefix(".older-trace-").rand_bytes(12).disable_cleanup(true);
    let folder = path.parent().unwrap_or(Path::new("."));
    Ok(names.make_in(folder, |aside| fs::rename(path, aside))?.path().to_owned())
}

/// The kernel grants a write lease only on a file that nobody else has open.
fn is_open_elsewhere(file: &File) -> bool {
    // SAFETY: the call takes no memory, and the descriptor is open.
    let lease = |kind: i32| unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, kind) };
    let is_refused = lease(libc::F_WRLCK) != 0 && io::Error::last_os_error().kind() == ErrorKind::WouldBlock;
    lease(libc::F_UNLCK);
    is_refused
}

fn open_older(path: &Path) -> io::Result<File> {
    // Merely opening a device or a FIFO can have effects.
    expect_regular(&path.symlink_metadata()?)?;
    // This gives the true reason for a file that cannot be opened for writing, such as a running program.
    expect_trace(&options().open(path)?, path)?;

    let file = lock(options().write(true).open(path)?)?;
    expect_trace(&file, path)?;
    // SAFETY: it has no arguments and cannot fail.
    if file.metadata()?.uid() != unsafe { libc::geteuid() } {
        return Err(io::Error::other("it belongs to another user, who could then read the program's memory"));
    }
    // Whoever had the lock may have moved it aside.
    if is_named(&file, path) { Ok(file) } else { Err(in_use()) }
}

fn expect_regular(status: &Metadata) -> io::Result<()> {
    match status.file_type() {
        kind if kind.is_file() => Ok(()),
        kind if kind.is_dir() => Err(io::Error::other("it is a directory")),
        kind if kind.is_symlink() => Err(refusal("it is a symbolic link")),
        _ => Err(refusal("it is a device, pipe or socket")),
    }
}

/// An empty file counts if it is named as a trace: `mktemp` makes those, and so does a recording on a full disk.
fn expect_trace(file: &File, path: &Path) -> io::Result<()> {
    expect_regular(&file.metadata()?)?;
    let mut start = Vec::new();
    file.take(START_LEN as u64).read_to_end(&mut start)?;
    let is_reserved = start.is_empty() && path.extension().is_some_and(|it| it == EXTENSION);
    if is_reserved || hunt_traces::has_magic(&start) { Ok(()) } else { Err(refusal("it exists and is not a trace")) }
}

fn refusal(why: &str) -> io::Error {
    io::Error::other(format!("{why}, so hunt will not overwrite it"))
}
