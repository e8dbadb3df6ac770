//! Which events an address space has felt: its own, and its ancestors' up to each fork.

use hunt_traces::read::Tables;
use hunt_traces::{EventId, MAX_FORK_DEPTH, SpaceId, ThreadId};

pub(crate) struct Lineage<'a> {
    tables: &'a Tables,
    /// Each space, with the last of its events that counts. The ids descend.
    pub spaces: Vec<(SpaceId, EventId)>,
    /// No earlier event counts.
    pub start: EventId,
}

impl<'a> Lineage<'a> {
    pub fn of(tables: &'a Tables, mut space: SpaceId) -> Lineage<'a> {
        let mut spaces = vec![(space, EventId(u64::MAX))];
        // A parent has a smaller id, so this ends whatever the file says.
        while let Some(parent) =
            tables.spaces.get(&space).and_then(|it| it.forked_from).filter(|parent| parent.0 < space)
            && spaces.len() <= MAX_FORK_DEPTH
        {
            spaces.push(parent);
            space = parent.0;
        }
        Lineage { tables, spaces, start: tables.spaces.get(&space).map_or(EventId(1), |root| root.started_at) }
    }

    /// The last event of `space` that counts, if any does.
    #[inline]
    pub fn last_of(&self, space: SpaceId) -> Option<EventId> {
        Some(self.spaces[self.spaces.binary_search_by(|own| space.cmp(&own.0)).ok()?].1)
    }

    #[inline]
    pub fn includes(&self, space: SpaceId, event: EventId) -> bool {
        self.last_of(space).is_some_and(|last| event <= last)
    }

    pub fn has_felt(&self, thread: ThreadId, event: EventId) -> bool {
        self.tables.threads.get(&thread).is_some_and(|thread| self.includes(thread.space, event))
    }
}
