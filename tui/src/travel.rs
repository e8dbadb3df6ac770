//! Finds the event that a motion leads to. This can take long, so it runs as a task.

use hunt_replayer::Direction::{Backward, Forward};
use hunt_replayer::{
    Action, Address, Direction, Event, EventId, IncidentKind, Placement, Progress, Recording, Role, Search, SpaceId,
    Span, Stopped, Subject,
};
use hunt_report::words::grouped;

use crate::command::Motion;
use crate::state::{Moment, Place, State};

/// What a motion needs to know of the state.
pub struct Traveller<'a> {
    recording: &'a Recording,
    now: Moment<'a>,
    cursor: Option<Address>,
    filter: Search,
    watch: Option<(SpaceId, Span)>,
    is_pinned: bool,
    is_opening: bool,
}

pub struct Outcome<'a> {
    pub place: Option<Place<'a>>,
    pub message: Option<String>,
}

impl Outcome<'_> {
    fn nowhere(why: impl Into<String>) -> Self {
        Outcome { place: None, message: Some(why.into()) }
    }

    fn saying(self, message: Option<String>) -> Self {
        Outcome { message: self.message.or(message), ..self }
    }
}

type Answer<'a> = Result<Outcome<'a>, Stopped>;

/// The block that the byte is in, was in, pads, or is the size field of.
pub fn block_of(role: Role) -> Option<Placement> {
    match role {
        Role::Live(block) | Role::Slack(block) | Role::Freed(block) => Some(block),
        Role::Field(_, _, block) => block,
        _ => None,
    }
}

fn side(direction: Direction) -> &'static str {
    if direction == Backward { "earlier" } else { "later" }
}

impl<'a> Traveller<'a> {
    pub fn of(state: &State<'a>) -> Traveller<'a> {
        let State { recording, cursor, filter, watch, is_pinned, is_opening, .. } = *state;
        Traveller { recording, now: state.now.clone(), cursor, filter, watch, is_pinned, is_opening }
    }

    pub fn go(&self, motion: Motion, progress: Progress) -> Answer<'a> {
        let (recording, at) = (self.recording, self.now.event.id);
        let seek = |subject, direction, what: &str| match self.find(subject, at, direction, progress)? {
            Some(event) => self.follow(event, progress),
            None => Ok(self.not_found(direction, what)),
        };
        match motion {
            Motion::Step(direction, count) => {
                match recording.find_many(&self.filter, at, direction, count, progress)?.pop() {
                    Some(event) => self.follow(event, progress),
                    None => Ok(self.not_found(direction, "event")),
                }
            }
            Motion::Write(direction) => self.write(direction, progress),
            Motion::OtherLine(direction) => {
                seek(self.now.event.stack.map_or(Subject::Any, Subject::OtherLine), direction, "event on another line")
            }
            Motion::AnyBlock(direction) => seek(Subject::AnyBlock, direction, "allocation or free"),
            Motion::Finding(direction) => seek(Subject::Finding, direction, "finding"),
            Motion::Watch(direction) => match self.watch {
                Some((space, span)) => seek(Subject::Bytes(space, span), direction, "write to the watched range"),
                None => Ok(Outcome::nowhere("Nothing is watched: press v at each end of a range.")),
            },
            Motion::Block(direction) | Motion::BlockEnd(direction) => match self.block(progress)? {
                None => Ok(Outcome::nowhere("The cursor is in no block.")),
                Some(block) if motion == Motion::Block(direction) => {
                    seek(Subject::Block(block.id), direction, &format!("event of block {}", block.id))
                }
                Some(block) => match if direction == Backward { Some(block.allocated_at) } else { block.freed_at() } {
                    Some(event) => self.jump(event, Some(block.span.start), progress),
                    None => Ok(Outcome::nowhere(format!("Block {} was never freed.", block.id))),
                },
            },
            Motion::Occupant(direction) => self.occupant(direction, progress),
            Motion::Event(event, cursor) => self.jump(event, cursor, progress),
            Motion::Allocation(id) => match recording.placement(id, progress)? {
                Some(block) => self.jump(block.allocated_at, Some(block.span.start), progress),
                None => Ok(Outcome::nowhere(format!("There is no block {id}."))),
            },
            Motion::Line(source, line) => {
                let subject = Subject::Line(source, line);
                let found = match self.find(subject, at, Backward, progress)? {
                    None => self.find(subject, at.previous(), Forward, progress)?,
                    earlier => earlier,
                };
                let missing = || Ok(Outcome::nowhere(format!("Line {line} made no heap write, allocation or free.")));
                found.map_or_else(missing, |event| self.follow(event, progress))
            }
            Motion::FirstFinding => match recording.findings().first() {
                Some(first) => {
                    let illegal = if first.kind.is_free() { first.access } else { first.illegal };
                    self.jump(first.event, Some(illegal.start.max(first.access.start)), progress)
                }
                None => Ok(Outcome::nowhere("There are no findings.")),
            },
            Motion::Crash => match recording.crash() {
                Some(crash) => self.jump(crash.event, recording.opening().focus, progress),
                None => Ok(Outcome::nowhere("The program did not crash.")),
            },
        }
    }

    fn find(
        &self,
        subject: Subject,
        from: EventId,
        way: Direction,
        progress: Progress,
    ) -> Result<Option<Event>, Stopped> {
        let mut search = self.filter;
        search.subject = subject;
        self.recording.find(&search, from, way, progress)
    }

