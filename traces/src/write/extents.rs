//! Gives out and takes back the bytes of a file that has a limit.
//!
//! Every unused extent is one padding chunk. Each change takes effect with the write of one short header, after all
//! that the header leads to is in place, so the chain of chunks holds whenever the recorder is killed.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::format::{ChunkHeader, ChunkKind};

const PADDING_LEN: u64 = ChunkHeader::BARE_LEN as u64;

/// Some bytes of the file.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Extent {
    pub offset: u64,
    pub len: u64,
}

impl Extent {
    /// What is left over needs room for its own header.
    pub fn takes(self, len: u64) -> bool {
        self.len == len || self.len >= len + PADDING_LEN
    }

    fn after(self, len: u64) -> Extent {
        Extent { offset: self.offset + len, len: self.len - len }
    }
}

pub(super) struct Extents {
    pub file: File,
    pub limit: u64,
    pub end: u64,
    /// Lengths by offset.
    unused: BTreeMap<u64, u64>,
}

impl Extents {
    pub fn new(file: File, end: u64, limit: u64) -> Extents {
        Extents { file, limit, end, unused: BTreeMap::new() }
    }

    /// Stores a chunk if there is room.
    pub fn put(&mut self, bytes: &[u8]) -> io::Result<Option<Extent>> {
        let len = bytes.len() as u64;
        if let Some(extent) = self.take_unused(len) {
            let rest = self.fill(extent, bytes)?;
            self.unused.extend((rest.len > 0).then_some((rest.offset, rest.len)));
            return Ok(Some(Extent { len, ..extent }));
        }
        let extent = self.take_end(len);
        extent.iter().try_for_each(|extent| self.file.write_all_at(bytes, extent.offset))?;
        Ok(extent)
    }

    /// Sets a padding chunk aside, for [`Extents::fill`].
    pub fn reserve(&mut self, len: u64) -> io::Result<Option<Extent>> {
        if let Some(extent) = self.take_unused(len) {
            let (own, rest) = (Extent { len, ..extent }, extent.after(len));
            self.pad(rest)?;
            self.pad(own)?;
            self.unused.extend((rest.len > 0).then_some((rest.offset, rest.len)));
            return Ok(Some(own));
        }
        let Some(extent) = self.take_end(len) else { return Ok(None) };
        self.pad(extent)?;
        self.file.set_len(self.end)?;
        Ok(Some(extent))
    }

    /// Puts a chunk at the start of a padding chunk that takes it, and gives the rest.
    pub fn fill(&self, padding: Extent, bytes: &[u8]) -> io::Result<Extent> {
        let rest = padding.after(bytes.len() as u64);
        let (head, body) = bytes.split_at(ChunkHeader::BARE_LEN);
        self.pad(rest)?;
        self.file.write_all_at(body, padding.offset + PADDING_LEN)?;
        self.file.write_all_at(head, padding.offset)?;
        Ok(rest)
    }

    /// Turns a chunk into padding, joined with any beside it.
    pub fn release(&mut self, mut extent: Extent) -> io::Result<()> {
        if extent.len == 0 {
            return Ok(());
        }
        extent.len += self.unused.remove(&(extent.offset + extent.len)).unwrap_or(0);
        if let Some((&offset, &len)) = self.unused.range(..extent.offset).next_back()
            && offset + len == extent.offset
        {
            extent = Extent { offset, len: len + extent.len };
        }
        self.unused.insert(extent.offset, extent.len);
        self.pad(extent)
    }

    fn take_unused(&mut self, len: u64) -> Option<Extent> {
        let extent = self.unused.iter().map(|(&offset, &len)| Extent { offset, len }).find(|it| it.takes(len))?;
        self.unused.remove(&extent.offset);
        Some(extent)
    }

    fn take_end(&mut self, len: u64) -> Option<Extent> {
        let extent = (len <= self.limit.saturating_sub(self.end)).then_some(Extent { offset: self.end, len })?;
        self.end += len;
        Some(extent)
    }

    fn pad(&self, extent: Extent) -> io::Result<()> {
        if extent.len == 0 {
            return Ok(());
        }
        self.file.write_all_at(&ChunkHeader::bare(ChunkKind::Padding, extent.len).to_bytes(), extent.offset)
    }
}
