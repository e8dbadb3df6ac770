//! Steps by source line, as an editor's debugger does.
//!
//! A line that only calls a function has no event of its own: its events are the callee's. So a person stands at an
//! event and in one of its frames, and the frames inside that one are hidden.

use std::ops::ControlFlow;

use hunt_traces::{Address, EventId, FrameId, SourceId, StackId, ThreadId};
use rustc_hash::FxHashSet;

use crate::history::progress::{Progress, Stopped};
use crate::stacks::ranking::HIGHEST_RANK;
use crate::{Direction, Event, Recording, Search, StackFrame};

/// Bounds the memory of a step over a long call.
pub(super) const MOST_REMEMBERED: usize = 1 << 20;

/// So many events without a stack may follow a thread's last one with a stack, or precede its first.
const MOST_STACKLESS: usize = 64;

/// Where a person stands.
#[derive(Clone, Debug)]
pub struct Stand {
    /// It has just happened.
    pub event: Event,
    /// How many of its innermost frames are left out.
    pub hidden: usize,
}

/// How far a step goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stride {
    /// To another line of this call, or of a caller.
    Over,
    /// The same, or into a function of the user's that this line calls.
    Into,
    /// To a caller.
    Out,
}

/// A frame, as far as a step tells it from another. Without a line, each instruction counts as one.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Level<'a> {
    function: Option<&'a str>,
    pub line: Result<(SourceId, u32), Option<Address>>,
    pub inlined: bool,
    is_own: bool,
}

/// Gives stacks from their outermost frames on.
#[derive(Clone, Copy)]
pub(super) struct Levels<'a> {
    recording: &'a Recording,
    /// The least rank of a frame that is worth a stop. Where no code of the user's has lines, the executable's is.
    least_rank: u8,
}

impl<'a> Levels<'a> {
    pub fn new(recording: &'a Recording) -> Levels<'a> {
        let frames = |id: &FrameId| StackFrame::all_at(recording.tables(), *id);
        let is_users = |frame: StackFrame| recording.stacks.rank(&recording.history.trace, &frame) >= HIGHEST_RANK - 1;
        let has_users = recording.tables().frames.keys().flat_map(frames).any(is_users);
        Levels { recording, least_rank: if has_users { HIGHEST_RANK - 1 } else { 1 } }
    }

    pub fn of(self, stack: Option<StackId>) -> Vec<Level<'a>> {
        let level = |frame: &StackFrame<'a>| Level {
            function: frame.function,
            line: frame.source.zip(frame.line).map(|(source, line)| (source.id, line)).ok_or(frame.pc),
            inlined: frame.inlined,
            is_own: self.recording.stacks.rank(&self.recording.history.trace, frame) >= self.least_rank,
        };
        stack.map(|stack| self.recording.stack(stack).frames.iter().rev().map(level).collect()).unwrap_or_default()
    }

    /// The levels down to the one that the person is in.
    pub fn at(self, stand: &Stand) -> Vec<Level<'a>> {
        let mut levels = self.of(stand.event.stack);
        levels.truncate(levels.len().saturating_sub(stand.hidden));
        levels.truncate(levels.iter().rposition(|it| it.is_own).map_or(0, |own| own + 1));
        levels
    }
}

