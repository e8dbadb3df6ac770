use hunt_heap::Verdict;
use hunt_traces::*;

use super::paths::Paths;
use super::{Findings, Offence, Standing};

fn stack(frame: u32) -> StackId {
    StackId { frame: FrameId(frame), callers: PathId::ROOT }
}

fn wild_write(event: u64, frame: u32, address: u64, standing: Standing) -> Offence {
    let access = Span::at(Address(address), 8);
    Offence {
        verdict: Verdict {
            kind: FindingKind::WildWrite,
            block: None,
            blame: Blame::Nearest,
            rival: None,
            illegal: access,
        },
        event: EventId(event),
        thread: ThreadId(1),
        space: SpaceId(1),
        standing,
        stack: stack(frame),
        access,
        activation: 0,
        routine: None,
        faulted: false,
    }
}

#[test]
fn a_repeated_offence_widens_its_part_and_is_stored_again() {
    let mut findings = Findings::default();
    findings.add(&wild_write(1, 7, 0x100, Standing::Firm));
    assert_eq!(findings.take_new().count(), 1);
    findings.add(&wild_write(2, 7, 0x108, Standing::Firm));
    findings.add(&wild_write(3, 8, 0x110, Standing::Firm));
    assert_eq!(Vec::from_iter(findings.take_new().map(|part| part.first)), [EventId(3)]);
    let changed = Vec::from_iter(findings.take_changed().map(|part| (part.count, part.last, part.illegal)));
    assert_eq!(changed, [(2, EventId(2), Span::at(Address(0x100), 16))]);
}

#[test]
fn withdrawing_takes_back_only_what_depends_on_that_program() {
    let (mut findings, program) = (Findings::default(), Some(ModuleId(1)));
    findings.add(&wild_write(1, 7, 0x100, Standing::On(program)));
    assert_eq!(findings.take_new().count(), 1);
    findings.withdraw(program);
    findings.add(&wild_write(2, 8, 0x100, Standing::On(program)));
    assert!(findings.is_empty());
    assert_eq!(Vec::from_iter(findings.take_withdrawn().map(|part| part.count)), [0]);
    findings.add(&wild_write(3, 9, 0x100, Standing::Firm));
    assert_eq!(Vec::from_iter(findings.take_new().map(|part| part.first)), [EventId(3)]);
}

#[test]
fn each_path_is_numbered_and_stored_once() {
    let mut paths = Paths::default();
    let [first, second, again] = [1, 2, 1].map(|frame| paths.of(stack(frame)));
    assert!(first == again && first != second);
    assert_eq!(paths.take_new(), (first, vec![stack(1), stack(2)]));
    let [_, third] = [2, 3].map(|frame| paths.of(stack(frame)));
    assert_eq!(paths.take_new(), (third, vec![stack(3)]));
}
