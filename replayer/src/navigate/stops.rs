//! Runs to the nearest breakpoint, change of a watched value, or step of a story.

use std::ops::ControlFlow;

use hunt_traces::{EventId, SourceId, SpaceId, Span, StackId};
use rustc_hash::{FxHashMap, FxHashSet};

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
    fn line_of(&self, level: &Level) -> Option<usize> {
        self.lines.iter().position(|it| level.line == Ok(*it))
    }

    /// Stops in one of the marked levels in `range`. Time goes from the outermost call inward.
    fn stop_in(&self, event: Event, range: std::ops::Range<usize>) -> Option<(Stand, Halt)> {
        let levels = self.levels.of(event.stack);
        let mut marked =
            (range.start..range.end.min(levels.len())).filter_map(|at| Some((at, self.line_of(&levels[at])?)));
        let (at, line) = if self.direction == Direction::Forward { marked.next() } else { marked.next_back() }?;
        Some((Stand { event, hidden: levels.len() - 1 - at }, Halt::Line(line)))
    }

    /// Whether the event's stack again is the next round of the line at `depth`, and not just more work of one call.
    fn can_repeat(&self, event: &Event, depth: usize) -> bool {
        let is_called = || self.levels.of(event.stack).iter().skip(depth).any(|it| !it.inlined);
        !(matches!(event.action, Action::Write { .. }) && is_called())
    }

    /// How many levels of another thread's event belong to visits that it was in already at `previous`.
    fn begun_before(&self, event: &Event, previous: Option<StackId>) -> usize {
        let levels = self.levels.of(event.stack);
        let innermost = levels.iter().rposition(|it| self.line_of(it).is_some());
        let repeated = innermost.filter(|at| previous == event.stack && self.can_repeat(event, at + 1));
        repeated.unwrap_or_else(|| shared(&self.levels.of(previous), &levels))
    }

    /// Takes an event of the person's thread. Going backward, it gives the first event of a marked call that the
    /// person was somewhere inside of, once that is left.
    fn follow(&mut self, event: EventId, stack: StackId) -> Option<(EventId, usize)> {
        if self.shared.len() > MOST_REMEMBERED {
            self.shared.clear();
        }
        let common = *self.shared.entry(stack).or_insert_with(|| shared(&self.here, &self.levels.of(Some(stack))));
        let is_next_round = self.held == self.here.len()
            && Some(stack) == self.from.event.stack
            && self.can_repeat(&self.from.event, self.held);
        let (before, last) = (self.held, std::mem::replace(&mut self.last, event));
        self.held = self.held.min(common) - usize::from(is_next_round);
        self.caller_left(self.held..before).map(|level| (last, level))
    }

    fn caller_left(&self, left: std::ops::Range<usize>) -> Option<usize> {
        let callers = left.start..left.end.min(self.here.len().saturating_sub(1));
        let is_marked = |at: &usize| self.line_of(&self.here[*at]).is_some();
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
        let is_at_a_call = from.hidden > 0 && direction == Direction::Forward;
        let mut found =
            is_at_a_call.then(|| visits.stop_in(from.event.clone(), visits.here.len()..usize::MAX)).flatten();
        if found.is_some() {
            return Ok(found);
        }
        let is_there =
            |it: &StackFrame| it.source.zip(it.line).is_some_and(|(file, line)| lines.contains(&(file.id, line)));
        let (mut locator, mut passed, mut stacks) = (self.finder(is_there), FxHashSet::default(), FxHashMap::default());
        let search = Search { fold_allocator: true, ..Search::default() };
        self.scan(&search, range, direction, progress, |seen| {
            let (event, thread, Some(stack)) = seen.header() else { return ControlFlow::Continue(()) };
            let is_own = thread == from.event.thread;
            let left = (is_own && visits.held > 0).then(|| visits.follow(event, stack)).flatten();
            let previous = if is_own { None } else { stacks.insert(thread, stack) };
            found = left.and_then(|(first, level)| visits.stop_in(self.event(first)?, level..level + 1));
            if found.is_none() && locator.has_ranked_frame(stack) {
                let behind = || self.event_with_stack(Some(thread), (from.event.id, direction.opposite()), progress);
                let previous = previous.or_else(|| (!is_own).then(behind)?.ok()??.stack);
                if passed.len() > MOST_REMEMBERED {
                    passed.clear();
                }
                if passed.insert((stack, previous, is_own.then_some(visits.held))) {
                    let event = seen.to_event();
                    let start = if is_own { visits.held } else { visits.begun_before(&event, previous) };
                    found = visits.stop_in(event, start..usize::MAX);
                }
            }
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let at_the_start = visits.caller_left(0..visits.held).filter(|_| range.0 == EventId(1));
        Ok(found.or_else(|| at_the_start.and_then(|level| visits.stop_in(self.event(visits.last)?, level..level + 1))))
    }
}
