//! One finding in full: what happened, at which line, and the life of its block.

use hunt_replayer::{Blame, Block, Call, Finding, FindingKind, Stack, Target};

use super::page::{Page, up_to_main};
use super::palette::Tone;
use super::variables;
use crate::words::grammar::{block_of, counted};
use crate::words::{explain, names, reads, titles};

/// Callers beyond these are left to the JSON report.
const MOST_CALLERS: usize = 4;
/// An allocation often goes through a wrapper, which alone says little.
const MOST_CALLERS_OF_BLOCK: usize = 1;

/// The JSON report lists more.
const MOST_HITS: usize = 5;

pub(super) fn show(page: &mut Page, finding: &Finding, is_cause: bool) {
    let recording = page.recording;
    let stack = recording.stack(finding.stack);
    // A mismatched free is itself the end of its block.
    let freed = finding.block.and_then(|block| block.freed).filter(|_| finding.kind != FindingKind::MismatchedFree);
    let calls = [("freed", freed), ("allocated", finding.block.map(|block| block.allocated))];
    let calls: Vec<_> =
        calls.into_iter().filter_map(|(name, call)| call.map(|it| (name, it, recording.stack(it.stack)))).collect();

    page.section(calls.iter().map(|call| &call.2).chain([&stack]));
    page.heading(
        Tone::Bad,
        &format!("{}{}", finding.kind.name(), if is_cause { ", the cause" } else { "" }),
        &titles::finding(recording, finding),
    );
    page.point_at(stack.lead(), Tone::Bad, Some(&titles::extent(recording, finding)));
    // A faulting access is the crash, which shows them.
    if !finding.faulted {
        variables::show(page, (finding.event, finding.thread, finding.stack));
    }
    if let Some(library) = names::library_call(&stack).filter(|_| !finding.kind.is_free()) {
        page.note(format_args!("through {library}"));
    }
    let left_out = callers(page, &stack, MOST_CALLERS);
    if left_out > 0 {
        page.note(format_args!("and {}", counted(left_out as u64, "more caller")));
    }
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
    for (name, call, stack) in &calls {
        life(page, name, call, stack);
    }
    if let Some(sight) = recording.sight(finding) {
        let when = (finding.count > 1).then(|| format!(" (event {})", sight.event));
        page.subheading("saw", &(reads::sight(recording, finding, &sight) + &when.unwrap_or_default()));
    }
    damage(page, finding, is_cause);
}

fn damage(page: &mut Page, finding: &Finding, is_cause: bool) {
    let recording = page.recording;
    let damage = recording.damage(finding);
    if damage.hits.is_empty() {
        return;
    }
    if !is_cause && damage.further == 0 && damage.hits.iter().all(|hit| hit.target == Target::Padding) {
        return page.subheading("damage", "only the padding behind the block");
    }
    let fatal = recording.cause().filter(|_| is_cause).and_then(|cause| cause.hit.as_ref());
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
    for pair in calls.by_ref().take(most) {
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
    let stack = page.recording.stack(rival.allocated.stack);
    let origin = stack.lead().map(|frame| format!(" from {}", names::place(page.recording, frame)));
    let other = block_of(rival.span.len()) + &origin.unwrap_or_default();
    page.note(format_args!("the nearest block is blamed; the {access} may have been meant for its neighbour, {other}"));
}

fn life(page: &mut Page, name: &str, call: &Call, stack: &Stack) {
    let routine = names::routine(page.recording, Some(call.routine));
    page.subheading(name, &format!("by {routine} at {}", names::moment(page.recording, call.event, call.thread)));
    page.point_at(stack.lead(), Tone::Note, None);
    callers(page, stack, MOST_CALLERS_OF_BLOCK);
}
