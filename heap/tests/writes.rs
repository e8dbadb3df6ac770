//! What is wrong with a write, and which block is blamed for it.

mod support;

use hunt_heap::{Access, Judgement, Probe};
use hunt_traces::Address;
use hunt_traces::Blame::*;
use hunt_traces::FindingKind::*;
use support::*;

/// Two blocks of 32 bytes with 16 bytes between them.
fn neighbours() -> (Model, Handle, Handle) {
    let mut model = Model::new();
    let (low, high) = (model.malloc(ARENA + 0x400, 32), model.malloc(ARENA + 0x430, 32));
    (model, low, high)
}

#[test]
fn a_block_is_legal_to_its_last_byte_and_no_further() {
    let mut model = Model::new();
    let block = model.malloc(ARENA + 16, 13);
    assert_eq!(model.probe(block.start, 13), Probe::Legal);
    assert_eq!(model.judge(write(block.start + 12, 1)), Judgement::Legal);
    assert_eq!(model.probe(block.start + 13, 1), Probe::Doubtful);
    assert_eq!(model.finding(write(block.start + 13, 1)), (Overflow, block.id, Nearest));
}

#[test]
fn only_the_bytes_outside_the_block_are_illegal() {
    let (model, low, _) = neighbours();
    let (over, under) = (model.verdict(write(low.start + 28, 8)), model.verdict(write(low.start - 3, 8)));
    assert_eq!((over.kind, over.blame, over.illegal), (Overflow, Inside, span(low.start + 32, 4)));
    assert_eq!((under.kind, under.illegal), (Underflow, span(low.start - 3, 3)));
}

#[test]
fn an_empty_block_takes_no_write() {
    let mut model = Model::new();
    let block = model.malloc(ARENA + 16, 0);
    assert_eq!(model.probe(block.start, 1), Probe::Doubtful);
    assert_eq!(model.finding(write(block.start, 1)), (Overflow, block.id, Inside));
}

#[test]
fn a_write_to_a_freed_block_is_a_use_after_free() {
    let (mut model, low, _) = neighbours();
    model.free(low);
    assert_eq!(model.probe(low.start, 8), Probe::Doubtful);
    assert_eq!(model.finding(write(low.start + 8, 8)), (UseAfterFree, low.id, Inside));
    assert_eq!(model.verdict(write(low.start + 8, 8)).rival, None);
}

#[test]
fn a_write_far_from_every_block_is_wild_unless_a_register_names_one() {
    let (model, _, high) = neighbours();
    let far = write(ARENA + 8 * PAGE, 8);
    assert_eq!((model.verdict(far).kind, model.verdict(far).block), (WildWrite, None));
    assert_eq!(model.finding(through(high.start, far)), (Overflow, high.id, BaseRegister));
}

#[test]
fn memory_that_is_no_heap_is_not_judged() {
    let (model, ..) = neighbours();
    for address in [0, ARENA - 8, ARENA + ARENA_LEN, ELSEWHERE, 1 << 47, u64::MAX - 7] {
        assert_eq!(model.probe(address, 8), Probe::Outside, "{address:#x}");
        assert_eq!(model.judge(write(address, 8)), Judgement::NotHeap, "{address:#x}");
    }
}

#[test]
fn the_base_register_tells_an_underflow_from_an_overflow() {
    let (model, low, high) = neighbours();
    let between = write(low.start + 32, 4);
    assert_eq!(model.finding(through(low.start, between)), (Overflow, low.id, BaseRegister));
    assert_eq!(model.finding(through(high.start, between)), (Underflow, high.id, BaseRegister));
    assert_eq!(model.verdict(through(high.start, between)).rival.map(|rival| rival.id), Some(low.id));
}

#[test]
fn the_index_register_may_be_the_pointer() {
    let (model, low, high) = neighbours();
    let access = Access { pointers: [Some(Address(44)), Some(Address(low.start))], ..write(high.start - 4, 4) };
    assert_eq!(model.finding(access), (Overflow, low.id, BaseRegister));
}

#[test]
fn without_a_register_habit_decides_and_then_distance() {
    let (model, low, high) = neighbours();
    let near_high = write(high.start - 4, 4);
    assert_eq!(model.finding(after(low.start + 28, near_high)), (Overflow, low.id, Habit));
    assert_eq!(model.finding(near_high), (Underflow, high.id, Nearest));
    assert_eq!(model.finding(write(low.start + 34, 2)), (Overflow, low.id, Nearest));
}

#[test]
fn a_write_from_far_away_is_no_habit() {
    let (mut model, _, high) = neighbours();
    let distant = model.malloc(ARENA + 8 * PAGE, 32);
    assert_eq!(model.finding(after(distant.start, write(high.start - 4, 4))), (Underflow, high.id, Nearest));
}

