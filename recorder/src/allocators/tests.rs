use std::sync::Arc;

use hunt_heap::{Family, Heap};
use hunt_traces::{Address, Allocator, EventId, Pool, Span};

use super::*;
use crate::log::record::{MAX_LEN, Record};
use crate::log::site::SiteKind;
use crate::sites::Kind;
use crate::sites::dummy::{Dummy, TOP};
use crate::tables::hooks::{Contract, Hook, Role};
use crate::threads::OpenCall;

pub fn routine(role: Role) -> Hook {
    Hook::new("routine", Contract { size: Some(0), ..Contract::of(role) }, Allocator::Glibc)
}

fn operator(role: Role, family: Family) -> Hook {
    let hook = routine(role);
    Hook { labels_only: true, contract: Contract { family, ..hook.contract }, ..hook }
}

/// The call of a routine with a pointer, a size and a count, one level further in.
pub fn enter(thread: &mut Dummy, allocators: &Allocators, hook: Hook, arguments: [u64; 3]) -> OpenCall {
    let entry = thread.add_site(SiteKind::Hook(Arc::new(hook))).1;
    let Kind::Hook(of) = thread.sites.detail(entry).kind else { unreachable!() };
    let rsp = TOP - 64 * (1 + thread.stack.calls.len() as u64);
    let mut record = [0; MAX_LEN + 8];
    record[4..36].copy_from_slice([rsp, arguments[0], arguments[1], arguments[2]].map(u64::to_le_bytes).as_flattened());
    let stack = thread.at(entry);
    let entering = Entering { entry, of, record: Record(&record), stack, last_event: EventId(0) };
    allocators.open(thread.split().0, entering, &Heap::default())
}

/// The innermost of nested calls.
fn nested<const N: usize>(calls: [(Hook, [u64; 3]); N]) -> (Dummy, OpenCall) {
    let mut thread = Dummy::new();
    for (hook, arguments) in calls {
        let call = enter(&mut thread, &Allocators::default(), hook, arguments);
        thread.stack.calls.push(call);
    }
    let call = thread.stack.calls.pop().unwrap();
    (thread, call)
}

fn outcome(thread: &mut Dummy, call: &OpenCall, result: u64) -> Outcome {
    match Allocators::default().close(thread.split().0, call, result, Span::default(), &Heap::default()) {
        Change::Outcome(outcome) => outcome,
        _ => panic!("no allocation"),
    }
}

#[test]
fn a_size_is_the_product_and_does_not_wrap() {
    for (arguments, size) in [([0, 12, 5], 60), ([0, 1 << 40, 1 << 40], u64::MAX)] {
        let (mut thread, call) = nested([(routine(Role::Allocate), arguments)]);
        assert_eq!(outcome(&mut thread, &call, 0).size, size);
    }
}

#[test]
fn of_nested_calls_only_the_outermost_counts_unless_their_pools_differ() {
    let malloc = || (routine(Role::Allocate), [0, 8, 1]);
    assert!(!calls::has_result(&nested([(routine(Role::Resize), [0, 8, 1]), malloc()]).1));
    let mut of_pool = routine(Role::Allocate);
    of_pool.contract.pool = Pool::Own(0);
    assert!(calls::has_result(&nested([(of_pool, [0, 8, 1]), malloc()]).1));
}

#[test]
fn new_names_the_malloc_inside_it_if_that_has_its_size() {
    for (asked, size, family) in [(40, 40, Family::NewArray), (136, 136, Family::Any)] {
        let new = (operator(Role::Allocate, Family::NewArray), [0, 40, 1]);
        let (mut thread, call) = nested([new, (routine(Role::Allocate), [0, asked, 1])]);
        let found = outcome(&mut thread, &call, 0x5000);
        assert_eq!((found.size, found.request.family), (size, family));
    }
}

#[test]
fn a_sized_delete_tells_its_size_to_the_free_of_the_same_pointer() {
    for (freed, family, told) in [(0x5000, Family::New, Some(24)), (0x6000, Family::Malloc, None)] {
        let delete = (operator(Role::Free, Family::New), [0x5000, 24, 1]);
        let (mut thread, call) = nested([delete, (routine(Role::Free), [freed, 0, 1])]);
        let release = Allocators::default().release(thread.split().0, &call);
        assert_eq!((release.request.family, release.told), (family, told));
    }
}

#[test]
fn a_stored_address_counts_only_without_an_error() {
    let mut aligned = routine(Role::Allocate);
    aligned.contract.out = Some(0);
    let (mut thread, call) = nested([(aligned, [0x100, 8, 1])]);
    let call = OpenCall { stored: Some(Address(0x5000)), ..call };
    let found = [0, 12].map(|status| outcome(&mut thread, &call, status)).map(|it| (it.address, it.error));
    assert_eq!(found, [(Some(Address(0x5000)), None), (None, Some(12))]);
}
