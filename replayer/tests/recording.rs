//! Stacks, findings, causes and completeness, on traces written by hand.

mod sketch;

use std::fs;

use hunt_replayer::FindingKind::*;
use hunt_replayer::{Address, Evidence, FindingKind, OwnCode, Recording, Span, ThreadId};
use hunt_traces::{FrameId, MAX_STACK_DEPTH, PathId};
use sketch::*;
use tempfile::NamedTempFile;

fn open_with(sketch: &Sketch, own_code: OwnCode) -> Recording {
    let file = NamedTempFile::new().unwrap();
    sketch.save(file.path());
    Recording::open(file.path(), own_code).unwrap()
}

fn open(sketch: &Sketch) -> Recording {
    open_with(sketch, OwnCode::default())
}

/// The kind, block, offset, count and first event of each finding.
fn outline(sketch: &Sketch) -> Vec<(FindingKind, u64, i64, u64, u64)> {
    let recording = open(sketch);
    let findings = recording.findings().iter();
    findings.map(|it| (it.kind, it.block.unwrap().id.0, it.offset.unwrap(), it.count, it.event.0)).collect()
}

#[test]
fn inlined_calls_are_frames_and_the_users_is_the_first_outside_the_system() {
    let mut sketch = Sketch::new();
    let fill = sketch.frame(APP, &[("fill", "/usr/include/c++/12/bits/algo.h", 9), ("draw", APP_C, 2)]);
    let frames = [sketch.libc("memset"), fill, sketch.own("a", 3), sketch.own("b", 4), sketch.own("main", 5)];
    sketch.source(APP_C).text = Some(b"one\r\ntwo\r\nthree".into());
    let id = sketch.stack(&frames);
    let recording = open(&sketch);
    let stack = recording.stack(id);

    let names: Vec<_> = stack.frames.iter().map(|frame| frame.function.unwrap()).collect();
    assert_eq!(names, ["memset", "fill", "draw", "a", "b", "main"]);
    assert_eq!((stack.user, stack.truncated, stack.ends_in_library()), (Some(2), false, true));
    assert_eq!((stack.frames[1].inlined, stack.frames[2].inlined), (true, false));
    assert_eq!((stack.frames[2].pc, stack.frames[2].offset), (Some(Address(BIAS + 1)), Some(1)));
    let lines: Vec<_> = stack.frames[1..5].iter().map(|frame| frame.source_line()).collect();
    assert_eq!(lines, [None, Some(&b"two"[..]), Some(b"three"), None]);
}

#[test]
fn without_lines_the_users_frame_is_the_executables_innermost() {
    let mut sketch = Sketch::new();
    let frames = [sketch.libc("memset"), sketch.frame(APP, &[]), sketch.frame(APP, &[])];
    let id = sketch.stack(&frames);
    assert_eq!(open(&sketch).stack(id).user, Some(1));
}

#[test]
fn own_code_overrides_the_rule_where_it_matches() {
    let mut sketch = Sketch::new();
    let frames = [sketch.frame(APP, &[("push", "/home/ann/vendor/vec.c", 1)]), sketch.own("main", 2)];
    let id = sketch.stack(&frames);
    let user = |path: &str| open_with(&sketch, OwnCode::under([path.into()])).stack(id).user;
    assert_eq!([user(APP_C), user("app.c"), user("/elsewhere")], [Some(1), Some(1), Some(0)]);
}

#[test]
fn unknown_callers_and_great_depth_truncate_a_stack() {
    let mut sketch = Sketch::new();
    let frame = sketch.own("again", 1);
    let cut = sketch.stack_on(PathId::TRUNCATED, &[frame, frame]);
    let dangling = sketch.stack_on(PathId(u32::MAX), &[FrameId(99)]);
    let deep = sketch.stack(&vec![frame; MAX_STACK_DEPTH + 10]);
    let recording = open(&sketch);
    let shapes = [cut, dangling, deep].map(|id| recording.stack(id)).map(|it| (it.frames.len(), it.truncated));
    assert_eq!(shapes, [(2, true), (1, true), (MAX_STACK_DEPTH, true)]);
}

