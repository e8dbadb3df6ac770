//! One finding in full: what happened, at which line, and the life of its block.

use hunt_replayer::{Blame, Block, Bug, Call, Finding, FindingKind, Pointer, Stack, StackId, Story, Target};

use super::page::{Page, up_to_main};
use super::palette::Tone;
use super::variables;
use crate::words::grammar::{block_of, counted};
use crate::words::{explain, names, reads, story, titles};

/// Callers beyond these are left to `--whole-stacks`.
const MOST_CALLERS: usize = 4;
const MOST_CALLERS_OF_BLOCK: usize = 1;
/// A free's stack goes down to the frame that it shares with the use, if that is no further.
const MOST_CALLERS_OF_FREE: usize = 16;

/// The JSON report lists more.
const MOST_HITS: usize = 5;
const MOST_OTHER_LINES: usize = 8;

/// `story` is the one that it is the cause of.
pub(super) fn show(page: &mut Page, bug: &Bug, story: Option<&Story>) {
    let recording = page.recording;
    let finding = &recording.findings()[bug.shown];
    let stack = recording.stack(finding.stack);
    let role = match story {
        Some(story) if story.stale_lead().is_some() => ", which may only follow from that",
        Some(story) if story.is_certain => ", the cause",
        Some(_) => ", the likely cause",
        None => "",
    };
    page.section([&stack]);
    page.heading(Tone::Bad, &format!("{}{role}", finding.kind.name()), &titles::finding(recording, finding));
    page.point_at(stack.lead(), Tone::Bad, Some(&titles::extent(recording, finding)));
    // A faulting access is the crash, which shows them.
    if !finding.faulted {
        variables::show(page, (finding.event, finding.thread, finding.stack));
    }
    if let Some(library) = names::library_call(&stack).filter(|_| !finding.kind.is_free()) {
        page.note(format_args!("through {library}"));
    }
    counted_callers(page, &stack, MOST_CALLERS);
    let moment = names::moment(recording, finding.event, finding.thread);
    match finding.count {
        1 => page.note(format_args!("at {moment}")),
        _ => page.note(format_args!("first at {moment}; last at event {}", finding.last)),
    }
    let routines = [finding.block.map(|block| block.allocated.routine), finding.routine];
    if finding.kind == FindingKind::InvalidFree
        && routines.map(|it| recording.routine_name(it?)) == [Some("new[]"), Some("delete")]
    {
        page.note("the block came from new[], which keeps a count before the elements; it needs delete[]");
    }
    if !finding.access.is_empty() && routines.map(|it| recording.routine_name(it?)) == [Some("new"), Some("delete")] {
        page.note("an object that is deleted through its base class needs a virtual destructor there");
    }
    if finding.is_of_stack() {
        page.note("the block serves as a stack, which has outgrown it");
    }
    if finding.kind == FindingKind::DevicePointer {
        page.note("this memory is on the GPU, where the processor cannot reach it; copy it over with cudaMemcpy first");
    }
    if let Some(rival) = finding.rival.filter(|_| finding.blame == Blame::Nearest) {
        doubt(page, if finding.kind.is_read() { "read" } else { "write" }, rival);
    }
    if let Some(block) = finding.block {
        // A mismatched free is itself the end of its block.
        let freed = block.freed.filter(|_| finding.kind != FindingKind::MismatchedFree);
        life(page, &Block { freed, ..block }, freed.and_then(|_| recording.kept(finding)), &stack);
    }
    if let Some(sight) = recording.sight(finding) {
        let when = (finding.count > 1).then(|| format!(" (event {})", sight.event));
        page.subheading("saw", &(reads::sight(recording, finding, &sight) + &when.unwrap_or_default()));
    }
    damage(page, finding, story);
    // A crash's story has weighed this already.
    if let Some(earlier) = story.is_none().then(|| recording.earlier_owner(finding)).flatten() {
        let place = earlier.freed.map(|free| names::at(recording, free.stack)).unwrap_or_default();
        page.subheading("before", &format!("block {} had this address, and was freed{place}", earlier.id));
        page.note("the free above may have been a second one of that block; --guard tells the two apart");
    }
    also(page, bug);
}

fn also(page: &mut Page, bug: &Bug) {
    let recording = page.recording;
    if bug.other_blocks > 0 {
        page.subheading("also", &format!("the same line did this to {}", counted(bug.other_blocks, "other block")));
    }
    if !bug.other_lines.is_empty() {
        page.subheading(
            "also",
            &format!("{} used the dead block", counted(bug.other_lines.len() as u64, "other line")),
        );
    }
    for it in bug.other_lines.iter().take(MOST_OTHER_LINES).map(|index| &recording.findings()[*index]) {
        page.note(format_args!("{}{}, at event {}", it.kind.name(), names::at(recording, it.stack), it.event));
    }
    if bug.other_lines.len() > MOST_OTHER_LINES {
        page.note(format_args!("and {} more, which `--format json` lists", bug.other_lines.len() - MOST_OTHER_LINES));
    }
}

