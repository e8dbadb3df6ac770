//! Puts the records of a space's threads into one order, a round at a time.
//!
//! A round starts by advancing the counter and then reading every cursor. Whatever led to a record with an older stamp
//! was published by then, so those records can be ordered for good, and an idle thread holds nobody up. The one
//! exception is a store that has happened and is not yet published, which its thread announces in `BEGUN`.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use hunt_traces::write::Batch;
use hunt_traces::{EventId, ThreadId};

use super::ledger::Ledger;
use super::read::Pause;
use super::state::{Mirror, Step, Strand};
use crate::log::layout::{SEGMENT_LEN, SEGMENTS, field};
use crate::log::record::{self, Record};

/// A thread that takes longer to publish a store has been stopped, and is no longer waited for.
const PATIENCE: Duration = Duration::from_secs(1);

/// The age of a record whose stamp has not been looked at, or that has none.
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

/// An address space with its threads.
pub struct Group {
    pub space: Mirror,
    pub threads: Vec<Strand>,
    pub tie: Option<Tie>,
}

/// The events with one stamp. Plain stores may order those of two threads, and the log does not say how.
#[derive(Clone, Copy)]
pub struct Tie {
    stamp: u32,
    first: EventId,
    /// The only thread in it so far, or 0.
    thread: ThreadId,
}

impl Tie {
    /// Adds a turn of `thread` to the tie of `stamp`. The trace learns of a tie once a second thread is in it.
    fn join(so_far: Option<Tie>, stamp: u32, thread: ThreadId, batch: &mut Batch) -> Tie {
        match so_far {
            None => Tie { stamp, first: batch.next_event(), thread },
            Some(tie) if tie.thread == thread => tie,
            Some(tie) => {
                batch.begin_tie(tie.first);
                Tie { thread: ThreadId(0), ..tie }
            }
        }
    }
}

/// What a round came to.
#[derive(Default)]
pub struct Round {
    /// The bytes of log that were waiting.
    pub backlog: usize,
    /// It ended early, since the threads have changed.
    pub interrupted: bool,
}

impl Strand {
    /// Reads the cursor, and gives the stamp of a store that is not yet published.
    fn look(&mut self) -> Option<u32> {
        self.notices_due = self.log.notices_placed();
        let begun = self.log.offset_in(field::BEGUN);
        self.until = self.log.offset_in(field::PUBLISHED).unwrap_or(self.at);
        self.until = begun.filter(|begun| *begun >= self.until && begun / SEGMENT_LEN == self.until / SEGMENT_LEN)?;
        let (_, since) =
            *self.awaited.insert(self.awaited.filter(|it| it.0 == self.until).unwrap_or((self.until, Instant::now())));
        let stamp = Record::in_ring(self.log.ring(), self.until).half_word(0);
        (stamp & record::KIND_MASK == record::STAMP && since.elapsed() < PATIENCE).then_some(stamp)
    }
}

impl Group {
    /// `born` gets the spaces that `fork` and `exec` make.
    pub fn round(&mut self, ledger: &mut Ledger, born: &mut Vec<Group>) -> Round {
        // With one thread's log gone, another's writes would look wild. A lone thread's is read as far as it is sound.
        if (self.space.is_abandoned || self.threads.len() > 1) && self.abandon_if_overwritten(ledger, born) {
            return Round::default();
        }
        let logs: Vec<_> = self.threads.iter().map(|thread| thread.log.clone()).collect();
        let Some(any) = logs.first() else { return Round::default() };
        let newest = |count: u32| count | (record::TICKET_STEP - 1);
        let horizon = newest(any.counter().fetch_add(record::TICKET_STEP, Ordering::SeqCst));
        let unpublished: Vec<u32> = self.threads.iter_mut().filter_map(Strand::look).collect();
        let now = newest(any.counter().load(Ordering::SeqCst));
        let floor = unpublished.iter().chain([&horizon]).map(|stamp| now.wrapping_sub(*stamp)).max().unwrap_or(0);

        self.space.races.set_possible(self.threads.len() > 1);
        let mut round = Round::default();
        // Oldest first, and in turn among equals. Records without a stamp concern no other thread and need not wait.
        let mut queue = BinaryHeap::new();
        for (index, thread) in self.threads.iter().enumerate().filter(|(_, thread)| thread.at != thread.until) {
            round.backlog += (thread.until + SEGMENTS * SEGMENT_LEN - thread.at) % (SEGMENTS * SEGMENT_LEN);
            queue.push((UNSTAMPED, Reverse(0u64), index));
        }
        let mut turn = 0;
        while let Some((age, _, index)) = queue.pop().filter(|_| !round.interrupted) {
            let (next_age, stamp) = (queue.peek().map(|next| next.0), now.wrapping_sub(age));
            let (bound, thread) = (next_age.unwrap_or(floor), &mut self.threads[index]);
            // A stamp that others have too gets a turn of its own, so that the trace can say where the tie lies.
            let tie = self.tie.filter(|tie| tie.stamp == stamp);
            let is_tied = age != UNSTAMPED && (age == bound || tie.is_some());
            let least_age = if is_tied { age } else { bound.saturating_add(1) };
            let window = Window { now, least_age, contested: is_tied && next_age == Some(age) };
            if is_tied {
                self.tie = Some(Tie::join(tie, stamp, thread.fact.id, &mut ledger.batch));
            }
            turn += 1;
            let pause = (Step { ledger, space: &mut self.space, thread }).take_turn(logs[index].ring(), window);
            ledger.batch.end_tie();
            let age = match pause {
                Pause::CaughtUp => continue,
                Pause::At(stamp) => window.age(stamp),
                Pause::Notice(notice) => {
                    // A fault in a ruined context is not the program's.
                    if logs[index].is_overwritten() {
                        self.threads[index].candidate = None;
                    }
                    round.interrupted = self.on_notice(index, notice, ledger, born);
                    UNSTAMPED
                }
                Pause::Garbled => {
                    logs[index].set_overwritten();
                    break;
                }
            };
            if age >= floor {
                queue.push((age, Reverse(turn), index));
            }
        }
        let has_lost_notice = |thread: &&Strand| thread.at == thread.until && thread.notices_met < thread.notices_due;
        self.threads.iter().filter(has_lost_notice).for_each(|thread| thread.log.set_overwritten());
        self.abandon_if_overwritten(ledger, born);
        self.threads.retain(|thread| thread.fact.ended_at.is_none());
        self.threads.iter().for_each(|thread| thread.log.wake_writer());
        round
    }
}
