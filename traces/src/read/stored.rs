//! One chunk where it lies in the file, and the way to its sections' bytes.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use zstd::bulk::Decompressor;

use super::{ChunkRange, Error, Writes};
use crate::format::{ChunkHeader, packing};
use crate::{BlockId, EventId, strides};

/// The file, with what reading it has met.
pub(super) struct Source {
    pub file: File,
    /// The offsets of the chunks whose checksums have failed.
    damaged: Mutex<BTreeSet<u64>>,
    pub bytes_read: AtomicU64,
}

impl Source {
    pub fn new(file: File) -> Source {
        Source { file, damaged: Mutex::default(), bytes_read: 0.into() }
    }

    pub fn damaged(&self) -> MutexGuard<'_, BTreeSet<u64>> {
        self.damaged.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Its header is within the limits, and all its bytes are in the file.
#[derive(Clone)]
pub(super) struct Stored {
    pub offset: u64,
    pub header: ChunkHeader,
}

impl Stored {
    /// The numbers of its events or paths.
    pub fn ids(&self) -> Range<u64> {
        self.header.first..self.header.first + u64::from(self.header.count)
    }

    /// Of a chunk that has events.
    pub fn range(&self) -> ChunkRange {
        let Range { start, end } = self.ids();
        ChunkRange { first: EventId(start), last: EventId(end - 1), first_block: BlockId(self.header.first_block) }
    }

    /// Holds each section against its checksum.
    pub fn check(&self, file: &Source, buffer: &mut Vec<u8>) -> Result<(), Error> {
        (0..self.header.sections.len()).try_for_each(|index| self.load(file, index, buffer))
    }

    pub fn parse<T>(&self, file: &Source, index: usize, parse: impl FnOnce(&[u8]) -> Option<T>) -> Result<T, Error> {
        parse(&self.section(file, index)?).ok_or(Error::Damaged(self.offset))
    }

    pub fn section(&self, file: &Source, index: usize) -> Result<Vec<u8>, Error> {
        thread_local!(static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default());
        let mut stored = Vec::new();
        self.load(file, index, &mut stored)?;
        let len = self.header.sections[index].unpacked_len as usize;
        if len == 0 {
            return Ok(Vec::new());
        }
        // zstd stops at this capacity, whatever the frame claims.
        let mut bytes = Vec::with_capacity(len + Writes::PADDING);
        let unpacked = match stored.split_first() {
            Some((&packing::NONE, rest)) => Some(rest).map(|rest| bytes.extend_from_slice(rest)),
            Some((&packing::STRIDES, rest)) => strides::unpack(rest, len, &mut bytes),
            _ => DECOMPRESSOR.with_borrow_mut(|it| it.decompress_to_buffer(&stored, &mut bytes)).ok().map(drop),
        };
        if unpacked.is_some() && bytes.len() == len { Ok(bytes) } else { Err(Error::Damaged(self.offset)) }
    }

    fn load(&self, file: &Source, index: usize, buffer: &mut Vec<u8>) -> Result<(), Error> {
        let entry = self.header.sections[index];
        buffer.resize(entry.stored_len as usize, 0);
        file.bytes_read.fetch_add(entry.stored_len.into(), Ordering::Relaxed);
        let read = file.file.read_exact_at(buffer, self.offset + self.header.offset_of(index));
        if read.is_ok() && crc32fast::hash(buffer) == entry.checksum {
            return Ok(());
        }
        file.damaged().insert(self.offset);
        Err(read.map_or_else(Error::Io, |()| Error::Damaged(self.offset)))
    }
}
