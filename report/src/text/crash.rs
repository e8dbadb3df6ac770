//! The crash in full: its signal, its line of the user's, and its stack.

use hunt_replayer::{Recording, Stack, StackFrame, Story};
use unicode_width::UnicodeWidthStr;

use super::page::{Page, up_to_main};
use super::palette::Tone;
use super::variables;
use crate::words::grammar::counted;
use crate::words::signal::SIGABRT;
use crate::words::{explain, names, titles};

/// Of a deep stack, this many of the innermost frames are shown,
const INNER_FRAMES: usize = 3;
/// and the function that the user called, and this many frames from the user's on.
const OWN_FRAMES: usize = 8;
/// A longer name does not push the other frames' places aside.
const WIDEST_COLUMN: usize = 32;

/// The functions between libc's decision to abort and the signal, without leading underscores and aliases' prefixes.
const ABORTING: &[&str] = &[
    "pthread_kill",
    "pthread_kill_internal",
    "pthread_kill_implementation",
    "raise",
    "gsignal",
    "abort",
    "libc_message",
    "libc_message_impl",
    "libc_message_wrapper",
    "libc_fatal",
    "malloc_printerr",
    "malloc_printerr_tail",
    "malloc_assert",
    "assert_fail_base",
    "fortify_fail",
    "restore_sigs",
];

pub(super) fn show(page: &mut Page, story: &Story) {
    let (recording, crash) = (page.recording, &story.crash);
    let stack = recording.stack(crash.stack);
    let title = titles::crash(recording, crash);
    page.section([&stack]);
    page.heading(Tone::Bad, "crash", &format!("{title} at {}", names::moment(recording, crash.event, crash.thread)));
    page.point_at(stack.lead(), Tone::Bad, None);
    variables::show(page, (crash.event, crash.thread, crash.stack));
    if let Some(evidence) = explain::evidence(recording, story) {
        page.note(page.palette.paint(Tone::Strong, evidence));
    }
    if let Some(library) = bystander(recording, story, &stack) {
        page.note(format_args!("{library} only ran into the damage: it made no bad write"));
    }
    frames(page, &stack, if crash.signal == SIGABRT { aborting(&stack) } else { 0 });
}

/// The library function in which the program died of somebody else's write.
fn bystander(recording: &Recording, story: &Story, stack: &Stack) -> Option<String> {
    let called = stack.frames.get(stack.user?.checked_sub(1)?)?;
    let is_allocator =
        story.crash.inside.is_some_and(|(routine, _)| names::is_called_directly(recording, stack, routine));
    let is_damage = story.is_certain && story.cause.as_ref().is_some_and(|cause| cause.hit.is_some());
    let mut finder = recording.finder(|frame| (frame.function, frame.module) == (called.function, called.module));
    let others = recording.findings().iter().filter(|finding| !finding.kind.is_read());
    let is_guilty = || others.into_iter().any(|finding| finder.has_ranked_frame(finding.stack));
    names::library_call(stack).filter(|_| is_damage && !called.inlined && !is_allocator && !is_guilty())
}

/// How many of the innermost frames only carry out the abort.
fn aborting(stack: &Stack) -> usize {
    let is_named = |frame: &StackFrame| {
        let name = frame.function.unwrap_or_default().trim_start_matches("__GI_").trim_start_matches('_');
        // The compiler's copies end in `.cold` and the like, and versioned symbols in `@GLIBC_2.34`.
        name.split(['.', '@']).next().is_some_and(|name| ABORTING.contains(&name))
    };
    let frames = &stack.frames[..stack.user.unwrap_or(stack.frames.len())];
    let Some(last_named) = frames.iter().rposition(is_named) else { return 0 };
    // A stripped libc has no names for its inner functions. The outermost is what the program called, and stays.
    let is_inner = |pair: &&[StackFrame]| {
        pair[0].function.is_none() && pair.iter().all(|frame| frame.module == frames[last_named].module)
    };
    last_named + 1 + frames[last_named + 1..].windows(2).take_while(is_inner).count()
}

fn frames(page: &mut Page, stack: &Stack, folded: usize) {
    let (frames, palette) = (up_to_main(stack), page.palette);
    let called_by_user = stack.user.map_or(folded, |user| user.saturating_sub(1).max(folded));
    let is_whole = page.has_whole_stacks;
    let is_listed = |index: usize| {
        (is_whole && index >= folded)
            || (folded..folded + INNER_FRAMES).contains(&index)
            || (called_by_user..=called_by_user + OWN_FRAMES).contains(&index)
    };
    // A line that stands for one frame saves nothing.
    let is_shown = |index: usize| is_listed(index) || (index > folded && is_listed(index - 1) && is_listed(index + 1));
    let name = |frame: &StackFrame| names::function(frame).unwrap_or_else(|| "?".to_owned());
    let shown: Vec<_> = frames.iter().enumerate().filter(|(index, _)| is_shown(*index)).collect();
    let widths = shown.iter().map(|(_, frame)| name(frame).width());
    let column = widths.filter(|width| *width <= WIDEST_COLUMN).max().unwrap_or(0);
    let skip = |page: &mut Page, count: usize, what: &str| {
        if count > 0 {
            page.row(palette.paint(Tone::Faint, format_args!("... {}{what}", counted(count as u64, "frame"))));
        }
    };

    page.note("stack, innermost first:");
    skip(page, folded, " of libc's abort");
    let mut next = folded;
    for (index, frame) in shown {
        skip(page, index - next, "");
        next = index + 1;
        let name = name(frame);
        let padding = " ".repeat(column.saturating_sub(name.width()));
        let inlined = if frame.inlined { " (inlined)" } else { "" };
        let row = format!("{name}{padding}  {}{inlined}", names::place(page.recording, frame));
        page.row(if stack.user == Some(index) { palette.paint(Tone::Strong, row) } else { row });
    }
    skip(page, frames.len().saturating_sub(next), "");
    if stack.truncated && frames.len() == stack.frames.len() {
        page.row(palette.paint(Tone::Faint, "... the callers are unknown"));
    }
}
