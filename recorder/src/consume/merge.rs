//! Runs the rounds of an address space: reads the cursors of its logs, and gives each thread its turns.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use hunt_traces::EventId;

use super::read::Pause;
use super::rings;
use super::state::{LiveSpace, Thread, Turn};
use super::stretches::Readers;
use crate::log::layout::{SEGMENT_LEN, field};
use crate::log::record::{self, Record};
use crate::order::Round;
use crate::output::Ledger;

/// A thread that takes longer to publish a store has been stopped, and is no longer waited for.
const PATIENCE: Duration = Duration::from_secs(1);

/// What a round came to.
#[derive(Default)]
pub struct Progress {
    /// The bytes of log that were waiting.
    pub backlog: usize,
    /// It ended early, since the threads have changed or the workers are wanted.
    pub interrupted: bool,
}

impl Thread {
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

impl LiveSpace {
    /// Reads the cursors. `born` gets the spaces that `fork` and `exec` make.
    pub fn open_round(&mut self, ledger: &mut Ledger, born: &mut Vec<LiveSpace>) -> Option<Round> {
        // With one thread's log gone, another's writes would look wild. A lone thread's is read as far as it is sound.
        if (self.space.is_abandoned || self.threads.len() > 1) && self.abandon_if_overwritten(ledger, born) {
            return None;
        }
        let any = self.threads.first()?.log.clone();
        let before = any.counter().fetch_add(record::TICKET_STEP, Ordering::SeqCst);
        let unpublished: Vec<u32> = self.threads.iter_mut().filter_map(Thread::look).collect();
        let mut round = Round::new(before, any.counter().load(Ordering::SeqCst), &unpublished);
        for (index, thread) in self.threads.iter_mut().enumerate().filter(|(_, thread)| thread.at != thread.until) {
            // Those that it let go first may not have had their turn.
            thread.yielded_at = EventId(0);
            round.wait(index, thread.waits_at);
        }
        Some(round)
    }

    pub fn run_round(
        &mut self,
        mut round: Round,
        readers: &mut Readers,
        ledger: &mut Ledger,
        born: &mut Vec<LiveSpace>,
    ) -> Progress {
        let logs: Vec<_> = self.threads.iter().map(|thread| thread.log.clone()).collect();
        let is_alone = self.threads.len() == 1;
        self.threads.iter_mut().for_each(|thread| thread.is_alone = is_alone);
        self.space.races.set_possible(!is_alone);
        let mut progress = Progress { backlog: self.threads.iter().map(Thread::backlog).sum(), interrupted: false };
        while let Some(grant) = round.grant(&self.space.ties).filter(|_| !progress.interrupted) {
            let (index, thread) = (grant.thread, &mut self.threads[grant.thread]);
            let join = |stamp| self.space.ties.join(stamp, thread.fact.id, ledger.batch.next_event());
            if let Some(first) = grant.tied_at.and_then(join) {
                ledger.batch.begin_tie(first);
            }
            let pause = (Turn { ledger, space: &mut self.space, thread: &mut *thread }).take(
                readers,
                logs[index].ring(),
                grant.window,
            );
            ledger.batch.end_tie();
            thread.waits_at = match pause {
                Pause::At(stamp) => Some(stamp),
                Pause::ForWorker => Some(thread.key),
                _ => None,
            };
            match pause {
                Pause::CaughtUp => {}
                Pause::ForWorker => progress.interrupted = true,
                Pause::At(stamp) => round.wait(index, Some(stamp)),
                Pause::Notice(notice) => {
                    // A fault in a ruined context is not the program's.
                    if logs[index].is_overwritten() {
                        self.threads[index].candidate = None;
                    }
                    progress.interrupted = self.on_notice(index, notice, ledger, born);
                    round.wait(index, None);
                }
                Pause::Garbled => {
                    logs[index].set_overwritten();
                    break;
                }
            }
        }
        let has_lost_notice = |thread: &&Thread| thread.at == thread.until && thread.notices_met < thread.notices_due;
        self.threads.iter().filter(has_lost_notice).for_each(|thread| thread.log.set_overwritten());
        self.abandon_if_overwritten(ledger, born);
        self.threads.retain(|thread| thread.fact.ended_at.is_none());
        match self.threads.as_mut_slice() {
            [alone] => alone.log.wake_writer(),
            threads => {
                let now = Instant::now();
                self.space.contention.note(round.turns(), progress.backlog, now);
                rings::wake(threads, &self.space.contention, readers.cores, now);
            }
        }
        progress
    }
}
