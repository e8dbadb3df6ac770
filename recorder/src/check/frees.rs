//! Judges a call that frees.

use hunt_heap::{Entry, Family, FreeVerdict, Maker, Slot, Verdict};
use hunt_traces::{Blame, Call, FindingKind, Gap, GapKind, IncidentKind, Span};

use super::model::Check;
use crate::allocators::calls::working_call;
use crate::allocators::{Release, Request, cuda, is_housekeeping};
use crate::output::Offence;
use crate::tables::hooks::Role;
use crate::threads::OpenCall;

/// No allocator has a smaller block.
const SMALLEST_CLASS: u64 = 16;

/// Whether a free that is told this size is told that of another block.
#[inline]
pub(super) fn is_wrong_size(told: u64, entry: &Entry, family: Family) -> bool {
    let (asked, usable) = (entry.block.span.len(), entry.extent().len());
    if (asked..=usable).contains(&told) {
        return false;
    }
    if matches!(family, Family::New | Family::NewArray) {
        return entry.family == family;
    }
    // An allocator's own routine takes any size of the block's class, which its alignment can enlarge.
    let alignment = 1 << entry.block.span.start.0.trailing_zeros().min(32);
    told.max(SMALLEST_CLASS) <= asked / 2 || told / 2 >= usable.max(SMALLEST_CLASS) && told > alignment
}

impl Check<'_> {
    /// At the entry of a free or a `realloc`.
    pub fn begin_release(&mut self, call: &mut OpenCall, release: Release) {
        let Release { request, told } = release;
        let slot = match self.model.heap.judge_free(call.pointer, request.pool, request.family) {
            FreeVerdict::Legal(slot) => {
                let is_wrong =
                    |told: &u64| self.model.heap.get(slot).is_some_and(|it| is_wrong_size(*told, it, request.family));
                if let Some(told) = told.filter(is_wrong) {
                    self.bad_free(call, request, FreeVerdict::Mismatched(slot), told);
                }
                slot
            }
            // Whether CUDA knew the address is seen when it returns.
            FreeVerdict::Bad(..) if request.pool.is_cuda() => return call.is_doubted = true,
            verdict => {
                call.is_doubted = matches!(verdict, FreeVerdict::Bad(..));
                let Some(slot) = self.bad_free(call, request, verdict, 0) else { return };
                slot
            }
        };
        if call.of.role == Role::Free {
            return self.free(slot, request.routine, request.stack);
        }
        if let Some(entry) = self.model.heap.get(slot) {
            call.resizing = Some((slot, entry.block.id));
            let (event, thread) = (call.entered_at, self.caller.thread);
            self.model
                .resizes
                .push((entry.block.id, Call { event, thread, routine: request.routine, stack: request.stack }));
        }
    }

    /// A free that looked bad has returned.
    #[cold]
    pub fn close_doubted(&mut self, call: &OpenCall, result: u64) {
        let request = self.allocators.request(self.caller, call);
        let verdict = self.model.heap.judge_free(call.pointer, request.pool, request.family);
        let FreeVerdict::Bad(kind, block) = verdict else { return };
        if !request.pool.is_cuda() {
            return self.doubt_accepted_free(call, kind, block);
        }
        if cuda::is_bad_free(block, result, self.allocators.unlisted_cuda_call) {
            self.bad_free(call, request, verdict, 0);
        }
    }

    /// Notes the finding, if it is one, and gives the block that the call releases all the same.
    #[cold]
    fn bad_free(&mut self, call: &OpenCall, request: Request, verdict: FreeVerdict, told: u64) -> Option<Slot> {
        let (kind, entry, block, slot) = match verdict {
            FreeVerdict::Legal(slot) => return Some(slot),
            FreeVerdict::Mismatched(slot) => {
                let entry = self.model.heap.get(slot).copied();
                (FindingKind::MismatchedFree, entry, entry.map(|it| it.block), Some(slot))
            }
            FreeVerdict::Bad(kind, block) => (kind, None, block, None),
        };
        // CUDA refuses a pointer of another pool.
        let slot = slot.filter(|_| !request.pool.is_cuda());
        let is_nested = working_call(self.caller.stack, request.pool).is_some();
        if !self.can_judge(call.pointer)
            || self.is_on_stack(call.pointer, request.pool)
            || is_nested
            || is_housekeeping(self.caller, call.entry)
            || (slot.is_none() && self.doubt_pointer(call.pointer))
            || entry.is_some_and(|entry| told == 0 && self.may_be_inlined(call, request, &entry))
        {
            return slot;
        }
        let Request { routine, stack, .. } = request;
        let event = match slot {
            Some(_) => self.ledger.batch.next_event(),
            None => self.ledger.incident(Some(stack), IncidentKind::BadFree { routine, address: call.pointer }),
        };
        let verdict = Verdict { kind, block, blame: Blame::Inside, rival: None, illegal: Span::at(call.pointer, 0) };
        let offence =
            Offence { routine: Some(routine), ..self.offence(verdict, event, stack, Span::at(call.pointer, told)) };
        self.ledger.findings.add(&offence);
        slot
    }

    /// Whether an inlined operator would make the families differ so. That is noted as a gap.
    fn may_be_inlined(&mut self, call: &OpenCall, request: Request, entry: &Entry) -> bool {
        let may_be = entry.pool == request.pool
            && (entry.maker != Maker::Plain || self.allocators.operators.may_be_replaced(self.caller, call));
        if may_be {
            let detail = format!(
                "{} replaces operator new or delete, which may be inlined, so mismatched frees of their blocks were not checked",
                self.model.name
            );
            self.ledger.gap(Gap::new(GapKind::Allocator, detail));
        }
        may_be
    }
}
