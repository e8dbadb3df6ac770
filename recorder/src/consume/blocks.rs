//! Changes to blocks, made in the heap model and in the trace alike.

use hunt_heap::{FreeVerdict, Slot, Verdict};
use hunt_traces::*;

use super::calls::Request;
use super::findings::Offence;
use super::ledger::Ledger;
use super::stack::OpenCall;
use super::state::Step;

/// A routine that returns a block beyond the usual 47 bits has returned something else.
const TOP: Address = Address(1 << 47);

impl Step<'_> {
    pub fn allocate(&mut self, span: Span, request: Request, resized_from: Option<BlockId>) {
        let Request { routine, stack, pool, family } = request;
        if span.end > TOP {
            return;
        }
        let event = |ledger: &mut Ledger| {
            ledger.make_room();
            let id = ledger.batch.next_block();
            let allocated =
                ledger.batch.block(id, span.start, routine, stack, BlockChange::Allocated { span, resized_from });
            Block { id, span, allocated, freed: None }
        };
        if pool == Pool::Malloc && self.space.heap.reuse(span, family, || event(self.ledger)) {
            return;
        }
        while let Some(slot) = self.space.heap.make_room(span, pool) {
            self.displace(slot, request);
        }
        let (slot, adopted) = self.space.heap.allocate(event(self.ledger), pool, family);
        for pages in adopted.iter().flat_map(SpanSet::iter).filter(|_| !self.ledger.all_writes).collect::<Vec<_>>() {
            self.space.veils.uncover(pages, self.ledger);
            self.ledger.incident(None, IncidentKind::Memory { span: pages, contents: Contents::Unknown });
        }
        if matches!(pool, Pool::Device | Pool::Pinned | Pool::Managed) {
            self.space.heap.get_mut(slot).into_iter().for_each(|entry| entry.opaque = true);
            self.space.veils.cover(span, self.ledger);
            let detail =
                "what the GPU writes is not recorded, so the bytes of device, pinned and managed blocks are unknown";
            self.ledger.gap(Gap::new("device-writes", detail));
        }
    }

    /// Frees a live block whose bytes were given out again: by a `realloc` that is under way, or in a way unseen.
    #[cold]
    fn displace(&mut self, slot: Slot, request: Request) {
        let id = self.space.heap.get(slot).map(|entry| entry.block.id);
        match self.space.resizes.iter().find(|resize| Some(resize.0) == id).map(|resize| resize.1) {
            Some(call) => {
                self.ledger.batch.set_thread(call.thread);
                self.free(slot, call.routine, call.stack);
                self.ledger.batch.set_thread(self.thread.fact.id);
            }
            None => self.free(slot, request.routine, request.stack),
        }
    }

    #[inline]
    pub fn free(&mut self, slot: Slot, routine: RoutineId, stack: StackId) {
        for guest in self.space.heap.guests(slot) {
            self.free(guest, routine, stack);
        }
        let Some(entry) = self.space.heap.get(slot).filter(|entry| entry.is_live()) else { return };
        let (id, extent, opaque) = (entry.block.id, entry.extent(), entry.opaque);
        self.ledger.make_room();
        let call = self.ledger.batch.block(id, extent.start, routine, stack, BlockChange::Freed);
        self.space.heap.free(slot, call);
        if opaque {
            self.space.parked.forget(extent);
            self.space.veils.uncover(extent, self.ledger);
        }
    }

    pub fn reset_pool(&mut self, request: Request) {
        self.space
            .heap
            .live_in(request.pool)
            .into_iter()
            .for_each(|slot| self.free(slot, request.routine, request.stack));
    }

    pub fn widen(&mut self, address: Address, size: u64, request: Request) {
        let found =
            self.space.heap.meant_by(address, request.pool).filter(|(_, entry)| entry.block.span.start == address);
        let Some((slot, id)) = found.map(|(slot, entry)| (slot, entry.block.id)).filter(|_| address + size <= TOP)
        else {
            return;
        };
        if self.space.heap.widen(slot, size) {
            self.ledger.batch.block(id, address, request.routine, request.stack, BlockChange::Widened { size });
        }
    }

    /// Gives the block that a call releases, and notes a finding if anything is wrong with that.
    #[inline]
    pub fn check_free(&mut self, call: &OpenCall, request: Request) -> Option<Slot> {
        match self.space.heap.judge_free(call.pointer, request.pool, request.family) {
            FreeVerdict::Legal(slot) => Some(slot),
            verdict => self.bad_free(call, request, verdict),
        }
    }

    #[cold]
    fn bad_free(&mut self, call: &OpenCall, request: Request, verdict: FreeVerdict) -> Option<Slot> {
        let (kind, block, slot) = match verdict {
            FreeVerdict::Legal(slot) => return Some(slot),
            FreeVerdict::Mismatched(slot) => {
                (FindingKind::MismatchedFree, self.space.heap.get(slot).map(|it| it.block), Some(slot))
            }
            FreeVerdict::Bad(kind, block) => (kind, block, None),
        };
        let is_nested = self.working_call(request.pool).is_some();
        if self.space.unseen_threads > 0 || is_nested || self.is_housekeeping(call.entry) {
            return slot;
        }
        let Request { routine, stack, .. } = request;
        let event = match slot {
            Some(_) => self.ledger.batch.next_event(),
            None => self.ledger.incident(Some(stack), IncidentKind::BadFree { routine, address: call.pointer }),
        };
        let access = Span::at(call.pointer, 0);
        let verdict = Verdict { kind, block, blame: Blame::Inside, rival: None, illegal: access };
        let (thread, activation) = (self.thread.fact.id, self.activation());
        self.ledger.findings.add(&Offence {
            verdict,
            event,
            thread,
            stack,
            access,
            activation,
            routine: Some(routine),
            faulted: false,
        });
        slot
    }
}
