//! A program that writes to hunt's memory in it. Natively nothing is mapped there, so that write would have ended it.
//!
//! Its log, its saved registers and its return addresses may all be wrong from then on, and it may wait for an answer
//! that never comes. So it is killed, and only the recorder's own notices are still read.

use hunt_traces::{Gap, GapKind, Span};

use super::state::{LiveSpace, Turn};
use crate::directives::Directive;
use crate::output::Ledger;

impl Turn<'_> {
    /// Makes the stores to the thread's part of hunt's memory doubtful.
    pub fn fence_own_memory(&mut self) {
        for span in self.thread.log.writable() {
            self.space.model.heap.watch(span);
            self.space.own_memory.insert(span);
        }
    }

    pub fn is_own_memory(&self, span: Span) -> bool {
        self.space.own_memory.within(span).next().is_some()
    }
}

impl LiveSpace {
    /// Gives up the logs, once one of them is known to be overwritten. Says whether that is so.
    pub fn abandon_if_overwritten(&mut self, ledger: &mut Ledger, born: &mut Vec<LiveSpace>) -> bool {
        if !self.space.is_abandoned && !self.threads.iter().any(|thread| thread.log.is_overwritten()) {
            return false;
        }
        if !std::mem::replace(&mut self.space.is_abandoned, true) {
            let detail = format!(
                "{} wrote to hunt's own memory in it, where natively nothing is mapped; it was killed if it still ran, \
                 and its last events may be missing or wrong",
                self.space.model.name
            );
            ledger.gap(Gap::new(GapKind::LogOverwritten, detail));
            self.space.model.go_blind(ledger);
        }
        // A notice can add a thread.
        for index in 0.. {
            let Some(thread) = self.threads.get_mut(index) else { break };
            let (log, id) = (thread.log.clone(), thread.fact.id);
            log.set_overwritten();
            if !std::mem::replace(&mut thread.is_killed, true) {
                ledger.directives.give(Directive::Kill { tid: thread.fact.tid });
            }
            while let Some(notice) = log.take_notice() {
                // A fault may be that of hunt's own code, and its registers anything.
                self.threads[index].candidate = None;
                ledger.batch.set_thread(id);
                self.on_notice(index, notice, ledger, born);
            }
        }
        self.threads.retain(|thread| thread.fact.ended_at.is_none());
        true
    }
}
