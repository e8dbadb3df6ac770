//! Takes all threads out of a full code cache, so that it can be emptied.

use std::sync::Arc;

use super::{Supervisor, ptrace};
use crate::space::Space;

impl Supervisor<'_> {
    pub(super) fn begin_flush(&mut self, asker: i32) {
        let Some(space) = self.traced_threads.get(&asker).map(|traced| traced.space.clone()) else { return };
        let state = space.lock();
        for (tid, traced) in self.traced_threads.iter_mut().filter(|(_, traced)| Arc::ptr_eq(&traced.space, &space)) {
            // One in a vfork is in the runtime, from where it can reach nothing that is translated.
            let runs = !traced.in_vfork && state.threads.get(tid).is_some_and(|thread| !thread.dying);
            traced.must_leave = runs && ptrace::interrupt(*tid).is_ok();
        }
    }

    /// Empties the space's cache if the stopped thread `tid` was the last to leave it.
    pub(super) fn finish_flush(&mut self, space: &Arc<Space>, tid: i32) {
        if self.traced_threads.values().any(|traced| traced.must_leave && Arc::ptr_eq(&traced.space, space)) {
            return;
        }
        let mut state = space.lock();
        if let Some(log) = state.threads.get(&tid).map(|thread| thread.log.clone()).filter(|_| state.flushing) {
            state.flush(&log);
            space.ring();
        }
    }
}
