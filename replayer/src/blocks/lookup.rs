//! Questions about blocks: by id, by address and by time.

use std::sync::Arc;

use hunt_heap::glibc::SMALLEST_CHUNK;
use hunt_traces::{
    Address, Allocator, Block, BlockChange, BlockEvent, BlockId, Call, EventId, Pool, SpaceId, Span, SpanSet,
};

use super::follow::{Known, reach};
use crate::Recording;
use crate::history::chunks::Touch;
use crate::history::effort::Effort;
use crate::history::lineage::Lineage;
use crate::history::progress::{Progress, Stopped, report};
use crate::history::sifter::Sifter;
use crate::model::index::{Index, Placement, placements};

/// A smaller stretch between blocks is a header or slack, and not worth a search for who had it before. This is the
/// smallest size class of the allocators that pack blocks without headers.
const SMALLEST_REMAINS: u64 = 8;

/// A block with its whole history, in the address space that allocated it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Life {
    /// Its id and bytes, and the calls that allocated and freed it.
    pub block: Block,
    /// Where and when.
    pub placement: Placement,
    /// The block that `realloc` made it from.
    pub resized_from: Option<BlockId>,
}

impl Recording {
    /// The index of all blocks. The first call reads all allocations and frees.
    pub(crate) fn index(&self, progress: Progress) -> Result<&Index, Stopped> {
        if let Some(index) = self.index.get() {
            return Ok(index);
        }
        let index = Index::build(&self.history.trace, self.bridge().clone(), progress)?;
        Ok(self.index.get_or_init(|| index))
    }

    /// Prepares for questions about all blocks, or very many.
    pub fn index_blocks(&self, progress: Progress) -> Result<(), Stopped> {
        self.index(progress).map(drop)
    }

    /// Does what the first question about blocks would have to, so that it can be followed.
    pub fn prepare_blocks(&self, progress: Progress) -> Result<(), Stopped> {
        self.widest(progress).map(drop)
    }

    /// The blocks that chunk number `chunk` allocates, by id.
    pub fn blocks_of_chunk(&self, chunk: usize, progress: Progress) -> Result<Arc<Vec<Placement>>, Stopped> {
        if let Some(known) = self.placements.peek(chunk) {
            return Ok(known);
        }
        let Some(index) = self.full_index(progress)? else {
            let blocks = self.follow(self.turnover(chunk).own.clone(), progress)?.survivors.clone();
            return Ok(self.placements.get(chunk, || blocks));
        };
        Ok(self.placements.get(chunk, || {
            let Some(outline) = self.outline(chunk) else { return Vec::new() };
            let (mut own, _) = placements(&outline, self.tables());
            let first = outline.range.first_block;
            for survivor in &index.survivors[index.survivors.partition_point(|it| it.id < first)..] {
                let Some(place) = own.get_mut(survivor.id.0.wrapping_sub(first.0) as usize) else { break };
                *place = *survivor;
            }
            own
        }))
    }

    /// As [`Recording::born_in`], for the known blocks from the dropped history just before the chunk.
    pub(crate) fn carried_to(
        &self,
        chunk: usize,
        is_wanted: impl Fn(&Placement) -> bool,
        progress: Progress,
    ) -> Result<(Vec<Placement>, Known<'_>), Stopped> {
        let sighted = self.bridge().born_before(&self.history.trace, chunk).iter().map(Placement::sighted);
        let sighted = Vec::from_iter(sighted.filter(is_wanted));
        let index = match self.full_index(progress)? {
            Some(index) => Known::All(index),
            None => self.follow(sighted.clone(), progress)?,
        };
        Ok((sighted.iter().filter_map(|it| Some(index.survivors[index.position(it.id)?])).collect(), index))
    }

    /// Where and when a block lived; `None` where the trace does not have its allocation.
    pub fn placement(&self, id: BlockId, progress: Progress) -> Result<Option<Placement>, Stopped> {
        let index = self.index_with(id, progress)?;
        if let (position @ Some(_), _) | (position, Known::Some(_)) = (index.position(id), &index) {
            return Ok(position.map(|position| index.survivors[position]));
        }
        let Some(chunk) = self.chunks().partition_point(|range| range.first_block <= id).checked_sub(1) else {
            return Ok(None);
        };
        let position = id.0.wrapping_sub(self.chunks()[chunk].first_block.0) as usize;
        Ok(self.blocks_of_chunk(chunk, progress)?.get(position).copied())
    }

