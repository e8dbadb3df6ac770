//! The allocators' calls that are under way on a stack.

use hunt_traces::{Address, Pool, Span};

use crate::sites::Caller;
use crate::tables::fortified;
use crate::tables::hooks::Role;
use crate::threads::{DetailId, Entrance, OpenCall, Stack, Written};

/// The stores of one copy lie no further apart.
const WIDEST_STEP: u64 = 256;

/// Whether routines of these pools call each other to serve one request.
fn same_layer(a: Pool, b: Pool) -> bool {
    a == b || (a.is_cuda() && b.is_cuda())
}

/// The innermost call under way that is an allocator at work.
#[inline]
pub fn working_call(stack: &Stack, layer: Pool) -> Option<&OpenCall> {
    let is_aside = |role| matches!(role, Role::Housekeeping | Role::Unlisted | Role::Inner);
    let is_at_work = |of: Entrance| !of.labels_only && !is_aside(of.role) && same_layer(of.pool, layer);
    stack.calls.iter().rev().find(|call| is_at_work(call.of))
}

/// An allocator also calls other libraries, whose own blocks outlive its call: an exception, a thread's tables.
pub fn is_called_by(caller: Caller, outer: &OpenCall, rsp: u64) -> bool {
    outer.slot == rsp
        || outer.of.pool != Pool::Malloc
        || caller.stack.call_sites().next().is_none_or(|site| caller.is_same_module(site, outer.entry))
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

/// Whether the return from this slot makes an event.
#[inline]
pub fn returns_block(stack: &Stack, rsp: u64) -> bool {
    stack.calls.iter().rev().take_while(|call| call.slot <= rsp).any(has_result)
}

/// Whether the innermost calls' results must be taken from their stores.
#[inline]
pub fn watches_stores(stack: &Stack) -> bool {
    stack.calls.last().is_some_and(|call| call.watches)
}

/// Takes the results that a write stores through the calls' arguments.
#[inline]
pub fn watch_store(stack: &mut Stack, written: &Written) {
    let span = written.span;
    let word_at = |address: Address| {
        let mut word = [0; 8];
        span.covers(Span::at(address, 8)).then(|| written.data.copy_to(address.0 - span.start.0, &mut word))?;
        Some(u64::from_le_bytes(word))
    };
    for call in &mut stack.calls {
        call.stored = word_at(call.pointer).map(Address).or(call.stored);
        call.told = word_at(call.further).or(call.told);
    }
}

/// The bytes that an allocator has written last, end to end, after a further write.
pub fn copied_with(so_far: Span, span: Span) -> Span {
    let is_near = span.start <= so_far.end + WIDEST_STEP && so_far.start <= span.end + WIDEST_STEP;
    if is_near { so_far.hull(span) } else { span }
}

/// Where a fortified routine that has failed was to write, and how much room it was told of.
pub fn fortified_calls(caller: Caller) -> impl Iterator<Item = (Address, u64)> {
    let calls = caller.stack.calls.iter().filter(|call| call.of.role == Role::Fortified);
    let has_failed = calls.clone().any(|call| caller.hook(call.entry).name == fortified::FAILURE);
    calls.filter(move |_| has_failed).map(|call| (call.pointer, call.size))
}

/// The outermost allocator call under way, as a crash names it, with the pointer that it was given or else its size.
pub fn call_in_progress<'a>(caller: Caller<'a>) -> Option<(&'a OpenCall, u64)> {
    let calls = caller.stack.calls.iter().rev().filter(|call| call.of.role.serves());
    // A pool that calls `malloc` and dies there is only its caller.
    let pool = calls.clone().next()?.of.pool;
    let call = calls.take_while(|call| same_layer(call.of.pool, pool)).last()?;
    Some((call, if caller.hook(call.entry).contract.pointer.is_some() { call.pointer.0 } else { call.size }))
}

/// The site by which an allocator asks the kernel for memory, if one does. With `directly`, not through a library that
/// it calls.
pub fn asking_allocator(caller: Caller, directly: bool) -> Option<DetailId> {
    let stack = caller.stack;
    let calling = stack.call_sites().next().and_then(|site| caller.module(site)).map(|it| it.number);
    let is_caller = |entry| !directly || caller.module(entry).map(|it| it.number) == calling;
    let is_malloc = |of: Entrance| of.pool == Pool::Malloc && (!of.labels_only || of.is_replacement);
    let in_call = stack.calls.iter().rfind(|call| call.inside && is_malloc(call.of) && is_caller(call.entry));
    let is_forwarded = stack.calls.iter().any(|call| call.of.role == Role::Forward);
    let mut callers = stack.call_sites().take(if directly { 1 } else { 3 }).filter(|_| !is_forwarded);
    let is_dedicated = |site: &DetailId| caller.module(*site).is_some_and(|it| it.is_dedicated);
    in_call.map(|call| call.entry).or_else(|| callers.find(is_dedicated))
}
