//! The words for damage, for the evidence of a cause, and for leads.

use hunt_replayer::{
    Address, Cause, EventId, Evidence, Field, Finding, Hit, Lead, Link, Placement, Reason, Recording, Span, Story,
    Target,
};

use super::grammar::{counted, grouped, noun};
use super::{names, story, types};

/// `block 3 (2,048 bytes, from device.c:10 in device_open)`
pub(crate) fn introduce(recording: &Recording, block: &Placement) -> String {
    let stack = recording.allocation_stack(block.stack);
    let from = stack.lead().map(|frame| format!(", from {}", names::place(recording, frame)));
    let is_library = stack.user == recording.stack(block.stack).user;
    let through = names::library_call(&stack)
        .filter(|_| is_library && !names::is_called_directly(recording, &stack, block.routine));
    let through = through.map(|call| format!(" through {call}"));
    format!(
        "block {} ({}{}{}{})",
        block.id,
        types::of_block(recording, block).map(|it| it + ", ").unwrap_or_default(),
        counted(block.span.len(), "byte"),
        from.unwrap_or_default(),
        through.unwrap_or_default()
    )
}

/// The member that has these bytes, or the first and the last.
fn members(recording: &Recording, block: &Placement, span: Span) -> Option<String> {
    let at = |address: Address, len| types::member_at(recording, block, address.offset_from(block.span.start), len);
    let (first, last) = (at(span.start, span.len())?, at(span.end - 1, span.len()));
    Some(last.filter(|last| *last != first).map_or(first.clone(), |last| format!("{first} to {last}")))
}

/// Where a hit lies: as offsets in the finding's block, where it has one.
pub fn hit_place(finding: &Finding, hit: &Hit) -> String {
    let name = |at: Address| finding.block.map_or(at.to_string(), |block| at.offset_from(block.span.start).to_string());
    if hit.span.len() == 1 {
        name(hit.span.start)
    } else {
        format!("{}..{}", name(hit.span.start), name(hit.span.end - 1))
    }
}

/// What the bytes that a finding reached at an event were for.
pub(crate) fn target(recording: &Recording, finding: &Finding, target: Target, span: Span, at: EventId) -> String {
    let member = |block: &Placement| members(recording, block, span.intersect(block.span));
    let is_own = |block: &Placement| finding.block.is_some_and(|own| own.id == block.id);
    let is_unknown = || !recording.knows_all_blocks(finding.thread, at);
    match &target {
        Target::Padding => "padding".to_owned(),
        Target::TopSize => "size of the top chunk, the free space at the heap's end".to_owned(),
        Target::Field(field, Some(block)) if is_own(block) => format!("its {}", field.name()),
        Target::Field(field, Some(block)) if block.is_live_at(at) => {
            format!("{} of block {}", field.name(), block.id)
        }
        Target::Field(field, None) if is_unknown() => format!("{} of a chunk whose history was dropped", field.name()),
        Target::Field(field, _) => format!("{} of a free chunk", field.name()),
        Target::Block(block) if is_own(block) => member(block).unwrap_or_else(|| "its own data".to_owned()),
        Target::Block(block) => {
            format!("{} of {}", member(block).as_deref().unwrap_or("data"), introduce(recording, block))
        }
        Target::Freed(block) if is_own(block) => {
            member(block).map_or("its old data".to_owned(), |it| format!("its old {it}"))
        }
        Target::Freed(_) => "free memory".to_owned(),
        _ if is_unknown() => "memory whose history was dropped, and which may be another block's".to_owned(),
        _ if recording.tables().run.guard => "padding or free memory".to_owned(),
        _ => "memory outside any block".to_owned(),
    }
}

/// What was hit, and from what value to what.
pub fn hit(recording: &Recording, finding: &Finding, hit: &Hit) -> String {
    let what = target(recording, finding, hit.target, hit.span, hit.event);
    let is_told = matches!(hit.target, Target::Field(..) | Target::TopSize | Target::Block(_));
    match hit.word {
        _ if !hit.changed && is_told => format!("{what}, unchanged"),
        Some((old, new)) if is_told => format!("{what}: {old:#x} -> {new:#x}"),
        _ => what,
    }
}

/// What ties the story's cause to its crash.
pub fn evidence(recording: &Recording, story: &Story) -> Option<String> {
    let (cause, finding) = story::cause(recording, story)?;
    let written = cause.hit.as_ref().and_then(|hit| hit.word).map(|(_, new)| new);
    Some(evidence_with(recording, story, (cause, finding), written.or(cause.loaded.map(|loaded| loaded.value))))
}

/// The same for a report that others get to read. Nothing in it may come from the program's memory.
pub fn evidence_without_values(recording: &Recording, story: &Story) -> Option<String> {
    Some(evidence_with(recording, story, story::cause(recording, story)?, None))
}

