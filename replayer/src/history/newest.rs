//! Finds the trace that a command means when it names none.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// The `.hunt` file in `folder` that was changed last, if there is one.
pub fn newest_trace(folder: &Path) -> io::Result<Option<PathBuf>> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let dated = paths.filter(|path| path.extension().is_some_and(|it| it == "hunt")).filter_map(|path| {
        let status = path.metadata().ok().filter(fs::Metadata::is_file)?;
        Some((status.modified().ok()?, path))
    });
    Ok(dated.max().map(|(_, path)| path))
}
