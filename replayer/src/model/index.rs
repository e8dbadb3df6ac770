//! An index of the blocks that outlive their chunk. Most die young, and the chunk itself tells all about those.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::thread;

use hunt_traces::read::{Outline, Tables, Trace};
use hunt_traces::{Address, Block, BlockChange, BlockEvent, BlockId, Call, EventId, RoutineId, SpaceId, Span, StackId};
use rustc_hash::FxHashMap;

use super::dropped::{Bridge, Sighting};
use crate::history::lineage::Lineage;
use crate::history::progress::{Progress, Stopped, report};

/// A search by address looks this far back among the small blocks, and at all of the others.
const SMALL: u64 = 1 << 14;
const MOST_THREADS: usize = 8;

/// Where and when a block lived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The block.
    pub id: BlockId,
    /// As long as the program asked for.
    pub span: Span,
    /// Where it was allocated. A forked child has it too.
    pub space: SpaceId,
    /// The routine that allocated it.
    pub routine: RoutineId,
    /// Where.
    pub stack: StackId,
    /// When.
    pub allocated_at: EventId,
    /// How many bytes past `span` the program came to be allowed, by asking for the usable size.
    pub widened_by: u16,
    /// 0 for never; an `Option` would make the index larger.
    freed_at: EventId,
}

impl Placement {
    /// When it was freed, which may be after the event that was asked about. If that is in dropped history, it is the
    /// earliest event that can have freed it.
    pub fn freed_at(&self) -> Option<EventId> {
        (self.freed_at.0 != 0).then_some(self.freed_at)
    }

    /// Whether it is live just after `event`.
    pub fn is_live_at(&self, event: EventId) -> bool {
        self.allocated_at <= event && self.freed_at().is_none_or(|freed| event < freed)
    }

    /// The bytes that the program may write. An empty block still holds its address.
    pub fn extent(&self) -> Span {
        Span::at(self.span.start, self.span.len().saturating_add(self.widened_by.into()).max(1))
    }

    pub(crate) fn sighted(&Sighting { block, space, widened_by, .. }: &Sighting) -> Placement {
        let (Block { id, span, .. }, Call { event, routine, stack, .. }) = (block, block.allocated);
        Placement { id, span, space, routine, stack, allocated_at: event, widened_by, freed_at: EventId(0) }
    }

    pub(crate) fn apply(&mut self, event: &BlockEvent) {
        match event.change {
            BlockChange::Freed => self.freed_at = event.event,
            BlockChange::Widened { size } => {
                self.widened_by = size.saturating_sub(self.span.len()).try_into().unwrap_or(u16::MAX)
            }
            BlockChange::Allocated { .. } => {}
        }
    }
}

/// All blocks that a chunk allocates, as far as it tells of them, and its events about other blocks or copies.
pub(crate) fn placements(outline: &Outline, tables: &Tables) -> (Vec<Placement>, Vec<(BlockEvent, SpaceId)>) {
    let (mut own, mut others): (Vec<Placement>, _) = (Vec::with_capacity(outline.blocks.len() / 2), Vec::new());
    let mut last = None;
    for event in &outline.blocks {
        let look_up =
            || (event.thread, tables.threads.get(&event.thread).map(|thread| thread.space).unwrap_or_default());
        let (_, space) = *last.insert(last.filter(|(thread, _)| *thread == event.thread).unwrap_or_else(look_up));
        if let BlockChange::Allocated { span, .. } = event.change {
            let (id, routine, allocated_at) = (event.block, event.routine, event.event);
            own.push(Placement {
                id,
                span,
                space,
                routine,
                stack: event.stack,
                allocated_at,
                widened_by: 0,
                freed_at: EventId(0),
            });
        } else {
            match own
                .get_mut(event.block.0.wrapping_sub(outline.range.first_block.0) as usize)
                .filter(|it| it.space == space)
            {
                Some(placement) => placement.apply(event),
                None => others.push((*event, space)),
            }
        }
    }
    (own, others)
}

/// The positions of the small survivors by address, and of the large ones.
type ByAddress = (Vec<(Address, u32)>, Vec<u32>);

#[derive(Default)]
pub(crate) struct Index {
    /// By id.
    pub survivors: Vec<Placement>,
    /// For each run of 64 ids: a bit for each survivor, and the position of the first.
    ranks: FxHashMap<u64, (u64, usize)>,
    /// The frees of forked copies.
    inherited: FxHashMap<(BlockId, SpaceId), EventId>,
    /// The events of survivors that a placement does not date: widenings in later chunks, and frees of copies.
    asides: BTreeSet<(BlockId, EventId)>,
    /// The most that a block grew beyond the footprint of the chunk that allocated it.
    pub widest: u16,
    by_address: OnceLock<ByAddress>,
    bridge: Arc<Bridge>,
}

