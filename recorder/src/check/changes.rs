//! Carries out what the allocators' routines have done.

use hunt_traces::{Allocator, Fact, Gap, GapKind, IncidentKind, Pool, Span};

use super::model::Check;
use crate::allocators::{Change, Intent, Outcome};
use crate::threads::OpenCall;

impl Check<'_> {
    /// At the entry of `call`.
    pub fn begin(&mut self, call: &OpenCall, intent: Intent) {
        match intent {
            Intent::Nothing => {}
            Intent::Reset(objects, request) => {
                if !objects.is_empty() {
                    self.note_unmarked_frees(call.entry);
                }
                for (slot, id) in objects {
                    if self.model.heap.get(slot).is_some_and(|entry| entry.block.id == id) {
                        self.free(slot, request.routine, request.stack);
                    }
                }
            }
            Intent::DeviceCopy(span) => self.check_device_copy(span, call.stack),
            Intent::ShareWithDevice(span) => self.share_with_device(span),
            Intent::TakeBackFromDevice(start) => self.take_back_from_device(start),
        }
    }

    /// At the return of `call`. Says whether there is a new block.
    pub fn apply(&mut self, call: &OpenCall, change: Change) -> bool {
        match change {
            Change::Nothing => {}
            Change::Outcome(outcome) => return self.conclude(call, outcome),
            Change::AllocatedAlone(span, request, is_first) => {
                if is_first {
                    // Blocks from `new` have none of the headers that `malloc`'s may have.
                    self.name_allocator(Allocator::Other);
                }
                return self.allocate(span, request, None);
            }
            Change::CutFromBlock => {
                let detail = format!(
                    "the operator new of {} cuts its objects from larger blocks, and only those are checked; \
                     describe its pool with --allocator",
                    self.module_name(call.entry)
                );
                self.ledger.gap(Gap::new(GapKind::Allocator, detail));
            }
            Change::Measured(usable, request) => _ = self.widen(call.pointer, usable, request),
            Change::Estimated(usable, request) => self.note_estimate(call.size, usable, request),
            Change::ArenaOpened if self.ledger.guard => {
                let detail = format!(
                    "{} called {}, so --guard held no frees back from there on: they could outlive their heap",
                    self.model.name,
                    self.caller.hook(call.entry).name
                );
                self.ledger.gap(Gap::new(GapKind::Allocator, detail));
            }
            Change::ArenaOpened => {}
            Change::Unlisted(result) => self.close_unlisted(call, result),
        }
        false
    }

    fn name_allocator(&mut self, allocator: Allocator) {
        self.model.fact.allocator = Some(allocator);
        self.ledger.note(Fact::Space(self.model.fact.clone()));
    }

    fn conclude(&mut self, call: &OpenCall, outcome: Outcome) -> bool {
        let Outcome { request, allocator, address, size, error, usable } = outcome;
        if request.pool == Pool::Malloc && self.model.fact.allocator.is_none() {
            self.name_allocator(allocator);
        }
        let still_live = self.model.abandon(call);
        let is_in_place =
            still_live.zip(address).is_some_and(|(slot, at)| self.resize_in_place(slot, Span::at(at, size), request));
        // `realloc` to no bytes is a free.
        if let Some(slot) = still_live.filter(|_| !is_in_place && (address.is_some() || size == 0)) {
            self.free(slot, request.routine, request.stack);
        }
        let Some(address) = address else {
            if size > 0 || error.is_some() {
                let failure = IncidentKind::FailedAllocation { routine: request.routine, size, error };
                let event = self.ledger.incident(Some(request.stack), failure);
                self.model.shortage.on_failure(&self.model.heap, request.pool, event, size);
            }
            return false;
        };
        let is_kept = is_in_place || self.allocate(Span::at(address, size), request, call.resizing.map(|(_, old)| old));
        usable.into_iter().for_each(|usable| _ = self.widen(address, usable, request));
        is_kept
    }
}
