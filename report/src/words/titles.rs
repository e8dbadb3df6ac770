//! A finding or a crash in a few words.

use hunt_replayer::{
    Address, Block, Crash, Direction, Finding, FindingKind, PATIENT, Recording, Search, Span, Subject,
};

use super::grammar::counted;
use super::signal::{self, SIGABRT};
use super::{names, reads, types};

/// The signal, with its address and the allocator's routine where it has them.
pub fn crash(recording: &Recording, crash: &Crash) -> String {
    let address = crash.address.map(|address| format!(" on address {address}"));
    let inside = crash.inside.map(|(routine, _)| format!(" inside {}", names::routine(recording, Some(routine))));
    signal::name(crash.signal) + &address.unwrap_or_default() + &inside.unwrap_or_default()
}

/// What happened.
pub fn finding(recording: &Recording, finding: &Finding) -> String {
    let routine = names::routine(recording, finding.routine);
    let (accesses, to) = match finding.faulted {
        _ if finding.kind.is_read() => (reads::subject(recording, finding), "from"),
        true if recording.tables().checks.reads => ("a faulting write".to_owned(), "to"),
        true => ("a faulting access".to_owned(), "to"),
        false => (counted(finding.count, "write"), "to"),
    };
    let address = finding.access.start;
    let Some(block) = finding.block else {
        return match finding.kind.is_free() {
            true => format!("{routine} of {address}, which is in no heap block"),
            false => format!("{accesses} {to} the heap at {address}, far from any block"),
        };
    };
    let it = names::block(recording, &block);
    match finding.kind.as_write() {
        FindingKind::Overflow if was_stopped(recording, finding) => {
            format!("a write past the end of {it}, which _FORTIFY_SOURCE stopped")
        }
        FindingKind::FieldOverflow => {
            let array = recording.part_of(finding).as_ref().map(types::member);
            format!("a write past the end of {}, inside {it}", array.as_deref().unwrap_or("an array"))
        }
        FindingKind::Overflow => format!("{accesses} past the end of {it}"),
        FindingKind::Underflow => format!("{accesses} before the start of {it}"),
        FindingKind::UseAfterFree => format!("{accesses} {to} {it} after it was freed"),
        FindingKind::WildWrite => format!("{accesses} {to} the heap outside {it}"),
        FindingKind::DevicePointer => format!("host code read or wrote {it}"),
        FindingKind::DoubleFree => format!("{routine} of {it} that was already freed"),
        FindingKind::InvalidFree if address < block.span.start => format!("{routine} of a pointer just before {it}"),
        FindingKind::InvalidFree => format!("{routine} of a pointer into {it}, not to its start"),
        FindingKind::MismatchedFree if !finding.access.is_empty() => {
            format!("{routine} of {it} as one of {}", counted(finding.access.len(), "byte"))
        }
        FindingKind::MismatchedFree => {
            format!("{routine} of {it} that came from {}", names::routine(recording, Some(block.allocated.routine)))
        }
        kind => format!("{} of {it}", kind.name()),
    }
}

/// Whether libc aborted in place of the write, where any other access that did not happen has faulted.
fn was_stopped(recording: &Recording, finding: &Finding) -> bool {
    let is_abort = |crash: &Crash| crash.event == finding.event && crash.signal == SIGABRT;
    finding.faulted && recording.tables().crashes.iter().any(is_abort)
}

/// Which member it was meant for, and how far out it went.
pub fn extent(recording: &Recording, finding: &Finding) -> String {
    let member = recording.part_of(finding).filter(|_| finding.kind != FindingKind::FieldOverflow);
    member.map(|it| types::member(&it) + ", ").unwrap_or_default() + &reach(recording, finding)
}

fn reach(recording: &Recording, finding: &Finding) -> String {
    let times = if finding.count > 1 { format!(", {}", counted(finding.count, "time")) } else { String::new() };
    match (finding.kind, finding.block, finding.offset) {
        (FindingKind::DoubleFree, ..) => format!("freed again here{times}"),
        (FindingKind::InvalidFree, _, Some(offset)) => format!("the pointer is at offset {offset} of the block{times}"),
        (kind, ..) if kind.is_free() => format!("freed here{times}"),
        (FindingKind::Overflow, _, Some(offset)) if was_stopped(recording, finding) => {
            format!("it would have gone on at offset {offset}")
        }
        (_, None, _) => format!("{} from {}", counted(finding.illegal.len(), "byte"), finding.illegal.start),
        (_, Some(block), _) => {
            // A wild length reaches further than a signed word can say.
            let offset = |at: Address| i128::from(at.0) - i128::from(block.span.start.0);
            let [first, last] = [finding.illegal.start, finding.illegal.end - 1].map(offset);
            let range = if first == last { format!("offset {first}") } else { format!("offsets {first}..{last}") };
            match (finding.kind.as_write(), element_size(recording, finding, block)) {
                (FindingKind::Overflow, Some(size)) => {
                    let (room, needed) = (block.span.len() / size, last.unsigned_abs() / u128::from(size) + 1);
                    format!("{range}: room for {room} elements of {size} bytes, {needed} needed")
                }
                (FindingKind::Overflow, _) if first >= 0 => {
                    let beyond = finding.illegal.end.0.saturating_sub(block.span.end.0);
                    format!("{range}: {} too far", counted(beyond, "byte"))
                }
                (FindingKind::FieldOverflow, _) => {
                    format!("{range}: {} too far", counted(finding.illegal.len(), "byte"))
                }
                _ => range,
            }
        }
    }
}

/// The size of the array's elements, where one scalar access of the user's walked off its end without a gap.
fn element_size(recording: &Recording, finding: &Finding, block: Block) -> Option<u64> {
    let size = finding.access.len();
    let is_array = matches!(size, 2 | 4 | 8) && block.span.len() > size && block.span.len().is_multiple_of(size);
    let is_dense = finding.illegal.start == block.span.end && finding.count.checked_mul(size)? == finding.illegal.len();
    let is_one_store = finding.parts.len() == 1 && !recording.brief_stack(finding.stack).ends_in_library();
    // One store just past the end may as well be a field of a structure.
    let is_loop = || {
        let search =
            Search::of(Subject::Bytes(recording.space_of(finding.thread)?, Span::at(block.span.end - size, size)));
        Some(recording.find(&search, finding.event, Direction::Backward, PATIENT).ok()??.stack == Some(finding.stack))
    };
    (is_array && is_dense && is_one_store && (finding.count > 1 || is_loop() == Some(true))).then_some(size)
}
