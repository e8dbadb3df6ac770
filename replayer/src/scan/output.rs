//! What the program wrote to standard output and standard error.

use std::ops::RangeInclusive;

use hunt_traces::{EventId, Incident, IncidentKind, StackId, ThreadId};
use rustc_hash::FxHashMap;

use super::incidents::IncidentScan;
use crate::history::progress::{Progress, Stopped};
use crate::{Direction, Recording};

/// What one system call wrote, or a piece of that.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Output {
    /// When.
    pub event: EventId,
    /// Who.
    pub thread: ThreadId,
    /// Where.
    pub stack: StackId,
    /// 1 or 2.
    pub descriptor: u8,
    /// What.
    pub bytes: Vec<u8>,
}

impl Recording {
    /// The output among these events, in order or against it.
    pub fn scan_output(&self, events: RangeInclusive<EventId>, direction: Direction) -> IncidentScan<'_, Output> {
        self.scan_incidents(events, direction, |Incident { event, thread, stack, kind }| {
            let IncidentKind::Output { descriptor, bytes } = kind else { return None };
            Some(Output { event, thread, stack: stack.unwrap_or_default(), descriptor, bytes })
        })
    }

    /// The nearest output with this text, strictly before or after `from`. A line may take several calls, so the text
    /// may begin or end in one that the search has passed.
    pub fn find_output(
        &self,
        text: &[u8],
        from: EventId,
        direction: Direction,
        progress: Progress,
    ) -> Result<Option<EventId>, Stopped> {
        let is_forward = direction == Direction::Forward;
        let events = if is_forward { from.next()..=self.last_event() } else { EventId(1)..=from.previous() };
        let (mut scan, finder) = (self.scan_output(events, direction), memchr::memmem::Finder::new(text));
        let mut edges = FxHashMap::<_, Vec<u8>>::default();
        while let Some(Output { event, thread, descriptor, bytes, .. }) = scan.advance(progress)? {
            let edge = edges.entry((self.process_of(thread).map(|it| it.id), descriptor)).or_default();
            let joined = if is_forward { [&edge[..], &bytes] } else { [&bytes[..], edge] }.concat();
            if finder.find(&joined).is_some() {
                return Ok(Some(event));
            }
            let kept = joined.len().min(text.len() - 1);
            *edge = if is_forward { &joined[joined.len() - kept..] } else { &joined[..kept] }.to_vec();
        }
        Ok(None)
    }

    /// The latest such output before `from`, else the next.
    pub fn latest_output(&self, text: &[u8], from: EventId, progress: Progress) -> Result<Option<EventId>, Stopped> {
        match self.find_output(text, from, Direction::Backward, progress)? {
            None => self.find_output(text, from.previous(), Direction::Forward, progress),
            earlier => Ok(earlier),
        }
    }
}
