//! Packs events, call paths and facts into chunks.

use std::io;

use super::batch::Batch;
use super::columns::Columns;
use crate::footprint::FootprintBuilder;
use crate::format::*;
use crate::*;

/// Higher levels cost more time than recording can spare.
pub(super) const ZSTD_LEVEL: i32 = 1;

/// A finished piece of a trace file.
pub struct Chunk {
    pub(super) bytes: Vec<u8>,
}

/// Holds the buffers that packing needs. Each thread that packs has its own.
pub struct Encoder {
    compressor: zstd::bulk::Compressor<'static>,
    written: FootprintBuilder,
    touched_blocks: FootprintBuilder,
    sections: [Vec<u8>; MAX_SECTIONS],
    columns: Columns,
}

impl Encoder {
    pub fn new() -> io::Result<Encoder> {
        Ok(Encoder {
            compressor: zstd::bulk::Compressor::new(ZSTD_LEVEL)?,
            written: FootprintBuilder::new(),
            touched_blocks: FootprintBuilder::new(),
            sections: Default::default(),
            columns: Columns::new(),
        })
    }

    /// `number` counts the trace's chunks of facts from 0, so that a reader can order them and miss none.
    pub fn facts(&mut self, number: u64, facts: &[Fact]) -> io::Result<Chunk> {
        let bytes = postcard::to_stdvec(facts).map_err(io::Error::other)?;
        pack(&mut self.compressor, ChunkKind::Facts, (number, 0, 0), &[&bytes])
    }

    /// Defines consecutive paths, at most [`MAX_CHUNK_EVENTS`]: each is a frame and the earlier path that called it.
    pub fn paths(&mut self, first: PathId, paths: &[StackId]) -> io::Result<Chunk> {
        let mut bytes = Vec::new();
        for (id, path) in (first.0..).zip(paths) {
            put_varint(&mut bytes, u64::from(id - path.callers.0));
            put_varint(&mut bytes, u64::from(path.frame.0));
        }
        pack(&mut self.compressor, ChunkKind::Paths, (first.0.into(), paths.len(), 0), &[&bytes])
    }

    pub fn events(&mut self, batch: &Batch) -> io::Result<Chunk> {
        self.sections.iter_mut().for_each(Vec::clear);
        self.columns.fill(batch, &mut self.sections[Section::Data as usize], &mut self.written);
        self.put_blocks(batch);
        self.put_threads(batch);
        for incident in &batch.incidents {
            if let IncidentKind::Memory { span, .. } = incident.kind {
                self.written.add(span.start, span.len());
            }
        }
        self.sections[Section::Incidents as usize] = postcard::to_stdvec(&batch.incidents).map_err(io::Error::other)?;
        self.written.finish(batch.len(), &mut self.sections[Section::WriteFootprint as usize]);
        // Blocks are looked up far less often than bytes, so theirs may be coarser.
        self.touched_blocks.finish(batch.len() / 8, &mut self.sections[Section::BlockFootprint as usize]);

        let mut sections = self.sections.each_ref().map(Vec::as_slice);
        sections[Section::Tokens as usize..Section::Data as usize].copy_from_slice(&self.columns.sections());
        pack(&mut self.compressor, ChunkKind::Events, (batch.first.0, batch.len(), batch.first_block.0), &sections)
    }

    /// Two columns: what repeats from one round of a loop to the next, then the addresses and ids, which do not.
    fn put_blocks(&mut self, batch: &Batch) {
        let (mut steady, mut varying) = (Vec::new(), Vec::new());
        let (mut previous_event, mut previous_address, mut previous_block) = (batch.first.0, 0, batch.first_block.0);
        let mut put_block = |out: &mut Vec<u8>, block: BlockId| {
            put_varint(out, zigzag(block.0.wrapping_sub(std::mem::replace(&mut previous_block, block.0))));
        };
        for &(event, address) in &batch.blocks {
            steady.push(match event.change {
                BlockChange::Allocated { resized_from: None, .. } => block_tag::ALLOCATED,
                BlockChange::Allocated { .. } => block_tag::RESIZED,
                BlockChange::Freed => block_tag::FREED,
                BlockChange::Widened { .. } => block_tag::WIDENED,
            });
            put_varint(&mut steady, event.event.0 - std::mem::replace(&mut previous_event, event.event.0));
            put_varint(&mut steady, event.routine.0.into());
            put_varint(&mut steady, event.stack.frame.0.into());
            put_varint(&mut steady, event.stack.callers.0.into());
            let mut len = 1;
            match event.change {
                BlockChange::Allocated { span, resized_from } => {
                    len = span.len();
                    put_varint(&mut steady, len);
                    let step = address.0.wrapping_sub(std::mem::replace(&mut previous_address, address.0));
                    put_varint(&mut varying, zigzag(step));
                    if let Some(old) = resized_from {
                        put_block(&mut varying, old);
                    }
                }
                BlockChange::Freed => put_block(&mut varying, event.block),
                BlockChange::Widened { size } => {
                    len = size;
                    put_varint(&mut steady, size);
                    put_block(&mut varying, event.block);
                }
            }
            self.touched_blocks.add(address, len);
        }
        let out = &mut self.sections[Section::Blocks as usize];
        put_varint(out, steady.len() as u64);
        out.append(&mut steady);
        out.append(&mut varying);
    }

    fn put_threads(&mut self, batch: &Batch) {
        let out = &mut self.sections[Section::Threads as usize];
        let mut previous = batch.first.0;
        for &(event, thread) in &batch.threads {
            put_varint(out, event.0 - std::mem::replace(&mut previous, event.0));
            put_varint(out, thread.0.into());
        }
    }
}

pub(super) fn pack(
    compressor: &mut zstd::bulk::Compressor<'static>,
    kind: ChunkKind,
    (first, count, first_block): (u64, usize, u64),
    sections: &[&[u8]],
) -> io::Result<Chunk> {
    let mut header = ChunkHeader { kind, first, count: count as u32, first_block, sections: Vec::new() };
    let mut stored = Vec::new();
    for section in sections {
        let packed = if section.is_empty() { Vec::new() } else { compressor.compress(section)? };
        if count > MAX_CHUNK_EVENTS || section.len().max(packed.len()) > MAX_SECTION_LEN {
            return Err(io::Error::other("a chunk is larger than the format allows"));
        }
        header.sections.push(SectionEntry {
            unpacked_len: section.len() as u32,
            stored_len: packed.len() as u32,
            checksum: crc32fast::hash(&packed),
        });
        stored.push(packed);
    }
    stored.insert(0, header.to_bytes());
    Ok(Chunk { bytes: stored.concat() })
}
