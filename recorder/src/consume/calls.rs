//! Turns the entries and returns of allocators' routines into allocations and frees.
//!
//! A free counts at its entry and an allocation at its return. Of nested calls within one allocator the outermost is
//! the truth.

use hunt_heap::{Family, Maker};
use hunt_traces::{Address, Fact, IncidentKind, Pool, RoutineId, Span, StackId};

use super::devices::span_of;
use super::sites::{DetailId, Entrance};
use super::stack::OpenCall;
use super::state::Step;
use super::writes::Written;
use crate::log::record::Record;
use crate::log::site::HOOK_LEN;
use crate::tables::fortified;
use crate::tables::hooks::{Contract, Cuboid, Further, Hook, Role};

/// This many frees take longer than a fetch from memory.
const FREES_AHEAD: u16 = 3;

/// A call as the user made it.
#[derive(Clone, Copy)]
pub struct Request {
    pub entry: DetailId,
    pub routine: RoutineId,
    pub stack: StackId,
    pub pool: Pool,
    pub family: Family,
    pub maker: Maker,
    /// For an object that a reset may free: its arena, or 0.
    pub arena: Option<Address>,
}

/// Whether routines of these pools call each other to serve one request.
fn same_layer(a: Pool, b: Pool) -> bool {
    a == b || (a.is_cuda() && b.is_cuda())
}

