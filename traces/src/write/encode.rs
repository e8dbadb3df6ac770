//! Packs events, call paths and facts into chunks.

use std::io;

use super::batch::Batch;
use super::columns::{Column, Columns, room};
use super::pack::{Chunk, Packer};
use super::summariser::Digest;
use crate::footprint::FootprintBuilder;
use crate::format::*;
use crate::varint::{put_varint, zigzag};
use crate::*;

/// An event takes a tag and five numbers, which have at most 29 bytes.
type BlockColumn = Column<{ room(32) }>;

/// Holds the buffers that packing needs. Each thread that packs has its own.
pub struct Encoder {
    packer: Packer,
    written: FootprintBuilder,
    touched_blocks: FootprintBuilder,
    /// Those that come before the blocks.
    sections: [Vec<u8>; Section::Blocks as usize],
    /// What repeats from one round of a loop to the next, and the addresses and ids, which do not.
    blocks: [BlockColumn; 2],
    columns: Columns,
}

impl Encoder {
    pub fn new() -> io::Result<Encoder> {
        Ok(Encoder {
            packer: Packer::new()?,
            written: FootprintBuilder::new(),
            touched_blocks: FootprintBuilder::new(),
            sections: Default::default(),
            blocks: [Column::new(), Column::new()],
            columns: Columns::new(),
        })
    }

    /// `number` counts the trace's chunks of facts from 0, so that a reader can order them and miss none.
    pub fn facts(&mut self, number: u64, facts: &[Fact]) -> io::Result<Chunk> {
        let bytes = postcard::to_stdvec(facts).map_err(io::Error::other)?;
        self.packer.pack(ChunkKind::Facts, (number, 0, 0), &[&bytes])
    }

    /// Defines consecutive paths, at most [`MAX_CHUNK_EVENTS`]: each is a frame and the earlier path that called it.
    pub fn paths(&mut self, first: PathId, paths: &[StackId]) -> io::Result<Chunk> {
        let mut bytes = Vec::new();
        for (id, path) in (first.0..).zip(paths) {
            put_varint(&mut bytes, u64::from(id - path.callers.0));
            put_varint(&mut bytes, u64::from(path.frame.0));
        }
        self.packer.pack(ChunkKind::Paths, (first.0.into(), paths.len(), 0), &[&bytes])
    }

    pub fn events(&mut self, batch: &Batch) -> io::Result<Chunk> {
        self.sections.iter_mut().for_each(Vec::clear);
        super::wide::fill(&mut self.columns, batch, &mut self.written);
        let digest = self.put_blocks(batch);
        self.put_threads(batch);
        self.put_ties(batch);
        for incident in &batch.incidents {
            if let IncidentKind::Memory { span, .. } = incident.kind {
                self.written.add(span.start, span.len());
            }
        }
        self.sections[Section::Incidents as usize] = postcard::to_stdvec(&batch.incidents).map_err(io::Error::other)?;
        self.written.finish(batch.len(), &mut self.sections[Section::WriteFootprint as usize]);
        // Blocks are looked up far less often than bytes, so theirs may be coarser.
        self.touched_blocks.finish(batch.len() / 8, &mut self.sections[Section::BlockFootprint as usize]);

        let (outline, blocks) = (self.sections.iter().map(Vec::as_slice), self.blocks.iter().map(Column::bytes));
        let sections: Vec<_> = outline.chain(blocks).chain(self.columns.sections()).chain([&batch.data[..]]).collect();
        let chunk =
            self.packer.pack(ChunkKind::Events, (batch.first.0, batch.len(), batch.first_block.0), &sections)?;
        Ok(Chunk { digest: digest.finish([sections[0], sections[1]]), ..chunk })
    }

    fn put_blocks(&mut self, batch: &Batch) -> Digest {
        let mut digest = Digest::new(batch.first, batch.len(), batch.first_block, batch.blocks.len());
        let [steady, varying] = &mut self.blocks;
        (steady.len, varying.len) = (0, 0);
        let (mut previous_event, mut previous_address, mut previous_block) = (batch.first.0, 0, batch.first_block.0);
        let mut put_block = |out: &mut BlockColumn, block: BlockId| {
            out.put_varint(zigzag(block.0.wrapping_sub(std::mem::replace(&mut previous_block, block.0))));
        };
        for &(event, address) in &batch.blocks {
            let tag = match event.change {
                BlockChange::Allocated { resized_from: None, .. } => block_tag::ALLOCATED,
                BlockChange::Allocated { .. } => block_tag::RESIZED,
                BlockChange::Freed => block_tag::FREED,
                BlockChange::Widened { .. } => block_tag::WIDENED,
            };
            steady.put(tag.into(), 1);
            steady.put_varint(event.event.0 - std::mem::replace(&mut previous_event, event.event.0));
            steady.put_varint(event.routine.0.into());
            steady.put_varint(event.stack.frame.0.into());
            steady.put_varint(event.stack.callers.0.into());
            let mut len = 1;
            match event.change {
                BlockChange::Allocated { span, resized_from } => {
                    len = span.len();
                    steady.put_varint(len);
                    let step = address.0.wrapping_sub(std::mem::replace(&mut previous_address, address.0));
                    varying.put_varint(zigzag(step));
                    if let Some(old) = resized_from {
                        put_block(varying, old);
                    }
                }
                BlockChange::Freed => put_block(varying, event.block),
                BlockChange::Widened { size } => {
                    len = size;
                    steady.put_varint(size);
                    put_block(varying, event.block);
                }
            }
            self.touched_blocks.add(address, len);
            digest.add(event.block, event.change);
        }
        digest
    }

    fn put_ties(&mut self, batch: &Batch) {
        let out = &mut self.sections[Section::Ties as usize];
        let mut previous = batch.first.0;
        for &(first, end) in &batch.ties {
            let end = end.min(batch.next_event()).0;
            put_varint(out, end - std::mem::replace(&mut previous, end));
            put_varint(out, end - first.0);
        }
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
