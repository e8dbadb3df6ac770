//! Runs to the nearest breakpoint, change of a watched value, or step of a story.

use std::ops::ControlFlow;

use hunt_traces::{EventId, SourceId, SpaceId, Span, StackId};
use rustc_hash::FxHashMap;

use super::chain::StepId;
use super::lines::{Level, Levels, MOST_REMEMBERED, Stand, shared};
use crate::history::progress::{Progress, Stopped};
use crate::scan::event::Seen;
use crate::{Action, Direction, Event, Recording, Search, StackFrame, Subject};

/// What a run stops for.
#[derive(Clone, Debug, Default)]
pub struct Stops {
    /// A visit to one of these lines, in any frame.
    pub lines: Vec<(SourceId, u32)>,
    /// A write to these bytes.
    pub watches: Vec<(SpaceId, Span)>,
    /// These events.
    pub events: Vec<EventId>,
}

/// Why a run has stopped, with the index in that list of [`Stops`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    /// For one of the lines.
    Line(usize),
    /// For one of the watches.
    Watch(usize),
    /// For one of the events.
    Event,
}

type Range = (EventId, EventId);

/// Tells which event begins a visit to a marked line. The visits that the person is in do not count.
struct Visits<'a> {
    levels: Levels<'a>,
    lines: &'a [(SourceId, u32)],
    from: &'a Stand,
    direction: Direction,
    here: Vec<Level<'a>>,
    /// How many of those the thread has not left yet.
    held: usize,
    /// Its last event so far.
    last: EventId,
    shared: FxHashMap<StackId, usize>,
}

impl Visits<'_> {
    /// The outermost marked level from `start` on, and the index of its line.
    fn mark(&self, levels: &[Level], start: usize) -> Option<(usize, usize)> {
        (start..levels.len()).find_map(|at| Some((at, self.lines.iter().position(|it| levels[at].line == Ok(*it))?)))
    }

    fn stop_in(&self, event: Event, start: usize) -> Option<(Stand, Halt)> {
        let levels = self.levels.of(event.stack);
        self.mark(&levels, start).map(|(at, line)| (Stand { event, hidden: levels.len() - 1 - at }, Halt::Line(line)))
    }

    /// Whether the same stack again is the line's next round, and not just more of the work of one call.
    fn is_repeated_by(&self, stack: StackId) -> bool {
        let is_called = || self.levels.of(Some(stack))[self.here.len()..].iter().any(|it| !it.inlined);
        Some(stack) == self.from.event.stack && !(matches!(self.from.event.action, Action::Write { .. }) && is_called())
    }

    /// Takes an event of the person's thread. Going backward, it gives the first event of a marked call that the
    /// person was somewhere inside of, once that is left.
    fn follow(&mut self, event: EventId, stack: StackId) -> Option<(EventId, usize)> {
        if self.shared.len() > MOST_REMEMBERED {
            self.shared.clear();
        }
        let common = *self.shared.entry(stack).or_insert_with(|| shared(&self.here, &self.levels.of(Some(stack))));
        let is_next_round = self.held == self.here.len() && self.is_repeated_by(stack);
        let (before, last) = (self.held, std::mem::replace(&mut self.last, event));
        self.held = self.held.min(common) - usize::from(is_next_round);
        self.caller_left(self.held..before).map(|level| (last, level))
    }

    fn caller_left(&self, left: std::ops::Range<usize>) -> Option<usize> {
        let callers = left.start..left.end.min(self.here.len().saturating_sub(1));
        let is_marked = |at: &usize| self.here[*at].line.is_ok_and(|line| self.lines.contains(&line));
        callers.filter(|_| self.direction == Direction::Backward).rfind(is_marked)
    }
}

impl Recording {
    /// The events that `w` would go to from each crash, with the crashes. Without any, those of the findings.
    pub fn story_stops(&self) -> Vec<EventId> {
        let of_story = |(story, it): (usize, &crate::Story)| {
            let steps =
                std::iter::successors(Some(StepId { story, step: 0 }), |id| self.next_step(*id, Direction::Backward));
            let steps = Vec::from_iter(steps.map(|id| it.chain[id.step].event));
            let lead = it.leads.first().filter(|_| steps.len() == 1).map(|lead| lead.event);
            steps.into_iter().chain(lead)
        };
        match self.stories() {
            [] => self.findings().iter().map(|finding| finding.event).collect(),
            stories => stories.iter().enumerate().flat_map(of_story).collect(),
        }
    }

