//! Goes through the blocks by id. A question about a few of them is answered without the index of all.

use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use hunt_traces::read::Outline;
use hunt_traces::{Address, BlockChange, BlockId, EventId, SpaceId, Span, StackId};

use crate::history::chunks::Touch;
use crate::history::progress::{Progress, Stopped, report};
use crate::history::sifter::Sifter;
use crate::model::index::{Index, Placement};
use crate::{Direction, Recording};

/// Up to this many questions, looking each up costs less than one pass over the trace for all.
const FEW: usize = 8;
/// With summaries, a question costs about as much as indexing this many chunks.
const CHUNKS_PER_QUESTION: usize = 4;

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
    pub(super) recording: &'a Recording,
    pub(super) searches: AtomicUsize,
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
    sifter: Sifter,
    blocks: Arc<Vec<Placement>>,
    rows: Range<usize>,
}

impl Recording {
    /// Reads nothing yet.
    pub fn block_reader(&self) -> BlockReader<'_> {
        BlockReader { recording: self, searches: 0.into(), far_frees: 0.into(), free_stacks: OnceLock::new() }
    }

    /// Counts a question about blocks, and gives the index of all once that pays.
    pub(super) fn index_after(&self, asked: &AtomicUsize, progress: Progress) -> Result<Option<&Index>, Stopped> {
        let summarised: usize = self.history.trace.runs().last().map_or(0, |run| run.end);
        let is_worth_it = || asked.fetch_add(1, Ordering::Relaxed) >= FEW + summarised / CHUNKS_PER_QUESTION;
        (self.index.get().is_some() || is_worth_it()).then(|| self.index(progress)).transpose()
    }

    /// All but the writes of one of [`Recording::chunks`]; `None` if it is damaged.
    pub fn outline(&self, number: usize) -> Option<Arc<Outline>> {
        self.chunks().get(number).and_then(|_| self.history.outline(number))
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
        if filter.starts == Span::ALL
            && chunk_count > self.recording.chunks().len() / 2
            && filter.ids.start() != filter.ids.end()
        {
            // Such a scan mostly runs to its end, so only its first chunks are read without the index.
            self.searches.fetch_max(chunk_count / CHUNKS_PER_QUESTION, Ordering::Relaxed);
        }
        BlockScan {
            reader: self,
            filter,
            direction,
            chunks,
            chunk_count,
            sifter: Sifter::default(),
            blocks: Arc::default(),
            rows: 0..0,
        }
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

    /// As [`Recording::placement`], for one of what may be very many questions.
    pub fn placement(&self, id: BlockId, progress: Progress) -> Result<Option<Placement>, Stopped> {
        if self.recording.index_after(&self.searches, progress)?.is_some() {
            return self.recording.placement(id, progress);
        }
        Ok(self.recording.follow(self.recording.birth(id).into_iter().collect(), progress)?.survivors.first().copied())
    }

    /// The innermost block that is live at an address, for one of what may be very many questions.
    pub fn block_at(
        &self,
        (space, at): (SpaceId, EventId),
        address: Address,
        progress: Progress,
    ) -> Result<Option<Placement>, Stopped> {
        self.recording.index_after(&self.searches, progress)?;
        Ok(self.recording.live_in(space, at, Span::at(address, 1), progress)?.pop())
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
            let is_wanted = |it: &Placement| starts.contains(it.span.start) && ids.contains(&it.id);
            self.blocks = if ids.start() == ids.end() {
                Arc::new(self.reader.placement(*ids.start(), progress)?.into_iter().collect())
            } else if recording.is_dropped(recording.chunks()[number].first.previous()) {
                let mut blocks = recording.carried_to(number, is_wanted, progress)?.0;
                blocks.extend(recording.born_in(number, is_wanted, progress)?.0);
                Arc::new(blocks)
            } else if *starts == Span::ALL {
                recording.index_after(&self.reader.searches, progress)?;
                recording.blocks_of_chunk(number, progress)?
            } else if self.sifter.may_touch(&recording.history, (number, Touch::Blocks), || [*starts].into_iter()) {
                recording.index_after(&self.reader.searches, progress)?;
                Arc::new(recording.born_in(number, is_wanted, progress)?.0)
            } else {
                continue;
            };
            self.rows = self.blocks.partition_point(|it| it.id < *ids.start() || it.allocated_at < *allocated.start())
                ..self.blocks.partition_point(|it| it.id <= *ids.end() && it.allocated_at <= *allocated.end());
        }
    }
}
