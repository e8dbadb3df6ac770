//! Says where dropped history leaves blocks unknown.

use std::ops::RangeInclusive;

use hunt_traces::{EventId, ThreadId};

use crate::Recording;
use crate::history::lineage::Lineage;
use crate::model::dropped::first_dropped_after;

impl Recording {
    /// Whether an event between these two was dropped.
    pub fn has_dropped_between(&self, earlier: EventId, later: EventId) -> bool {
        first_dropped_after(self.dropped(), earlier).is_some_and(|first| first < later)
    }

    /// The events after the checkpoint up to the last dropped one, if events came too fast for a later checkpoint.
    /// The blocks that were allocated in the dropped ones are unknown.
    pub fn unlisted_allocations(&self) -> Option<RangeInclusive<EventId>> {
        let first = first_dropped_after(self.dropped(), self.history.trace.checkpoint_event())?;
        Some(first..=*self.dropped().last()?.end())
    }

    /// Whether each block that a thread's space had at an event is known. If not, bytes that seem unused may be a block's.
    pub fn knows_all_blocks(&self, thread: ThreadId, at: EventId) -> bool {
        let start = Lineage::of(self.tables(), self.space_of(thread).unwrap_or_default()).start;
        let checkpoint = Some(self.history.trace.checkpoint_event()).filter(|it| *it <= at).unwrap_or_default();
        !self.has_dropped_between(start.previous().max(checkpoint), at)
    }
}
