//! Finds the event that a motion leads to.

use hunt_traces::{Address, EventId, IncidentKind, SpaceId, Span};

use super::chain::StepId;
use super::motion::{Arrival, DeadEnd, Motion, Remark, Sought};
use crate::Direction::{Backward, Forward};
use crate::history::progress::{Progress, Stopped};
use crate::{Action, Direction, Event, Function, Placement, Recording, Search, Subject};

/// Where a person stands, as far as a motion depends on it.
#[derive(Clone)]
pub struct Traveller<'a> {
    /// The recording.
    pub recording: &'a Recording,
    /// The event that has just happened.
    pub now: Event,
    /// The chosen byte.
    pub cursor: Option<Address>,
    /// Whose events count; its subject is not used.
    pub filter: Search,
    /// The watched range.
    pub watch: Option<(SpaceId, Span)>,
    /// The text that is sought in the program's output.
    pub text: String,
    /// The cursor does not follow the events.
    pub is_pinned: bool,
    /// Nothing has moved since [`Recording::opening`].
    pub is_opening: bool,
    /// The step that the person came to along its chain, and has not moved from.
    pub step: Option<StepId>,
}

type Outcome = Result<Arrival, DeadEnd>;
type Answer = Result<Outcome, Stopped>;

fn land(event: Event, cursor: Option<Address>, remark: Option<Remark>) -> Outcome {
    Ok(Arrival { event, cursor, step: None, remark })
}

/// Adds the remark, unless there is one already.
fn remarking(outcome: Outcome, remark: Option<Remark>) -> Outcome {
    outcome.map(|arrival| Arrival { remark: arrival.remark.or(remark), ..arrival })
}

