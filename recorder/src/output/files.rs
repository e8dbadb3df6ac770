//! Makes and recognises the files of traces.

use std::fs::{File, Metadata, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// A trace holds the program's memory.
pub(super) const MODE: u32 = 0o600;
pub(super) const EXTENSION: &str = "hunt";
/// Enough of a file to tell a trace by.
pub(super) const START_LEN: usize = 16;

pub(super) fn create(path: &Path) -> io::Result<File> {
    options().write(true).create_new(true).mode(MODE).open(path).and_then(lock)
}

pub(super) fn options() -> OpenOptions {
    let mut options = File::options();
    options.read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK | libc::O_NOCTTY);
    options
}

pub(super) fn lock(file: File) -> io::Result<File> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Err(in_use()),
        // Some file systems have no locks.
        Ok(()) | Err(TryLockError::Error(_)) => Ok(file),
    }
}

pub(super) fn in_use() -> io::Error {
    io::Error::other("another recording is writing to it")
}

/// Creates the first that is free of `app.hunt`, `app.2.hunt`, `app.3.hunt` and so on.
pub(super) fn create_numbered(name: &Path) -> io::Result<(PathBuf, File)> {
    let (mut path, mut number) = (name.to_owned(), 1);
    loop {
        match create(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            created => return created.map(|file| (path, file)),
        }
        let mut numbered = name.file_stem().unwrap_or_default().to_owned();
        numbered.push(format!(".{number}.{EXTENSION}"));
        path.set_file_name(numbered);
    }
}

/// Whether the name still leads to this file. The program may have put one of its own there.
pub(super) fn is_named(file: &File, path: &Path) -> bool {
    let identity = |status: Metadata| (status.dev(), status.ino());
    path.symlink_metadata().is_ok_and(|named| file.metadata().ok().map(identity) == Some(identity(named)))
}
