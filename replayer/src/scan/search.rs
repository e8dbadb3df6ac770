//! Searches through the events, in either direction.

use std::ops::ControlFlow;

use hunt_traces::*;

use super::event::{Event, Seen};
use super::function::{Function, bare_name};
use super::locator::Locator;
use crate::blocks::follow::Known;
use crate::history::chunks::Touch;
use crate::history::lineage::Lineage;
use crate::history::progress::{Progress, Stopped, report};
use crate::history::sifter::Sifter;
use crate::model::index::Placement;
use crate::{Action, Finding, Recording, StackFrame};

/// Which way to go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To earlier events.
    Backward,
    /// To later events.
    Forward,
}

impl Direction {
    pub(crate) fn opposite(self) -> Direction {
        if self == Direction::Forward { Direction::Backward } else { Direction::Forward }
    }
}

/// What to look for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Subject {
    /// Any event.
    #[default]
    Any,
    /// The writes to these bytes, and the moments when their pages came, went or moved.
    Bytes(SpaceId, Span),
    /// A block's allocation and free, the writes to it while it lived, and the findings held against it.
    Block(BlockId),
    /// Any allocation or free.
    AnyBlock,
    /// The events with this line anywhere in their stack.
    Line(SourceId, u32),
    /// The events whose user's frame is on another line than this stack's; without lines, at another instruction.
    OtherLine(StackId),
    /// The events with this function anywhere in their stack.
    Function(Function),
    /// All other events.
    OutsideFunction(Function),
    /// The first event of each finding.
    Finding,
}

/// A subject, and whose events count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Search {
    /// What to look for.
    pub subject: Subject,
    /// Only this thread's.
    pub thread: Option<ThreadId>,
    /// Only this process's.
    pub process: Option<ProcessId>,
    /// Leave out the allocator's own writes, and changes to pages.
    pub fold_allocator: bool,
}

impl Search {
    /// A search for `subject` among all events.
    pub fn of(subject: Subject) -> Search {
        Search { subject, ..Search::default() }
    }
}

