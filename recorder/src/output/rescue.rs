//! Saves a trace that the program has deleted, moved or written over, from the file that hunt still has open.

use std::fs::{self, File, Permissions};
use std::io::{self, Seek, SeekFrom};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use hunt_traces::write::TraceFile;

use super::files::{MODE, START_LEN, create_numbered, is_named};
use crate::error::plain;

/// What became of a trace that was not left alone while the program ran.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Rescue {
    /// The name under which it was recorded.
    pub name: PathBuf,
    /// Its file was written over, and what it held until then is lost. Otherwise it only lost its name.
    pub was_overwritten: bool,
    /// Why it could be saved nowhere. It can then be read only while this value lives.
    pub failure: Option<String>,
    _open: Option<Arc<File>>,
}

/// Where the trace in `file` can be read. `absolute` is what `name` meant before the program ran.
pub(super) fn settle(file: &File, name: &Path, absolute: &Path) -> (PathBuf, Option<Rescue>) {
    let mut start = [0; START_LEN];
    // A file with no bytes at all is what a full disk leaves.
    let was_overwritten = file.read_at(&mut start, 0).is_ok_and(|len| len > 0) && !hunt_traces::has_magic(&start);
    // The current folder may have been removed or moved, and then only the absolute name means what it did.
    let usual = if path::absolute(name).is_ok_and(|now| now == absolute) { name } else { absolute };
    let is_locked_out = || File::open(usual).is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
    if is_named(file, usual) && !was_overwritten {
        if is_locked_out() {
            // If this fails too, opening the trace says why.
            let _ = file.set_permissions(Permissions::from_mode(MODE));
        }
        return (usual.to_owned(), None);
    }
    let mut rescue = Rescue { name: name.to_owned(), was_overwritten, failure: None, _open: None };
    let spare = std::env::temp_dir().join(absolute.file_name().unwrap_or_default());
    let put_back = usual.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| copy(file, usual));
    match put_back.or_else(|error| copy(file, &spare).map_err(|_| error)) {
        Ok(path) => (path, Some(rescue)),
        Err(error) => {
            rescue.failure = Some(plain(&error));
            rescue._open = file.try_clone().ok().map(Arc::new);
            let descriptor = rescue._open.as_deref().unwrap_or(file).as_raw_fd();
            (format!("/proc/self/fd/{descriptor}").into(), Some(rescue))
        }
    }
}

/// Whatever has the name by now stays, and the copy gets a number.
fn copy(mut trace: &File, name: &Path) -> io::Result<PathBuf> {
    let (path, mut copy) = create_numbered(name)?;
    // A header of its own lets the rest of an overwritten trace be read.
    let copied = TraceFile::start(copy.try_clone()?)
        .and_then(|_| trace.seek(SeekFrom::Start(copy.stream_position()?)))
        .and_then(|_| io::copy(&mut trace, &mut copy));
    copied.inspect_err(|_| _ = fs::remove_file(&path))?;
    Ok(path)
}