    /// The nearest stop before or after `from`, in any thread. At one event a watch goes before a line, and that
    /// before the event itself.
    pub fn run_to(
        &self,
        stops: &Stops,
        from: &Stand,
        direction: Direction,
        progress: Progress,
    ) -> Result<Option<(Stand, Halt)>, Stopped> {
        let (whole, is_forward) = (self.beyond(from.event.id, direction), direction == Direction::Forward);
        let mut ahead = Vec::from_iter(stops.events.iter().filter(|it| (whole.0..=whole.1).contains(it)));
        ahead.sort_unstable_by_key(|it| it.0.abs_diff(from.event.id.0));
        let mut best =
            ahead.into_iter().find_map(|id| self.event(*id)).map(|event| (Stand { event, hidden: 0 }, Halt::Event));
        let range = |best: &Option<(Stand, Halt)>| match best {
            None => whole,
            Some((it, Halt::Event)) if is_forward => (whole.0, it.event.id),
            Some((it, Halt::Event)) => (it.event.id, whole.1),
            Some((it, _)) if is_forward => (whole.0, it.event.id.previous()),
            Some((it, _)) => (it.event.id.next(), whole.1),
        };
        for (index, &(space, span)) in stops.watches.iter().enumerate() {
            let change = self.nearest_change(Subject::Bytes(space, span), range(&best), direction, progress)?;
            best = change.map(|event| (Stand { event, hidden: 0 }, Halt::Watch(index))).or(best);
        }
        if !stops.lines.is_empty() {
            best = self.nearest_visit(&stops.lines, from, (range(&best), direction), progress)?.or(best);
        }
        Ok(best)
    }

    /// The allocator's write counts where the program has made none.
    fn nearest_change(
        &self,
        subject: Subject,
        range: Range,
        direction: Direction,
        progress: Progress,
    ) -> Result<Option<Event>, Stopped> {
        let (mut own, mut allocators) = (None, None);
        self.scan(&Search::of(subject), range, direction, progress, |seen| {
            match seen {
                Seen::Write(write) if write.origin != crate::Origin::Allocator => own = Some(seen.to_event()),
                Seen::Write(_) if allocators.is_none() => allocators = Some(seen.to_event()),
                _ => {}
            }
            if own.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(own.or(allocators))
    }

    fn nearest_visit(
        &self,
        lines: &[(SourceId, u32)],
        from: &Stand,
        (range, direction): (Range, Direction),
        progress: Progress,
    ) -> Result<Option<(Stand, Halt)>, Stopped> {
        let levels = Levels::new(self);
        let mut here = levels.of(from.event.stack);
        here.truncate(here.len().saturating_sub(from.hidden));
        let is_marked = |level: &Level| level.line.is_ok_and(|line| lines.contains(&line));
        // The person is in the user's frame, or in a library's that is marked.
        here.truncate(here.iter().rposition(is_marked).map_or(0, |at| at + 1).max(levels.at(from).len()));
        let (held, last) = (if here.iter().any(is_marked) { here.len() } else { 0 }, from.event.id);
        let mut visits = Visits { levels, lines, from, direction, here, held, last, shared: FxHashMap::default() };
        let mut found = visits.stop_in(from.event.clone(), visits.here.len()).filter(|_| from.hidden > 0);
        if found.is_some() {
            return Ok(found);
        }
        let is_there =
            |it: &StackFrame| it.source.zip(it.line).is_some_and(|(file, line)| lines.contains(&(file.id, line)));
        let (mut locator, mut passed) = (self.finder(is_there), None);
        let search = Search { fold_allocator: true, ..Search::default() };
        self.scan(&search, range, direction, progress, |seen| {
            let (event, thread, Some(stack)) = seen.header() else { return ControlFlow::Continue(()) };
            let is_followed = thread == from.event.thread && visits.held > 0;
            let left = is_followed.then(|| visits.follow(event, stack)).flatten();
            found = left.and_then(|(first, level)| visits.stop_in(self.event(first)?, level));
            let start = if is_followed { visits.held } else { 0 };
            if found.is_none()
                && locator.has_ranked_frame(stack)
                && passed.replace((stack, start)) != Some((stack, start))
            {
                found = visits.stop_in(seen.to_event(), start);
            }
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let at_the_start = visits.caller_left(0..visits.held).filter(|_| range.0 == EventId(1));
        Ok(found.or_else(|| visits.stop_in(self.event(visits.last)?, at_the_start?)))
    }
}
