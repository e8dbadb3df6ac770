//! The bytes of a file as they were when it was opened.
//!
//! `cp` overwrites a library in place. A mapping of it would then raise SIGBUS, or give another build's symbols. So a
//! file is copied at once, into memory or the spool. The system's large files, which are only ever replaced whole, and
//! those beyond the limits are read piece by piece for as long as they have not changed.

use std::fs::{File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::spool::Spooled;

/// Copying takes about a millisecond for each megabyte, and the program waits for it.
const LARGEST_COPY: u64 = 4 << 20;
const LARGEST_SPOOLED: u64 = 128 << 20;
/// A test suite can run thousands of programs, which must use up neither the memory
const MOST_COPIED: u64 = 128 << 20;
/// nor the descriptors, of which a process usually has 1,024.
const HIGHEST_KEPT_DESCRIPTOR: RawFd = 256;

static COPIED: AtomicU64 = AtomicU64::new(0);

/// What tells one state of a file from another. Its change time is no use: deleting the file moves that too.
#[derive(Clone, Copy, PartialEq)]
struct Stamp {
    file: (u64, u64),
    len: u64,
    modified: (i64, i64),
}

impl Stamp {
    fn of(status: &Metadata) -> Stamp {
        Stamp { file: (status.dev(), status.ino()), len: status.len(), modified: (status.mtime(), status.mtime_nsec()) }
    }
}

enum Keeping {
    Copy(Vec<u8>),
    Spooled(Spooled),
    Descriptor(File),
    Name,
}

pub(crate) struct Contents {
    path: PathBuf,
    stamp: Stamp,
    keeping: Keeping,
    /// The offset and the bytes of the build id, which tell a file that was only touched from another build.
    witness: Option<(u64, Vec<u8>)>,
    has_lost_bytes: AtomicBool,
}

/// Opens a file whose name came from another file, and so may be anything: opening a FIFO would block.
pub(crate) fn open_regular(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path))?.ok()
}

impl Contents {
    pub(crate) fn of(file: File, path: &Path) -> io::Result<Contents> {
        let stamp = Stamp::of(&file.metadata()?);
        let keeping = Keeping::Descriptor(file);
        Ok(Contents { path: path.to_owned(), stamp, keeping, witness: None, has_lost_bytes: false.into() })
    }

    /// Looks for the build id where linkers put it, near the file's start.
    pub(crate) fn identify_by(&mut self, build_id: &[u8]) {
        const START: u64 = 16 << 10;
        let offset = self.read(0, self.len().min(START)).and_then(|start| memchr::memmem::find(&start, build_id));
        self.witness = offset.map(|offset| (offset as u64, build_id.to_vec()));
    }

    /// Whether a package manager owns the file.
    pub(crate) fn is_the_systems(&self) -> bool {
        let folders = ["/usr/bin", "/usr/sbin", "/usr/libexec", "/usr/lib", "/usr/lib64", "/lib", "/lib64"];
        folders.iter().any(|folder| self.path.starts_with(folder))
    }

    /// Prepares to be kept for a whole recording.
    pub(crate) fn keep(&mut self) {
        let len = self.len();
        let may_copy = len <= LARGEST_COPY && COPIED.load(Relaxed) + len <= MOST_COPIED;
        if let Some(copy) = may_copy.then(|| self.read(0, len)).flatten() {
            COPIED.fetch_add(len, Relaxed);
            self.keeping = Keeping::Copy(copy);
        } else if let Some(copy) = self.spooled() {
            self.keeping = Keeping::Spooled(copy);
        } else if matches!(&self.keeping, Keeping::Descriptor(file) if file.as_raw_fd() > HIGHEST_KEPT_DESCRIPTOR) {
            self.keeping = Keeping::Name;
        }
    }

    fn spooled(&self) -> Option<Spooled> {
        let Keeping::Descriptor(file) = &self.keeping else { return None };
        let is_worth_it = self.len() <= LARGEST_SPOOLED && !self.is_the_systems();
        is_worth_it.then(|| Spooled::copy_of(file, self.len()))?.filter(|_| self.is_unchanged_in(file))
    }

    fn is_unchanged_in(&self, file: &File) -> bool {
        let Ok(now) = file.metadata().map(|status| Stamp::of(&status)) else { return false };
        let is_same_build = |(offset, id): &(u64, Vec<u8>)| {
            let mut found = vec![0; id.len()];
            file.read_exact_at(&mut found, *offset).is_ok() && found == *id
        };
        now == self.stamp || (now.len == self.stamp.len && self.witness.as_ref().is_some_and(is_same_build))
    }

