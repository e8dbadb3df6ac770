//! The leaks: how much, from which line, and which line lost them.

use hunt_replayer::{Leak, Loss, Stack};

use super::finding::{callers, wrappers};
use super::page::Page;
use super::palette::Tone;
use crate::words::{leaks, names};

/// Further leaks get a line each,
const MOST_IN_FULL: usize = 3;
/// up to this many.
const MOST_LISTED: usize = 10;
const MOST_CALLERS: usize = 3;

pub(super) fn show(page: &mut Page) {
    let recording = page.recording;
    let mut all = recording.leaks().iter().zip(recording.losses());
    all.by_ref().take(MOST_IN_FULL).for_each(|(leak, loss)| in_full(page, leak, loss));
    if all.len() == 0 {
        return;
    }
    page.section([]);
    page.heading(Tone::Caution, "more leaks", "directly lost ones first, and then by size");
    let place = |stack: Stack| stack.lead().map(|frame| names::place_and_function(recording, frame));
    for (leak, loss) in all.by_ref().take(MOST_LISTED) {
        let from = place(recording.allocation_stack(leak.stack)).map(|it| format!(", from {it}")).unwrap_or_default();
        let lost = loss
            .last_pointer()
            .and_then(|last| place(recording.stack(last.stack).beyond_allocator()))
            .map(|it| format!("; lost at {it}"));
        page.note(format_args!("{}{from}{}", leaks::title(recording, leak), lost.unwrap_or_default()));
    }
    if all.len() > 0 {
        page.note(format_args!("and {} more, which `--format json` lists", all.len()));
    }
}

fn in_full(page: &mut Page, leak: &Leak, loss: &Loss) {
    let recording = page.recording;
    let (allocated, lost) = (
        recording.allocation_stack(leak.stack),
        loss.last_pointer().map(|it| (it, recording.stack(it.stack).beyond_allocator())),
    );
    page.section(lost.iter().map(|it| &it.1).chain([&allocated]));
    page.heading(Tone::Caution, "leak", &leaks::title(recording, leak));
    page.point_at(allocated.lead(), Tone::Caution, None);
    wrappers(page, leak.stack, &allocated);
    callers(page, &allocated, MOST_CALLERS);
    let block = lost.as_ref().filter(|_| leak.is_direct()).map_or(leak.sample, |it| it.0.block);
    let call = block.allocated;
    let (routine, moment) =
        (names::routine(recording, Some(call.routine)), names::moment(recording, call.event, call.thread));
    page.note(format_args!("{routine} gave out block {} at {moment}", block.id));
    let Some((last, stack)) = lost else { return page.subheading("lost", leaks::no_last_pointer(recording, loss)) };
    page.subheading("lost", &format!("event {} {}", last.event, leaks::last_pointer(leak, last)));
    page.point_at(stack.lead(), Tone::Note, None);
    callers(page, &stack, 1);
}
