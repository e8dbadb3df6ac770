//! The bad reads, one by one. A trace keeps no other read.

use std::ops::RangeInclusive;

use hunt_traces::{Block, EventId, FindingPart, Incident, IncidentKind, RoutineId, Span, StackId, ThreadId};
use rustc_hash::FxHashMap;

use super::incidents::IncidentScan;
use crate::history::progress::{Progress, Stopped};
use crate::model::boxes::Boxes;
use crate::{Action, Direction, Event, Recording};

/// One bad read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Read {
    /// When.
    pub event: EventId,
    /// Who.
    pub thread: ThreadId,
    /// Where.
    pub stack: StackId,
    /// All of it, the legal bytes too. A wild length makes it vast.
    pub span: Span,
    /// What a plain load saw; empty for any other read.
    pub(crate) loaded: Vec<u8>,
}

impl Read {
    fn of(Incident { event, thread, stack, kind }: Incident) -> Option<Read> {
        let IncidentKind::BadRead { span, bytes } = kind else { return None };
        let loaded = if bytes.len() as u64 == span.len() { bytes } else { Vec::new() };
        Some(Read { event, thread, stack: stack.unwrap_or_default(), span, loaded })
    }

    pub(crate) fn is_of_part(&self, part: &FindingPart) -> bool {
        (part.first..=part.last).contains(&self.event)
            && part.stack == self.stack
            && part.kind.is_read()
            && part.illegal.overlaps(self.span)
    }
}

impl Event {
    /// The bad read that this event is, if it is one.
    pub fn read(&self) -> Option<Read> {
        let Action::Incident(kind) = &self.action else { return None };
        Read::of(Incident { event: self.id, thread: self.thread, stack: self.stack, kind: kind.clone() })
    }
}

/// What a bad read is held against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Charge {
    /// An index into [`Recording::findings`]; `None` where that is suppressed.
    pub finding: Option<usize>,
    /// The block that its finding blames.
    pub block: Option<Block>,
    /// The string routine or system call that made it.
    pub routine: Option<RoutineId>,
}

/// Joins very many reads to their findings.
pub struct ReadJoin {
    /// By the first events of their parts, the latest first.
    charges: Vec<Charge>,
    by_stack: FxHashMap<StackId, Boxes<usize>>,
}

impl ReadJoin {
    /// `None` where the trace has no finding for it, as when there were too many.
    pub fn charge_of(&self, read: &Read) -> Option<Charge> {
        Some(self.charges[self.by_stack.get(&read.stack)?.least(read.event, read.span, |_| true)?])
    }
}

impl Recording {
    /// The bad reads among these events, in order or against it.
    pub fn scan_reads(&self, events: RangeInclusive<EventId>, direction: Direction) -> IncidentScan<'_, Read> {
        self.scan_incidents(events, direction, Read::of)
    }

    /// Prepares to find the finding of each read.
    pub fn read_join(&self) -> ReadJoin {
        let reported = self.findings().iter().enumerate().map(|(index, finding)| (Some(index), finding));
        let all = reported.chain(self.suppressed().iter().map(|finding| (None, finding)));
        let mut parts = Vec::new();
        for (index, finding) in all {
            let reads = self.parts_of(finding).filter(|part| part.kind.is_read());
            parts.extend(reads.map(|it| (it, Charge { finding: index, block: finding.block, routine: it.routine })));
        }
        parts.sort_by_key(|(part, _)| part.first);
        parts.reverse();
        let mut by_stack = FxHashMap::<_, Vec<_>>::default();
        for (index, (part, _)) in parts.iter().enumerate() {
            by_stack.entry(part.stack).or_default().push((part.first..=part.last, part.illegal, index));
        }
        let by_stack = by_stack.into_iter().map(|(stack, parts)| (stack, Boxes::from_iter(parts))).collect();
        ReadJoin { charges: parts.into_iter().map(|(_, charge)| charge).collect(), by_stack }
    }

    /// The string routine or system call that made a read.
    pub fn routine_of(&self, read: &Read) -> Option<RoutineId> {
        self.tables().parts.values().find(|part| read.is_of_part(part))?.routine
    }

    /// What a read saw within `window`; `None` is unknown. Only the window bounds the answer's size.
    pub fn seen_by(&self, read: &Read, window: Span, progress: Progress) -> Result<Vec<Option<u8>>, Stopped> {
        let span = read.span.intersect(window);
        if span.is_empty() {
            return Ok(Vec::new());
        }
        // The load's own bytes hold also where the history has a race or a gap.
        let loaded = read.loaded.iter().skip((span.start.0 - read.span.start.0) as usize).take(span.len() as usize);
        match self.space_of(read.thread) {
            _ if !read.loaded.is_empty() => Ok(loaded.copied().map(Some).collect()),
            Some(space) => self.memory(space, read.event, span, progress),
            None => Ok(vec![None; span.len() as usize]),
        }
    }
}
