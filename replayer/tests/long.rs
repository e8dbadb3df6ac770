//! Point questions about a trace with summaries: they read little, and get the same answers without them.

#[path = "model/script/mod.rs"]
mod script;

use std::fs;

use hunt_replayer::{Effort, OwnCode, PATIENT, Placement, Recording};
use hunt_traces::*;
use script::{Code, FREE, Script};
use tempfile::NamedTempFile;

const SPACE: SpaceId = SpaceId(1);
const HEAP: Address = Address(0x5600_0000_1000);
/// More than those whose footprints a reader keeps whole.
const CHUNKS: u64 = 1088;
const PER_CHUNK: u64 = 100;

/// Block 1 is written once and lives throughout. Beside it, each chunk frees the blocks of the one before and fills
/// their places again. Each 32nd chunk also leaves a block behind.
fn churn(run_len: usize) -> Vec<u8> {
    let (mut script, mut live) = (Script::new(Allocator::Other), Vec::new());
    script.allocate(Code::MAIN, Span::at(HEAP, 8), None);
    script.write(Code::MAIN, Origin::Program, Shape::Scalar(4), HEAP, b"hunt");
    for chunk in 0..CHUNKS {
        live.drain(..).for_each(|id| _ = script.change(Code::MAIN, id, FREE, BlockChange::Freed));
        for start in (1..=PER_CHUNK).map(|slot| HEAP + 16 * (slot * (chunk % PER_CHUNK + 1) % (PER_CHUNK + 1))) {
            live.push(script.allocate(Code::MAIN, Span::at(start, 16), None).id);
            script.write(Code::MAIN, Origin::Program, Shape::Scalar(8), start, &chunk.to_le_bytes());
        }
        if chunk % 32 == 0 {
            script.allocate(Code::MAIN, Span::at(HEAP + 4096 + chunk, 16), None);
        }
        script.cut();
    }
    let file = NamedTempFile::new().unwrap();
    script.save(file.path(), None, run_len);
    fs::read(file.path()).unwrap()
}

fn open(bytes: &[u8]) -> Recording {
    let file = NamedTempFile::new().unwrap();
    fs::write(file.path(), bytes).unwrap();
    Recording::open(file.path(), OwnCode::default()).unwrap().checking_all(false)
}

fn answers(recording: &Recording) -> (Vec<Placement>, Vec<Option<u8>>) {
    let end = recording.last_event();
    let mut blocks = recording.live_in(SPACE, end, Span::at(HEAP, 2048), PATIENT).unwrap();
    blocks.extend([1, 3000].map(|id| recording.placement(BlockId(id), PATIENT).unwrap().unwrap()));
    (blocks, recording.memory(SPACE, end, Span::at(HEAP, 4), PATIENT).unwrap())
}

fn indexed(bytes: &[u8]) -> Recording {
    let recording = open(bytes);
    recording.index_blocks(PATIENT).unwrap();
    recording
}

/// Where each chunk of this kind starts.
fn offsets(bytes: &[u8], kind: u8) -> Vec<usize> {
    Vec::from_iter((0..bytes.len()).filter(|at| bytes[*at..].starts_with(&[0xc4, b'H', b'N', b'K', kind])))
}

#[test]
fn point_questions_read_a_small_part_of_what_the_index_does() {
    let bytes = churn(32);
    let (sparing, whole) = (open(&bytes), indexed(&bytes));
    let (blocks, memory) = answers(&sparing);
    assert_eq!((blocks.len() as u64, &memory[..]), (PER_CHUNK + 3, &b"hunt".map(Some)[..]));
    assert_eq!((blocks, memory), answers(&whole));
    assert!(4 * sparing.bytes_read() < whole.bytes_read(), "{} of {}", sparing.bytes_read(), whole.bytes_read());
}

#[test]
fn a_cut_file_does_without_its_last_summaries() {
    let bytes = churn(32);
    let cut = &bytes[..bytes.len() * 7 / 10];
    assert_eq!(answers(&open(cut)), answers(&indexed(cut)));
}

#[test]
fn damage_to_summaries_changes_no_answer_and_is_told() {
    let bytes = churn(32);
    let (wanted, summaries) = (answers(&indexed(&bytes)), offsets(&bytes, 7));
    assert_eq!(summaries.len() as u64, CHUNKS / 32);
    for offset in (4..200).step_by(17) {
        let mut damaged = bytes.clone();
        summaries.iter().step_by(3).for_each(|start| damaged[start + offset] ^= 0x10);
        let recording = open(&damaged);
        assert_eq!(answers(&recording), wanted, "byte {offset}");
        assert!(!recording.checking_all(true).flaws().is_empty(), "byte {offset}");
    }
}

#[test]
fn damage_is_listed_once_a_question_meets_it_or_all_is_checked() {
    let mut bytes = churn(32);
    let chunks = offsets(&bytes, 3);
    bytes[chunks[101] - 1] ^= 1;
    let (recording, flaw) = (open(&bytes), [format!("the chunk at byte {} is damaged", chunks[100])]);
    answers(&recording);
    assert_eq!(recording.flaws(), [""; 0]);
    assert!(recording.chunk(100).is_none());
    assert_eq!(recording.flaws(), flaw);
    assert_eq!(open(&bytes).checking_all(true).flaws(), flaw);
}

#[test]
fn a_brief_search_gives_up_on_a_byte_beside_busy_ones() {
    let mut script = Script::new(Allocator::Other);
    script.write(Code::MAIN, Origin::Program, Shape::Scalar(2), HEAP, &[0, 7]);
    for _ in 0..200 {
        script.cut();
        script.write(Code::MAIN, Origin::Program, Shape::Scalar(1), HEAP, &[1]);
    }
    let file = NamedTempFile::new().unwrap();
    script.save(file.path(), None, 32);
    let recording = open(&fs::read(file.path()).unwrap());
    for (mut effort, second) in [(Effort::brief(), None), (Effort::full(), Some(7))] {
        let bytes = recording.recall((SPACE, recording.last_event()), Span::at(HEAP, 2), &mut effort, PATIENT);
        assert_eq!((bytes.unwrap(), effort.is_spent()), (vec![Some(1), second], second.is_none()));
    }
}

#[test]
fn the_blocks_nearest_to_a_far_address_are_found_without_the_rest() {
    let mut script = Script::new(Allocator::Other);
    for number in 0..400 {
        script.allocate(Code::MAIN, Span::at(HEAP + (number << 16), 16), None);
        script.cut();
    }
    let file = NamedTempFile::new().unwrap();
    script.save(file.path(), None, 32);
    let recording = open(&fs::read(file.path()).unwrap());
    let near = |count| recording.live_near((SPACE, recording.last_event()), HEAP + (1 << 44), count, PATIENT).unwrap();
    assert!((10..50).contains(&near(10).len()) && near(10).last().unwrap().id == BlockId(400), "{:?}", near(10));
    assert_eq!(near(1000).len(), 400);
}
