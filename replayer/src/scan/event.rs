//! One event, whatever its kind.

use hunt_traces::*;

use crate::Recording;
use crate::history::chunks::Chunk;

/// One thing that the program did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// Its place in the trace's order.
    pub id: EventId,
    /// Who did it.
    pub thread: ThreadId,
    /// Where; the start of a thread and changes to pages have no stack.
    pub stack: Option<StackId>,
    /// What it was.
    pub action: Action,
}

/// What an event is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action {
    /// A store, a piece of a string instruction, or an output of a system call.
    Write {
        /// Where.
        span: Span,
        /// Who.
        origin: Origin,
        /// What.
        bytes: Vec<u8>,
    },
    /// A step in the life of a block.
    Block {
        /// Which one.
        block: BlockId,
        /// The allocator's routine.
        routine: RoutineId,
        /// What happened to it.
        change: BlockChange,
    },
    /// Anything else.
    Incident(IncidentKind),
}

/// An event where it lies in its chunk.
#[derive(Clone, Copy)]
pub(crate) enum Seen<'a> {
    Write(Write<'a>),
    Block(&'a BlockEvent),
    Incident(&'a Incident),
}

impl Seen<'_> {
    pub fn header(&self) -> (EventId, ThreadId, Option<StackId>) {
        match self {
            Seen::Write(it) => (it.event, it.thread, Some(it.stack)),
            Seen::Block(it) => (it.event, it.thread, Some(it.stack)),
            Seen::Incident(it) => (it.event, it.thread, it.stack),
        }
    }

    pub fn is_of_part(&self, part: &FindingPart) -> bool {
        match self {
            Seen::Write(it) => is_of_part(part, it.event, Some(it.stack), Some(it.span), None),
            Seen::Block(it) => is_of_part(part, it.event, Some(it.stack), None, None),
            Seen::Incident(it) => is_of_part(part, it.event, it.stack, None, Some(&it.kind)),
        }
    }

    pub fn to_event(self) -> Event {
        let (id, thread, stack) = self.header();
        let action = match self {
            Seen::Write(write) => Action::Write { span: write.span, origin: write.origin, bytes: write.bytes() },
            Seen::Block(&BlockEvent { block, routine, change, .. }) => Action::Block { block, routine, change },
            Seen::Incident(incident) => Action::Incident(incident.kind.clone()),
        };
        Event { id, thread, stack, action }
    }
}

impl Event {
    pub(crate) fn is_of_part(&self, part: &FindingPart) -> bool {
        let (written, incident) = match &self.action {
            Action::Write { span, .. } => (Some(*span), None),
            Action::Block { .. } => (None, None),
            Action::Incident(kind) => (None, Some(kind)),
        };
        is_of_part(part, self.id, self.stack, written, incident)
    }
}

/// Whether an event is one of a part's bad writes, reads or frees.
fn is_of_part(
    part: &FindingPart,
    event: EventId,
    stack: Option<StackId>,
    written: Option<Span>,
    incident: Option<&IncidentKind>,
) -> bool {
    let hits = match (written, incident) {
        (Some(span), _) | (_, Some(&IncidentKind::Memory { span, .. })) => {
            !part.kind.is_read() && span.overlaps(part.illegal)
        }
        (_, Some(IncidentKind::BadFree { address, .. })) => *address == part.access.start,
        (_, Some(IncidentKind::BadRead { span, .. })) => part.kind.is_read() && span.overlaps(part.illegal),
        _ => event == part.first,
    };
    hits && stack == Some(part.stack) && (part.first..=part.last).contains(&event)
}

impl Chunk {
    /// The writes to `span` and all incidents, from `last` back.
    pub(crate) fn changes(&self, last: EventId, span: Span) -> impl Iterator<Item = Seen<'_>> {
        let hits = (0..self.writes.count_before(last.next()))
            .rev()
            .filter(move |index| self.writes.span_at(*index).overlaps(span));
        let mut writes = hits.map(|index| self.writes.get(index)).peekable();
        let incidents = &self.outline.incidents;
        let mut incidents = incidents[..incidents.partition_point(|it| it.event <= last)].iter().rev().peekable();
        std::iter::from_fn(move || {
            let later = incidents.next_if(|it| writes.peek().is_none_or(|write| write.event < it.event));
            later.map(Seen::Incident).or_else(|| writes.next().map(Seen::Write))
        })
    }

    /// The events from `first` to `last`, from the last if `backward`.
    pub(crate) fn events(&self, first: EventId, last: EventId, backward: bool) -> impl Iterator<Item = Seen<'_>> {
        let (blocks, incidents) = (&self.outline.blocks, &self.outline.incidents);
        let before = |event| {
            [
                self.writes.count_before(event),
                blocks.partition_point(|it| it.event < event),
                incidents.partition_point(|it| it.event < event),
            ]
        };
        let (mut from, mut to) = (before(first), before(last.next()));
        std::iter::from_fn(move || {
            let head = |kind: usize| {
                let index = (from[kind] < to[kind]).then(|| if backward { to[kind] - 1 } else { from[kind] })?;
                let event = match kind {
                    0 => self.writes.event_at(index),
                    1 => blocks[index].event,
                    _ => incidents[index].event,
                };
                Some((if backward { !event.0 } else { event.0 }, kind, index))
            };
            let (_, kind, index) = [head(0), head(1), head(2)].into_iter().flatten().min_by_key(|head| head.0)?;
            if backward {
                to[kind] -= 1
            } else {
                from[kind] += 1
            }
            Some(match kind {
                0 => Seen::Write(self.writes.get(index)),
                1 => Seen::Block(&blocks[index]),
                _ => Seen::Incident(&incidents[index]),
            })
        })
    }
}

impl Recording {
    /// The event with this number; `None` where the trace does not have it.
    pub fn event(&self, id: EventId) -> Option<Event> {
        let chunk = self.history.whole(self.history.number_of(id)?)?;
        chunk.events(id, id, false).next().map(Seen::to_event)
    }

    /// The address space in which an event happened.
    pub fn space_at(&self, id: EventId) -> Option<SpaceId> {
        self.space_of(self.history.outline(self.history.number_of(id)?)?.thread_at(id)?)
    }

    /// The address space of a thread.
    pub fn space_of(&self, thread: ThreadId) -> Option<SpaceId> {
        self.tables().threads.get(&thread).map(|thread| thread.space)
    }
}
