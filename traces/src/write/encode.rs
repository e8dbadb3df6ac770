//! Packs events, call paths and facts into chunks.

use std::hint::select_unpredictable;
use std::io;

use super::batch::{Batch, BlockRow};
use super::columns::{Column, Columns, room};
use super::pack::{Chunk, Packer};
use super::summariser::Digest;
use crate::footprint::FootprintBuilder;
use crate::format::*;
use crate::varint::{put_varint, zigzag};
use crate::*;

/// An event takes a tag and five numbers, which have at most 29 bytes.
type BlockColumn = Column<{ room(32) }>;

const SPELT_CALLS: usize = 1024;

/// A routine and a stack, with their varints.
#[derive(Clone, Copy)]
struct SpeltCall {
    routine: RoutineId,
    stack: StackId,
    bytes: [u8; 16],
    len: usize,
}

impl SpeltCall {
    fn of(routine: RoutineId, stack: StackId) -> SpeltCall {
        let (mut spelt, mut bytes) = (Vec::with_capacity(16), [0; 16]);
        [routine.0.into(), stack.frame.0, stack.callers.0].into_iter().for_each(|it| put_varint(&mut spelt, it.into()));
        bytes[..spelt.len()].copy_from_slice(&spelt);
        SpeltCall { routine, stack, bytes, len: spelt.len() }
    }
}

/// Holds the buffers that packing needs. Each thread that packs has its own.
pub struct Encoder {
    packer: Packer,
    written: Box<FootprintBuilder>,
    touched_blocks: Box<FootprintBuilder>,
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
            written: FootprintBuilder::new().into(),
            touched_blocks: FootprintBuilder::new().into(),
            sections: Default::default(),
            blocks: [Column::new(), Column::new()],
            columns: Columns::new(),
        })
    }

    /// In a hurry, events take less time and more bytes.
    pub fn set_hurry(&mut self, is_in_hurry: bool) {
        self.packer.is_in_hurry = is_in_hurry;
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
        let digest = self.put_bulk(batch);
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
        let sections: Vec<_> = outline.chain(blocks).chain(self.columns.sections()).collect();
        let chunk =
            self.packer.pack(ChunkKind::Events, (batch.first.0, batch.len(), batch.first_block.0), &sections)?;
        Ok(Chunk { digest: digest.finish([sections[0], sections[1]]), ..chunk })
    }

    /// The writes and the blocks' events.
    fn put_bulk(&mut self, batch: &Batch) -> Digest {
        #[cfg(target_arch = "x86_64")]
        if super::wide::is_available() {
            #[allow(unsafe_code, reason = "safe code, compiled for a newer processor")]
            // SAFETY: the processor has just been found to have these instructions.
            return unsafe { self.put_bulk_wide(batch) };
        }
        self.columns.fill(batch, &mut self.written);
        self.put_blocks(batch)
    }

    #[cfg(target_arch = "x86_64")]
    #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
    fn put_bulk_wide(&mut self, batch: &Batch) -> Digest {
        super::wide::fill(&mut self.columns, batch, &mut self.written);
        self.put_blocks(batch)
    }

    #[inline(always)]
    fn put_blocks(&mut self, batch: &Batch) -> Digest {
        let mut digest = Digest::new(batch.first, batch.len(), batch.first_block, batch.blocks.len());
        let [steady, varying] = &mut self.blocks;
        (steady.len, varying.len) = (0, 0);
        let (mut previous_position, mut previous_address, mut previous_block) = (0, 0, batch.first_block.0);
        let mut calls = [SpeltCall::of(RoutineId(0), StackId::default()); SPELT_CALLS];
        // Allocations and frees come in no pattern, so what only one of them has is written for both, and left out.
        for &BlockRow { position, tag, routine, stack, span, block } in &batch.blocks {
            let step = position - std::mem::replace(&mut previous_position, position);
            if step < 0x80 {
                steady.put(u64::from(tag) | u64::from(step) << 8, 2);
            } else {
                steady.put(tag.into(), 1);
                steady.put_varint(step.into());
            }
            let call = &mut calls[(stack.callers.0.wrapping_mul(61) ^ stack.frame.0) as usize % SPELT_CALLS];
            if (call.routine, call.stack) != (routine, stack) {
                *call = SpeltCall::of(routine, stack);
            }
            steady.spare()[..call.bytes.len()].copy_from_slice(&call.bytes);
            steady.len += call.len;
            let without_size = steady.len;
            steady.put_varint(span.len());
            steady.len = select_unpredictable(tag == block_tag::FREED, without_size, steady.len);
            if tag == block_tag::RESIZED {
                varying.put_varint(zigzag(
                    span.start.0.wrapping_sub(std::mem::replace(&mut previous_address, span.start.0)),
                ));
            }
            let is_new = tag == block_tag::ALLOCATED;
            let steps = (span.start.0.wrapping_sub(previous_address), block.0.wrapping_sub(previous_block));
            varying.put_varint(zigzag(select_unpredictable(is_new, steps.0, steps.1)));
            previous_address = select_unpredictable(is_new, span.start.0, previous_address);
            previous_block = select_unpredictable(is_new, previous_block, block.0);
            self.touched_blocks.add(span.start, span.len());
            digest.add(
                block,
                match tag {
                    block_tag::FREED => BlockChange::Freed,
                    block_tag::WIDENED => BlockChange::Widened { size: span.len() },
                    _ => BlockChange::Allocated { span, resized_from: None },
                },
            );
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
