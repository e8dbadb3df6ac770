//! Copies that run backward. They make their furthest write first, which says nothing of the block that was meant.

use hunt_heap::Verdict;
use hunt_traces::{Address, Blame, Span};

use super::model::Check;
use crate::tables::hooks::Role;
use crate::threads::Written;

/// libc copies anything that can run backward in vectors.
const SMALLEST_VECTOR: u64 = 16;
/// A copy moves on by at most four vectors.
const WIDEST_STEP: u64 = 256;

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
        let heap = &self.model.heap;
        let live_at = |address| heap.at(address).map(|it| it.1).filter(|entry| entry.is_live());
        // What is appended to a full buffer starts at its very end.
        if let Some(entry) = live_at(destination).or_else(|| live_at(destination - 1)) {
            // A copy leaves no byte out, and only those that fall into a neighbour look legal.
            let end = entry.extent().end;
            let ends =
                std::iter::successors(Some(end), |end| live_at(*end).map(|it| it.extent().end).filter(|it| it > end));
            let first_bad = ends.take_while(|it| *it <= end + WIDEST_STEP).last().unwrap_or(end);
            let first_bad = if live_at(first_bad).is_some() { end + WIDEST_STEP } else { first_bad };
            let call = (self.caller.thread, activation);
            self.ledger.findings.hold_against(entry.block, (end, first_bad), self.model.fact.id, call);
        } else {
            self.doubt_destination(destination);
        }
    }
}
