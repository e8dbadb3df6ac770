//! Compresses sections, and frames them as a chunk.

use std::io;
use std::sync::Arc;

use zstd::zstd_safe::CParameter;

use super::summariser::Digest;
use crate::format::*;

/// Higher levels cost more time than recording can spare.
const LEVEL: i32 = 1;
/// For the long sections of events. It skips Huffman coding, which takes a tenth of a packer's time.
const COLUMN_LEVEL: i32 = -1;
/// For noise, such as the errors of scattered addresses: five times as fast, and little larger.
const NOISE_LEVEL: i32 = -20;
/// A section of events that shrinks by less than a half is taken for noise in this many more chunks.
const NOISY_CHUNKS: u8 = 15;
/// A section shorter than this takes no time either way.
const SHORT: usize = 16 << 10;
/// Starts a frame that zstd passes over. Its length follows.
const SKIPPABLE_FRAME: u32 = 0x184d_2a50;

/// A finished piece of a trace file.
pub struct Chunk {
    pub(super) bytes: Vec<u8>,
    /// Of a chunk of events.
    pub(super) digest: Option<Arc<Digest>>,
}

pub(super) struct Packer {
    compressor: zstd::bulk::Compressor<'static>,
    /// Kept, since fresh pages cost more than compressing into them.
    packed: Vec<u8>,
    noisy: [u8; MAX_SECTIONS],
}

impl Packer {
    pub fn new() -> io::Result<Packer> {
        let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
        // With these the tables stay in the first-level cache, and few matches are too short to pay.
        compressor.set_parameter(CParameter::HashLog(12))?;
        compressor.set_parameter(CParameter::MinMatch(7))?;
        Ok(Packer { compressor, packed: Vec::new(), noisy: [0; MAX_SECTIONS] })
    }

    pub fn pack(
        &mut self,
        kind: ChunkKind,
        (first, count, first_block): (u64, usize, u64),
        sections: &[&[u8]],
    ) -> io::Result<Chunk> {
        let entries = vec![SectionEntry::default(); sections.len()];
        let mut header = ChunkHeader { kind, first, count: count as u32, first_block, sections: entries };
        let mut bytes = Vec::with_capacity(header.len() + sections.iter().map(|it| it.len()).sum::<usize>() / 2);
        bytes.resize(header.len(), 0);
        for (index, section) in sections.iter().enumerate() {
            self.compress(section, (kind == ChunkKind::Events && section.len() >= SHORT).then_some(index))?;
            self.pad_to(kind.least_stored_len(index, section.len()));
            if count > MAX_CHUNK_EVENTS || section.len().max(self.packed.len()) > MAX_SECTION_LEN {
                return Err(io::Error::other("a chunk is larger than the format allows"));
            }
            header.sections[index] = SectionEntry {
                unpacked_len: section.len() as u32,
                stored_len: self.packed.len() as u32,
                checksum: crc32fast::hash(&self.packed),
            };
            bytes.extend_from_slice(&self.packed);
        }
        bytes[..header.len()].copy_from_slice(&header.to_bytes());
        Ok(Chunk { bytes, digest: None })
    }

    fn pad_to(&mut self, least_len: usize) {
        if self.packed.len() < least_len {
            let filler = least_len - self.packed.len();
            self.packed.extend([SKIPPABLE_FRAME, filler as u32].map(u32::to_le_bytes).as_flattened());
            self.packed.resize(self.packed.len() + filler, 0);
        }
    }

    /// `column` names a section that is much the same from one chunk to the next.
    fn compress(&mut self, section: &[u8], column: Option<usize>) -> io::Result<()> {
        self.packed.clear();
        if section.is_empty() {
            return Ok(());
        }
        let noisy = column.map(|index| &mut self.noisy[index]);
        let level = match noisy.as_deref() {
            None => LEVEL,
            Some(0) => COLUMN_LEVEL,
            Some(_) => NOISE_LEVEL,
        };
        self.compressor.set_parameter(CParameter::CompressionLevel(level))?;
        self.packed.reserve(zstd::zstd_safe::compress_bound(section.len()));
        let len = self.compressor.compress_to_buffer(section, &mut self.packed)?;
        if let Some(left) = noisy {
            *left = left.checked_sub(1).unwrap_or(if 2 * len > section.len() { NOISY_CHUNKS } else { 0 });
        }
        Ok(())
    }
}