#[test]
fn a_biased_base_pointer_yields_to_habit() {
    let (model, low, high) = neighbours();
    let access = through(low.start + 24, after(high.start + 24, write(high.start + 32, 8)));
    assert_eq!(model.finding(access), (Overflow, high.id, Habit));
}

#[test]
fn an_overflow_into_a_freed_neighbour_stays_an_overflow() {
    let (mut model, low, high) = neighbours();
    model.free(high);
    assert_eq!(model.finding(through(low.start, write(high.start, 8))), (Overflow, low.id, BaseRegister));
}

#[test]
fn just_behind_a_block_that_was_cut_from_a_freed_one_is_its_overflow() {
    let mut model = Model::new();
    let old = model.malloc(ARENA + 16, 2000);
    model.free(old);
    let new = model.malloc(ARENA + 16, 96);
    let (end, at) = (new.start + 96, |address| through(address, write(address, 4)));
    assert_eq!(model.finding(at(end)), (Overflow, new.id, Nearest));
    assert_eq!(model.finding(stepping(4, at(end))), (Overflow, new.id, Habit));
    assert_eq!(model.finding(through(end, write(end + 40, 4))), (Overflow, new.id, Nearest));
    assert_eq!(model.finding(at(end + 16)), (UseAfterFree, old.id, BaseRegister));
}

#[test]
fn a_whole_freed_block_behind_a_live_one_is_blamed_unless_a_loop_walked_there() {
    let mut model = Model::new();
    let old = model.malloc(ARENA + 0x420, 32);
    model.free(old);
    let new = model.malloc(ARENA + 0x400, 32);
    let access = through(old.start, write(old.start, 4));
    assert_eq!(model.finding(after(new.start, access)), (UseAfterFree, old.id, BaseRegister));
    assert_eq!(model.finding(stepping(4, access)), (Overflow, new.id, Habit));
}

#[test]
fn a_loop_over_elements_outweighs_a_freed_neighbour_and_a_step_between_objects_does_not() {
    let mut model = Model::new();
    let (array, freed) = (model.malloc(ARENA + 0x400, 400), model.malloc(ARENA + 0x400 + 416, 300));
    model.free(freed);
    let field = |object: u64| through(object, write(object + 32, 8));
    assert_eq!(model.finding(stepping(40, field(array.start + 400))), (Overflow, array.id, Habit));
    assert_eq!(model.finding(after(array.start + 32, field(freed.start))), (UseAfterFree, freed.id, BaseRegister));
    let next_row = through(freed.start, stepping(4, write(array.start + 400, 4)));
    assert_eq!(
        model.finding(Access { span: span(freed.start, 4), ..next_row }),
        (UseAfterFree, freed.id, BaseRegister)
    );
}

#[test]
fn a_write_that_reaches_into_a_block_from_below_is_its_underflow() {
    let (mut model, low, high) = neighbours();
    let vector = |address| through(address, write(address, 32));
    assert_eq!(model.finding(stepping(-32, vector(high.start - 24))), (Overflow, low.id, Inside));
    let wide = model.malloc(ARENA + 0x460, 128);
    assert_eq!(model.finding(stepping(-32, vector(wide.start - 24))), (Underflow, wide.id, Habit));
    model.free(low);
    assert_eq!(model.finding(vector(high.start - 24)), (Underflow, high.id, Habit));
}

#[test]
fn on_foreign_pages_only_a_write_that_comes_from_a_block_is_bad() {
    let mut model = Model::new();
    let block = model.malloc(ELSEWHERE + 64, 32);
    let behind = write(block.start + 32, 8);
    assert_eq!(model.probe(block.start, 32), Probe::Legal);
    assert_eq!(model.judge(behind), Judgement::NotHeap);
    assert_eq!(model.finding(through(block.start, behind)), (Overflow, block.id, BaseRegister));
    assert_eq!(model.finding(after(block.start + 24, behind)), (Overflow, block.id, Habit));
    assert_eq!(model.judge(through(block.start, write(block.start + 512, 8))), Judgement::NotHeap);
}

#[test]
fn an_old_block_in_a_newer_ones_padding_is_not_blamed() {
    let mut model = Model::new();
    let [padding, beside] = [0x468, 0x808].map(|offset| model.malloc(ARENA + offset, 8));
    [padding, beside].into_iter().for_each(|block| model.free(block));
    let newer = model.malloc(ARENA + 0x400, 104);
    model.malloc(ARENA + 0x800, 8);
    assert_eq!(model.finding(write(padding.start, 1)), (Overflow, newer.id, Nearest));
    assert_eq!(model.finding(write(beside.start, 1)), (UseAfterFree, beside.id, Inside));
}
