//! The file that a trace goes to.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Error, plain};

/// A trace holds the program's memory.
const MODE: u32 = 0o600;

/// If it is dropped before anything was recorded, the file is removed.
pub struct Destination {
    pub path: PathBuf,
    pub file: File,
    keep: bool,
}

impl Destination {
    pub fn create(given: Option<&Path>, program: &Path, pid: i32) -> Result<Destination, Error> {
        let default = || {
            let mut name = program.file_name().unwrap_or_default().to_owned();
            name.push(format!(".{pid}.hunt"));
            PathBuf::from(name)
        };
        let path = given.map_or_else(default, Path::to_owned);
        match open(&path) {
            Ok(file) => Ok(Destination { keep: !file.metadata()?.is_file(), path, file }),
            Err(error) => {
                let hint = if given.is_none() { "; choose another place with -o" } else { "" };
                Err(Error::Output { path, reason: plain(&error) + hint })
            }
        }
    }

    pub fn keep(mut self) -> PathBuf {
        self.keep = true;
        self.path.clone()
    }
}

fn open(path: &Path) -> io::Result<File> {
    if let Ok(status) = path.metadata() {
        if status.file_type().is_char_device() {
            return File::options().write(true).open(path);
        }
        if status.is_dir() {
            return Err(io::Error::other("it is a directory"));
        }
        let mut start = Vec::new();
        if status.is_file() {
            File::open(path)?.take(16).read_to_end(&mut start)?;
        }
        if !status.is_file() || !(start.is_empty() || hunt_traces::has_magic(&start)) {
            return Err(io::Error::other("it exists and is not a trace, so hunt will not overwrite it"));
        }
    }
    let file = File::options().read(true).write(true).create(true).truncate(true).mode(MODE).open(path)?;
    // An older file keeps its mode. Some file systems have none to set.
    let _ = file.set_permissions(Permissions::from_mode(MODE));
    Ok(file)
}

impl Drop for Destination {
    fn drop(&mut self) {
        let is_bare = || hunt_traces::read::Trace::open(&self.path).is_ok_and(|trace| trace.chunks().is_empty());
        if !self.keep && (self.file.metadata().is_ok_and(|status| status.len() == 0) || is_bare()) {
            let _ = fs::remove_file(&self.path);
        }
    }
}