    /// The same, as a space knows the block that it has or has inherited.
    pub(crate) fn placement_in(
        &self,
        space: SpaceId,
        id: BlockId,
        progress: Progress,
    ) -> Result<Option<Placement>, Stopped> {
        let Some(block) = self.placement(id, progress)? else { return Ok(None) };
        Ok(self.index_with(id, progress)?.seen_by(&Lineage::of(self.tables(), space), &block))
    }

    /// A block's whole history.
    pub fn life(&self, id: BlockId, progress: Progress) -> Result<Option<Life>, Stopped> {
        Ok(self.placement(id, progress)?.and_then(|placement| self.life_of(placement)))
    }

    /// The calls that begin and end a placement.
    pub fn life_of(&self, placement: Placement) -> Option<Life> {
        let call = |it: BlockEvent| Call { event: it.event, thread: it.thread, routine: it.routine, stack: it.stack };
        let sighted = self.bridge().sighting(placement.id).map(|it| it.block);
        let (allocated, resized_from) = match self.block_event(placement.allocated_at) {
            Some(birth @ BlockEvent { change: BlockChange::Allocated { resized_from, .. }, .. }) => {
                (call(birth), resized_from)
            }
            _ => (sighted?.allocated, None),
        };
        let freed = placement.freed_at().and_then(|event| self.block_event(event).map(call).or_else(|| sighted?.freed));
        Some(Life {
            block: Block { id: placement.id, span: placement.span, allocated, freed },
            placement,
            resized_from,
        })
    }

    pub(crate) fn block_event(&self, event: EventId) -> Option<BlockEvent> {
        let outline = self.history.outline(self.history.number_of(event)?)?;
        outline.blocks.binary_search_by_key(&event, |it| it.event).ok().map(|position| outline.blocks[position])
    }

    /// The pool that a block belongs to.
    pub fn pool_of(&self, block: &Placement) -> Pool {
        self.tables().routines.get(&block.routine).map_or(Pool::Malloc, |routine| routine.pool)
    }

    /// The blocks of all spaces that are live when chunk number `chunk` begins, less forked copies.
    pub fn live_before(&self, chunk: usize, progress: Progress) -> Result<impl Iterator<Item = &Placement>, Stopped> {
        let at = self.chunks().get(chunk).map(|range| range.first.previous()).unwrap_or_default();
        Ok(self.index(progress)?.survivors.iter().filter(move |block| block.is_live_at(at)))
    }

    /// The blocks in `span` that are live just after `at`, oldest first. The objects of a pool follow their host.
    pub fn live_in(
        &self,
        space: SpaceId,
        at: EventId,
        span: Span,
        progress: Progress,
    ) -> Result<Vec<Placement>, Stopped> {
        let mut live = Vec::new();
        if self.full_index(progress)?.is_none() {
            return self.blocks_among(&Lineage::of(self.tables(), space), &[span], (at, at), progress);
        }
        self.live_among(self.index(progress)?.overlapping(span), (space, at, span), progress, |block| {
            live.push(block)
        })?;
        live.sort_unstable_by_key(|block| block.id);
        Ok(live)
    }

