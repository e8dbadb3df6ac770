//! Holds a space's other threads while one of them forks.
//!
//! The kernel copies the memory at some moment of the call that nothing tells. What others did around then would be in
//! the child's history and not in its heap, or the reverse. The price is a stop of each thread for each fork.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Supervisor, ptrace};
use crate::space::Space;

/// A thread may be unable to stop, and the fork may need one that is held, as with `userfaultfd`.
const LONGEST_GATHERING: Duration = Duration::from_secs(1);
const LONGEST_HOLD: Duration = Duration::from_secs(5);

pub(super) struct Hold {
    space: Arc<Space>,
    forker: i32,
    since: Instant,
    has_forker_gone_on: bool,
    held: Vec<i32>,
}

impl Supervisor<'_> {
    pub(super) fn begin_hold(&mut self, forker: i32) {
        let Some(space) = self.traced_threads.get(&forker).map(|traced| traced.space.clone()) else { return };
        let state = space.lock();
        // A thread that is stopped meanwhile asks again.
        if !state.threads.get(&forker).is_some_and(|thread| thread.referred) {
            return;
        }
        if self.holds.iter().any(|hold| Arc::ptr_eq(&hold.space, &space)) {
            return self.send_on_errand(forker, |errands| errands.is_to_be_held = true);
        }
        let others = Vec::from_iter(state.threads.iter().filter(|it| *it.0 != forker && !it.1.dying).map(|it| *it.0));
        drop(state);
        for tid in others {
            if self.traced_threads.get(&tid).is_some_and(|traced| !traced.in_vfork && traced.stopped_by.is_none()) {
                self.send_on_errand(tid, |errands| errands.is_to_be_held = true);
            }
        }
        self.holds.push(Hold { space, forker, since: Instant::now(), has_forker_gone_on: false, held: Vec::new() });
    }

    /// Lets a thread go on that has been set to, as soon as no other forks.
    pub(super) fn resume_unless_held(&mut self, tid: i32, space: &Arc<Space>) -> io::Result<()> {
        match self.holds.iter_mut().find(|hold| Arc::ptr_eq(&hold.space, space) && hold.forker != tid) {
            Some(hold) => hold.held.push(tid),
            None => ptrace::resume(tid, 0)?,
        }
        Ok(())
    }

    /// A held thread reports another stop only when it is killed.
    pub(super) fn forget_held(&mut self, tid: i32) {
        self.holds.iter_mut().for_each(|hold| hold.held.retain(|held| *held != tid));
    }

    /// The thread has forked, or failed to, or been taken elsewhere.
    pub(super) fn end_hold(&mut self, forker: i32) {
        for tid in self.holds.extract_if(.., |hold| hold.forker == forker).flat_map(|hold| hold.held) {
            // It fails only for a thread that is about to be reported dead.
            let _ = ptrace::resume(tid, 0);
        }
    }

    /// Lets the forks be made whose other threads have stopped, and says how soon to look again.
    pub(super) fn follow_holds(&mut self) -> Option<Duration> {
        for hold in self.holds.iter_mut().filter(|hold| !hold.has_forker_gone_on) {
            let mut state = hold.space.lock();
            let is_due = |tid| self.traced_threads.get(tid).is_some_and(|it| it.errands.is_to_be_held && !it.in_vfork);
            let are_stopped = !state.threads.iter().any(|(tid, thread)| !thread.dying && is_due(tid));
            if are_stopped || hold.since.elapsed() >= LONGEST_GATHERING {
                hold.has_forker_gone_on = true;
                state.answer_referred(hold.forker);
            }
        }
        let overdue = self.holds.iter().find(|hold| hold.since.elapsed() >= LONGEST_HOLD).map(|hold| hold.forker);
        overdue.into_iter().for_each(|forker| self.end_hold(forker));
        (!self.holds.is_empty()).then_some(LONGEST_GATHERING / 4)
    }
}
