//! Finds the calls that an ignored signal has ended with no stop.
//!
//! The kernel wakes one thread for a signal to the process, and whichever looks first takes it. A thread that goes on
//! from a stop looks, so the one that was woken may find nothing, and return to the program with `EINTR` or a short
//! count. While ignored signals are about, each stop therefore has the other threads report back from their next calls.

use std::time::{Duration, Instant};

use libc::EINTR;

use super::State;
use super::call::Call;
use super::remainder::Remainder;
use crate::directives::Directive;
use crate::log::layout::field;

/// How long after one ignored signal another is reckoned with.
const UNREST: Duration = Duration::from_secs(1);
/// A thread can make several calls before the one that was stopped gets a core.
const SUSPECT_CALLS: u8 = 16;

impl State {
    /// The thread `tid` is about to go on from a stop, which was for an ignored signal or not.
    pub fn suspect_others(&mut self, tid: i32, was_ignored: bool) {
        self.ignored_at = was_ignored.then(Instant::now).or(self.ignored_at.filter(|at| at.elapsed() < UNREST));
        if self.ignored_at.is_some() {
            for (_, thread) in self.threads.iter_mut().filter(|(other, _)| **other != tid) {
                thread.suspect_calls = SUSPECT_CALLS;
                thread.log.set(field::REPORT_BACK, 1);
            }
        }
    }

    /// Hands the thread to the supervisor if the call that it reports back from seems to have been cut short.
    pub(super) fn refer_if_woken(&mut self, call: &Call) -> bool {
        let Some(thread) = self.threads.get_mut(&call.tid).filter(|it| it.suspect_calls > 0) else { return false };
        let rest = Remainder { call, memory: &self.memory, log: &thread.log, control_room: 0, may_substitute: false };
        let is_cut = call.failed_with(EINTR) || (call.result >= 0 && (thread.leg.is_some() || rest.find().is_some()));
        if is_cut {
            self.refer(call.tid, Directive::Woken { tid: call.tid });
        } else {
            thread.suspect_calls -= 1;
        }
        is_cut
    }
}
