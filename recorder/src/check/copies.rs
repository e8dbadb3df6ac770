//! Copies that run backward. They make their furthest write first, which says nothing of the block that was meant.

use hunt_heap::Verdict;
use hunt_traces::{Address, Blame, Span};

use super::model::Check;
use crate::tables::hooks::Role;
use crate::threads::Written;

/// libc copies anything that can run backward in vectors.
const SMALLEST_VECTOR: u64 = 16;

impl Check<'_> {
    /// The verdict on a write for a routine that was told its destination, as `cudaMemcpy` is.
    pub fn judge_by_destination(&self, span: Span) -> Option<Verdict> {
        let call = self.caller.stack.calls.iter().find(|call| call.of.role == Role::Copy)?;
        let (_, entry) = self.model.heap.at(call.pointer).filter(|_| Span::at(call.pointer, call.size).covers(span))?;
        (!entry.is_live() || !entry.extent().covers(span)).then(|| Verdict::against(entry, span, Blame::BaseRegister))
    }

    pub fn may_be_copy(&self, written: &Written) -> bool {
        let is_libc = self.caller.module(written.site).is_some_and(|module| module.has_libc);
        is_libc && written.span.len() >= SMALLEST_VECTOR
    }

    /// A function of libc's that made a bad write has returned. `memcpy` and its kin return their destination.
    #[cold]
    pub fn on_copy_returned(&mut self, activation: u64, destination: Address) {
        if let Some((_, entry)) = self.model.heap.at(destination).filter(|(_, entry)| entry.is_live()) {
            let call = (self.caller.thread, activation);
            self.ledger.findings.hold_against(entry.block, entry.extent().end, self.model.fact.id, call);
        } else {
            self.doubt_destination(destination);
        }
    }
}