#[test]
fn parts_join_by_kind_block_and_line_in_order_of_first_occurrence() {
    let mut sketch = Sketch::new();
    let [first, unrolled, other_line] = [7, 7, 8].map(|line| sketch.own("fill", line)).map(|it| sketch.stack(&[it]));
    let (one, two) = (sketch.block(1, 40, first), sketch.block(2, 40, first));
    sketch.part(Overflow, 30, other_line, one, 40);
    sketch.part(Overflow, 12, unrolled, one, 40).count = 5;
    sketch.part(Overflow, 11, first, one, 44).count = 2;
    sketch.part(Overflow, 20, first, two, 40);
    sketch.part(Underflow, 40, first, one, -4);
    assert_eq!(
        outline(&sketch),
        [(Overflow, 1, 44, 7, 11), (Overflow, 2, 40, 1, 20), (Overflow, 1, 40, 1, 30), (Underflow, 1, -4, 1, 40)]
    );
}

#[test]
fn one_library_call_is_one_finding_named_after_its_lowest_byte() {
    let mut sketch = Sketch::new();
    let call = sketch.own("main", 3);
    let [tail, middle] = [sketch.libc("memcpy"), sketch.libc("memcpy")].map(|it| sketch.stack(&[it, call]));
    let (one, two) = (sketch.block(1, 40, tail), sketch.block(2, 40, tail));
    let vector = sketch.part(UseAfterFree, 10, tail, two, 8);
    (vector.activation, vector.access) = (1, Span::at(vector.access.start, 32));
    let backward = sketch.part(Overflow, 11, middle, one, 100);
    (backward.activation, backward.illegal.start) = (1, one.span.end);
    let elsewhere = sketch.part(Underflow, 12, tail, two, -8);
    (elsewhere.activation, elsewhere.thread) = (1, ThreadId(2));
    sketch.part(Overflow, 20, middle, one, 40).activation = 2;
    assert_eq!(outline(&sketch), [(Overflow, 1, 40, 3, 10), (Underflow, 2, -8, 1, 12)]);
}

#[test]
fn library_code_inlined_into_one_function_is_not_one_call() {
    let mut sketch = Sketch::new();
    for line in [1, 2] {
        let frame = sketch.frame(APP, &[("fill", "/usr/include/algo.h", 9), ("main", APP_C, line)]);
        let stack = sketch.stack(&[frame]);
        let block = sketch.block(line.into(), 40, stack);
        sketch.part(Overflow, line.into(), stack, block, 40).activation = 1;
    }
    assert_eq!(outline(&sketch).len(), 2);
}

#[test]
fn without_lines_the_call_site_unites_a_functions_stores() {
    let mut sketch = Sketch::new();
    let [store, unrolled, call, other_call] = [(); 4].map(|()| sketch.frame(APP, &[]));
    for (event, frames) in (1..).zip([[store, call], [unrolled, call], [store, other_call]]) {
        let stack = sketch.stack(&frames);
        let block = sketch.block(1, 40, stack);
        sketch.part(Overflow, event, stack, block, 40);
    }
    assert_eq!(outline(&sketch), [(Overflow, 1, 40, 2, 1), (Overflow, 1, 40, 1, 3)]);
}