    /// Whether a read has failed because the file has changed or gone.
    pub(crate) fn has_lost_bytes(&self) -> bool {
        self.has_lost_bytes.load(Relaxed)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn len(&self) -> u64 {
        self.stamp.len
    }

    /// Whether the path still leads to the same file, and that has been written to.
    pub(crate) fn was_overwritten(&self) -> bool {
        let is_same_file = |file: &File| file.metadata().is_ok_and(|now| Stamp::of(&now).file == self.stamp.file);
        open_regular(&self.path).is_some_and(|file| is_same_file(&file) && !self.is_unchanged_in(&file))
    }

    /// The bytes, if the file had them and they can still be had.
    pub(crate) fn read(&self, offset: u64, len: u64) -> Option<Vec<u8>> {
        let end = offset.checked_add(len).filter(|end| *end <= self.len())?;
        let filled_by = |fill: &dyn Fn(&mut [u8]) -> bool| {
            let mut bytes = crate::room::try_room_for(len)?;
            bytes.resize(len as usize, 0);
            let is_read = fill(&mut bytes);
            self.has_lost_bytes.fetch_or(!is_read, Relaxed);
            is_read.then_some(bytes)
        };
        // A write sets the time before it changes any byte, so the check comes last.
        let read =
            |file: &File, bytes: &mut [u8]| file.read_exact_at(bytes, offset).is_ok() && self.is_unchanged_in(file);
        match &self.keeping {
            Keeping::Copy(bytes) => Some(bytes[offset as usize..end as usize].to_vec()),
            Keeping::Spooled(copy) => filled_by(&|bytes| copy.read_exact_at(bytes, offset).is_ok()),
            Keeping::Descriptor(file) => filled_by(&|bytes| read(file, bytes)),
            Keeping::Name => filled_by(&|bytes| open_regular(&self.path).is_some_and(|file| read(&file, bytes))),
        }
    }

    pub(crate) fn stream(&self) -> Stream<'_> {
        Stream { contents: self, at: 0 }
    }
}

impl Drop for Contents {
    fn drop(&mut self) {
        if let Keeping::Copy(_) = self.keeping {
            COPIED.fetch_sub(self.len(), Relaxed);
        }
    }
}

pub(crate) struct Stream<'a> {
    contents: &'a Contents,
    at: u64,
}

impl Read for Stream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.contents.len().saturating_sub(self.at).min(buffer.len() as u64);
        let bytes = self.contents.read(self.at, len).ok_or(io::ErrorKind::UnexpectedEof)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.at += len;
        Ok(bytes.len())
    }
}

impl Seek for Stream<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.at = match to {
            SeekFrom::Start(offset) => offset,
            SeekFrom::End(offset) => self.contents.len().saturating_add_signed(offset),
            SeekFrom::Current(offset) => self.at.saturating_add_signed(offset),
        };
        Ok(self.at)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn however_a_file_is_kept_it_never_gives_later_bytes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        let after = |change: &dyn Fn()| {
            fs::write(&path, "old").unwrap();
            File::open(&path).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
            let [mut copied, mut spooled, mut identified, open, mut named] =
                [(); 5].map(|()| Contents::of(File::open(&path).unwrap(), &path).unwrap());
            copied.keep();
            spooled.keeping = Keeping::Spooled(spooled.spooled().unwrap());
            identified.identify_by(b"ld");
            named.keeping = Keeping::Name;
            change();
            let is_known = |it: &Contents| {
                let is_known = it.read(0, 3).inspect(|bytes| assert_eq!(bytes, b"old")).is_some();
                assert_eq!(it.has_lost_bytes(), !is_known);
                is_known
            };
            assert!(is_known(&copied) && is_known(&spooled));
            ([&identified, &open, &named].map(is_known), identified.was_overwritten())
        };
        let replace = || {
            fs::remove_file(&path).unwrap();
            fs::write(&path, "new").unwrap();
        };
        assert_eq!(after(&|| {}), ([true, true, true], false));
        assert_eq!(after(&replace), ([true, true, false], false));
        assert_eq!(after(&|| fs::write(&path, "old").unwrap()), ([true, false, false], false));
        assert_eq!(after(&|| fs::write(&path, "new").unwrap()), ([false, false, false], true));
        assert_eq!(after(&|| fs::write(&path, "").unwrap()), ([false, false, false], true));
    }
}
