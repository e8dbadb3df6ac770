//! Views, comparisons and stopped questions, on a heap that is laid out by hand.

#[path = "model/script/mod.rs"]
mod script;

use std::sync::Mutex;

use hunt_replayer::{Comparison, Direction, Field, OwnCode, PATIENT, Recording, Role, Search, Stopped, Subject};
use hunt_traces::*;
use script::{Code, FREE, Script};

const SPACE: SpaceId = SpaceId(1);
const FIRST: Address = Address(0x5600_0000_1010);
const SECOND: Address = Address(FIRST.0 + 32);

fn open(script: &mut Script) -> Recording {
    let file = tempfile::NamedTempFile::new().unwrap();
    script.save(file.path(), None, 64);
    Recording::open(file.path(), OwnCode::default()).unwrap()
}

/// A live block of 10 bytes that starts with `hunt`, and one of 40 that the last two events free and link.
fn glibc_heap() -> Recording {
    let mut script = Script::new(Allocator::Glibc);
    let word = |script: &mut Script, address, value: u64| {
        script.write(Code::MAIN, Origin::Allocator, Shape::Scalar(8), address, &value.to_le_bytes());
        script.cut();
    };
    word(&mut script, FIRST - 8, 32 | 1);
    script.allocate(Code::MAIN, Span::at(FIRST, 10), None);
    word(&mut script, SECOND - 8, 48 | 1);
    let second = script.allocate(Code::MAIN, Span::at(SECOND, 40), None);
    script.write(Code::MAIN, Origin::Program, Shape::Scalar(4), FIRST, b"hunt");
    script.change(Code::MAIN, second.id, FREE, BlockChange::Freed);
    word(&mut script, SECOND, SECOND.0 >> 12);
    open(&mut script)
}

#[test]
fn a_view_tells_glibcs_fields_from_blocks_and_slack() {
    let recording = glibc_heap();
    let [first, second] = [1, 2].map(|id| recording.placement(BlockId(id), PATIENT).unwrap().unwrap());
    let view = recording.view(SPACE, recording.last_event(), Span::at(FIRST - 16, 112), PATIENT).unwrap();
    for (start, len, role) in [
        (FIRST - 16, 8, Role::Unused),
        (FIRST - 8, 8, Role::Field(Field::Size, FIRST - 8, Some(first))),
        (FIRST, 10, Role::Live(first)),
        (FIRST + 10, 14, Role::Slack(first)),
        (SECOND - 8, 8, Role::Field(Field::Size, SECOND - 8, Some(second))),
        (SECOND, 8, Role::Field(Field::Link, SECOND, Some(second))),
        (SECOND + 8, 8, Role::Field(Field::BackLink, SECOND + 8, Some(second))),
        (SECOND + 16, 24, Role::Freed(second)),
        (SECOND + 40, 8, Role::Field(Field::Size, SECOND + 40, None)),
        (SECOND + 48, 16, Role::Unused),
    ] {
        (0..len).for_each(|offset| assert_eq!(view.role(start + offset), role, "{}", start + offset));
    }
    assert_eq!([view.byte(FIRST), view.byte(FIRST + 4), view.byte(FIRST - 17)], [Some(b'h'), None, None]);
    assert_eq!(Field::Size.describe(SECOND - 8, view.number(SECOND - 8, 8).unwrap()), "size 48");
    assert_eq!(Field::Link.describe(SECOND, view.number(SECOND, 8).unwrap()), "end of list");
}

#[test]
fn a_block_has_no_links_before_its_free() {
    let recording = glibc_heap();
    let at = recording.last_event().previous().previous();
    let view = recording.view(SPACE, at, Span::at(SECOND, 16), PATIENT).unwrap();
    assert!(matches!(view.role(SECOND), Role::Live(block) if block.id == BlockId(2)));
    assert_eq!(view.number(SECOND, 8), None);
}

#[test]
fn a_small_freed_block_shows_between_live_neighbours() {
    let mut script = Script::new(Allocator::Jemalloc);
    let blocks = [0, 16, 32].map(|offset| script.allocate(Code::MAIN, Span::at(FIRST + offset, 16), None));
    let at = script.change(Code::MAIN, blocks[1].id, FREE, BlockChange::Freed).event;
    let view = open(&mut script).view(SPACE, at, Span::at(FIRST, 48), PATIENT).unwrap();
    for offset in 16..32 {
        let role = view.role(FIRST + offset);
        assert!(matches!(role, Role::Freed(block) if block.id == blocks[1].id), "{role:?}");
    }
}

#[test]
fn a_stopped_search_leaves_the_cursor_where_it_was() {
    let recording = glibc_heap();
    let mut cursor = recording.cursor(recording.last_event()).unwrap();
    let (search, shares) = (Search::of(Subject::Bytes(SPACE, Span::at(FIRST - 8, 8))), Mutex::new(Vec::new()));
    let stop_at_second = |share| {
        let mut shares = shares.lock().unwrap();
        shares.push(share);
        shares.len() < 2
    };
    assert_eq!(cursor.seek(&search, Direction::Backward, &stop_at_second), Err(Stopped));
    assert!(matches!(shares.lock().unwrap()[..], [first, second] if first < second && second <= 1.0));
    assert_eq!(cursor.event().id, recording.last_event());
    assert_eq!(cursor.seek(&search, Direction::Backward, PATIENT), Ok(true));
    assert_eq!(cursor.event().id, EventId(2));
}

#[test]
fn a_stopped_question_about_blocks_can_be_asked_again() {
    let recording = glibc_heap();
    assert_eq!(recording.placement(BlockId(1), &|_| false), Err(Stopped));
    assert_eq!(recording.placement(BlockId(1), PATIENT).unwrap().map(|block| block.span.start), Some(FIRST));
}

#[test]
fn a_comparison_finds_the_wrong_byte() {
    let recording = glibc_heap();
    let spans = vec![Span::at(FIRST, 6), Span::at(SECOND - 8, 1)];
    let snapshot = Snapshot { space: SPACE, at: recording.last_event(), spans, bytes: b"hint..\x31".to_vec() };
    let mut comparison = Comparison::default();
    comparison.add(&recording, &snapshot);
    assert_eq!((comparison.matched, comparison.unknown, comparison.wrong), (4, 2, 1));
    assert_eq!(comparison.first_wrong, Some((FIRST + 1, b'u', b'i')));
}

#[test]
fn bytes_are_followed_through_a_thousand_moves_and_no_further() {
    let mut script = Script::new(Allocator::Glibc);
    let place = |moves: u64| Span::at(FIRST + 4096 * moves, 1);
    let mut events = vec![script.write(Code::MAIN, Origin::Program, Shape::Scalar(1), FIRST, b"x")];
    for moves in 1..=1025 {
        let contents = Contents::Moved { from: place(moves - 1).start, as_of: script.last_event() };
        events.push(script.incident(None, IncidentKind::Memory { span: place(moves), contents }));
    }
    let recording = open(&mut script);
    let after = |moves: u64| recording.memory(SPACE, events[moves as usize], place(moves), PATIENT).unwrap();
    assert_eq!([after(1024), after(1025)], [[Some(b'x')], [None]]);
}