#[test]
fn a_bad_free_is_the_cause_of_a_crash_inside_it_or_as_the_only_candidate() {
    let cause = |entered_at, is_in_allocator: bool, bad_frees: &[u64]| {
        let mut sketch = Sketch::new();
        let frame = sketch.own("main", 1);
        let stack = sketch.stack(&[frame]);
        let block = sketch.block(1, 40, stack);
        sketch.part(Overflow, 5, stack, block, 40);
        for &event in bad_frees {
            let block = sketch.block(event - 6, 40, stack);
            sketch.part(InvalidFree, event, stack, block, 3);
        }
        let crash = sketch.abort(entered_at, stack, b"free(): invalid pointer");
        crash.inside = crash.inside.filter(|_| is_in_allocator);
        open(&sketch).cause().map(|cause| (cause.finding, cause.evidence))
    };
    assert_eq!(cause(9, true, &[10]), Some((1, Evidence::InsideBadFree)));
    assert_eq!(cause(9, true, &[8, 10]), Some((2, Evidence::InsideBadFree)));
    assert_eq!(cause(10, true, &[10]), Some((1, Evidence::AcceptedBadFree)));
    assert_eq!([cause(10, true, &[8, 10]), cause(10, false, &[10])], [Some((1, Evidence::FirstHarm)), None]);
}

#[test]
fn the_access_that_faulted_is_the_cause() {
    let mut sketch = Sketch::new();
    let frame = sketch.own("main", 1);
    let stack = sketch.stack(&[frame]);
    let block = sketch.block(1, 40, stack);
    let part = sketch.part(UseAfterFree, 10, stack, block, 8);
    (part.faulted, part.illegal) = (true, Span::at(Address(0x1008), 1));
    let crash = sketch.abort(8, stack, b"");
    (crash.signal, crash.inside, crash.address) = (11, None, Some(Address(0x1008)));
    assert_eq!(open(&sketch).cause().map(|cause| cause.evidence), Some(Evidence::Faulted));
}

#[test]
fn a_missing_end_or_chunk_is_a_flaw() {
    let flaws = |ends, lost_chunk| {
        let mut sketch = Sketch::new();
        (sketch.ends, sketch.lost_chunk) = (ends, lost_chunk);
        open(&sketch).evident_flaws()
    };
    assert_eq!(flaws(true, None), [""; 0]);
    assert_eq!(flaws(false, None), ["the recording was cut short"]);
    for (chunk, event) in [(0, 1), (1, 2), (2, 3)] {
        assert_eq!(flaws(true, Some(chunk)), [format!("events {event} to {event} are missing")]);
    }
}

#[test]
fn no_cut_or_changed_byte_passes_as_complete() {
    let mut sketch = Sketch::new();
    let frames = [1, 2, 3, 4, 5, 6].map(|line| sketch.own("main", line));
    let stack = sketch.stack(&frames);
    let block = sketch.block(1, 40, stack);
    sketch.part(Overflow, 2, stack, block, 40);
    let file = NamedTempFile::new().unwrap();
    sketch.save(file.path());
    let whole = fs::read(file.path()).unwrap();
    for at in 0..whole.len() {
        let mut changed = whole.clone();
        changed[at] ^= 0x40;
        for bytes in [&whole[..at], &changed] {
            fs::write(file.path(), bytes).unwrap();
            let Ok(recording) = Recording::open(file.path(), OwnCode::default()) else { continue };
            assert!(!recording.flaws().is_empty(), "byte {at} of {}", bytes.len());
            assert!(recording.findings().iter().all(|it| !recording.stack(it.stack).frames.is_empty()));
        }
    }
}

#[test]
fn a_brief_stack_leads_as_the_whole_one_does_at_any_depth() {
    let mut sketch = Sketch::new();
    let (inner, own, main) = (sketch.libc("sort"), sketch.own("arrange", 3), sketch.own("main", 5));
    let ids =
        [0, 1, 15, 16, 17, 400].map(|depth| sketch.stack(&[vec![inner; depth], vec![own; 300], vec![main]].concat()));
    let recording = open(&sketch);
    for id in ids {
        let (brief, whole) = (recording.brief_stack(id), recording.stack(id));
        assert_eq!((brief.lead(), brief.ends_in_library()), (whole.lead(), whole.ends_in_library()));
        assert_eq!((brief.lead().unwrap().line, brief.frames.len()), (Some(3), 17));
    }
}
