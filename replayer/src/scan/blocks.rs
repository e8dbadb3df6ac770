//! Goes through the blocks by id. A question about a few of them is answered without the index of all.

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use hunt_traces::read::Outline;
use hunt_traces::{BlockChange, BlockId, EventId, Span, StackId};

use crate::history::chunks::Touch;
use crate::history::progress::{Progress, Stopped, report};
use crate::model::index::{Placement, placements};
use crate::{Direction, Recording};

/// Up to this many questions, looking each up costs less than one pass over the trace for all.
const FEW: usize = 8;

/// Which blocks are wanted.
#[derive(Clone, Debug)]
pub struct BlockFilter {
    /// Those with these ids,
    pub ids: RangeInclusive<BlockId>,
    /// allocated by these events,
    pub allocated: RangeInclusive<EventId>,
    /// that start in these bytes.
    pub starts: Span,
}

/// Answers questions about blocks, and turns from searches to tables once there have been many.
pub struct BlockReader<'a> {
    recording: &'a Recording,
    searches: AtomicUsize,
    far_frees: AtomicUsize,
    /// For each survivor of the index, where it was freed.
    free_stacks: OnceLock<Vec<StackId>>,
}

/// A position among the blocks that pass a filter. It starts before the first.
pub struct BlockScan<'a> {
    reader: &'a BlockReader<'a>,
    filter: BlockFilter,
    direction: Direction,
    chunks: Range<usize>,
    chunk_count: usize,
    blocks: Arc<Vec<Placement>>,
    rows: Range<usize>,
}

impl Recording {
    /// Reads nothing yet.
    pub fn block_reader(&self) -> BlockReader<'_> {
        BlockReader { recording: self, searches: 0.into(), far_frees: 0.into(), free_stacks: OnceLock::new() }
    }

    /// All but the writes of one of [`Recording::chunks`]; `None` if it is damaged.
    pub fn outline(&self, number: usize) -> Option<Arc<Outline>> {
        self.chunks().get(number).and_then(|_| self.history.outline(number))
    }

    /// Follows footprints from a block's allocation to its free.
    fn follow(&self, id: BlockId, progress: Progress) -> Result<Option<Placement>, Stopped> {
        let later = self.chunks().partition_point(|range| range.first_block <= id);
        let Some(birth) = later.checked_sub(1).and_then(|number| self.outline(number)) else { return Ok(None) };
        let Some(mut block) = placements(&birth, self.tables()).0.into_iter().find(|it| it.id == id) else {
            return Ok(None);
        };
        for number in later..self.chunks().len() {
            if block.freed_at().is_some() {
                break;
            }
            report(progress, number, self.chunks().len())?;
            if self.history.may_touch(number, Touch::Blocks, [Span::at(block.span.start, 1)].into_iter())
                && let Some(outline) = self.outline(number)
            {
                for step in outline.blocks.iter().filter(|step| step.block == id) {
                    if step.change != BlockChange::Freed || self.space_of(step.thread) == Some(block.space) {
                        block.apply(step);
                    }
                }
            }
        }
        Ok(Some(block))
    }
}