impl Traveller<'_> {
    /// Where the motion leads. This can take as long as a search through the whole trace.
    pub fn go(&self, motion: Motion, progress: Progress) -> Answer {
        let (recording, at) = (self.recording, self.now.id);
        let seek = |subject, direction, sought| match self.find(subject, at, direction, progress)? {
            Some(event) => self.follow(event, progress),
            None => Ok(Err(DeadEnd::NotFound(direction, sought))),
        };
        match motion {
            Motion::Step(direction, count) => {
                match recording.find_many(&self.filter, at, direction, count, progress)?.pop() {
                    Some(event) => self.follow(event, progress),
                    None => Ok(Err(DeadEnd::NotFound(direction, Sought::Event))),
                }
            }
            Motion::Write(direction) => match self.along_chain(direction, progress)? {
                Some(outcome) => Ok(outcome),
                None => self.write(direction, progress),
            },
            Motion::OtherLine(direction) => {
                seek(self.now.stack.map_or(Subject::Any, Subject::OtherLine), direction, Sought::OtherLine)
            }
            Motion::AnyBlock(direction) => seek(Subject::AnyBlock, direction, Sought::AnyBlock),
            Motion::Finding(direction) => seek(Subject::Finding, direction, Sought::Finding),
            Motion::Watch(direction) => match self.watch {
                Some((space, span)) => seek(Subject::Bytes(space, span), direction, Sought::Watched),
                None => Ok(Err(DeadEnd::NoWatch)),
            },
            Motion::Block(direction) | Motion::BlockEnd(direction) => match self.block(progress)? {
                None => Ok(Err(DeadEnd::OutsideBlocks)),
                Some(block) if motion == Motion::Block(direction) => {
                    seek(Subject::Block(block.id), direction, Sought::Block(block.id))
                }
                Some(block) => match if direction == Backward { Some(block.allocated_at) } else { block.freed_at() } {
                    Some(event) => self.jump(event, Some(block.span.start), progress),
                    None => Ok(Err(DeadEnd::NeverFreed(block.id))),
                },
            },
            Motion::Occupant(direction) => self.occupant(direction, progress),
            Motion::Event(event, cursor) => self.jump(event, cursor, progress),
            Motion::Allocation(id) => match recording.placement(id, progress)? {
                Some(block) => self.jump(block.allocated_at, Some(block.span.start), progress),
                None => Ok(Err(DeadEnd::NoBlock(id))),
            },
            Motion::Line(source, line) => self.latest(Subject::Line(source, line), DeadEnd::IdleLine(line), progress),
            Motion::Function(it) => self.latest(Subject::Function(it), DeadEnd::IdleFunction(it), progress),
            Motion::OtherVisit(function, direction) => self.other_visit(function, direction, progress),
            Motion::Output => match recording.latest_output(self.text.as_bytes(), at, progress)? {
                Some(event) => self.jump(event, None, progress),
                None => Ok(Err(DeadEnd::NoOutput)),
            },
            Motion::OtherOutput(direction) => {
                match recording.find_output(self.text.as_bytes(), at, direction, progress)? {
                    Some(event) => self.jump(event, None, progress),
                    None => Ok(Err(DeadEnd::NotFound(direction, Sought::Output))),
                }
            }
            Motion::FirstFinding => match recording.findings().first() {
                Some(first) => {
                    let illegal = if first.kind.is_free() { first.access } else { first.illegal };
                    self.jump(first.event, Some(illegal.start.max(first.access.start)), progress)
                }
                None => Ok(Err(DeadEnd::NoFindings)),
            },
            Motion::Chain(id) => self.go_to_step(id, progress),
        }
    }

    fn latest(&self, subject: Subject, otherwise: DeadEnd, progress: Progress) -> Answer {
        let found = match self.find(subject, self.now.id, Backward, progress)? {
            None => self.find(subject, self.now.id.previous(), Forward, progress)?,
            earlier => earlier,
        };
        found.map_or(Ok(Err(otherwise)), |event| self.follow(event, progress))
    }

    fn other_visit(&self, function: Function, direction: Direction, progress: Progress) -> Answer {
        // The search takes in this event, which may itself be outside.
        let from = if direction == Backward { self.now.id.next() } else { self.now.id.previous() };
        let found = match self.find(Subject::OutsideFunction(function), from, direction, progress)? {
            Some(outside) => self.find(Subject::Function(function), outside.id, direction, progress)?,
            None => None,
        };
        found.map_or(Ok(Err(DeadEnd::NotFound(direction, Sought::Function(function)))), |it| self.follow(it, progress))
    }

    fn go_to_step(&self, id: StepId, progress: Progress) -> Answer {
        let Some((story, step)) = self.recording.step(id) else { return Ok(Err(DeadEnd::NoCrash)) };
        let cursor = if id.step == 0 { self.recording.focus(story) } else { step.address };
        Ok(self.jump(step.event, cursor, progress)?.map(|arrival| Arrival { step: Some(id), ..arrival }))
    }

    /// `None` where no chain has a say.
    fn along_chain(&self, direction: Direction, progress: Progress) -> Result<Option<Outcome>, Stopped> {
        let Some((from, (story, _))) = self.step.and_then(|id| Some((id, self.recording.step(id)?))) else {
            return Ok(None);
        };
        let Some(next) = self.recording.next_step(from, direction) else {
            let lead = story.leads.first().filter(|lead| lead.event < self.now.id);
            return Ok(match lead {
                _ if direction == Forward => None,
                _ if from.step > 0 => Some(land(self.now.clone(), None, Some(Remark::ChainBegins))),
                Some(lead) => Some(remarking(self.jump(lead.event, lead.address(), progress)?, Some(Remark::Lead))),
                None => None,
            });
        };
        let between = story.chain.get(from.step + 1..next.step).unwrap_or_default();
        let passed = between.iter().find(|step| step.event != self.now.id).map(|step| Remark::PassedRead(step.event));
        Ok(Some(remarking(self.go_to_step(next, progress)?, passed)))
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

    pub(super) fn space(&self) -> SpaceId {
        self.recording.space_of(self.now.thread).unwrap_or_default()
    }

    /// Lands with the cursor on what the event touched.
    fn follow(&self, event: Event, progress: Progress) -> Answer {
        let finding = self.recording.finding_of(&event).and_then(|index| self.recording.findings().get(index));
        let touched = match event.action {
            _ if self.is_pinned => None,
            Action::Write { span, .. } | Action::Incident(IncidentKind::BadRead { span, .. }) => {
                Some(finding.map_or(span, |finding| span.intersect(finding.illegal)))
            }
            Action::Block { block, .. } => {
                self.recording.placement(block, progress)?.map(|it| Span::at(it.span.start, 1))
            }
            Action::Incident(IncidentKind::BadFree { address, .. }) => Some(Span::at(address, 1)),
            _ => finding.map(|finding| finding.illegal),
        };
        let elsewhere = touched.filter(|span| self.cursor.is_none_or(|cursor| !span.contains(cursor)));
        Ok(land(event, elsewhere.map(|span| span.start), None))
    }

    fn jump(&self, id: EventId, cursor: Option<Address>, progress: Progress) -> Answer {
        let Some(nearest) = self.recording.cursor(id) else { return Ok(Err(DeadEnd::NoEvents)) };
        let event = nearest.event().clone();
        let missing = (event.id != id).then_some(Remark::NearestTo(id));
        let outcome = if cursor.is_some() { land(event, cursor, None) } else { self.follow(event, progress)? };
        Ok(remarking(outcome, missing))
    }

    fn write(&self, direction: Direction, progress: Progress) -> Answer {
        let Some(cursor) = self.cursor else {
            return Ok(Err(DeadEnd::NoCursor));
        };
        let (subject, at) = (Subject::Bytes(self.space(), Span::at(cursor, 1)), self.now.id);
        // From the opening the question is who did the damage, though this event or a lawful later write hides it.
        let damage = self.recording.findings().iter().find(|finding| {
            let is_here =
                finding.illegal.contains(cursor) && self.recording.space_of(finding.thread) == Some(self.space());
            let is_write = !finding.kind.is_free() && !finding.kind.is_read();
            self.is_opening && direction == Backward && is_here && is_write && finding.event <= at
        });
        if let Some(finding) = damage.filter(|finding| finding.faulted) {
            return Ok(remarking(self.jump(finding.event, Some(cursor), progress)?, Some(Remark::Faulted)));
        }
        let from = damage.map_or(at, |finding| finding.last.min(at).next());
        let mut unfolded = self.filter;
        (unfolded.subject, unfolded.fold_allocator) = (subject, false);
        let nearest = self.recording.find(&unfolded, at.max(from), direction, progress)?;
        let Some(nearest) = nearest else { return Ok(Err(DeadEnd::NotFound(direction, Sought::Write))) };
        let Some(found) = self.find(subject, from, direction, progress)? else {
            return Ok(match nearest.action {
                Action::Write { .. } => land(nearest, None, Some(Remark::OnlyAllocator(direction))),
                _ => Err(DeadEnd::NotFound(direction, Sought::Write)),
            });
        };
        let remark = match found.id {
            id if id == at => Some(Remark::DidTheDamage),
            id if id == nearest.id => None,
            _ if damage.is_some() => Some(Remark::ChangedLater(nearest.id)),
            _ => Some(Remark::PassedAllocator(nearest.id)),
        };
        Ok(land(found, None, remark))
    }

    /// The block under the cursor. A bad byte belongs to the block that the access was meant for.
    pub(super) fn block(&self, progress: Progress) -> Result<Option<Placement>, Stopped> {
        let Some(cursor) = self.cursor else { return Ok(None) };
        let finding = self.recording.finding_of(&self.now).and_then(|index| self.recording.findings().get(index));
        if let Some(block) =
            finding.filter(|finding| finding.illegal.contains(cursor)).and_then(|finding| finding.block)
        {
            return self.recording.placement(block.id, progress);
        }
        let view = self.recording.view(self.space(), self.now.id, Span::at(cursor, 1), progress)?;
        Ok(view.role(cursor).block())
    }

    fn occupant(&self, direction: Direction, progress: Progress) -> Answer {
        let Some(cursor) = self.cursor else { return Ok(Err(DeadEnd::NoCursor)) };
        let (blocks, at) = (self.recording.blocks_ever_at(self.space(), cursor, progress)?, self.now.id);
        let index = match direction {
            Backward => blocks.iter().rposition(|block| block.allocated_at < at),
            Forward => blocks.iter().position(|block| block.allocated_at > at),
        };
        let Some(index) = index else { return Ok(Err(DeadEnd::NoOccupant(direction))) };
        let remark = Remark::Occupant(index + 1, blocks.len());
        Ok(remarking(self.jump(blocks[index].allocated_at, Some(cursor), progress)?, Some(remark)))
    }
}
