//! The words for a crash's story: its answer, its steps and its doubts.

use std::os::unix::ffi::OsStrExt;

use hunt_replayer::{
    Address, Birth, Block, Cause, Evidence, Finding, FindingKind, Lead, Origin, Placement, Pointer, Reason, Recording,
    Rival, Step, StepKind, Story,
};

use super::escape::shell_word;
use super::grammar::{counted, one_of};
use super::{explain, names, titles, types};

/// The story's cause with its finding, also where that is suppressed.
pub(crate) fn cause<'a>(recording: &'a Recording, story: &'a Story) -> Option<(&'a Cause, &'a Finding)> {
    let cause = story.cause.as_ref().or(story.suppressed_cause.as_ref())?;
    Some((cause, finding_of(recording, cause.finding, story.cause.is_none())?))
}

fn finding_of(recording: &Recording, index: usize, is_suppressed: bool) -> Option<&Finding> {
    if is_suppressed { recording.suppressed() } else { recording.findings() }.get(index)
}

/// `an overflow at app.c:4 in spoil`
pub(crate) fn finding_at(recording: &Recording, finding: &Finding) -> String {
    format!("{}{}", one_of(finding.kind), names::at(recording, finding.stack))
}

fn freed_at(recording: &Recording, block: &Block) -> String {
    let place = block.freed.map(|free| names::at(recording, free.stack));
    format!("{} that was freed{}", names::block(recording, block), place.unwrap_or_default())
}

/// The sentence that names the cause, if there is one to name.
pub fn headline(recording: &Recording, story: &Story) -> Option<String> {
    let likely = if story.is_certain { "" } else { " likely" };
    if let Some(block) = story.stale_lead().and_then(Lead::block) {
        return Some(format!("The{likely} cause is a stale pointer to {}.", freed_at(recording, &block)));
    }
    let Some((cause, finding)) = cause(recording, story) else {
        return story.is_stack_overflow.then(|| "The cause is a stack overflow: the thread ran out of stack.".into());
    };
    let message = story.crash.message.as_deref().unwrap_or_default();
    let remark = match finding.kind {
        _ if story.cause.is_none() => ", which is suppressed",
        _ if matches!(cause.evidence, Evidence::OlderPointer | Evidence::StalePointer) => {
            ", through a stale pointer whose address was given out again"
        }
        kind if kind != FindingKind::DoubleFree && message.starts_with(b"double free") => ", not a double free",
        _ => "",
    };
    Some(format!("The{likely} cause is {}{remark}.", finding_at(recording, finding)))
}

/// What else the cause could be.
pub fn rival(recording: &Recording, story: &Story) -> Option<String> {
    let what = match story.rival? {
        Rival::Finding(index) => finding_at(recording, recording.findings().get(index)?),
        Rival::Stale(block) => format!("a stale pointer to {}", freed_at(recording, &block)),
        Rival::Meant(stack) => {
            format!("a wrong value, stored{} in the block that was meant", names::at(recording, stack))
        }
        _ => return None,
    };
    Some(format!("It could also be {what}."))
}

/// That the search stopped before it had an answer.
pub fn cut_short(recording: &Recording, story: &Story) -> Option<&'static str> {
    story.is_cut_short.then_some(match recording.searches_all() || !recording.dropped().is_empty() {
        true => "The search was cut short, so the origin may lie in events that were not read or not kept.",
        false => "The search was cut short; --search-all reads the whole history.",
    })
}

/// The command that records the same program again with these options.
pub(crate) fn command(recording: &Recording, before: &str, options: &str) -> String {
    let words = Vec::from_iter(recording.tables().run.command.iter().map(|word| shell_word(word)));
    let dashes = if words.first().is_some_and(|word| word.starts_with('-')) { "-- " } else { "" };
    format!("{before}hunt record {options}{dashes}{}", words.join(" "))
}

/// Whether the process that crashed runs CPython, whose small objects are no blocks unless it is told otherwise.
pub(crate) fn is_python(recording: &Recording, story: &Story) -> bool {
    let is_of_python = |name: &[u8]| name.starts_with(b"python") || name.starts_with(b"libpython");
    let frames = recording.stack(story.crash.stack).frames;
    frames.iter().filter_map(|frame| frame.module_path()?.file_name()).any(|name| is_of_python(name.as_bytes()))
}

/// `offset 8 of block 2 (16 bytes, from app.c:4)`, or the bare address.
pub(crate) fn word(recording: &Recording, address: Address, block: Option<Placement>) -> String {
    block.map_or(address.to_string(), |block| {
        let offset = address.offset_from(block.span.start);
        let member = types::member_at(recording, &block, offset, 8).unwrap_or(format!("offset {offset}"));
        format!("{member} of {}", explain::introduce(recording, &block))
    })
}

/// The word that kept a pointer to a dead block.
pub(crate) fn kept(recording: &Recording, pointer: &Pointer) -> String {
    format!("{} still points to it after the free", word(recording, pointer.address, pointer.holder))
}