    fn not_found(&self, direction: Direction, what: &str) -> Outcome<'a> {
        let thread = self.filter.thread.map(|thread| format!(" in thread {thread}"));
        let scope = thread.or(self.filter.process.map(|process| format!(" in process {process}")));
        Outcome::nowhere(format!("No {} {what}{}.", side(direction), scope.unwrap_or_default()))
    }

    fn land(&self, event: Event, cursor: Option<Address>) -> Outcome<'a> {
        Outcome { place: Some((Moment::of(self.recording, event), cursor)), message: None }
    }

    /// Lands with the cursor on what the event touched.
    fn follow(&self, event: Event, progress: Progress) -> Answer<'a> {
        let finding = self.recording.finding_of(&event).and_then(|index| self.recording.findings().get(index));
        let touched = match event.action {
            _ if self.is_pinned => None,
            Action::Write { span, .. } => Some(finding.map_or(span, |finding| span.intersect(finding.illegal))),
            Action::Block { block, .. } => {
                self.recording.placement(block, progress)?.map(|it| Span::at(it.span.start, 1))
            }
            Action::Incident(IncidentKind::BadFree { address, .. }) => Some(Span::at(address, 1)),
            _ => finding.map(|finding| finding.illegal),
        };
        let elsewhere = touched.filter(|span| self.cursor.is_none_or(|cursor| !span.contains(cursor)));
        Ok(self.land(event, elsewhere.map(|span| span.start)))
    }

    fn jump(&self, id: EventId, cursor: Option<Address>, progress: Progress) -> Answer<'a> {
        let Some(nearest) = self.recording.cursor(id) else { return Ok(Outcome::nowhere("The trace has no events.")) };
        let event = nearest.event().clone();
        let missing =
            (event.id != id).then(|| format!("The trace has no event {}; this is the nearest.", grouped(id.0)));
        let outcome = if cursor.is_some() { self.land(event, cursor) } else { self.follow(event, progress)? };
        Ok(outcome.saying(missing))
    }

    fn write(&self, direction: Direction, progress: Progress) -> Answer<'a> {
        let Some(cursor) = self.cursor else {
            return Ok(Outcome::nowhere("The cursor is on no byte: try :0xADDRESS."));
        };
        let (subject, at) = (Subject::Bytes(self.now.space, Span::at(cursor, 1)), self.now.event.id);
        // From the opening the question is who did the damage, though this event or a lawful later write hides it.
        let damage = self.recording.findings().iter().find(|finding| {
            let is_here =
                finding.illegal.contains(cursor) && self.recording.space_of(finding.thread) == Some(self.now.space);
            self.is_opening && direction == Backward && is_here && !finding.kind.is_free() && finding.event <= at
        });
        if let Some(finding) = damage.filter(|finding| finding.faulted) {
            let note = "This access faulted, so it wrote nothing.".to_owned();
            return Ok(self.jump(finding.event, Some(cursor), progress)?.saying(Some(note)));
        }
        let from = damage.map_or(at, |finding| finding.last.min(at).next());
        let mut unfolded = self.filter;
        (unfolded.subject, unfolded.fold_allocator) = (subject, false);
        let nearest = self.recording.find(&unfolded, at.max(from), direction, progress)?;
        let Some(nearest) = nearest else { return Ok(self.not_found(direction, "write of this byte")) };
        let Some(found) = self.find(subject, from, direction, progress)? else {
            let note =
                format!("The program made no {} write of this byte; this is the allocator's work.", side(direction));
            return Ok(match nearest.action {
                Action::Write { .. } => self.land(nearest, None).saying(Some(note)),
                _ => self.not_found(direction, "write of this byte"),
            });
        };
        let note = match found.id {
            id if id == at => Some("This write did the damage; w again finds the one before.".to_owned()),
            id if id == nearest.id => None,
            _ if damage.is_some() => {
                Some(format!("The byte was changed again later, last at event {}.", grouped(nearest.id.0)))
            }
            _ => {
                Some(format!("Passed over the allocator's change at event {}; i unfolds those.", grouped(nearest.id.0)))
            }
        };
        Ok(self.land(found, None).saying(note))
    }

    /// The block under the cursor. A damaged byte belongs to the block that the write was meant for.
    fn block(&self, progress: Progress) -> Result<Option<Placement>, Stopped> {
        let Some(cursor) = self.cursor else { return Ok(None) };
        let finding = self.now.finding.and_then(|index| self.recording.findings().get(index));
        if let Some(block) =
            finding.filter(|finding| finding.illegal.contains(cursor)).and_then(|finding| finding.block)
        {
            return self.recording.placement(block.id, progress);
        }
        let view = self.recording.view(self.now.space, self.now.event.id, Span::at(cursor, 1), progress)?;
        Ok(block_of(view.role(cursor)))
    }

    fn occupant(&self, direction: Direction, progress: Progress) -> Answer<'a> {
        let Some(cursor) = self.cursor else { return Ok(Outcome::nowhere("The cursor is on no byte.")) };
        let (blocks, at) = (self.recording.blocks_ever_at(self.now.space, cursor, progress)?, self.now.event.id);
        let index = match direction {
            Backward => blocks.iter().rposition(|block| block.allocated_at < at),
            Forward => blocks.iter().position(|block| block.allocated_at > at),
        };
        let Some(index) = index else { return Ok(Outcome::nowhere(format!("No {} block lay here.", side(direction)))) };
        let note = format!("Number {} of {} at this address.", index + 1, blocks.len());
        Ok(self.jump(blocks[index].allocated_at, Some(cursor), progress)?.saying(Some(note)))
    }
}