fn damage(page: &mut Page, finding: &Finding, story: Option<&Story>) {
    let recording = page.recording;
    let damage = recording.damage(finding);
    if damage.hits.is_empty() {
        return;
    }
    if story.is_none() && damage.further == 0 && damage.hits.iter().all(|hit| hit.target == Target::Padding) {
        return page.subheading("damage", "only the padding behind the block");
    }
    let fatal = story.and_then(|story| story.cause.as_ref()?.hit.as_ref());
    let mut hits: Vec<_> = damage.hits.iter().take(MOST_HITS).collect();
    let listed_to = hits.last().map(|hit| hit.span.end).unwrap_or_default();
    let further =
        if damage.hits.len() > MOST_HITS { finding.illegal.end.0.saturating_sub(listed_to.0) } else { damage.further };
    // The fatal word may be one among many of a block's data.
    hits.extend(fatal.filter(|fatal| !hits.iter().any(|hit| hit.span == fatal.span)));
    page.subheading("damage", if finding.block.is_some() { "by offset from that block's start" } else { "by address" });
    let width = hits.iter().map(|hit| explain::hit_place(finding, hit).len()).max().unwrap_or(0);
    for hit in hits {
        let row = format!("{:>width$}  {}", explain::hit_place(finding, hit), explain::hit(recording, finding, hit));
        let is_fatal = fatal.is_some_and(|fatal| fatal.span == hit.span);
        page.row(if is_fatal {
            page.palette.paint(Tone::Strong, row) + &page.palette.paint(Tone::Bad, "  <- fatal")
        } else {
            row
        });
    }
    if further > 0 {
        page.row(page.palette.paint(Tone::Faint, format_args!("... and over {} more", counted(further, "byte"))));
    }
}

/// Lists the user's own callers, and says how many more there are.
pub(super) fn callers(page: &mut Page, stack: &Stack, most: usize) -> usize {
    let recording = page.recording;
    let frames = up_to_main(stack).get(stack.user.unwrap_or(0)..).unwrap_or_default();
    // Where even the first frame is the system's, there is nothing better to show.
    let has_own = frames.first().is_some_and(|frame| !recording.is_foreign(frame));
    let is_skipped = |frame| has_own && recording.is_foreign(frame);
    let mut calls = frames.windows(2).filter(|pair| !is_skipped(&pair[1]));
    for pair in calls.by_ref().take(if page.has_whole_stacks { usize::MAX } else { most }) {
        let how = match &pair[0] {
            callee if is_skipped(callee) => "reached from",
            callee if callee.inlined => "inlined at",
            _ => "called from",
        };
        page.note(format_args!("{how} {}", names::place_and_function(recording, &pair[1])));
    }
    calls.count()
}

fn doubt(page: &mut Page, access: &str, rival: Block) {
    let stack = page.recording.allocation_stack(rival.allocated.stack);
    let origin = stack.lead().map(|frame| format!(" from {}", names::place(page.recording, frame)));
    let other = block_of(rival.span.len()) + &origin.unwrap_or_default();
    page.note(format_args!("the nearest block is blamed; the {access} may have been meant for its neighbour, {other}"));
}

fn counted_callers(page: &mut Page, stack: &Stack, most: usize) {
    let left_out = callers(page, stack, most);
    if left_out > 0 {
        page.note(format_args!("and {}", counted(left_out as u64, "more caller")));
    }
}

/// Where a block was freed and allocated, and who kept a pointer to it. `used` is the stack that touched it.
pub(super) fn life(page: &mut Page, block: &Block, kept: Option<Pointer>, used: &Stack) {
    let recording = page.recording;
    let by = |call: &Call| {
        let routine = names::routine(recording, Some(call.routine));
        format!("by {routine} at {}", names::moment(recording, call.event, call.thread))
    };
    let part = |page: &mut Page, name: &str, title: &str, stack: &Stack| {
        page.fit(stack);
        page.subheading(name, title);
        page.point_at(stack.lead(), Tone::Note, None);
    };
    if let Some(call) = block.freed {
        let stack = recording.stack(call.stack);
        part(page, "freed", &by(&call), &stack);
        counted_callers(page, &stack, callers_to_shared_frame(page, &stack, used).unwrap_or(MOST_CALLERS));
    }
    if let Some(pointer) = kept {
        let stack = recording.stack(pointer.stack);
        part(page, "kept", &story::kept(recording, &pointer), &stack);
        callers(page, &stack, MOST_CALLERS_OF_BLOCK);
        page.note(format_args!("stored at {}", names::moment(recording, pointer.event, pointer.thread)));
    }
    let stack = recording.allocation_stack(block.allocated.stack);
    part(page, "allocated", &by(&block.allocated), &stack);
    wrappers(page, block.allocated.stack, &stack);
    callers(page, &stack, MOST_CALLERS_OF_BLOCK);
}

/// Names the wrapper that the site of an allocation called.
pub(super) fn wrappers(page: &mut Page, id: StackId, site: &Stack) {
    let called = site.user.filter(|_| site.user != page.recording.stack(id).user);
    if let Some(frame) = called.and_then(|user| site.frames.get(user.checked_sub(1)?)) {
        page.note(format_args!("through the wrapper at {}", names::place_and_function(page.recording, frame)));
    }
}

/// How many of the free's callers lead down to the function in which its way and that of the use part.
fn callers_to_shared_frame(page: &Page, freed: &Stack, used: &Stack) -> Option<usize> {
    let (own, other) = (up_to_main(freed), up_to_main(used));
    let pairs = || own.iter().rev().zip(other.iter().rev());
    let same_calls = pairs()
        .take_while(|(a, b)| (a.function, a.line) == (b.function, b.line) && (a.line.is_some() || a.pc == b.pc))
        .count();
    let shared = same_calls + usize::from(pairs().nth(same_calls).is_some_and(|(a, b)| a.function == b.function));
    let callers = own.get(freed.user.unwrap_or(0) + 1..=own.len().checked_sub(shared)?);
    let count = callers.unwrap_or_default().iter().filter(|frame| !page.recording.is_foreign(frame)).count();
    (shared > 0).then_some(count.clamp(MOST_CALLERS_OF_BLOCK, MOST_CALLERS_OF_FREE))
}