    fn live_among<'a>(
        &self,
        survivors: impl Iterator<Item = &'a Placement>,
        (space, at, span): (SpaceId, EventId, Span),
        progress: Progress,
        mut visit: impl FnMut(Placement),
    ) -> Result<(), Stopped> {
        let (index, lineage) = (self.index(progress)?, Lineage::of(self.tables(), space));
        let young = self
            .history
            .number_of(at)
            .map(|chunk| self.blocks_of_chunk(chunk, progress))
            .transpose()?
            .unwrap_or_default();
        let first_young = young.first().map_or(BlockId(u64::MAX), |block| block.id);
        let mut offer =
            |block: &Placement| index.seen_by(&lineage, block).filter(|it| it.is_live_at(at)).map(&mut visit);
        survivors.filter(|block| block.id < first_young).for_each(|block| _ = offer(block));
        young.iter().filter(|block| block.extent().overlaps(span)).for_each(|block| _ = offer(block));
        Ok(())
    }

    /// The live blocks in `span`, and for its other bytes the freed blocks that had them last. Oldest first, so that a
    /// later one in the list takes its bytes from any earlier.
    pub fn blocks_in(
        &self,
        space: SpaceId,
        at: EventId,
        span: Span,
        progress: Progress,
    ) -> Result<Vec<Placement>, Stopped> {
        self.recall_blocks((space, at), span, &mut Effort::full(), progress)
    }

    /// As [`Recording::blocks_in`], less the freed blocks that take more than `effort` to find.
    pub(crate) fn recall_blocks(
        &self,
        (space, at): (SpaceId, EventId),
        span: Span,
        effort: &mut Effort,
        progress: Progress,
    ) -> Result<Vec<Placement>, Stopped> {
        let mut found = self.live_in(space, at, span, progress)?;
        let (widest, lineage) = (self.widest(progress)?, Lineage::of(self.tables(), space));
        let mut bare = SpanSet::from(span);
        let has_others = self.has_own_pools() || !self.tables().providers.is_empty();
        let is_all_glibc = self.allocator_of(space) == Some(Allocator::Glibc) && !has_others;
        let smallest = if is_all_glibc { SMALLEST_CHUNK } else { SMALLEST_REMAINS };
        let take = |bare: &mut SpanSet, block: &Placement| {
            bare.remove(block.extent());
            let beside = Span { start: block.extent().start - 1, end: block.extent().end + 1 };
            let crumbs: Vec<_> = bare.iter().filter(|it| it.len() < smallest && it.overlaps(beside)).collect();
            crumbs
                .into_iter()
                .filter(|it| span.start < it.start && it.end < span.end)
                .for_each(|crumb| bare.remove(crumb));
        };
        // A pool's freed objects lie inside its live host.
        let is_host = |block: &&Placement| self.has_own_pools() && self.pool_of(block) == Pool::Malloc;
        found.iter().filter(|block| !is_host(block)).for_each(|block| take(&mut bare, block));
        let (count, mut sifter) = (self.history.count_through(at), Sifter::default());
        // Any block may have had the bytes in history that was dropped.
        let resumed = self.dropped().iter().rfind(|it| *it.end() < at).map(|it| it.end().next());
        let start = lineage.start.max(resumed.unwrap_or_default());
        for chunk in (0..count).rev().take_while(|chunk| self.chunks()[*chunk].last >= start) {
            if bare.is_empty() || effort.is_spent() {
                break;
            }
            report(progress, count - chunk, count)?;
            if !sifter.may_touch(&self.history, (chunk, Touch::Blocks), || bare.iter().map(|span| reach(span, widest)))
            {
                continue;
            }
            let is_near = |it: &Placement| {
                let grown = Span::at(it.span.start, it.extent().len().saturating_add(widest.into()));
                it.allocated_at <= at && grown.overlaps(span) && bare.overlaps(grown)
            };
            let (near, index) = self.born_in(chunk, is_near, progress)?;
            if near.is_empty() {
                effort.waste_outline();
            }
            for block in near.iter().rev().filter_map(|block| index.seen_by(&lineage, block)) {
                if bare.overlaps(block.extent()) {
                    take(&mut bare, &block);
                    found.extend((!block.is_live_at(at)).then_some(block));
                }
            }
        }
        if let Some(resumed) = resumed {
            let index = match self.full_index(progress)? {
                Some(index) => Known::All(index),
                None => self.index_around(&[span], (resumed.previous(), resumed.previous()), progress)?,
            };
            let older = index.overlapping(span).filter(|it| it.allocated_at < resumed && bare.overlaps(it.extent()));
            let is_freed_since = |it: &Placement| it.freed_at().is_some_and(|freed| (resumed..=at).contains(&freed));
            found.extend(older.filter_map(|block| index.seen_by(&lineage, block)).filter(is_freed_since));
        }
        found.sort_unstable_by_key(|block| block.id);
        Ok(found)
    }

    pub(crate) fn has_own_pools(&self) -> bool {
        self.tables().routines.values().any(|routine| matches!(routine.pool, Pool::Own(_)))
    }

    /// Every block that ever lay at an address, oldest first.
    pub fn blocks_ever_at(
        &self,
        space: SpaceId,
        address: Address,
        progress: Progress,
    ) -> Result<Vec<Placement>, Stopped> {
        let (span, lineage) = (reach(Span::at(address, 1), self.widest(progress)?), Lineage::of(self.tables(), space));
        let (mut found, mut sifter) = (Vec::new(), Sifter::default());
        let is_near = |block: &Placement| block.extent().overlaps(span);
        let mut add = |(blocks, index): (Vec<Placement>, Known)| {
            let there = blocks.iter().filter(|block| block.extent().contains(address));
            found.extend(there.filter_map(|block| index.seen_by(&lineage, block)));
        };
        for chunk in 0..self.chunks().len() {
            report(progress, chunk, self.chunks().len())?;
            add(self.carried_to(chunk, is_near, progress)?);
            if sifter.may_touch(&self.history, (chunk, Touch::Blocks), || [span].into_iter()) {
                add(self.born_in(chunk, is_near, progress)?);
            }
        }
        Ok(found)
    }
}
