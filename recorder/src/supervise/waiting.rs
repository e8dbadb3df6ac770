//! What the supervisor has put off until threads stop.

use std::time::{Duration, Instant};

use hunt_traces::{Address, Gap, Span};

use crate::log::notice::{MemoryChange, Notice};
use crate::space::State;

/// Descendants that outlive the first process by this long are named to the user. They have as long to stop
/// with it.
pub const PATIENCE: Duration = Duration::from_millis(500);

/// What is to be done at a thread's next stop.
#[derive(Default)]
pub struct Errands {
    /// Another process has written to these bytes. Only a stopped thread's log can take the news.
    pub(super) written: Vec<Span>,
    pub gap: Option<Gap>,
    /// The thread waits before the `mlockall` that ends at this address.
    pub lock_all: Option<Address>,
    /// Its call has run out of time, or was cut short with no stop.
    pub has_call_to_end: bool,
    /// Another thread is about to fork.
    pub is_to_be_held: bool,
}

impl Errands {
    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
            && self.gap.is_none()
            && self.lock_all.is_none()
            && !self.has_call_to_end
            && !self.is_to_be_held
    }

    /// The thread must have been recovered.
    pub fn log(&self, state: &State, tid: i32) {
        if let Some(thread) = state.threads.get(&tid) {
            self.written.iter().for_each(|span| thread.log.notice(Notice::Memory(MemoryChange::Unknown(*span))));
            self.gap.iter().for_each(|gap| thread.log.notice(Notice::Gap(gap.clone())));
        }
    }
}

/// How far the job has got in stopping.
#[derive(Default)]
pub struct Suspension {
    /// The job was told to stop by this signal. It may come before or after the stops that it causes.
    pub(super) asked: Option<i32>,
    /// Since when only descendants are still running.
    pub(super) since: Option<Instant>,
}

impl Suspension {
    pub fn ask(&mut self, signal: i32) {
        self.asked = Some(signal);
    }

    pub fn patience(&self) -> Option<Duration> {
        self.since.map(|since| PATIENCE.saturating_sub(since.elapsed()))
    }
}
