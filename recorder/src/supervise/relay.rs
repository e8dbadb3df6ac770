//! Passes on the signals that were sent to hunt and meant for the program.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use libc::{SI_TKILL, SIGALRM, SIGCONT, SIGHUP, SIGPROF, SIGVTALRM};

use super::ptrace::SignalInfo;
use super::witness::Witness;
use crate::procfs;
use crate::space::{FIRST_QUEUED_SIGNAL, Tree};

/// A signal sent to the whole process group reaches the program by itself. It has this long to show up there.
const GRACE: Duration = Duration::from_millis(40);
const MOST_REMEMBERED: usize = 4096;

/// Whether such a signal to hunt is one that the program would have got in hunt's place.
pub fn is_for_the_program(info: &SignalInfo) -> bool {
    match (info.number, info.sender()) {
        (_, Some(_)) => true,
        // A timer outlasts `exec` and is not handed down by `fork`.
        (SIGALRM | SIGVTALRM | SIGPROF, None) => true,
        // A terminal that hangs up tells the leader of its session alone.
        // SAFETY: neither call touches memory.
        (SIGHUP | SIGCONT, None) => unsafe { libc::getsid(0) == libc::getpid() },
        _ => false,
    }
}

struct Arrival {
    signal: i32,
    /// `None` for the kernel.
    sender: Option<i32>,
    at: Instant,
}

/// `sigqueue` and its kin reach one process only, and anyone may send their like.
fn is_queued(info: &SignalInfo) -> bool {
    info.code < 0 && info.code != SI_TKILL
}

/// Decides which of the signals that hunt got the program has not had as well.
#[derive(Default)]
pub struct Relay {
    /// Each with the times at which it came and at which it is due.
    received: VecDeque<(SignalInfo, Instant, Instant)>,
    /// Real-time signals of which the program has some pending. How many shows only as it takes them.
    undecided: Vec<(SignalInfo, Instant)>,
    delivered: Vec<Arrival>,
    /// A bit for each signal of which the program may still have a copy pending that hunt has sent.
    passed_on: u64,
    witness: Option<Witness>,
}

impl Relay {
    pub fn received(&mut self, info: &SignalInfo) {
        let now = Instant::now();
        self.received.push_back((*info, now, now + if is_queued(info) { Duration::ZERO } else { GRACE }));
    }

    /// A later signal has undone this one.
    pub fn cancel(&mut self, signal: i32) {
        self.received.retain(|(info, ..)| info.number != signal);
    }

    /// The first process is no longer traced. Without room for a witness, all signals are passed on.
    pub fn lose_sight(&mut self) {
        self.witness = self.witness.take().or_else(|| Witness::start().ok());
    }

    /// The first process got this signal.
    pub fn delivered(&mut self, signal: i32, sender: Option<i32>) {
        let oldest = self.received.iter().map(|it| it.1).chain(self.undecided.iter().map(|it| it.1)).min();
        let oldest = oldest.unwrap_or_else(Instant::now);
        self.delivered.retain(|it| it.at + 4 * GRACE > oldest);
        if self.delivered.len() < MOST_REMEMBERED {
            self.delivered.push(Arrival { signal, sender, at: Instant::now() });
        }
    }

    pub fn patience(&self) -> Option<Duration> {
        self.received.front().map(|(.., due)| due.saturating_duration_since(Instant::now()))
    }

    /// Passes on to the first process, in their order, the signals that are due. `overtaken` is called before one
    /// that comes too late for that order, since it may end the program.
    pub fn pass_on(&mut self, root: i32, tree: &Tree, mut overtaken: impl FnMut()) {
        while let Some(info) = self.witness.as_mut().and_then(Witness::next_signal) {
            // SAFETY: neither call touches memory.
            if unsafe { libc::getpgid(root) == libc::getpgrp() } {
                self.delivered(info.number, info.sender());
            }
        }
        if self.undecided.first().is_some_and(|(info, _)| !procfs::is_pending(root, info.number)) {
            self.received.extend(self.undecided.drain(..).map(|(info, at)| (info, at, Instant::now() + GRACE)));
        }
        while let Some((info, at, _)) = self.received.front().copied().filter(|(.., due)| *due <= Instant::now()) {
            self.received.pop_front();
            if is_queued(&info) {
                info.queue_for(root);
            } else if self.has_had(root, &info, at) {
                continue;
            } else {
                let is_later = |seen: &Arrival| seen.at > at && seen.signal != info.number;
                if info.sender().is_some()
                    && self.delivered.iter().any(|seen| seen.sender == info.sender() && is_later(seen))
                {
                    overtaken();
                }
                tree.note_passed_on(info.number, info.origin());
                super::ptrace::send(root, info.number);
            }
            self.passed_on |= 1 << (info.number - 1);
        }
    }

    /// Whether the signal that hunt got at this time has reached the program too, or may have.
    fn has_had(&mut self, root: i32, info: &SignalInfo, at: Instant) -> bool {
        let is_same = |seen: &Arrival| (seen.signal, seen.sender) == (info.number, info.sender());
        let (bit, is_pending) = (1 << (info.number - 1), procfs::is_pending(root, info.number));
        if !is_pending {
            self.passed_on &= !bit;
        }
        let seen = self.delivered.iter().position(|seen| is_same(seen) && seen.at + GRACE > at);
        if info.number < FIRST_QUEUED_SIGNAL {
            return seen.is_some() || is_pending;
        }
        // These are not merged, so each arrival accounts for one.
        if let Some(index) = seen {
            self.delivered.remove(index);
            return true;
        }
        let is_undecided = is_pending && self.passed_on & bit == 0;
        if is_undecided && self.witness.is_none() && self.undecided.len() < MOST_REMEMBERED {
            self.undecided.push((*info, at));
        }
        is_undecided && self.witness.is_none()
    }
}
