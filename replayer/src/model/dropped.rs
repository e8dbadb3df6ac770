//! What is known of blocks across history that was dropped: from the checkpoint, and from the findings.
//!
//! A block whose free may have been dropped counts as freed by the first dropped event after it was last known to be
//! live. So a block may end too early, but is never shown as live after its free. What is dropped after
//! the end of its address space cannot have freed it.

use std::ops::RangeInclusive;

use hunt_traces::read::{Tables, Trace};
use hunt_traces::{Block, BlockId, Call, EventId, SpaceId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::history::lineage::Lineage;

/// What the checkpoint or a finding says of a block.
#[derive(Clone, Copy)]
pub(crate) struct Sighting {
    pub block: Block,
    /// The space that allocated it.
    pub space: SpaceId,
    pub widened_by: u16,
    /// That space still had it just after this event.
    pub live_at: EventId,
}

/// It is empty unless history was dropped.
#[derive(Default)]
pub(crate) struct Bridge {
    dropped: Vec<RangeInclusive<EventId>>,
    checkpoint: EventId,
    /// By id.
    sightings: Vec<Sighting>,
    /// The copies that forked spaces held at the checkpoint.
    copies: FxHashSet<(BlockId, SpaceId)>,
    /// The last event of each space.
    ends: FxHashMap<SpaceId, EventId>,
}

impl Bridge {
    pub fn new(trace: &Trace) -> Bridge {
        if trace.dropped().is_empty() {
            return Bridge::default();
        }
        let (tables, checkpoint) = (trace.tables(), trace.checkpoint());
        let space_of = |call: Call| tables.threads.get(&call.thread).map(|thread| thread.space).unwrap_or_default();
        let mut lineage = Lineage::of(tables, SpaceId(0));
        let mut sight = |mut block: Block, holder: SpaceId, at: EventId, widened_by| {
            let space = space_of(block.allocated);
            // A checkpoint's blocks come space by space.
            if lineage.spaces[0].0 != holder {
                lineage = Lineage::of(tables, holder);
            }
            // A copy shows only that the original lived until the fork.
            let until = lineage.last_of(space).unwrap_or(block.allocated.event);
            let live_at = block.freed.map_or(at, |freed| freed.event.previous()).min(until);
            block.freed.take_if(|freed| space_of(*freed) != space);
            Sighting { block, space, widened_by, live_at }
        };
        let (mut sightings, mut copies) = (Vec::with_capacity(checkpoint.blocks.len()), FxHashSet::default());
        for live in checkpoint.blocks {
            let block = Block { id: live.id, span: live.span, allocated: live.allocated, freed: None };
            let sighting = sight(block, live.space, checkpoint.at, live.widened_by);
            copies.extend((sighting.space != live.space).then_some((live.id, live.space)));
            sightings.push(sighting);
        }
        for part in tables.parts.values() {
            let Some(thread) = tables.threads.get(&part.thread) else { continue };
            let named = part.block.into_iter().chain(part.rival);
            sightings.extend(named.map(|block| sight(block, thread.space, part.first.previous(), 0)));
        }
        sightings.sort_unstable_by_key(|it| it.block.id);
        sightings.dedup_by(|other, kept| {
            let is_same = other.block.id == kept.block.id;
            if is_same {
                kept.block.freed = kept.block.freed.or(other.block.freed);
                kept.live_at = kept.live_at.max(other.live_at);
                kept.widened_by = kept.widened_by.max(other.widened_by);
            }
            is_same
        });
        Bridge {
            dropped: trace.dropped().to_vec(),
            checkpoint: checkpoint.at,
            sightings,
            copies,
            ends: ends_of_spaces(tables),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.dropped.is_empty()
    }

    /// By id.
    pub fn sightings(&self) -> &[Sighting] {
        &self.sightings
    }

    pub fn sighting(&self, id: BlockId) -> Option<&Sighting> {
        self.sightings.binary_search_by_key(&id, |it| it.block.id).ok().map(|position| &self.sightings[position])
    }

    /// The blocks that were allocated between chunk number `chunk` and the one before.
    pub fn born_before(&self, trace: &Trace, chunk: usize) -> &[Sighting] {
        let previous = chunk.checked_sub(1).map_or(EventId(0), |previous| trace.chunks()[previous].last);
        let rest = &self.sightings[self.sightings.partition_point(|it| it.block.allocated.event <= previous)..];
        &rest[..rest.partition_point(|it| it.block.allocated.event < trace.chunks()[chunk].first)]
    }

    /// When a block counts as freed, if no event of the trace frees it.
    pub fn end_of(&self, id: BlockId, space: SpaceId, allocated_at: EventId) -> Option<EventId> {
        match self.sighting(id) {
            Some(Sighting { block: Block { freed: Some(call), .. }, .. }) => Some(call.event),
            seen => self.first_dropped_in(space, seen.map_or(allocated_at, |it| it.live_at.max(allocated_at))),
        }
    }

    /// The same for the copy that a space has of a block of `origin`.
    pub fn end_of_copy(&self, id: BlockId, origin: SpaceId, lineage: &Lineage) -> Option<EventId> {
        self.dropped.first()?;
        let forked_at = lineage.last_of(origin)?;
        let holder = lineage.spaces.iter().rev().find(|it| self.checkpoint <= it.1)?.0;
        let is_held = self.copies.contains(&(id, holder));
        self.first_dropped_in(lineage.spaces[0].0, if is_held { self.checkpoint } else { forked_at })
    }

    /// The first dropped event after `event` that may be one of this space's.
    fn first_dropped_in(&self, space: SpaceId, event: EventId) -> Option<EventId> {
        first_dropped_after(&self.dropped, event).filter(|first| self.ends.get(&space).is_none_or(|end| first < end))
    }
}

pub(crate) fn first_dropped_after(dropped: &[RangeInclusive<EventId>], event: EventId) -> Option<EventId> {
    let stretch = dropped.get(dropped.partition_point(|it| *it.end() <= event))?;
    Some(event.next().max(*stretch.start()))
}

fn ends_of_spaces(tables: &Tables) -> FxHashMap<SpaceId, EventId> {
    let mut ends = FxHashMap::<_, EventId>::default();
    for thread in tables.threads.values() {
        let end = ends.entry(thread.space).or_default();
        *end = thread.ended_at.unwrap_or(EventId(u64::MAX)).max(*end);
    }
    ends
}