/// How many levels two stacks share.
pub(super) fn shared(a: &[Level], b: &[Level]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// The level of `there` that a step from `here` stops in, if it stops.
fn landing(here: &[Level], there: &[Level], stride: Stride) -> Option<usize> {
    let (common, own_from) = (shared(here, there), |start| (start..there.len()).find(|at| there[*at].is_own));
    let is_same_call = here.get(common).zip(there.get(common)).is_some_and(|(a, b)| a.function == b.function);
    match stride {
        _ if here.is_empty() => there.iter().rposition(|it| it.is_own),
        Stride::Into if common == here.len() => own_from(common),
        _ if common == here.len() => None,
        Stride::Out if common + 1 == here.len() && is_same_call => None,
        _ => {
            let known = common + usize::from(is_same_call);
            there[..known].iter().rposition(|it| it.is_own).or_else(|| own_from(known))
        }
    }
}

impl Recording {
    /// The thread's nearest event that has a stack, from `start` on.
    pub fn event_with_stack(
        &self,
        thread: Option<ThreadId>,
        (start, direction): (EventId, Direction),
        progress: Progress,
    ) -> Result<Option<Event>, Stopped> {
        let search = Search { thread, fold_allocator: true, ..Search::default() };
        let mut from = if direction == Direction::Forward { start.previous() } else { start.next() };
        for _ in 0..MOST_STACKLESS {
            match self.find(&search, from, direction, progress)? {
                Some(event) if event.stack.is_none() => from = event.id,
                found => return Ok(found),
            }
        }
        Ok(None)
    }

    /// One step of the thread of `from`. Lines that made no event are passed, and a crash is not.
    pub fn step_by_line(
        &self,
        from: &Stand,
        (stride, direction): (Stride, Direction),
        progress: Progress,
    ) -> Result<Option<Stand>, Stopped> {
        let levels = Levels::new(self);
        let here = levels.at(from);
        let hidden_at = |stack| {
            let there = levels.of(stack);
            landing(&here, &there, stride).map(|level| there.len() - 1 - level)
        };
        if let Some(hidden) = hidden_at(from.event.stack).filter(|hidden| *hidden < from.hidden) {
            return Ok(Some(Stand { event: from.event.clone(), hidden }));
        }
        let search = Search { thread: Some(from.event.thread), fold_allocator: true, ..Search::default() };
        let crash = self.tables().crashes.iter().find(|crash| crash.thread == from.event.thread).map(|it| it.event);
        let (mut passed, mut found) = (FxHashSet::default(), None);
        self.scan(&search, self.beyond(from.event.id, direction), direction, progress, |seen| {
            let (event, _, stack) = seen.header();
            if passed.len() > MOST_REMEMBERED {
                passed.clear();
            }
            let hidden =
                if Some(event) == crash { Some(0) } else { passed.insert(stack).then(|| hidden_at(stack)).flatten() };
            found = hidden.map(|hidden| Stand { event: seen.to_event(), hidden });
            if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Such as `main:3 qsort:1`. Functions that start with `q` are a library's.
    fn levels(stack: &'static str) -> Vec<Level<'static>> {
        let level = |(function, line): (&'static str, &str)| Level {
            function: Some(function),
            line: Ok((SourceId(1), line.parse().unwrap())),
            inlined: false,
            is_own: !function.starts_with('q'),
        };
        stack.split_whitespace().filter_map(|it| it.split_once(':')).map(level).collect()
    }

    #[test]
    fn a_step_stops_in_the_call_that_it_began_in_or_in_a_caller() {
        for (here, there, over_into_out) in [
            ("main:3", "main:3 f:9", [None, Some(1), None]),
            ("main:3", "main:3 qsort:1", [None, None, None]),
            ("main:3", "main:3 qsort:1 less:7", [None, Some(2), None]),
            ("main:3", "main:4 f:9", [Some(0), Some(0), None]),
            ("main:3 f:9", "main:3 f:10 f:9", [Some(1), Some(1), None]),
            ("main:3 f:9", "main:3 g:20", [Some(0); 3]),
            ("main:3 f:9", "main:3", [Some(0); 3]),
            ("main:3 f:9", "main:4 f:9", [Some(0); 3]),
            ("qstart:1 main:3", "qstart:2 qexit:1 cleanup:30", [Some(2); 3]),
            ("qstart:1 main:3", "qstart:2 qexit:1", [None; 3]),
            ("", "main:3 f:9 qsort:1", [Some(1); 3]),
        ] {
            let landed = [Stride::Over, Stride::Into, Stride::Out].map(|it| landing(&levels(here), &levels(there), it));
            assert_eq!(landed, over_into_out, "from {here} to {there}");
        }
    }
}
