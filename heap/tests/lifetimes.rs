//! How blocks are reused, widened and unmapped.

mod support;

use hunt_heap::{Family, FreeVerdict, Judgement, Probe};
use hunt_traces::Blame::*;
use hunt_traces::FindingKind::*;
use hunt_traces::{Address, Block, BlockId, Call, Pool, SpanSet};
use support::*;

#[test]
fn reused_bytes_belong_to_the_new_block_and_the_rest_stay_freed() {
    let mut model = Model::new();
    let old = model.malloc(ARENA + 16, 1024);
    model.free(old);
    let new = model.malloc(old.start, 64);
    assert_eq!(model.probe(old.start, 64), Probe::Legal);
    assert_eq!(model.judge_free(old.start), FreeVerdict::Legal(new.slot));
    assert_eq!(model.finding(write(old.start + 512, 8)), (UseAfterFree, old.id, Inside));
}

#[test]
fn a_sliver_of_a_freed_block_is_its_successors_slack() {
    let mut model = Model::new();
    let old = model.malloc(ARENA + 16, 40);
    model.free(old);
    let new = model.malloc(old.start, 32);
    assert_eq!(model.finding(write(new.start + 32, 1)), (Overflow, new.id, Nearest));
}

#[test]
fn reuse_does_not_make_the_model_grow() {
    let mut model = Model::new();
    let mut slots = Vec::new();
    for round in 0..10_000 {
        let block = model.malloc(ARENA + 16 * (round % 7), 16 + round % 200);
        model.free(block);
        slots.extend((!slots.contains(&block.slot)).then_some(block.slot));
    }
    assert!(slots.len() < 20);
}

#[test]
fn a_live_block_in_the_way_is_named() {
    let mut model = Model::new();
    let block = model.malloc(ARENA + 64, 64);
    assert_eq!(model.heap.make_room(span(ARENA + 16, 64), Pool::Malloc), Some(block.slot));
    model.free(block);
    assert_eq!(model.heap.make_room(span(ARENA + 16, 64), Pool::Malloc), None);
}

#[test]
fn widening_makes_the_slack_legal_and_keeps_the_requested_size() {
    let mut model = Model::new();
    let block = model.malloc(ARENA + 16, 10);
    assert!(model.heap.widen(block.slot, 24));
    assert!(!model.heap.widen(block.slot, 24));
    assert_eq!(model.probe(block.start + 16, 8), Probe::Legal);
    let verdict = model.verdict(write(block.start + 20, 8));
    assert_eq!((verdict.illegal, verdict.block.unwrap().span), (span(block.start + 24, 4), span(block.start, 10)));
}

#[test]
fn widening_stops_at_a_live_neighbour_and_at_a_free() {
    let mut model = Model::new();
    let (block, next) = (model.malloc(ARENA + 16, 10), model.malloc(ARENA + 48, 10));
    assert!(!model.heap.widen(block.slot, 64));
    assert_eq!(model.probe(next.start, 10), Probe::Legal);
    model.free(block);
    assert!(!model.heap.widen(block.slot, 24));
}

#[test]
fn a_fault_in_an_unmapped_block_is_a_use_after_free_until_the_pages_return() {
    let mut model = Model::new();
    let block = model.malloc(ARENA + 16, 8 * PAGE);
    assert_eq!(model.fault(block.start), None);
    model.free(block);
    model.heap.unmap(span(ARENA, ARENA_LEN));
    assert_eq!(model.probe(block.start, 8), Probe::Outside);
    assert_eq!(model.judge(write(block.start, 8)), Judgement::NotHeap);
    assert_eq!(model.fault(block.start + PAGE), Some((UseAfterFree, block.id)));
    model.heap.remapped(span(ARENA, ARENA_LEN));
    assert_eq!(model.fault(block.start + PAGE), None);
}

#[test]
fn trimming_keeps_the_part_of_a_freed_block_that_is_still_mapped() {
    let mut model = Model::new();
    let block = model.malloc(ARENA + 16, 8 * PAGE);
    model.free(block);
    model.heap.unmap(span(ARENA + 2 * PAGE, ARENA_LEN));
    assert_eq!(model.finding(write(ARENA + PAGE, 8)), (UseAfterFree, block.id, Inside));
    assert_eq!(model.probe(ARENA + 2 * PAGE, 8), Probe::Outside);
    assert_eq!(model.heap.held(span(ARENA, ARENA_LEN)), SpanSet::from(span(ARENA, 2 * PAGE)));
}

#[test]
fn a_block_whose_pages_move_before_it_is_freed_leaves_nothing_behind() {
    let mut model = Model::new();
    let block = model.malloc(ARENA + 16, 8 * PAGE);
    model.heap.unmap(span(ARENA, ARENA_LEN));
    assert_eq!(model.judge_free(block.start), FreeVerdict::Legal(block.slot));
    model.free(block);
    assert!((0..16).all(|page| !model.heap.holds(Address(ARENA + page * PAGE))));
    assert_eq!(model.fault(block.start), Some((UseAfterFree, block.id)));
}

#[test]
fn a_block_from_elsewhere_brings_its_pages_once() {
    let mut model = Model::new();
    let mut adopted = |id, start, len| {
        let block = Block { id: BlockId(id), span: span(start, len), allocated: Call::default(), freed: None };
        model.heap.allocate(block, Pool::Malloc, Family::Malloc).1
    };
    assert_eq!(adopted(1, ARENA, 32), None);
    assert_eq!(adopted(2, ELSEWHERE + 16, 32), Some(span(ELSEWHERE, PAGE).into()));
    assert_eq!(adopted(3, ELSEWHERE + 64, 32), None);
    assert_eq!(adopted(4, ELSEWHERE + 128, PAGE), Some(span(ELSEWHERE + PAGE, PAGE).into()));
}

#[test]
fn a_block_of_many_gigabytes_is_exact_at_both_ends() {
    let (mut model, len) = (Model::new(), (20 << 30) + 5);
    model.heap.own(span(ELSEWHERE, len + 16).aligned(PAGE));
    let block = model.malloc(ELSEWHERE + 16, len);
    for offset in [0, (1 << 28) - 20, 1 << 32, len - 8] {
        assert_eq!(model.probe(block.start + offset, 8), Probe::Legal, "{offset}");
    }
    assert_eq!(model.finding(write(block.start + len - 7, 8)), (Overflow, block.id, Inside));
    assert_eq!(model.finding(write(block.start - 1, 1)), (Underflow, block.id, Nearest));
    model.free(block);
    assert_eq!(model.finding(write(block.start + (1 << 33), 8)), (UseAfterFree, block.id, Inside));
}

#[test]
fn a_copy_goes_its_own_way() {
    let mut parent = Model::new();
    let inherited = parent.malloc(ARENA + 16, 32);
    let mut child = parent.clone();
    parent.free(inherited);
    let own = child.malloc(ARENA + 64, 32);
    assert_eq!([inherited, own].map(|block| child.probe(block.start, 8)), [Probe::Legal; 2]);
    assert_eq!([inherited, own].map(|block| parent.probe(block.start, 8)), [Probe::Doubtful; 2]);
}
