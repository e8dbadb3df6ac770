//! Compresses sections, and frames them as a chunk.

use std::io;
use std::sync::Arc;

use zstd::zstd_safe::CParameter;

use super::summariser::Digest;
use crate::format::*;
use crate::strides;

/// Higher levels cost more time than recording can spare.
const LEVEL: i32 = 1;
/// For the long sections of events. It skips Huffman coding, which takes a tenth of a packer's time.
const COLUMN_LEVEL: i32 = -1;
/// zstd's time goes by what it leaves. In a hurry, a byte that it saves is worth that time only where few are left.
const HURRIED_LEVEL: i32 = -3;
const LEAST_RATIO: usize = 2;
const LEAST_HURRIED_RATIO: usize = 3;
/// A section of events that shrinks by less is taken for noise, and spared zstd in this many more chunks.
const NOISY_CHUNKS: u8 = 15;
/// A section shorter than this takes no time either way.
const SHORT: usize = 16 << 10;
/// Starts a frame that zstd passes over. Its length follows.
const SKIPPABLE_FRAME: u32 = 0x184d_2a50;

/// A finished piece of a trace file.
pub struct Chunk {
    pub(crate) bytes: Vec<u8>,
    /// Of a chunk of events.
    pub(super) digest: Option<Arc<Digest>>,
}

pub(super) struct Packer {
    compressor: zstd::bulk::Compressor<'static>,
    noisy: [u8; MAX_SECTIONS],
    pub is_in_hurry: bool,
}

impl Packer {
    pub fn new() -> io::Result<Packer> {
        let mut compressor = zstd::bulk::Compressor::new(LEVEL)?;
        // With these the tables stay in the first-level cache, and few matches are too short to pay.
        compressor.set_parameter(CParameter::HashLog(12))?;
        compressor.set_parameter(CParameter::MinMatch(7))?;
        Ok(Packer { compressor, noisy: [0; MAX_SECTIONS], is_in_hurry: false })
    }

    pub fn pack(
        &mut self,
        kind: ChunkKind,
        (first, count, first_block): (u64, usize, u64),
        sections: &[&[u8]],
    ) -> io::Result<Chunk> {
        let entries = vec![SectionEntry::default(); sections.len()];
        let mut header = ChunkHeader { kind, first, count: count as u32, first_block, sections: entries };
        let most = sections.iter().map(|it| zstd::zstd_safe::compress_bound(it.len()) + it.len() / 32).sum::<usize>();
        let mut bytes = Vec::with_capacity(header.len() + most);
        bytes.resize(header.len(), 0);
        for (index, section) in sections.iter().enumerate() {
            let start = bytes.len();
            self.compress(section, (kind == ChunkKind::Events && section.len() >= SHORT).then_some(index), &mut bytes)?;
            pad_to(start + kind.least_stored_len(index, section.len()), &mut bytes);
            let packed = &bytes[start..];
            if count > MAX_CHUNK_EVENTS || section.len().max(packed.len()) > MAX_SECTION_LEN {
                return Err(io::Error::other("a chunk is larger than the format allows"));
            }
            header.sections[index] = SectionEntry {
                unpacked_len: section.len() as u32,
                stored_len: packed.len() as u32,
                checksum: crc32fast::hash(packed),
            };
        }
        bytes[..header.len()].copy_from_slice(&header.to_bytes());
        Ok(Chunk { bytes, digest: None })
    }

    /// `column` names a section that is much the same from one chunk to the next.
    fn compress(&mut self, section: &[u8], column: Option<usize>, out: &mut Vec<u8>) -> io::Result<()> {
        match column {
            _ if section.is_empty() => {}
            None => _ = self.put_frame(section, LEVEL, out)?,
            Some(index) if self.noisy[index] > 0 => {
                self.noisy[index] -= 1;
                put_noise(section, index, out);
            }
            Some(index) => {
                let start = out.len();
                // The long data can be far larger than all else, and no hurry is worth storing it as it is.
                let (level, ratio) = match self.is_in_hurry && index < Section::LongData as usize {
                    true => (HURRIED_LEVEL, LEAST_HURRIED_RATIO),
                    false => (COLUMN_LEVEL, LEAST_RATIO),
                };
                if ratio * self.put_frame(section, level, out)? > section.len() {
                    self.noisy[index] = NOISY_CHUNKS;
                    if index == Section::LongWords as usize && 8 * (out.len() - start) > 7 * section.len() {
                        out.truncate(start);
                        put_noise(section, index, out);
                    }
                }
            }
        }
        Ok(())
    }

    /// Gives its length.
    fn put_frame(&mut self, section: &[u8], level: i32, out: &mut Vec<u8>) -> io::Result<usize> {
        self.compressor.set_parameter(CParameter::CompressionLevel(level))?;
        out.reserve(zstd::zstd_safe::compress_bound(section.len()));
        let end = out.len() as u64;
        let mut cursor = io::Cursor::new(out);
        cursor.set_position(end);
        self.compressor.compress_to_buffer(section, &mut cursor)
    }
}

fn put_noise(section: &[u8], index: usize, out: &mut Vec<u8>) {
    if index == Section::LongWords as usize {
        out.push(packing::STRIDES);
        strides::pack(section, out);
    } else {
        out.push(packing::NONE);
        out.extend_from_slice(section);
    }
}

/// Only a zstd frame can be too short.
fn pad_to(least_len: usize, bytes: &mut Vec<u8>) {
    if let Some(filler) = least_len.checked_sub(bytes.len()).filter(|filler| *filler > 0) {
        bytes.extend([SKIPPABLE_FRAME, filler as u32].map(u32::to_le_bytes).as_flattened());
        bytes.resize(bytes.len() + filler, 0);
    }
}