/// What a step did, without its place.
pub fn step(recording: &Recording, story: &Story, step: &Step) -> String {
    let place = |block| step.address.map(|address| word(recording, address, block));
    let sized = |id, birth: Birth| {
        format!("block {id} ({})", types::of_block(recording, birth).unwrap_or(counted(birth.size, "byte")))
    };
    let within = |id, start, birth: Birth| {
        let member = step.address.and_then(|address| types::member_at(recording, birth, address.offset_from(start), 1));
        format!("{}block {id}", member.map(|it| it + " of ").unwrap_or_default())
    };
    match step.kind {
        StepKind::Crashed { value, block } => {
            let from = place(block).filter(|_| block.is_some()).map(|place| format!(" from {place}"));
            let on = value.zip(from).map(|(value, from)| format!(", through {value:#x}{from}"));
            titles::crash(recording, &story.crash) + &on.unwrap_or_default()
        }
        StepKind::Finding { index, is_suppressed } => finding_of(recording, index, is_suppressed)
            .map(|it| format!("{}: {}", it.kind.name(), titles::finding(recording, it)))
            .unwrap_or_default(),
        StepKind::Wrote { value, block, origin } => {
            let value = value.map_or("the value".to_owned(), |value| format!("{value:#x}"));
            let who = if origin == Origin::Allocator { "the allocator" } else { "this" };
            format!("{who} stores {value} at {}", place(block).unwrap_or_default())
        }
        StepKind::StaleUse { dead, owner } => {
            // A free is of the whole block.
            let is_free = owner.is_some_and(|owner| owner.freed_at() == Some(step.event));
            let name = |id, start, birth| if is_free { format!("block {id}") } else { within(id, start, birth) };
            let verb = if is_free { "frees" } else { "reaches" };
            let reached = owner.map(|it| format!(", and {verb} {}", name(it.id, it.span.start, (&it).into())));
            format!(
                "this is probably meant for {}{}",
                name(dead.id, dead.span.start, (&dead).into()),
                reached.unwrap_or_default()
            )
        }
        StepKind::Reused { dead, owner } => {
            format!("the address of block {} goes to {}", dead.id, sized(owner.id, (&owner).into()))
        }
        StepKind::Freed(block) => format!("block {} is freed", block.id),
        StepKind::Kept(block, pointer) => {
            format!("a pointer to block {} is kept at {}", block.id, word(recording, pointer.address, pointer.holder))
        }
        StepKind::Allocated(block) => format!("{} is allocated", sized(block.id, (&block).into())),
        StepKind::NeverSet(block) => {
            let offset = step.address.map_or(0, |address| address.offset_from(block.span.start));
            let word = types::member_at(recording, &block, offset, 1).unwrap_or(format!("its word at offset {offset}"));
            format!("{} is allocated, and {word} is never set", sized(block.id, (&block).into()))
        }
        _ => step_kind(step).to_owned(),
    }
}

/// The same for a report that others get to read. Nothing in it comes from the program's memory.
pub(crate) fn step_without_data(recording: &Recording, step: &Step) -> String {
    match step.kind {
        StepKind::Finding { index, is_suppressed } => {
            let kind = finding_of(recording, index, is_suppressed).map_or("a finding", |it| one_of(it.kind));
            return format!("This is {kind}.");
        }
        StepKind::Crashed { .. } => "The program died here.",
        StepKind::Wrote { origin: Origin::Allocator, .. } => "The allocator wrote the word here.",
        StepKind::Wrote { .. } => "This stored the value that the program died on.",
        StepKind::StaleUse { .. } => "This reached the new block, through a pointer to the old one.",
        StepKind::Reused { .. } => "The block's address was given out again here.",
        StepKind::Freed(_) => "The block was freed here.",
        StepKind::Kept(..) => "The pointer that outlasted the block was stored here.",
        StepKind::NeverSet(_) => "The block with the word that was never set was allocated here.",
        _ => "The block was allocated here.",
    }
    .to_owned()
}

/// A step's name in JSON and SQL.
pub fn step_kind(step: &Step) -> &'static str {
    match step.kind {
        StepKind::Crashed { .. } => "crash",
        StepKind::Finding { .. } => "finding",
        StepKind::Wrote { .. } => "stored",
        StepKind::StaleUse { .. } => "stale-use",
        StepKind::Reused { .. } => "reused",
        StepKind::Freed(_) => "freed",
        StepKind::Kept(..) => "kept",
        StepKind::NeverSet(_) => "never-set",
        _ => "allocated",
    }
}

/// A lead's name in JSON and SQL.
pub fn lead_kind(lead: &Lead) -> &'static str {
    match lead.reason {
        Reason::FailedAllocation { .. } => "failed-allocation",
        Reason::Growth { .. } => "growth",
        Reason::Stale { .. } => "stale",
        Reason::Uninitialised { .. } => "uninitialised",
        _ => "stored",
    }
}