impl<'a> BlockReader<'a> {
    /// The blocks that pass `filter`, by id or against it.
    pub fn scan(&'a self, filter: BlockFilter, direction: Direction) -> BlockScan<'a> {
        let by_event = self.recording.chunks_of(&filter.allocated);
        let through = |id: &BlockId| self.recording.chunks().partition_point(|range| range.first_block <= *id);
        let end = if filter.ids.is_empty() { 0 } else { by_event.end.min(through(filter.ids.end())) };
        let mut chunks = by_event.start.max(through(filter.ids.start()).saturating_sub(1))..end;
        if !self.recording.dropped().is_empty() && !filter.ids.is_empty() {
            // Blocks from dropped history come with the chunk that follows it.
            let (is_one, count) = (filter.ids.start() == filter.ids.end(), self.recording.chunks().len());
            chunks = if is_one { 0..count.min(1) } else { chunks.start..count.min(end + 1) };
        }
        let chunk_count = chunks.len();
        BlockScan { reader: self, filter, direction, chunks, chunk_count, blocks: Arc::default(), rows: 0..0 }
    }

    /// The block that `realloc` made this one from.
    pub fn resized_from(&self, block: &Placement) -> Option<BlockId> {
        match self.recording.block_event(block.allocated_at)?.change {
            BlockChange::Allocated { resized_from, .. } => resized_from,
            BlockChange::Freed | BlockChange::Widened { .. } => None,
        }
    }

    /// Where the block was freed.
    pub fn freed_stack(&self, block: &Placement, progress: Progress) -> Result<Option<StackId>, Stopped> {
        let (recording, Some(freed)) = (self.recording, block.freed_at()) else { return Ok(None) };
        if recording.is_dropped(freed) {
            return Ok(recording.life_of(*block).and_then(|life| life.block.freed).map(|call| call.stack));
        }
        // Old blocks die all over the trace, so a scan would decode a chunk for each.
        let survivor = recording.index.get().and_then(|index| Some((index, index.position(block.id)?)));
        let Some((index, position)) = survivor.filter(|_| self.far_frees.fetch_add(1, Ordering::Relaxed) >= FEW) else {
            return Ok(recording.block_event(freed).map(|step| step.stack));
        };
        if self.free_stacks.get().is_none() {
            let mut stacks = vec![StackId::default(); index.survivors.len()];
            for number in 0..recording.chunks().len() {
                report(progress, number, recording.chunks().len())?;
                for step in recording.outline(number).iter().flat_map(|outline| &outline.blocks) {
                    let is_its_free = |it: &usize| index.survivors[*it].freed_at() == Some(step.event);
                    if let Some(position) = index.position(step.block).filter(is_its_free) {
                        stacks[position] = step.stack;
                    }
                }
            }
            _ = self.free_stacks.set(stacks);
        }
        Ok(self.free_stacks.get().map(|stacks| stacks[position]))
    }

    fn one(&self, id: BlockId, progress: Progress) -> Result<Option<Placement>, Stopped> {
        let can_follow = self.recording.index.get().is_none() && self.recording.dropped().is_empty();
        if can_follow && self.searches.fetch_add(1, Ordering::Relaxed) < FEW {
            self.recording.follow(id, progress)
        } else {
            self.recording.placement(id, progress)
        }
    }
}

impl BlockScan<'_> {
    /// The next block, if there is one.
    pub fn advance(&mut self, progress: Progress) -> Result<Option<Placement>, Stopped> {
        let (recording, BlockFilter { ids, allocated, starts }) = (self.reader.recording, &self.filter);
        loop {
            while let Some(row) = self.direction.take(&mut self.rows) {
                if starts.contains(self.blocks[row].span.start) {
                    return Ok(Some(self.blocks[row]));
                }
            }
            let Some(number) = self.direction.take(&mut self.chunks) else { return Ok(None) };
            report(progress, self.chunk_count - self.chunks.len() - 1, self.chunk_count)?;
            self.blocks = if ids.start() == ids.end() {
                Arc::new(self.reader.one(*ids.start(), progress)?.into_iter().collect())
            } else if recording.is_dropped(recording.chunks()[number].first.previous()) {
                let own = recording.blocks_of_chunk(number, progress)?;
                Arc::new(recording.carried_to(number, progress)?.chain(own.iter().copied()).collect())
            } else if *starts == Span::ALL || recording.history.may_touch(number, Touch::Blocks, [*starts].into_iter())
            {
                recording.blocks_of_chunk(number, progress)?
            } else {
                continue;
            };
            self.rows = self.blocks.partition_point(|it| it.id < *ids.start() || it.allocated_at < *allocated.start())
                ..self.blocks.partition_point(|it| it.id <= *ids.end() && it.allocated_at <= *allocated.end());
        }
    }
}