impl Index {
    pub fn build(trace: &Trace, bridge: Arc<Bridge>, progress: Progress) -> Result<Index, Stopped> {
        let tables = trace.tables();
        let forks: Vec<_> = tables.spaces.values().filter_map(|space| Some(space.forked_from?.1)).collect();
        let summarise = |number| {
            let (mut own, others) =
                trace.outline(number).map(|outline| placements(&outline, tables)).unwrap_or_default();
            let next_fork = |it: &Placement| forks.get(forks.partition_point(|fork| *fork < it.allocated_at));
            own.retain(|it| it.freed_at().is_none_or(|freed| next_fork(it).is_some_and(|fork| *fork < freed)));
            own.splice(..0, bridge.born_before(trace, number).iter().map(Placement::sighted));
            own.shrink_to_fit();
            (own, others)
        };
        // Chunks are decoded in parallel and absorbed in order.
        let (count, next) = (trace.chunks().len(), AtomicUsize::new(0));
        let state = Mutex::new((Index::default(), 0, FxHashMap::default()));
        let work = || {
            while let number = next.fetch_add(1, Ordering::Relaxed)
                && number < count
            {
                report(progress, number, count).inspect_err(|_| next.store(count, Ordering::Relaxed))?;
                let summary = summarise(number);
                let (index, absorbed, waiting) = &mut *state.lock().unwrap_or_else(PoisonError::into_inner);
                waiting.insert(number, summary);
                while let Some((own, others)) = waiting.remove(absorbed) {
                    index.absorb(own, &others);
                    *absorbed += 1;
                }
            }
            Ok(())
        };
        let helpers = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS).min(count / 4 + 1) - 1;
        thread::scope(|scope| {
            let helpers: Vec<_> =
                (0..helpers).filter_map(|_| thread::Builder::new().spawn_scoped(scope, work).ok()).collect();
            helpers.into_iter().fold(work(), |all, helper| all.and(helper.join().unwrap_or(Err(Stopped))))
        })?;
        let mut index = Index { bridge, ..state.into_inner().unwrap_or_else(PoisonError::into_inner).0 };
        index.cross_dropped();
        Ok(index)
    }

    /// An index of just these blocks, by id, which has yet to absorb what later chunks do to them.
    pub fn of(blocks: Vec<Placement>, bridge: Arc<Bridge>) -> Index {
        let mut index = Index { bridge, ..Index::default() };
        index.absorb(blocks, &[]);
        index
    }

    /// Makes up for the frees and widenings that were dropped.
    pub fn cross_dropped(&mut self) {
        if self.bridge.is_empty() {
            return;
        }
        for block in &mut self.survivors {
            let end = block.freed_at().or_else(|| self.bridge.end_of(block.id, block.space, block.allocated_at));
            block.freed_at = end.unwrap_or_default();
            block.widened_by = block.widened_by.max(self.bridge.sighting(block.id).map_or(0, |it| it.widened_by));
            self.widest = self.widest.max(block.widened_by);
        }
    }

    pub fn absorb(&mut self, own: Vec<Placement>, others: &[(BlockEvent, SpaceId)]) {
        // In a sound trace the ids only grow.
        for block in own {
            if self.survivors.last().is_none_or(|last| last.id < block.id) {
                self.ranks.entry(block.id.0 / 64).or_insert((0, self.survivors.len())).0 |= 1 << (block.id.0 % 64);
                self.survivors.push(block);
            }
        }
        let (Some(first), Some(last)) = (self.survivors.first(), self.survivors.last()) else { return };
        let ids = first.id..=last.id;
        for (event, space) in others.iter().filter(|(event, _)| ids.contains(&event.block)) {
            let Some(position) = self.position(event.block) else { continue };
            if event.change == BlockChange::Freed && self.survivors[position].space != *space {
                self.inherited.insert((event.block, *space), event.event);
            } else {
                self.survivors[position].apply(event);
            }
            if self.survivors[position].freed_at != event.event {
                self.asides.insert((event.block, event.event));
                self.widest = self.widest.max(self.survivors[position].widened_by);
            }
        }
    }

    /// Whether the block was widened, or a copy of it freed, in these events.
    pub fn has_aside(&self, id: BlockId, events: RangeInclusive<EventId>) -> bool {
        self.asides.range((id, *events.start())..).next().is_some_and(|aside| *aside <= (id, *events.end()))
    }

    pub fn position(&self, id: BlockId) -> Option<usize> {
        let (&(bits, first), bit) = (self.ranks.get(&(id.0 / 64))?, 1 << (id.0 % 64));
        (bits & bit != 0).then(|| first + (bits & (bit - 1)).count_ones() as usize)
    }

    /// The block as a space knows it, if it does: a forked copy is freed on its own.
    #[inline]
    pub fn seen_by(&self, lineage: &Lineage, block: &Placement) -> Option<Placement> {
        if lineage.spaces[0].0 == block.space {
            return Some(*block);
        }
        let own_free = block.freed_at().filter(|freed| lineage.includes(block.space, *freed));
        let copys_free = || {
            lineage
                .spaces
                .iter()
                .find_map(|&(space, last)| self.inherited.get(&(block.id, space)).copied().filter(|it| *it <= last))
                .or_else(|| self.bridge.end_of_copy(block.id, block.space, lineage))
        };
        let seen = || Placement { freed_at: own_free.or_else(copys_free).unwrap_or_default(), ..*block };
        lineage.includes(block.space, block.allocated_at).then(seen)
    }

    /// The survivors that overlap `span`, in any space and at any time.
    pub fn overlapping(&self, span: Span) -> impl Iterator<Item = &Placement> {
        let (small, large) = self.by_address.get_or_init(|| {
            let (mut small, mut large) = (Vec::with_capacity(self.survivors.len()), Vec::new());
            for (position, block) in (0..).zip(&self.survivors) {
                if block.extent().len() <= SMALL {
                    small.push((block.span.start, position))
                } else {
                    large.push(position)
                }
            }
            small.sort_unstable_by_key(|entry| entry.0);
            (small, large)
        });
        let from = small.partition_point(|entry| entry.0.0 < span.start.0.saturating_sub(SMALL));
        let near = small[from..].iter().take_while(move |entry| entry.0 < span.end).map(|entry| &entry.1);
        near.chain(large)
            .map(|position| &self.survivors[*position as usize])
            .filter(move |block| block.extent().overlaps(span))
    }
}