fn evidence_with(
    recording: &Recording,
    story: &Story,
    (cause, finding): (&Cause, &Finding),
    value: Option<u64>,
) -> String {
    let (it, routine) = (noun(finding.kind), names::routine(recording, story.crash.inside.map(|it| it.0)));
    let target = cause.hit.as_ref().map(|hit| hit.target);
    let word = match target {
        Some(Target::Field(Field::Size, Some(block))) => format!("the size field of block {}", block.id),
        Some(Target::Field(field, _)) => format!("a {}", field.name()),
        Some(Target::TopSize) => "the top chunk's size".to_owned(),
        Some(Target::Freed(_)) => "a freed block".to_owned(),
        _ => "bytes outside any block".to_owned(),
    };
    let pointer = || {
        let value = value.map(|value| format!(" {value:#x}"));
        let place = if let (Some(Target::Block(block)), Some(hit)) = (target, &cause.hit) {
            let member = members(recording, &block, hit.span).filter(|_| value.is_some());
            format!(" in {}block {}", member.map(|it| it + " of ").unwrap_or_default(), block.id)
        } else {
            String::new()
        };
        let done = if cause.loaded.is_some() { "loaded" } else { "left" };
        format!("the pointer{} that the {it} had {done}{place}", value.unwrap_or_default())
    };
    let evidence = match cause.evidence {
        Evidence::InsideBadFree => format!("the program died inside the {it} itself"),
        Evidence::Faulted => "the program died on that very access".to_owned(),
        Evidence::RanOff => format!("the {it} went on until it left mapped memory"),
        Evidence::PointerFollowed | Evidence::ReadFollowed => format!("the program followed {}", pointer()),
        Evidence::NullFollowed | Evidence::NullRead => {
            format!("the program followed a null pointer, probably {}", pointer())
        }
        Evidence::PointerFreed | Evidence::ReadFreed => format!("{routine} was given {}", pointer()),
        Evidence::StaleRead => format!("just before the fault, the {it} saw bytes that had changed since the free"),
        Evidence::StalePointer => {
            format!(
                "the {it}'s block was given out again while its pointer was in use, and the crash came through those bytes"
            )
        }
        Evidence::OlderPointer => {
            "the program died through a pointer that is older than the block which it reached".to_owned()
        }
        Evidence::OtherBlock => {
            "the program died on a word that it reached through a pointer into another block".to_owned()
        }
        Evidence::Overrun => {
            format!("the crash came from bytes beyond the {it}'s block, which were used as a part of it")
        }
        Evidence::Beside => format!(
            "the program died on a word just beyond the {it}'s block, whose last write may have been meant for that"
        ),
        Evidence::FirstHarm => {
            format!("the {it} is the first finding that can have done harm, and the crash has no other known origin")
        }
        Evidence::Rejected(Link::OwnSize) => format!("{routine} checked {word}, which the {it} had changed"),
        Evidence::Rejected(Link::NextSize) => {
            format!("{routine} checked the size of the chunk after its block, which the {it} had changed")
        }
        Evidence::Rejected(Link::Top) => format!("{routine} turned to the top chunk, whose size the {it} had changed"),
        Evidence::Rejected(Link::Beside) => {
            format!("{routine} checked its block's surroundings, where the {it} had changed {word}")
        }
        Evidence::Rejected(Link::List) => {
            format!("{routine} went through its free lists, in which the {it} had changed {word}")
        }
        Evidence::Rejected(Link::InHand) => {
            format!("the {it} changed {word}, and {routine} died with that in its registers")
        }
        Evidence::Rejected(Link::OnlyWay) => {
            format!("{routine} found its data corrupt, and nothing changed that but the {it}, which hit {word}")
        }
        Evidence::Rejected(_) => format!("the {it} changed {word}, and nothing else is known to have damaged the heap"),
        _ => format!("the allocator accepted the {it}, and nothing else is known to have damaged the heap"),
    };
    let is_unseen = cause.hit.as_ref().is_some_and(|hit| recording.has_dropped_between(hit.event, story.crash.event));
    if is_unseen { evidence + ", unless a dropped write changed that again" } else { evidence }
}

/// What a lead did.
pub fn lead(recording: &Recording, lead: &Lead) -> String {
    match lead.reason {
        Reason::FailedAllocation { routine, size, error } => {
            format!("{}, and the program then used a null pointer", failure(recording, routine, size, error))
        }
        Reason::Stale { block, owner, .. } => {
            let owner = owner.map(|owner| format!(", whose address had gone to {}", introduce(recording, &owner)));
            format!("probably used a stale pointer to block {}{}", block.id, owner.unwrap_or_default())
        }
        Reason::Uninitialised { address, block } => {
            let (offset, it) = (address.offset_from(block.span.start), names::block(recording, &block));
            let word = types::member_at(recording, &block, offset, 1).unwrap_or(format!("the word at offset {offset}"));
            format!("the program died on {word} of {it}, which was never set")
        }
        Reason::Stored { address, value, old, .. } => {
            let space = recording.space_of(lead.thread).unwrap_or_default();
            let live = recording.live_in(space, lead.event, Span::at(address, 1), hunt_replayer::PATIENT);
            let place = story::word(recording, address, live.unwrap_or_default().pop());
            let over = old.filter(|old| *old != value && *old != 0).map(|old| format!(" in place of {old:#x}"));
            format!("stored {value:#x}, the value that the program died on,{} at {place}", over.unwrap_or_default())
        }
        Reason::Growth { blocks, bytes, heap_bytes, was_killed } => {
            let when = if was_killed { "the kernel killed it, likely for lack of memory" } else { "memory ran out" };
            let share = u128::from(bytes) * 100 / u128::from(heap_bytes.max(1));
            let (blocks, bytes) = (grouped(blocks), grouped(bytes));
            format!("{blocks} blocks from here had {bytes} bytes, {share}% of the heap, when {when}")
        }
        _ => "may have led to the crash".to_owned(),
    }
}

/// An allocation that failed.
pub fn failure(recording: &Recording, routine: hunt_replayer::RoutineId, size: u64, error: Option<i32>) -> String {
    let more = if size == u64::MAX { ", or a product that overflowed" } else { "" };
    let signed = (size as i64).is_negative().then(|| format!(" ({} as a signed number{more})", size as i64));
    let error = error.map(|code| format!(" with {}", super::error_codes::name(recording, routine, code)));
    let name = names::routine(recording, Some(routine));
    format!("{name} of {} bytes{} failed{}", grouped(size), signed.unwrap_or_default(), error.unwrap_or_default())
}
