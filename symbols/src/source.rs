//! Reads the source files that debug information names.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use crate::contents::open_regular;

/// A larger file is generated, or no source at all.
const LARGEST: u64 = 16 << 20;

/// Where a source file is.
pub(crate) struct Located {
    pub path: PathBuf,
    /// It is known to be the one that was compiled, whatever its time.
    pub is_of_build: bool,
}

impl Located {
    /// A relative path was relative to a folder that the compiler did not record, so a file of that name may be any other.
    pub fn in_place(path: &Path) -> Option<Located> {
        (path.is_absolute() && path.is_file()).then(|| Located { path: path.to_owned(), is_of_build: false })
    }
}

pub(crate) struct SourceFile {
    file: File,
    len: u64,
    pub modified: Option<SystemTime>,
}

impl SourceFile {
    pub fn open(path: &Path) -> Option<SourceFile> {
        let file = open_regular(path)?;
        // An editor may replace the file at any moment, so its time is taken from the one that will be read.
        let status = file.metadata().ok().filter(|it| it.len() <= LARGEST)?;
        Some(SourceFile { file, len: status.len(), modified: status.modified().ok() })
    }

    pub fn read(self) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        self.file.take(self.len).read_to_end(&mut text).ok()?;
        Some(text)
    }
}

/// The path of a file that is below `folder`, and was named through a symbolic link from outside. Reports name files
/// from that folder, and a code-scanning service finds no others.
pub(crate) fn spelled_below(folder: &Path, path: &Path) -> Option<PathBuf> {
    let is_outside = path.is_absolute() && !path.starts_with(folder);
    is_outside.then(|| path.canonicalize().ok())?.filter(|real| real.starts_with(folder))
}
