//! Puts the records of a space's threads into one order, a round at a time.
//!
//! A round starts by advancing the counter and then reading every cursor. Whatever led to a record with an older stamp
//! was published by then, so those records can be ordered for good, and an idle thread holds nobody up. The one
//! exception is a store that has happened and is not yet published, which its thread announces in `BEGUN`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use hunt_traces::{EventId, ThreadId};

use crate::log::record::TICKET_STEP;

/// The age of a record whose stamp has not been looked at, or that has none and so need not wait.
const UNSTAMPED: u32 = u32::MAX;

/// The stamps that a thread may pass. They wrap around, so they are compared by age.
#[derive(Clone, Copy)]
pub struct Window {
    now: u32,
    least_age: u32,
    /// Another thread waits at `least_age`.
    contested: bool,
}

impl Window {
    #[inline(always)]
    fn age(self, stamp: u32) -> u32 {
        self.now.wrapping_sub(stamp)
    }

    #[inline(always)]
    pub fn admits(self, stamp: u32) -> bool {
        self.age(stamp) >= self.least_age
    }

    /// No record that has been published so far has a newer stamp.
    pub fn newest(self) -> u32 {
        self.now
    }

    /// The same, without the stamps that are newer than this one.
    #[inline]
    pub fn up_to(self, stamp: u32) -> Window {
        Window { least_age: self.least_age.max((self.age(stamp) as i32).max(0) as u32), ..self }
    }

    #[inline]
    pub fn is_contested(self, stamp: u32) -> bool {
        self.contested && self.age(stamp) == self.least_age
    }
}

/// The events with one stamp. Plain stores may order those of two threads, and the log does not say how.
#[derive(Clone, Copy)]
struct Tie {
    stamp: u32,
    first: EventId,
    /// The only thread in it so far.
    thread: Option<ThreadId>,
}

/// The latest tie of a space, which can outlast a round.
#[derive(Default)]
pub struct Ties(Option<Tie>);

impl Ties {
    /// Adds a turn of `thread` to the tie of `stamp`. Gives the tie's first event once a second thread is in it.
    pub fn join(&mut self, stamp: u32, thread: ThreadId, next_event: EventId) -> Option<EventId> {
        let fresh = Tie { stamp, first: next_event, thread: Some(thread) };
        let tie = self.0.insert(self.0.filter(|tie| tie.stamp == stamp).unwrap_or(fresh));
        tie.thread = tie.thread.filter(|only| *only == thread);
        tie.thread.is_none().then_some(tie.first)
    }
}

/// One thread may read on.
pub struct Grant {
    /// As the round was told it.
    pub thread: usize,
    pub window: Window,
    /// The stamp, if other threads may have it too.
    pub tied_at: Option<u32>,
}

/// Gives out turns until every thread has caught up, or waits at a stamp that is too new.
pub struct Round {
    now: u32,
    /// Younger stamps wait for a later round.
    floor: u32,
    /// Oldest first, and in turn among equals.
    queue: BinaryHeap<(u32, Reverse<u64>, usize)>,
    turns: u64,
}

impl Round {
    /// The counter stood at `before` when it was advanced, and at `after` once the cursors were read. `unpublished`
    /// has the stamps of the stores that are announced. Each thread that has records must then [wait](Round::wait).
    pub fn new(before: u32, after: u32, unpublished: &[u32]) -> Round {
        let [horizon, now] = [before, after].map(|count| count | (TICKET_STEP - 1));
        let floor = unpublished.iter().chain([&horizon]).map(|stamp| now.wrapping_sub(*stamp)).max().unwrap_or(0);
        Round { now, floor, queue: BinaryHeap::new(), turns: 0 }
    }

    pub fn grant(&mut self, ties: &Ties) -> Option<Grant> {
        let (age, _, thread) = self.queue.pop()?;
        let (next_age, stamp) = (self.queue.peek().map(|next| next.0), self.now.wrapping_sub(age));
        let bound = next_age.unwrap_or(self.floor);
        // A stamp that others have too gets a turn of its own, so that the trace can say where the tie lies.
        let is_tied = age != UNSTAMPED && (age == bound || ties.0.is_some_and(|tie| tie.stamp == stamp));
        let least_age = if is_tied { age } else { bound.saturating_add(1) };
        self.turns += 1;
        let window = Window { now: self.now, least_age, contested: is_tied && next_age == Some(age) };
        Some(Grant { thread, window, tied_at: is_tied.then_some(stamp) })
    }

    pub fn turns(&self) -> usize {
        self.turns as usize
    }

    /// A thread has ended its turn before a record with this stamp, or one that it has not looked at.
    pub fn wait(&mut self, thread: usize, stamp: Option<u32>) {
        let age = stamp.map_or(UNSTAMPED, |stamp| self.now.wrapping_sub(stamp));
        if age >= self.floor {
            self.queue.push((age, Reverse(self.turns), thread));
        }
    }
}
