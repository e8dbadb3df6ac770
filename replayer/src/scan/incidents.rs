//! Goes through the incidents of one kind. It decodes no writes.

use std::ops::{Range, RangeInclusive};

use hunt_traces::{EventId, Incident};

use crate::history::progress::{Progress, Stopped, report};
use crate::{Direction, Recording};

/// A position among those of some events.
pub struct IncidentScan<'a, T> {
    recording: &'a Recording,
    events: RangeInclusive<EventId>,
    direction: Direction,
    pick: fn(Incident) -> Option<T>,
    chunks: Range<usize>,
    chunk_count: usize,
    /// The rest of the chunk, the next one last.
    waiting: Vec<T>,
}

impl Recording {
    pub(super) fn scan_incidents<T>(
        &self,
        events: RangeInclusive<EventId>,
        direction: Direction,
        pick: fn(Incident) -> Option<T>,
    ) -> IncidentScan<'_, T> {
        let chunks = self.chunks_of(&events);
        IncidentScan {
            recording: self,
            events,
            direction,
            pick,
            chunk_count: chunks.len(),
            chunks,
            waiting: Vec::new(),
        }
    }
}

impl<T> IncidentScan<'_, T> {
    /// The next one, if there is one.
    pub fn advance(&mut self, progress: Progress) -> Result<Option<T>, Stopped> {
        while self.waiting.is_empty() {
            let Some(number) = self.direction.take(&mut self.chunks) else { break };
            report(progress, self.chunk_count - self.chunks.len() - 1, self.chunk_count)?;
            let incidents = self.recording.history.trace.incidents(number).unwrap_or_default();
            self.waiting
                .extend(incidents.into_iter().filter(|it| self.events.contains(&it.event)).filter_map(self.pick));
            if self.direction == Direction::Forward {
                self.waiting.reverse();
            }
        }
        Ok(self.waiting.pop())
    }
}
