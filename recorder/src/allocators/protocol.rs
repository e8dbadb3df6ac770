//! Turns the entries and returns of allocators' routines into allocations and frees.
//!
//! A free counts at its entry and an allocation at its return. Of nested calls within one allocator the outermost is
//! the truth.

use hunt_heap::{Family, Heap, Maker};
use hunt_traces::{Address, EventId, Pool, Span, StackId};

use super::arenas::Arenas;
use super::calls::{is_called_by, watches_stores, working_call};
use super::change::{Change, Intent, Outcome, Release, Request};
use super::cuda::span_of;
use super::operators::{Operators, label};
use crate::log::record::Record;
use crate::log::site::HOOK_LEN;
use crate::sites::Caller;
use crate::tables::hooks::{Contract, Cuboid, Further, Hook, Role};
use crate::threads::{DetailId, Entrance, OpenCall, Stack};

/// An aligned `new` rounds its size up by less than this.
const LARGEST_ALIGNMENT: u64 = 1 << 16;

/// What the allocators of an address space have been seen to do.
#[derive(Clone, Default)]
pub struct Allocators {
    pub arenas: Arenas,
    pub operators: Operators,
    /// The last event before a call of CUDA's that may have given an address out again.
    pub unlisted_cuda_call: EventId,
}

/// A routine is entered.
#[derive(Clone, Copy)]
pub struct Entering<'a> {
    pub entry: DetailId,
    pub of: Entrance,
    pub record: Record<'a>,
    pub stack: StackId,
    pub last_event: EventId,
}

#[cold]
fn take_further_words(call: &mut OpenCall, contract: Contract, record: Record) {
    let word = |index: usize| record.word(HOOK_LEN + 8 * index);
    match contract.further {
        Further::Volume => (call.size, call.further) = (word(0).saturating_mul(word(1)), call.pointer + 8),
        Further::Cuboid(_) => {
            let span = span_of(Cuboid::from_words(word), contract.unit);
            (call.pointer, call.size) = (span.start, span.len());
        }
        _ => call.further = Address(word(0)),
    }
}

impl Allocators {
    #[inline]
    pub fn request(&self, caller: Caller, call: &OpenCall) -> Request {
        let Entrance { routine, pool, family, can_be_reset, .. } = call.of;
        let arena = (can_be_reset && (pool != Pool::Malloc || !self.arenas.is_empty())).then(|| {
            let is_given = matches!(caller.hook(call.entry).contract.further, Further::Arena(_));
            self.arenas.serving(if is_given { call.further } else { Address(0) }, pool, caller.thread)
        });
        Request { entry: call.entry, routine, stack: call.stack, pool, family, maker: Maker::Plain, arena }
    }

    /// The request and its size, as the `new` around the call had them.
    #[inline]
    fn labelled(&self, caller: Caller, call: &OpenCall) -> (Request, u64) {
        let maker = if self.operators.may_be_replaced(caller, call) { Maker::Replacement } else { Maker::Plain };
        let request = Request { maker, ..self.request(caller, call) };
        if label(caller.stack, Role::Allocate, |_| true).is_none() {
            return (request, call.size);
        }
        let Contract { size, unit, .. } = caller.hook(call.entry).contract;
        let slack = if size == Some(0) { u64::from(call.size == 1) + unit } else { LARGEST_ALIGNMENT };
        match label(caller.stack, Role::Allocate, |label| call.size.wrapping_sub(label.size) < slack) {
            Some(label) => (Request { maker, arena: request.arena, ..self.request(caller, label) }, label.size),
            None => (Request { family: Family::Any, ..request }, call.size),
        }
    }

    /// Whether the call of a routine without a row must be followed: it is not the allocator that calls it.
    pub fn is_way_in(&mut self, stack: &Stack, of: Entrance, last_event: EventId) -> bool {
        if of.pool.is_cuda() && working_call(stack, of.pool).is_none() {
            self.unlisted_cuda_call = last_event;
        }
        let is_at_work = |call: &OpenCall| call.inside || call.of.is_replacement;
        !of.pool.is_cuda() && !stack.calls.last().is_some_and(is_at_work)
    }