impl Step<'_> {
    #[inline]
    pub fn hook(&self, entry: DetailId) -> &Hook {
        self.space.sites.detail(entry).hook().expect("an open call was opened at a hook")
    }

    #[inline]
    pub fn request(&self, call: &OpenCall) -> Request {
        let Entrance { routine, pool, family, can_be_reset, .. } = call.of;
        let arena = (can_be_reset && (pool != Pool::Malloc || !self.space.arenas.is_empty())).then(|| {
            let is_given = matches!(self.hook(call.entry).contract.further, Further::Arena(_));
            self.space.arenas.serving(if is_given { call.further } else { Address(0) }, pool, self.thread.fact.id)
        });
        Request { entry: call.entry, routine, stack: call.stack, pool, family, maker: Maker::Plain, arena }
    }

    /// The innermost call under way that is an allocator at work.
    #[inline]
    pub fn working_call(&self, layer: Pool) -> Option<&OpenCall> {
        let is_aside = |role| matches!(role, Role::Housekeeping | Role::Unlisted | Role::Inner);
        let is_at_work = |of: Entrance| !of.labels_only && !is_aside(of.role) && same_layer(of.pool, layer);
        self.thread.stack.calls.iter().rev().find(|call| is_at_work(call.of))
    }

    #[inline]
    pub fn on_hook(&mut self, entry: DetailId, of: Entrance, record: Record) {
        let rsp = record.word(4);
        self.rise_to(rsp);
        match of.role {
            Role::Unlisted | Role::Inner | Role::Door { .. } if !self.is_way_in(of) => return,
            Role::Door { calls_out } => return self.on_door(entry, calls_out),
            _ => {}
        }
        let mut stack = self.stack_at(entry);
        if of.is_linked_in {
            stack = self.thread.stack.caller(&mut self.space.sites, self.ledger).unwrap_or(stack);
        }
        let hidden = self.working_call(of.pool).is_some_and(|outer| self.is_called_by(outer, rsp));
        let mut call = OpenCall {
            slot: rsp,
            entry,
            of,
            watches: (of.watches && !hidden) || self.watches_stores(),
            pointer: Address(record.word(12)),
            size: record.word(20).saturating_mul(record.word(28)),
            hidden,
            is_doubted: false,
            inside: of.works || self.thread.stack.is_inside_allocator(),
            stack,
            entered_at: self.ledger.last_event(),
            resizing: None,
            stored: None,
            further: Address(0),
            told: None,
        };
        if of.has_further_words() {
            self.take_further_words(&mut call, record);
        }
        if of.is_replacement && of.labels_only && !hidden {
            self.begin_replacement(&mut call);
        }
        if !hidden && !call.of.labels_only {
            if matches!(of.role, Role::Free | Role::Resize) && call.pointer.0 != 0 {
                let freed = |ahead| self.thread.log.freed((record.half_word(36) as u16).wrapping_add(ahead));
                self.space.heap.expect(freed(FREES_AHEAD), freed(2 * FREES_AHEAD));
                self.begin_release(&mut call);
            } else if of.role != Role::Allocate {
                self.begin_rare_call(&call);
            }
        }
        self.thread.stack.expect_return(rsp);
        self.thread.stack.calls.push(call);
    }

    /// Whether the call of a routine without a row must be followed: it is not the allocator that calls it.
    fn is_way_in(&mut self, of: Entrance) -> bool {
        if of.pool.is_cuda() && self.working_call(of.pool).is_none() {
            self.space.unlisted_cuda_call = self.ledger.last_event();
        }
        let is_at_work = |call: &OpenCall| call.inside || call.of.is_replacement;
        !of.pool.is_cuda() && !self.thread.stack.calls.last().is_some_and(is_at_work)
    }

    #[cold]
    fn take_further_words(&self, call: &mut OpenCall, record: Record) {
        let word = |index: usize| record.word(HOOK_LEN + 8 * index);
        match self.hook(call.entry).contract {
            Contract { further: Further::Volume, .. } => {
                (call.size, call.further) = (word(0).saturating_mul(word(1)), call.pointer + 8);
            }
            Contract { further: Further::Cuboid(_), unit, .. } => {
                let span = span_of(Cuboid::from_words(word), unit);
                (call.pointer, call.size) = (span.start, span.len());
            }
            _ => call.further = Address(word(0)),
        }
    }

    #[cold]
    fn begin_rare_call(&mut self, call: &OpenCall) {
        let span = Span::at(call.pointer, call.size);
        match call.of.role {
            Role::Reset => {
                self.reset_pool(self.hook(call.entry).contract.pointer.map(|_| call.pointer), self.request(call))
            }
            Role::Copy => self.check_device_copy(span, call.stack),
            Role::Register => self.share_with_device(span),
            Role::Unregister => self.take_back_from_device(call.pointer),
            Role::Duplicate => self.thread.copied = Span::default(),
            _ => {}
        }
    }

    /// An allocator also calls other libraries, whose own blocks outlive its call: an exception, a thread's tables.
    fn is_called_by(&self, outer: &OpenCall, rsp: u64) -> bool {
        let module = |site| self.space.sites.detail(site).module().map(|module| module.number);
        outer.slot == rsp
            || outer.of.pool != Pool::Malloc
            || self.thread.stack.call_sites().next().is_none_or(|caller| module(caller) == module(outer.entry))
    }

    /// Whether the return from this slot makes an event.
    #[inline]
    pub fn returns_block(&self, rsp: u64) -> bool {
        self.thread.stack.calls.iter().rev().take_while(|call| call.slot <= rsp).any(Step::has_result)
    }

    pub fn measures_unknown_block(&self) -> bool {
        let call = self.thread.stack.calls.last().filter(|call| call.of.role == Role::Measure);
        call.is_some_and(|call| self.space.heap.at(call.pointer).is_none_or(|(_, entry)| !entry.is_live()))
    }

    /// Whether the innermost calls' results must be taken from their stores.
    #[inline]
    pub fn watches_stores(&self) -> bool {
        self.thread.stack.calls.last().is_some_and(|call| call.watches)
    }

    #[inline]
    pub fn watch_store(&mut self, written: &Written) {
        let (span, thread) = (written.span, &mut *self.thread);
        let word_at = |address: Address| {
            let mut word = [0; 8];
            span.covers(Span::at(address, 8)).then(|| written.data.copy_to(address.0 - span.start.0, &mut word))?;
            Some(u64::from_le_bytes(word))
        };
        for call in &mut thread.stack.calls {
            call.stored = word_at(call.pointer).map(Address).or(call.stored);
            call.told = word_at(call.further).or(call.told);
        }
        if self.space.heap.holds(span.start) {
            let is_near = span.start <= thread.copied.end + 256 && thread.copied.start <= span.end + 256;
            thread.copied = if is_near { thread.copied.hull(span) } else { span };
        }
    }

    /// Whether a call's return must be dealt with in its turn.
    #[inline]
    pub fn has_result(call: &OpenCall) -> bool {
        match call.of.role {
            _ if call.hidden => false,
            Role::Allocate => !call.of.labels_only || call.of.is_replacement,
            Role::Free => call.is_doubted,
            Role::Duplicate | Role::Resize | Role::Measure | Role::Estimate | Role::Arena(_) => true,
            role => matches!(role, Role::Unlisted | Role::Inner),
        }
    }

    #[inline]
    pub fn close_call(&mut self, call: &OpenCall, result: u64) {
        if call.of.is_plain && result != 0 && self.space.fact.allocator.is_some() {
            let (request, size) = self.labelled(call);
            self.allocate(Span::at(Address(result), size), request, None);
        } else {
            self.close_any_call(call, result);
        }
    }

    #[inline(never)]
    fn close_any_call(&mut self, call: &OpenCall, result: u64) {
        if call.is_doubted {
            self.close_doubted(call, result);
        }
        match call.of.role {
            Role::Free => {}
            Role::Measure => _ = self.widen(call.pointer, result, self.request(call)),
            Role::Estimate => self.note_estimate(call.size, result, self.request(call)),
            Role::Arena(role) => self.close_arena_call(call, role, Address(result)),
            Role::Unlisted | Role::Inner => self.close_unlisted(call, Address(result)),
            _ if call.of.labels_only => self.close_replacement(call, Address(result)),
            _ => self.close_allocation(call, result),
        }
    }

    fn close_allocation(&mut self, call: &OpenCall, result: u64) {
        let Hook { contract: Contract { role, pool, out, granule, further, .. }, allocator, .. } =
            *self.hook(call.entry);
        // The program's own routines may return nothing, or true for success.
        let has_status = out.is_some() && !matches!(pool, Pool::Own(_));
        let error = Some(result as i32).filter(|error| has_status && *error != 0);
        let address = if out.is_some() { call.stored.filter(|_| error.is_none()) } else { Some(Address(result)) };
        let address = address.filter(|address| address.0 != 0);
        let (mut request, mut size) = self.labelled(call);
        if matches!(further, Further::Pitch(_) | Further::Volume) {
            size = size.saturating_mul(call.told.unwrap_or(u64::from(address.is_none())));
        }
        if request.pool == Pool::Malloc && self.space.fact.allocator.is_none() {
            self.space.fact.allocator = Some(allocator);
            self.ledger.note(Fact::Space(self.space.fact.clone()));
        }
        // A pool's object stays in its arena, and a block of `malloc`'s does unless it moves.
        let stays = pool != Pool::Malloc || address == Some(call.pointer);
        if let Some((_, old)) = call.resizing.filter(|_| stays && request.arena.is_some()) {
            request.arena = self.space.arenas.holding(old, pool);
        }
        let still_live = self.abandon_call(call);
        // `realloc` to no bytes is a free.
        if let Some(slot) = still_live.filter(|_| address.is_some() || size == 0) {
            self.free(slot, request.routine, request.stack);
        }
        match address {
            Some(address) => {
                if role == Role::Duplicate {
                    size = self.thread.copied.end.0.saturating_sub(address.0);
                }
                let span = Span::at(address, size.saturating_add(granule - 1) & !(granule - 1));
                self.allocate(span, request, call.resizing.map(|(_, old)| old));
                if let (Further::Usable(_), Some(usable)) = (further, call.told) {
                    self.widen(address, usable, request);
                }
            }
            None if size == 0 && error.is_none() => {}
            None => {
                _ = self.ledger.incident(
                    Some(request.stack),
                    IncidentKind::FailedAllocation { routine: request.routine, size, error },
                )
            }
        }
    }

    /// Ends a call's hold on the block that it resizes, and gives that block if it is still live.
    #[inline]
    pub fn abandon_call(&mut self, call: &OpenCall) -> Option<hunt_heap::Slot> {
        let (slot, id) = call.resizing?;
        self.space.resizes.retain(|resize| resize.0 != id);
        self.space.heap.get(slot).filter(|entry| entry.block.id == id && entry.is_live()).map(|_| slot)
    }

    /// Where a fortified routine under way was to write, and how much room it was told of.
    pub fn fortified_calls(&self) -> impl Iterator<Item = (Address, u64)> {
        let calls = self.thread.stack.calls.iter().filter(|call| call.of.role == Role::Fortified);
        let has_failed = calls.clone().any(|call| self.hook(call.entry).name == fortified::FAILURE);
        calls.filter(move |_| has_failed).map(|call| (call.pointer, call.size))
    }

    /// The pointer that a call was given, or else its size.
    pub fn subject_of(&self, call: &OpenCall) -> u64 {
        if self.hook(call.entry).contract.pointer.is_some() { call.pointer.0 } else { call.size }
    }

    /// The outermost allocator call under way, as a crash names it.
    pub fn call_in_progress(&self) -> Option<(RoutineId, &OpenCall)> {
        let calls = self.thread.stack.calls.iter().rev().filter(|call| call.of.role.serves());
        // A pool that calls `malloc` and dies there is only its caller.
        let pool = calls.clone().next()?.of.pool;
        let call = calls.take_while(|call| same_layer(call.of.pool, pool)).last()?;
        Some((self.request(call).routine, call))
    }
}
