//! What is wrong with a free.

mod support;

use hunt_heap::{Family, FreeVerdict};
use hunt_traces::FindingKind::*;
use hunt_traces::{Address, Pool};
use support::*;

#[test]
fn a_block_is_freed_once() {
    for len in [0, 1, 100, 3 * PAGE] {
        let mut model = Model::new();
        let block = model.malloc(ARENA + 16, len);
        assert_eq!(model.judge_free(block.start), FreeVerdict::Legal(block.slot));
        model.free(block);
        assert_eq!(model.bad_free(block.start), (DoubleFree, Some(block.id)));
    }
}

#[test]
fn a_pointer_that_starts_no_block_is_invalid() {
    let mut model = Model::new();
    let block = model.malloc(ARENA + 16, 64);
    assert_eq!(model.bad_free(block.start + 16), (InvalidFree, Some(block.id)));
    assert_eq!(model.bad_free(ARENA + PAGE), (InvalidFree, None));
    assert_eq!(model.bad_free(ELSEWHERE), (InvalidFree, None));
    model.free(block);
    assert_eq!(model.bad_free(block.start + 16), (InvalidFree, Some(block.id)));
}

#[test]
fn families_must_match_where_both_are_known() {
    let families = [Family::Malloc, Family::New, Family::NewArray, Family::Any];
    for (allocated, freed) in families.into_iter().flat_map(|first| families.map(|second| (first, second))) {
        let mut model = Model::new();
        let block = model.allocate(ARENA + 16, 8, Pool::Malloc, allocated);
        let matching = allocated == freed || [allocated, freed].contains(&Family::Any);
        let expected = if matching { FreeVerdict::Legal(block.slot) } else { FreeVerdict::Mismatched(block.slot) };
        assert_eq!(
            model.heap.judge_free(Address(block.start), Pool::Malloc, freed),
            expected,
            "{allocated:?} {freed:?}"
        );
    }
}

#[test]
fn pools_must_match_except_that_a_device_free_takes_managed_memory() {
    let mut model = Model::new();
    let managed = model.allocate(ELSEWHERE, 64, Pool::Managed, Family::Any);
    let pinned = model.allocate(ELSEWHERE + PAGE, 64, Pool::Pinned, Family::Any);
    let device_free = |block: Handle| model.heap.judge_free(Address(block.start), Pool::Device, Family::Any);
    assert_eq!(device_free(managed), FreeVerdict::Legal(managed.slot));
    assert_eq!(device_free(pinned), FreeVerdict::Mismatched(pinned.slot));
    assert_eq!(model.judge_free(managed.start), FreeVerdict::Mismatched(managed.slot));
}

#[test]
fn a_double_free_is_known_after_the_pages_went() {
    let mut model = Model::new();
    let block = model.malloc(ARENA + 16, 8 * PAGE);
    model.free(block);
    model.heap.unmap(span(ARENA, ARENA_LEN));
    assert_eq!(model.bad_free(block.start), (DoubleFree, Some(block.id)));
}
