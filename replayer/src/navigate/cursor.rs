//! A position in a recording, from which to look around and move.

use hunt_traces::{Address, EventId, SpaceId, Span};

use super::chain::focus_of;
use crate::history::progress::{PATIENT, Progress, Stopped};
use crate::{Direction, Event, Placement, Recording, Search, Stack};

/// Stands just after one event. Moving costs the same in both directions.
#[derive(Clone)]
pub struct Cursor<'a> {
    recording: &'a Recording,
    event: Event,
}

/// Where a person should start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Opening {
    /// The crash, else the first finding, else the end.
    pub event: EventId,
    /// The byte that the crash came from, else the one that was damaged or wrongly read.
    pub focus: Option<Address>,
}

impl Recording {
    /// A cursor at an event, or at the nearest that the trace has; `None` if it has none.
    pub fn cursor(&self, at: EventId) -> Option<Cursor<'_>> {
        let nearest = |direction| self.find(&Search::default(), at, direction, PATIENT).ok().flatten();
        let event = self.event(at).or_else(|| nearest(Direction::Forward)).or_else(|| nearest(Direction::Backward))?;
        Some(Cursor { recording: self, event })
    }

    /// Where a person should start.
    pub fn opening(&self) -> Opening {
        if let Some(story) = self.story() {
            return Opening { event: story.crash.event, focus: self.focus(story) };
        }
        let first = self.findings().first();
        Opening { event: first.map_or(self.last_event(), |finding| finding.event), focus: first.map(focus_of) }
    }
}

impl<'a> Cursor<'a> {
    /// The event that has just happened.
    pub fn event(&self) -> &Event {
        &self.event
    }

    /// Its address space.
    pub fn space(&self) -> SpaceId {
        self.recording.space_of(self.event.thread).unwrap_or_default()
    }

    /// Its call stack, if it has one.
    pub fn stack(&self) -> Option<Stack<'a>> {
        self.event.stack.map(|stack| self.recording.stack(stack))
    }

    /// Goes to the nearest match, and says whether there was one.
    pub fn seek(&mut self, search: &Search, direction: Direction, progress: Progress) -> Result<bool, Stopped> {
        Ok(self.recording.find(search, self.event.id, direction, progress)?.map(|event| self.event = event).is_some())
    }

    /// Goes one event on or back, and says whether there was one.
    pub fn step(&mut self, direction: Direction) -> bool {
        self.seek(&Search::default(), direction, PATIENT).unwrap_or(false)
    }

    /// The bytes of `span` now; `None` is unknown.
    pub fn memory(&self, span: Span) -> Vec<Option<u8>> {
        self.recording.memory(self.space(), self.event.id, span, PATIENT).unwrap_or_default()
    }

    /// The blocks that are live now, oldest first.
    pub fn live_blocks(&self) -> Vec<Placement> {
        self.recording.live_in(self.space(), self.event.id, Span::ALL, PATIENT).unwrap_or_default()
    }
}
