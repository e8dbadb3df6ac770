//! What needs a thread to stop although no signal has come, and what reaches from one space into another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hunt_traces::Span;
use rustc_hash::FxHashSet;

use super::waiting::Errands;
use super::{Supervisor, ptrace};
use crate::procfs;

impl Supervisor<'_> {
    pub(super) fn send_on_errand(&mut self, tid: i32, add: impl FnOnce(&mut Errands)) {
        if let Some(traced) = self.traced_threads.get_mut(&tid) {
            add(&mut traced.errands);
            // It fails only for a thread that is about to be reported dead.
            let _ = ptrace::interrupt(tid);
        }
    }

    /// Stops the threads whose time is up, and says how long the next may still wait.
    pub(super) fn keep_deadlines(&mut self) -> Option<Duration> {
        let now = Instant::now();
        let due: Vec<_> = self.deadlines.extract_if(|_, at| *at <= now).map(|(tid, _)| tid).collect();
        for tid in due {
            if self.traced_threads.get(&tid).is_some_and(|traced| traced.space.lock().is_overdue(tid)) {
                self.send_on_errand(tid, |errands| errands.has_call_to_end = true);
            }
        }
        self.deadlines.values().min().map(|at| *at - now)
    }

    /// The thread `asker` writes to the memory of the thread `id`.
    pub(super) fn on_written(&mut self, id: procfs::Id, spans: &[Span], asker: i32) {
        for target in id.among(self.traced_threads.keys().copied()) {
            let Some(space) = self.traced_threads.get(&target).map(|traced| traced.space.clone()) else { continue };
            let mut state = space.lock();
            spans.iter().for_each(|span| state.code_changed(*span));
            // One in a vfork stops only when its child is done.
            let can_stop = |tid: &i32| self.traced_threads.get(tid).is_some_and(|traced| !traced.in_vfork);
            let alive = state.threads.iter().filter(|(_, thread)| !thread.dying).map(|(tid, _)| *tid);
            if let Some(tid) = alive.filter(can_stop).min_by_key(|tid| *tid != target) {
                self.send_on_errand(tid, |errands| errands.written.extend(spans));
            }
        }
        self.answer(asker);
    }

    /// The thread `asker` has opened for writing a file from which code may have run.
    pub(super) fn on_writable(&mut self, inode: u64, asker: i32) {
        let mut seen = FxHashSet::default();
        for (tid, traced) in &self.traced_threads {
            let mut state = traced.space.lock();
            if state.threads.get(tid).is_some_and(|thread| !thread.dying) && seen.insert(Arc::as_ptr(&traced.space)) {
                state.file_changed(*tid, inode);
            }
        }
        self.answer(asker);
    }

    fn answer(&self, asker: i32) {
        self.traced_threads.get(&asker).inspect(|traced| traced.space.lock().answer_referred(asker));
    }
}
