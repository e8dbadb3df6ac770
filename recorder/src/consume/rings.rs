//! Looks after the threads that wait for room in their rings.

use std::time::{Duration, Instant};

use super::state::{LiveSpace, Thread};
use crate::log::layout::{FIRST_SEGMENTS, SEGMENT_LEN, SEGMENTS, field};

/// So many threads can have the longest ring, or as many as there are cores. More share the same bytes.
const LEAST_FULL_RINGS: usize = 8;
/// A thread that was woken may spin for one that was not, so it has its core to itself only for this long.
const SLICE: Duration = Duration::from_millis(30);
/// With less than this to read, the recorder is about to run out: those that were woken may be blocked.
const LOW_BACKLOG: usize = SEGMENT_LEN;
/// By then a thread that was woken has logged something, if it can.
const START: Duration = Duration::from_millis(1);

/// Doubles the ring of each thread that waits. All of a ring is touched in time, so the others keep a short one.
pub fn enlarge(spaces: &mut [LiveSpace], cores: usize) {
    let threads = spaces.iter().flat_map(|live| &live.threads);
    let mut left = (cores.max(LEAST_FULL_RINGS) * SEGMENTS)
        .saturating_sub(threads.map(|thread| thread.segments - FIRST_SEGMENTS).sum());
    for thread in spaces.iter_mut().flat_map(|live| &mut live.threads) {
        if thread.segments < SEGMENTS && thread.segments <= left && thread.log.is_waiting() {
            left -= thread.segments;
            thread.segments *= 2;
            thread.log.set(field::RING_SEGMENTS, thread.segments as u64);
            thread.log.wake_writer();
        }
    }
}

/// Tells whether a space's threads interleave so finely that they get further by taking turns.
#[derive(Default)]
pub struct Contention {
    seen_at: Option<Instant>,
    /// When one of them last had something to read.
    logged_at: Option<Instant>,
}

impl Contention {
    /// A turn costs as much as reading this much of a log.
    const SHORT_TURN: usize = 1 << 10;
    const MANY_TURNS: usize = 256;
    const REMEMBERED: Duration = Duration::from_millis(500);

    /// A round has given this many turns to threads with this much to read.
    pub fn note(&mut self, turns: usize, backlog: usize, now: Instant) {
        if turns >= Contention::MANY_TURNS && backlog / turns < Contention::SHORT_TURN {
            self.seen_at = Some(now);
        }
        self.logged_at = (backlog > 0).then_some(now).or(self.logged_at);
    }

    fn is_fine(&self, now: Instant) -> bool {
        self.seen_at.is_some_and(|then| now - then < Contention::REMEMBERED)
    }

    /// How many threads are worth running while some wait for the recorder, which needs half of the cores.
    fn runners(&self, cores: usize, now: Instant) -> usize {
        if self.is_fine(now) { 1 } else { (cores / 2).max(1) }
    }

    /// Whether one more may run since the recorder lacks work. Beside a thread that is only slow, it would make more
    /// work than it does.
    fn allows_more(&self, now: Instant) -> bool {
        !self.is_fine(now) || self.logged_at.is_none_or(|then| now - then >= START)
    }
}

/// Wakes waiting threads until enough run, or more if the recorder lacks work. The longest waiting come first.
///
/// More would get no further, and would take the counter's cache line from each other at every ticket.
pub fn wake(threads: &mut [Thread], contention: &Contention, cores: usize, now: Instant) {
    let runners = contention.runners(cores, now);
    let runs = |thread: &&Thread| {
        thread.woken.is_some_and(|(when, cursor)| {
            now - when < SLICE && (!thread.log.is_waiting() || thread.log.get(field::PUBLISHED) == cursor)
        })
    };
    let running = threads.iter().filter(runs).count();
    let has_started = |thread: &Thread| thread.woken.is_none_or(|(when, _)| now - when >= START);
    let is_starving = contention.allows_more(now)
        && threads.iter().map(Thread::unread).sum::<usize>() < LOW_BACKLOG
        && threads.iter().all(has_started);
    let free = if is_starving { running.max(1) } else { 0 }.max(runners.saturating_sub(running));
    let mut waiting = Vec::from_iter(threads.iter_mut().filter(|it| free > 0 && it.log.is_waiting()));
    // One that sleeps in an allocator may hold its lock, so the others wait until it has room.
    let is_ready = |thread: &Thread| thread.has_room() || (thread.log.is_late() && !is_starving);
    waiting.retain(|thread| is_ready(thread));
    waiting.sort_by_cached_key(|thread| (!thread.log.is_late(), thread.woken.map(|woken| woken.0)));
    for thread in waiting.into_iter().take(free).filter(|thread| thread.has_room()) {
        thread.woken = Some((now, thread.log.get(field::PUBLISHED)));
        thread.log.wake_writer();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_threads_with_many_short_turns_run_one_at_a_time() {
        let runners = |turns, backlog| {
            let (mut contention, now) = (Contention::default(), Instant::now());
            contention.note(turns, backlog, now);
            contention.runners(16, now)
        };
        assert_eq!([runners(4, 100), runners(1000, 8 << 20), runners(1000, 300 << 10)], [8, 8, 1]);
    }

    #[test]
    fn a_thread_that_runs_alone_gets_company_once_it_logs_nothing() {
        let (mut contention, now) = (Contention::default(), Instant::now());
        contention.note(4, 100, now);
        assert!(contention.allows_more(now));
        contention.note(1000, 300 << 10, now);
        contention.note(0, 0, now + START / 2);
        assert_eq!([now + START / 2, now + START].map(|later| contention.allows_more(later)), [false, true]);
    }
}
