//! Copies that run backward. They make their furthest write first, which says nothing of the block that was meant.

use hunt_heap::Verdict;
use hunt_traces::{Address, Blame, Span};

use super::state::Step;
use super::writes::Written;
use crate::tables::hooks::Role;

/// libc copies anything that can run backward in vectors.
const SMALLEST_VECTOR: u64 = 16;

impl Step<'_> {
    /// The verdict on a write for a routine that was told its destination, as `cudaMemcpy` is.
    pub fn judge_by_destination(&self, span: Span) -> Option<Verdict> {
        let call = self.thread.stack.calls.iter().find(|call| call.of.role == Role::Copy)?;
        let (_, entry) = self.space.heap.at(call.pointer).filter(|_| Span::at(call.pointer, call.size).covers(span))?;
        (!entry.is_live() || !entry.extent().covers(span)).then(|| Verdict::against(entry, span, Blame::BaseRegister))
    }

    pub fn may_be_copy(&self, written: &Written) -> bool {
        let is_libc = self.space.sites.detail(written.site).module().is_some_and(|module| module.has_libc);
        is_libc && written.span.len() >= SMALLEST_VECTOR
    }

    /// After a bad write by libc, waits for the function's result: `memcpy` and its kin return their destination.
    pub fn await_destination(&mut self, written: &Written) {
        if self.may_be_copy(written) {
            let slot = self.thread.stack.top().slot;
            self.thread.stack.expect_return(slot);
            self.thread.bad_copy = Some((slot, self.activation()));
        }
    }

    #[cold]
    pub fn on_copy_returned(&mut self, activation: u64, destination: Address) {
        if let Some((_, entry)) = self.space.heap.at(destination).filter(|(_, entry)| entry.is_live()) {
            let call = (self.thread.fact.id, activation);
            self.ledger.findings.hold_against(entry.block, entry.extent().end, self.space.fact.id, call);
        } else {
            self.doubt_destination(destination);
        }
    }
}
