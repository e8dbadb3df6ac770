//! Changes to blocks, made in the heap model and in the trace alike.

use hunt_heap::{Entry, LARGEST_OWNED, Maker, Slot};
use hunt_traces::*;

use super::model::Check;
use crate::allocators::Request;
use crate::log::layout::PAGE;
use crate::output::{Ledger, Need};
use crate::threads::UNNAMED;

/// A routine that returns a block beyond the usual 47 bits has returned something else.
pub const TOP: Address = Address(1 << 47);
const MOST_WRAPPERS: usize = 12;

fn new_block(ledger: &mut Ledger, span: Span, request: Request, resized_from: Option<BlockId>) -> Block {
    ledger.make_room();
    let (id, change) = (ledger.batch.next_block(), BlockChange::Allocated { span, resized_from });
    Block {
        id,
        span,
        allocated: ledger.batch.block(id, span.start, request.routine, request.stack, change),
        freed: None,
    }
}

impl Check<'_> {
    /// Says whether the block is one that is kept track of.
    #[inline]
    pub fn allocate(&mut self, span: Span, request: Request, resized_from: Option<BlockId>) -> bool {
        let Request { pool, family, .. } = request;
        if span.end > TOP || self.is_on_stack(span.start, pool) {
            return false;
        }
        let event = |ledger: &mut Ledger| new_block(ledger, span, request, resized_from);
        if !(pool == Pool::Malloc && self.model.heap.allocate_plain(span, family, || event(self.ledger))) {
            while let Some(slot) = self.model.heap.make_room(span, pool) {
                self.displace(slot, request);
            }
            let (slot, adopted) = self.model.heap.allocate(event(self.ledger), pool, family);
            adopted.into_iter().for_each(|pages| self.adopt_pages(&pages, request));
            if pool.is_cuda() {
                self.model.heap.get_mut(slot).into_iter().for_each(|entry| entry.opaque = true);
                self.share_with_device(span);
            } else if span.len() > LARGEST_OWNED {
                self.leave_unwatched(slot, span);
            } else if pool != Pool::Malloc {
                self.note_twin(slot, request);
            }
        }
        self.note_allocation(span, request);
        true
    }

    /// As a free of the block in `slot` and an allocation at its start, if it is plain. Says whether it was.
    pub fn resize_in_place(&mut self, slot: Slot, span: Span, request: Request) -> bool {
        let is_meant = self.model.heap.plain_block(span.start, request.family).is_some_and(|found| found.0 == slot);
        let replace = |old: &Entry| {
            self.ledger.make_room();
            let freed =
                self.ledger.batch.block(old.block.id, span.start, request.routine, request.stack, BlockChange::Freed);
            (freed, new_block(self.ledger, span, request, Some(old.block.id)))
        };
        let is_done =
            is_meant && request.pool == Pool::Malloc && self.model.heap.resize_plain(span, request.family, replace);
        is_done.then(|| self.note_allocation(span, request));
        is_done
    }

    fn note_allocation(&mut self, span: Span, request: Request) {
        if self.model.trust.has_results() {
            self.model.trust.forget_results(span);
        }
        if request.maker != Maker::Plain || request.arena.is_some() {
            self.mark_newest(span, request);
        }
        let callers = Some(self.caller.stack.top().path).filter(|path| *path != UNNAMED);
        if callers.is_none_or(|path| self.ledger.allocations.insert(path)) {
            self.ask_for_type();
        }
        let is_own = self.model.has_dedicated_allocator && self.note_allocators_own(span);
        if let Some(path) = callers.filter(|_| request.pool == Pool::Malloc && request.maker == Maker::Plain && !is_own)
        {
            self.ledger.plain_allocations.insert(path);
        }
    }

    /// A block's type shows in what the callers do with it.
    #[cold]
    fn ask_for_type(&mut self) {
        let mut sites = self.caller.stack.call_sites().take(MOST_WRAPPERS);
        sites.try_fold(None, |callee, site| {
            self.ledger.want(self.caller.sites.detail(site).site(), Need::Receipt(callee)).map(Some)
        });
    }

    /// Whether the loader has called a constructor of an allocator's library, and no other code has a part in this.
    fn note_allocators_own(&mut self, span: Span) -> bool {
        let modules = || self.caller.stack.call_sites().map(|site| self.caller.module(site));
        let is_own = modules().next().flatten().is_some_and(|it| it.is_dedicated)
            && modules().all(|it| it.is_some_and(|it| it.is_dedicated || it.file_name().starts_with("ld-")));
        if let Some((slot, _)) = is_own.then(|| self.model.heap.at(span.start)).flatten() {
            self.model.heap.get_mut(slot).into_iter().for_each(|entry| entry.is_allocators = true);
        }
        is_own
    }

    /// An object with just the bytes of a live one of its pool may lie in that, or follow its unseen free.
    fn note_twin(&mut self, slot: Slot, request: Request) {
        if self.model.heap.get(slot).is_some_and(|entry| self.model.heap.has_twin(entry)) {
            let detail = format!(
                "the pool in {} gave out a live object again; the new one was taken to lie in the old, \
                 so a second free of it was not checked",
                self.module_name(request.entry)
            );
            self.ledger.gap(Gap::new(GapKind::Allocator, detail));
        }
    }

    #[cold]
    fn leave_unwatched(&mut self, slot: Slot, span: Span) {
        for edge in [span.start, span.end - 1] {
            self.model.heap.own(Span::at(edge, 1).aligned(PAGE as u64));
        }
        if !self.ledger.all_writes {
            self.model.heap.get_mut(slot).into_iter().for_each(|entry| entry.opaque = true);
            self.model.opaque.cover(span, self.ledger);
        }
        let (name, limit) = (&self.model.name, LARGEST_OWNED >> 30);
        let detail = format!("{name} has a block of more than {limit} GiB, of which only the ends were checked");
        self.ledger.gap(Gap::new(GapKind::VastBlock, detail));
    }

    /// These pages have become heap by a block in them.
    #[cold]
    fn adopt_pages(&mut self, adopted: &SpanSet, request: Request) {
        for pages in adopted.iter() {
            if request.pool == Pool::Malloc {
                self.note_territory(request.entry, pages);
            }
            if !self.ledger.all_writes {
                self.model.opaque.uncover(pages, self.ledger);
                self.ledger.incident(None, IncidentKind::Memory { span: pages, contents: Contents::Unknown });
            }
        }
    }

    /// Notes the maker and the arena of the block that has just been allocated at `span`.
    fn mark_newest(&mut self, span: Span, request: Request) {
        let Some((slot, id)) = self.model.heap.at(span.start).map(|(slot, it)| (slot, it.block.id)) else { return };
        self.model.heap.get_mut(slot).into_iter().for_each(|entry| entry.maker = request.maker);
        if let Some(arena) = request.arena {
            self.allocators.arenas.add(request.pool, arena, (slot, id), &self.model.heap);
        }
    }

    /// A pool's objects on the stack end with their frame, and nothing says so. They are left unchecked.
    #[inline]
    pub fn is_on_stack(&self, address: Address, pool: Pool) -> bool {
        let stack = &self.caller.stack;
        matches!(pool, Pool::Own(_)) && (stack.top().slot..stack.high()).contains(&address.0)
    }

    /// Frees a live block whose bytes were given out again: by a `realloc` that is under way, or in a way unseen.
    #[cold]
    fn displace(&mut self, slot: Slot, request: Request) {
        let id = self.model.heap.get(slot).map(|entry| entry.block.id);
        match self.model.resizes.iter().find(|resize| Some(resize.0) == id).map(|resize| resize.1) {
            Some(call) => {
                self.ledger.batch.set_thread(call.thread);
                self.free(slot, call.routine, call.stack);
                self.ledger.batch.set_thread(self.caller.thread);
            }
            None => {
                self.note_unseen_free(request.entry);
                self.free(slot, request.routine, request.stack);
            }
        }
    }

    #[inline]
    pub fn free(&mut self, slot: Slot, routine: RoutineId, stack: StackId) {
        for guest in self.model.heap.guests(slot) {
            self.free(guest, routine, stack);
        }
        let Some(entry) = self.model.heap.get(slot).filter(|entry| entry.is_live()) else { return };
        let (id, extent, opaque) = (entry.block.id, entry.extent(), entry.opaque);
        self.ledger.make_room();
        let call = self.ledger.batch.block(id, extent.start, routine, stack, BlockChange::Freed);
        self.model.heap.free(slot, call);
        if opaque {
            self.model.vacated.push(extent);
            self.model.opaque.uncover(extent, self.ledger);
        }
    }
}
