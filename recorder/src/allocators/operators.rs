//! C++'s `new` and `delete`.
//!
//! The runtime's operators only put their names on the `malloc` and `free` inside them. A replacement may do the same,
//! or be an allocator itself, and only its result tells: where that lies in no block, it is one.

use hunt_heap::{Heap, Maker};
use hunt_traces::{Address, Span};

use super::change::{Change, Request};
use crate::sites::Caller;
use crate::tables::hooks::Role;
use crate::threads::{OpenCall, Stack};

/// The operators around the innermost call, innermost first.
#[inline]
fn labels(stack: &Stack) -> impl Iterator<Item = &OpenCall> {
    stack.calls.iter().rev().take_while(|call| call.of.labels_only)
}

/// The outermost `new` or `delete` around the innermost call for which `matches` holds.
#[inline]
pub fn label(stack: &Stack, role: Role, matches: impl Fn(&OpenCall) -> bool) -> Option<&OpenCall> {
    labels(stack).filter(|call| call.of.role == role && matches(call)).last()
}

/// What is known of the operators of an address space.
#[derive(Clone, Copy, Default)]
pub struct Operators {
    /// Some module has a `new` and `delete` of its own.
    pub are_replaced: bool,
    /// One of them has given out a block without `malloc`.
    allocate: bool,
}

impl Operators {
    /// Whether a replaced operator has a part in the call, or may have been inlined into its caller.
    #[inline]
    pub fn may_be_replaced(self, caller: Caller, call: &OpenCall) -> bool {
        let has_replacements = |site| caller.module(site).is_some_and(|it| it.replaces_operators);
        self.are_replaced
            && (call.of.is_replacement
                || labels(caller.stack).any(|label| label.of.is_replacement)
                || caller.stack.call_sites().take(1).any(has_replacements))
    }

    /// A block has been allocated. A replacement that calls an allocator is its user, so what it writes from here on is
    /// checked.
    #[inline]
    pub fn note_wrapping(self, stack: &mut Stack) {
        if self.are_replaced {
            let calls = &mut stack.calls;
            let outer = calls.iter().rposition(|call| !call.of.labels_only);
            let inside = outer.is_some_and(|outer| calls[outer].inside);
            calls[outer.map_or(0, |outer| outer + 1)..].iter_mut().for_each(|label| label.inside = inside);
        }
    }

    /// At the entry of a replacement. One that turns out to be a free is no longer a label.
    pub fn begin_replacement(self, call: &mut OpenCall, heap: &Heap) {
        if call.of.role == Role::Allocate {
            call.inside = true;
            return;
        }
        let starts_block_or_none = heap.at(call.pointer).is_none_or(|(_, it)| it.block.span.start == call.pointer);
        if self.allocate && starts_block_or_none && call.pointer.0 != 0 {
            (call.inside, call.of.labels_only) = (true, false);
        }
    }

    /// A replaced `new` has returned.
    pub fn close_replacement(
        &mut self,
        call: &OpenCall,
        result: Address,
        asked: (Request, u64),
        heap: &Heap,
    ) -> Change {
        match heap.at(result).map(|found| found.1).filter(|entry| entry.is_live()) {
            _ if result.0 == 0 => Change::Nothing,
            Some(entry) if entry.block.allocated.event > call.entered_at => Change::Nothing,
            Some(entry) if entry.maker != Maker::ReplacementAlone => Change::CutFromBlock,
            _ => {
                let request = Request { maker: Maker::ReplacementAlone, ..asked.0 };
                Change::AllocatedAlone(Span::at(result, asked.1), request, !std::mem::replace(&mut self.allocate, true))
            }
        }
    }
}
