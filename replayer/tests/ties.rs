//! Memory where the order of two threads' writes is not known.

#[path = "model/script/mod.rs"]
mod script;

use hunt_replayer::{OwnCode, PATIENT, Recording};
use hunt_traces::*;
use script::{Code, Script};

const START: Address = Address(0x5600_0000_1010);

/// One thread writes `abcde`. In a tie it then writes `EFG`, and another thread writes `Fxy` from the F on.
fn memory_after_tie(cuts_chunk: bool, afterwards: &[u8]) -> Vec<Option<u8>> {
    let mut script = Script::new(Allocator::Glibc);
    let write = |script: &mut Script, offset: u64, bytes: &[u8]| {
        script.write(Code::MAIN, Origin::Program, Shape::Bytes, START + offset, bytes)
    };
    let first = script.thread;
    script.allocate(Code::MAIN, Span::at(START, 5), None);
    script.start_thread(ProcessId(1), SpaceId(1));
    let second = std::mem::replace(&mut script.thread, first);
    write(&mut script, 0, b"abcde");
    let tie = write(&mut script, 0, b"EFG");
    if cuts_chunk {
        script.cut();
    }
    script.thread = second;
    script.batch.begin_tie(tie);
    write(&mut script, 1, b"Fxq");
    if cuts_chunk {
        script.cut();
    }
    write(&mut script, 3, b"y");
    script.batch.end_tie();
    if !afterwards.is_empty() {
        write(&mut script, 0, afterwards);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    script.save(file.path(), None, 64);
    let recording = Recording::open(file.path(), OwnCode::default()).unwrap();
    recording.memory(SpaceId(1), recording.last_event(), Span::at(START, 5), PATIENT).unwrap()
}

#[test]
fn only_bytes_that_two_threads_set_differently_in_a_tie_are_unknown() {
    for cuts_chunk in [false, true] {
        assert_eq!(memory_after_tie(cuts_chunk, b""), [Some(b'E'), Some(b'F'), None, Some(b'y'), Some(b'e')]);
    }
}

#[test]
fn a_write_after_the_tie_makes_them_known_again() {
    for cuts_chunk in [false, true] {
        assert_eq!(memory_after_tie(cuts_chunk, b"123"), b"123ye".map(Some));
    }
}