    #[inline]
    pub fn open(&self, caller: Caller, entering: Entering, heap: &Heap) -> OpenCall {
        let Entering { entry, of, record, stack, last_event } = entering;
        let rsp = record.word(4);
        let hidden = working_call(caller.stack, of.pool).is_some_and(|outer| is_called_by(caller, outer, rsp));
        let mut call = OpenCall {
            slot: rsp,
            entry,
            of,
            watches: (of.watches && !hidden) || watches_stores(caller.stack),
            pointer: Address(record.word(12)),
            size: record.word(20).saturating_mul(record.word(28)),
            hidden,
            is_doubted: false,
            inside: of.works || caller.stack.is_inside_allocator(),
            stack,
            entered_at: last_event,
            resizing: None,
            stored: None,
            further: Address(0),
            told: None,
        };
        if of.has_further_words() {
            take_further_words(&mut call, caller.hook(entry).contract, record);
        }
        if of.is_replacement && of.labels_only && !hidden {
            self.operators.begin_replacement(&mut call, heap);
        }
        call
    }

    /// For the entry of a free or a `realloc`.
    #[inline]
    pub fn release(&self, caller: Caller, call: &OpenCall) -> Release {
        let named = label(caller.stack, Role::Free, |label| label.pointer == call.pointer).unwrap_or(call);
        // A free that is told no size has 0 in its place.
        let told = Some(named.size).filter(|size| *size > 0 && named.of.role == Role::Free);
        Release { request: self.request(caller, named), told }
    }

    /// For the entry of any other routine.
    #[cold]
    pub fn intent(&mut self, caller: Caller, call: &OpenCall) -> Intent {
        let span = Span::at(call.pointer, call.size);
        match call.of.role {
            Role::Reset => {
                let request = self.request(caller, call);
                let arena = caller.hook(call.entry).contract.pointer.map(|_| call.pointer);
                Intent::Reset(self.arenas.end(request.pool, arena), request)
            }
            Role::Copy => Intent::DeviceCopy(span),
            Role::Register => Intent::ShareWithDevice(span),
            Role::Unregister => Intent::TakeBackFromDevice(call.pointer),
            _ => Intent::Nothing,
        }
    }

    /// For the return of a routine whose result is a block of just the size that was asked for.
    #[inline]
    pub fn close_plain(&self, caller: Caller, call: &OpenCall, result: Address) -> (Span, Request) {
        let (request, size) = self.labelled(caller, call);
        (Span::at(result, size), request)
    }

    /// For any return. `copied` is what the routine has written last, end to end.
    pub fn close(&mut self, caller: Caller, call: &OpenCall, result: u64, copied: Span, heap: &Heap) -> Change {
        match call.of.role {
            Role::Free => Change::Nothing,
            Role::Measure => Change::Measured(result, self.request(caller, call)),
            Role::Estimate => Change::Estimated(result, self.request(caller, call)),
            Role::Arena(role) => {
                let is_opened = self.arenas.follow(role, call.of.pool, call.pointer, Address(result), caller.thread);
                if is_opened { Change::ArenaOpened } else { Change::Nothing }
            }
            Role::Unlisted | Role::Inner => Change::Unlisted(Address(result)),
            _ if call.of.labels_only => {
                let asked = self.labelled(caller, call);
                self.operators.close_replacement(call, Address(result), asked, heap)
            }
            _ => Change::Outcome(self.outcome(caller, call, result, copied)),
        }
    }

    fn outcome(&self, caller: Caller, call: &OpenCall, result: u64, copied: Span) -> Outcome {
        let Hook { contract: Contract { role, pool, out, granule, further, .. }, allocator, .. } =
            *caller.hook(call.entry);
        // The program's own routines may return nothing, or true for success.
        let has_status = out.is_some() && !matches!(pool, Pool::Own(_));
        let error = Some(result as i32).filter(|error| has_status && *error != 0);
        let address = if out.is_some() { call.stored.filter(|_| error.is_none()) } else { Some(Address(result)) };
        let address = address.filter(|address| address.0 != 0);
        let (mut request, mut size) = self.labelled(caller, call);
        if matches!(further, Further::Pitch(_) | Further::Volume) {
            size = size.saturating_mul(call.told.unwrap_or(u64::from(address.is_none())));
        }
        // A pool's object stays in its arena, and a block of `malloc`'s does unless it moves.
        let stays = pool != Pool::Malloc || address == Some(call.pointer);
        if let Some((_, old)) = call.resizing.filter(|_| stays && request.arena.is_some()) {
            request.arena = self.arenas.holding(old, pool);
        }
        if let Some(address) = address {
            let asked = if role == Role::Duplicate { copied.end.0.saturating_sub(address.0) } else { size };
            size = asked.saturating_add(granule - 1) & !(granule - 1);
        }
        let usable = call.told.filter(|_| matches!(further, Further::Usable(_)));
        Outcome { request, allocator, address, size, error, usable }
    }
}
