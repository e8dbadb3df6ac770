//! Stops the recorder when its job is stopped, so that the shell sees it.
//!
//! A traced thread takes no signal while the recorder is stopped. So the recorder goes last: an editor that a script
//! started must first get to restore the terminal and stop itself.

use std::time::Instant;

use super::waiting::PATIENCE;
use super::waiting::Suspension;
use super::{Supervisor, ptrace};

impl Supervisor<'_> {
    pub(super) fn follow_suspension(&mut self) {
        let Some(signal) = self.job_stop() else {
            self.suspension.since = None;
            return;
        };
        // Those that ignore the signal, or are in another job, never stop.
        let is_overdue = self.suspension.since.get_or_insert_with(Instant::now).elapsed() >= PATIENCE;
        if is_overdue || self.traced_threads.values().all(|traced| traced.stopped_by.is_some()) {
            self.signals.stop_as(signal);
            self.suspension = Suspension::default();
            self.traced_threads.values_mut().for_each(|traced| traced.stopped_by = None);
        }
    }

    /// The signal by which the shell would see the job stopped without hunt.
    fn job_stop(&self) -> Option<i32> {
        let (root, asked) = (self.common.root, self.suspension.asked);
        if self.root_ending.is_some() {
            asked
        } else if self.traced_threads.contains_key(&root) {
            asked.and_then(|_| self.traced_threads.values().filter(|it| it.pid == root).find_map(|it| it.stopped_by))
        } else {
            // It was let go, so a SIGTSTP that it raised itself was not seen.
            ptrace::untraced_stop(root).filter(|signal| asked.is_some() || *signal == libc::SIGTSTP)
        }
    }
}
