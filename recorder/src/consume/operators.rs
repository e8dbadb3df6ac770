//! C++'s `new` and `delete`.
//!
//! The runtime's operators only put their names on the `malloc` and `free` inside them. A replacement may do the same,
//! or be an allocator itself, and only its result tells: where that lies in no block, it is one.

use hunt_heap::{Family, Maker};
use hunt_traces::{Address, Allocator, Fact, Gap, GapKind, Span};

use super::calls::Request;
use super::stack::OpenCall;
use super::state::Step;
use crate::tables::hooks::{Contract, Role};

/// An aligned `new` rounds its size up by less than this.
const LARGEST_ALIGNMENT: u64 = 1 << 16;

impl Step<'_> {
    /// The operators around the innermost call, innermost first.
    #[inline]
    fn labels(&self) -> impl Iterator<Item = &OpenCall> {
        self.thread.stack.calls.iter().rev().take_while(|call| call.of.labels_only)
    }

    /// The outermost `new` or `delete` around the innermost call for which `matches` holds.
    #[inline]
    pub fn label(&self, role: Role, matches: impl Fn(&OpenCall) -> bool) -> Option<&OpenCall> {
        self.labels().filter(|call| call.of.role == role && matches(call)).last()
    }

    /// Whether a replaced operator has a part in the call, or may have been inlined into its caller.
    #[inline]
    pub fn may_be_replaced(&self, call: &OpenCall) -> bool {
        let has_replacements = |site| self.space.sites.detail(site).module().is_some_and(|it| it.replaces_operators);
        self.space.operators_replaced
            && (call.of.is_replacement
                || self.labels().any(|label| label.of.is_replacement)
                || self.thread.stack.call_sites().take(1).any(has_replacements))
    }

    /// The request and its size, as the `new` around the call had them.
    #[inline]
    pub fn labelled(&self, call: &OpenCall) -> (Request, u64) {
        let maker = if self.may_be_replaced(call) { Maker::Replacement } else { Maker::Plain };
        let request = Request { maker, ..self.request(call) };
        if self.label(Role::Allocate, |_| true).is_none() {
            return (request, call.size);
        }
        let Contract { size, unit, .. } = self.hook(call.entry).contract;
        let slack = if size == Some(0) { u64::from(call.size == 1) + unit } else { LARGEST_ALIGNMENT };
        match self.label(Role::Allocate, |label| call.size.wrapping_sub(label.size) < slack) {
            Some(label) => (Request { maker, arena: request.arena, ..self.request(label) }, label.size),
            None => (Request { family: Family::Any, ..request }, call.size),
        }
    }

    /// A replacement that calls an allocator is its user, so what it writes from here on is checked.
    pub fn note_wrapping(&mut self) {
        let calls = &mut self.thread.stack.calls;
        let outer = calls.iter().rposition(|call| !call.of.labels_only);
        let inside = outer.is_some_and(|outer| calls[outer].inside);
        calls[outer.map_or(0, |outer| outer + 1)..].iter_mut().for_each(|label| label.inside = inside);
    }

    /// At the entry of a replacement. One that turns out to be a free is no longer a label.
    pub fn begin_replacement(&mut self, call: &mut OpenCall) {
        if call.of.role == Role::Allocate {
            call.inside = true;
            return;
        }
        let block = self.space.heap.at(call.pointer).map(|found| found.1);
        let starts_block = block.is_some_and(|entry| entry.block.span.start == call.pointer);
        if self.space.operators_allocate && (starts_block || block.is_none()) && call.pointer.0 != 0 {
            (call.inside, call.of.labels_only) = (true, false);
        }
    }

    /// A replaced `new` has returned.
    pub fn close_replacement(&mut self, call: &OpenCall, result: Address) {
        let block = self.space.heap.at(result).map(|found| found.1).filter(|entry| entry.is_live());
        match block {
            _ if result.0 == 0 => {}
            Some(entry) if entry.block.allocated.event > call.entered_at => {}
            Some(entry) if entry.maker != Maker::ReplacementAlone => {
                let detail = format!(
                    "the operator new of {} cuts its objects from larger blocks, and only those are checked; \
                     describe its pool with --allocator",
                    self.module_name(call.entry)
                );
                self.ledger.gap(Gap::new(GapKind::Allocator, detail));
            }
            _ => {
                let (request, size) = self.labelled(call);
                if !std::mem::replace(&mut self.space.operators_allocate, true) {
                    // Blocks from `new` have none of the headers that `malloc`'s may have.
                    self.space.fact.allocator = Some(Allocator::Other);
                    self.ledger.note(Fact::Space(self.space.fact.clone()));
                }
                self.allocate(Span::at(result, size), Request { maker: Maker::ReplacementAlone, ..request }, None);
            }
        }
    }
}
