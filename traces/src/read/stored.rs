//! One chunk where it lies in the file, and the way to its sections' bytes.

use std::cell::RefCell;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use zstd::bulk::Decompressor;

use super::{ChunkRange, Error, Writes};
use crate::format::{ChunkHeader, packing};
use crate::{BlockId, EventId, strides};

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
    pub fn check(&self, file: &File, buffer: &mut Vec<u8>) -> Result<(), Error> {
        (0..self.header.sections.len()).try_for_each(|index| self.load(file, index, buffer))
    }

    pub fn parse<T>(&self, file: &File, index: usize, parse: impl FnOnce(&[u8]) -> Option<T>) -> Result<T, Error> {
        parse(&self.section(file, index)?).ok_or(Error::Damaged(self.offset))
    }

    pub fn section(&self, file: &File, index: usize) -> Result<Vec<u8>, Error> {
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

    fn load(&self, file: &File, index: usize, buffer: &mut Vec<u8>) -> Result<(), Error> {
        let entry = self.header.sections[index];
        buffer.resize(entry.stored_len as usize, 0);
        file.read_exact_at(buffer, self.offset + self.header.offset_of(index))?;
        if crc32fast::hash(buffer) == entry.checksum { Ok(()) } else { Err(Error::Damaged(self.offset)) }
    }
}