/// A subject with what it takes to test an event against it.
enum Test<'a> {
    Any,
    Bytes(Lineage<'a>, Span),
    Block(Placement, Lineage<'a>, Known<'a>, Vec<&'a FindingPart>),
    AnyBlock,
    Within(Locator<'a>),
    Outside(Locator<'a>),
    OtherLine(Locator<'a>, StackFrame<'a>),
    Among(Vec<EventId>),
}

impl Test<'_> {
    fn passes(&mut self, seen: &Seen) -> bool {
        let (event, thread, stack) = seen.header();
        let key =
            |frame: &StackFrame| frame.source.zip(frame.line).map(|(source, line)| (source.id, line)).ok_or(frame.pc);
        match (self, seen) {
            (Test::Any, _) | (Test::AnyBlock, Seen::Block(_)) => true,
            (Test::Bytes(lineage, wanted), Seen::Write(Write { span, .. }))
            | (
                Test::Bytes(lineage, wanted),
                Seen::Incident(Incident { kind: IncidentKind::Memory { span, .. }, .. }),
            ) => span.overlaps(*wanted) && lineage.has_felt(thread, event),
            (Test::Block(block, ..), Seen::Block(it)) => it.block == block.id,
            (Test::Block(block, lineage, ..), Seen::Write(it))
                if it.span.overlaps(block.extent()) && block.is_live_at(event) && lineage.has_felt(thread, event) =>
            {
                true
            }
            (Test::Block(.., parts), _) => parts.iter().any(|part| seen.is_of_part(part)),
            (Test::Within(locator), _) => stack.is_some_and(|stack| locator.has_ranked_frame(stack)),
            (Test::Outside(locator), _) => !stack.is_some_and(|stack| locator.has_ranked_frame(stack)),
            (Test::OtherLine(locator, lead), _) => stack.is_some_and(|stack| key(&locator.lead(stack)) != key(lead)),
            (Test::Among(events), _) => events.binary_search(&event).is_ok(),
            (Test::Bytes(..) | Test::AnyBlock, _) => false,
        }
    }
}

impl Recording {
    /// The nearest match strictly before or after `from`.
    pub fn find(
        &self,
        search: &Search,
        from: EventId,
        direction: Direction,
        progress: Progress,
    ) -> Result<Option<Event>, Stopped> {
        Ok(self.find_many(search, from, direction, 1, progress)?.pop())
    }

    /// The nearest `most` matches strictly before or after `from`, nearest first.
    pub fn find_many(
        &self,
        search: &Search,
        from: EventId,
        direction: Direction,
        most: usize,
        progress: Progress,
    ) -> Result<Vec<Event>, Stopped> {
        let mut found = Vec::new();
        let range = self.beyond(from, direction);
        if most > 0 {
            self.scan(search, range, direction, progress, |seen| {
                found.push(seen.to_event());
                if found.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
        }
        Ok(found)
    }

    /// The events strictly before or after one.
    pub(crate) fn beyond(&self, from: EventId, direction: Direction) -> (EventId, EventId) {
        if direction == Direction::Forward { (from.next(), self.last_event()) } else { (EventId(1), from.previous()) }
    }

    /// Visits the matches from `first` to `last`, both included.
    pub(crate) fn scan(
        &self,
        search: &Search,
        (mut first, mut last): (EventId, EventId),
        direction: Direction,
        progress: Progress,
        mut visit: impl FnMut(Seen) -> ControlFlow<()>,
    ) -> Result<(), Stopped> {
        let Some(mut test) = self.test_for(search.subject, progress)? else { return Ok(()) };
        if let Some(thread) = search.thread.and_then(|thread| self.tables().threads.get(&thread)) {
            (first, last) = (first.max(thread.started_at), last.min(thread.ended_at.unwrap_or(last)));
        }
        let is_wanted = |thread| {
            search.thread.is_none_or(|it| it == thread)
                && search.process.is_none_or(|it| self.process_of(thread).is_some_and(|own| own.id == it))
        };
        let (start, end) = (self.history.count_through(first).saturating_sub(1), self.history.count_through(last));
        let mut sifter = Sifter::default();
        for step in 0..end.saturating_sub(start) {
            report(progress, step, end - start)?;
            let number = if direction == Direction::Forward { start + step } else { end - 1 - step };
            let range = self.chunks()[number];
            let mut touches = |span| sifter.may_touch(&self.history, (number, Touch::Bytes), || [span].into_iter());
            let meets = |from: EventId, to: EventId| from <= range.last && range.first <= to;
            let has_thread =
                || self.history.outline(number).is_some_and(|it| it.threads.iter().any(|run| is_wanted(run.1)));
            let chunk = match &test {
                Test::Bytes(_, span) => touches(*span).then(|| self.history.within(number, *span)).flatten(),
                Test::Block(block, _, index, parts) => {
                    let (born, freed) = (block.allocated_at, block.freed_at().unwrap_or(EventId(u64::MAX)));
                    let is_bad = parts.iter().any(|part| meets(part.first, part.last));
                    let matters = is_bad
                        || meets(born, born)
                        || meets(freed, freed)
                        || index.has_aside(block.id, range.first..=range.last)
                        || (meets(born, freed) && touches(block.extent()));
                    matters.then(|| self.history.whole(number)).flatten()
                }
                Test::Among(events) if !events.iter().any(|event| meets(*event, *event)) => None,
                Test::AnyBlock if self.history.outline(number).is_none_or(|it| it.blocks.is_empty()) => None,
                _ => has_thread().then(|| self.history.whole(number)).flatten(),
            };
            for seen in chunk.iter().flat_map(|chunk| chunk.events(first, last, direction == Direction::Backward)) {
                let is_folded = match seen {
                    Seen::Write(write) => write.origin == Origin::Allocator,
                    Seen::Incident(incident) => matches!(incident.kind, IncidentKind::Memory { .. }),
                    Seen::Block(_) => false,
                };
                if !(search.fold_allocator && is_folded)
                    && test.passes(&seen)
                    && is_wanted(seen.header().1)
                    && visit(seen).is_break()
                {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn test_for(&self, subject: Subject, progress: Progress) -> Result<Option<Test<'_>>, Stopped> {
        Ok(Some(match subject {
            Subject::Any => Test::Any,
            Subject::Bytes(space, span) => Test::Bytes(Lineage::of(self.tables(), space), span),
            Subject::Block(id) => {
                let Some(block) = self.placement(id, progress)? else { return Ok(None) };
                let parts = self.tables().parts.values().filter(|part| part.block.is_some_and(|it| it.id == id));
                Test::Block(
                    block,
                    Lineage::of(self.tables(), block.space),
                    self.index_with(id, progress)?,
                    parts.collect(),
                )
            }
            Subject::AnyBlock => Test::AnyBlock,
            Subject::Line(source, line) => {
                let is_there = move |frame: &StackFrame| {
                    frame.line == Some(line) && frame.source.is_some_and(|it| it.id == source)
                };
                if !self
                    .tables()
                    .places
                    .values()
                    .flat_map(|place| &place.lines)
                    .any(|it| (it.source, it.line) == (Some(source), Some(line)))
                {
                    return Ok(None);
                }
                Test::Within(self.finder(is_there))
            }
            Subject::Function(function) => Test::Within(self.locator_of(function)),
            Subject::OutsideFunction(function) => Test::Outside(self.locator_of(function)),
            Subject::OtherLine(stack) => {
                let mut locator = self.locator();
                let lead = locator.lead(stack);
                Test::OtherLine(locator, lead)
            }
            Subject::Finding => Test::Among(self.findings().iter().map(|finding| finding.event).collect()),
        }))
    }

    fn locator_of(&self, function: Function) -> Locator<'_> {
        let name = self.function_name(function);
        self.finder(move |frame| frame.function.is_some_and(|it| bare_name(it) == name))
    }

    /// The finding that an event is part of, as an index into [`Recording::findings`].
    pub fn finding_of(&self, event: &Event) -> Option<usize> {
        // The read of an update comes before the write at which its finding begins.
        if let Some(read) = event.read() {
            return self.findings().iter().position(|it| self.parts_of(it).any(|part| read.is_of_part(part)));
        }
        let begun = self.findings().iter().enumerate().take_while(|(_, finding)| finding.event <= event.id);
        let mut open = begun.filter(|(_, finding)| event.id <= finding.last);
        let has_it = |finding: &Finding| {
            matches!(event.action, Action::Write { span, .. } if finding.has_followed(event.id, event.thread, span))
                || self.parts_of(finding).any(|part| event.is_of_part(part))
        };
        open.find(|(_, finding)| has_it(finding)).map(|found| found.0)
    }
}
