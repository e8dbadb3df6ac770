//! One crash with all that is said of it: the chain, the cause, the crash itself, and the leads.

use hunt_replayer::{Bug, Lead, Reason, StepKind, Story};
use unicode_width::UnicodeWidthStr;

use super::page::Page;
use super::palette::Tone;
use super::{crash, finding};
use crate::words::{self, explain, names};

/// A longer place does not push the other steps' sentences aside.
const WIDEST_COLUMN: usize = 40;

/// `bug` is that of the story's cause, unless an earlier story has shown it.
pub(super) fn show(page: &mut Page, story: &Story, bug: Option<&Bug>) {
    chain(page, story);
    let stale = story.stale_lead();
    stale.into_iter().for_each(|it| lead(page, it));
    if let Some(bug) = bug {
        finding::show(page, bug, Some(story));
    }
    crash::show(page, story);
    story.leads.iter().skip(stale.iter().len()).for_each(|it| lead(page, it));
}

/// It is left out where the finding and its block's life say as much.
fn chain(page: &mut Page, story: &Story) {
    let (recording, palette) = (page.recording, page.palette);
    let count = |test: fn(&StepKind) -> bool| story.chain.iter().filter(|step| test(&step.kind)).count();
    let is_winding = count(|it| matches!(it, StepKind::Reused { .. } | StepKind::StaleUse { .. })) > 0
        || count(|it| matches!(it, StepKind::Finding { .. })) > 1;
    if !is_winding {
        return;
    }
    let place = |step| recording.stack_of_step(step).lead().map(|it| names::place_and_function(recording, it));
    let places = Vec::from_iter(story.chain.iter().map(|step| place(step).unwrap_or_default()));
    let column = places.iter().map(|it| it.width()).filter(|width| *width <= WIDEST_COLUMN).max().unwrap_or(0);
    page.line("");
    for (number, (step, place)) in (1..).zip(story.chain.iter().zip(places).rev()) {
        let padding = " ".repeat(column.saturating_sub(place.width()));
        let number = palette.paint(Tone::Margin, format_args!("{number:>2}"));
        page.line(format_args!("{number}  {place}{padding}  {}", words::step(recording, story, step)));
    }
}

pub(super) fn lead(page: &mut Page, lead: &Lead) {
    let recording = page.recording;
    let stack = recording.stack_of_lead(lead);
    page.section([&stack]);
    page.heading(Tone::Caution, "lead", &explain::lead(recording, lead));
    page.point_at(stack.lead(), Tone::Caution, None);
    finding::callers(page, &stack, 2);
    page.note(format_args!("at {}", names::moment(recording, lead.event, lead.thread)));
    match lead.reason {
        Reason::Stale { block, kept, .. } => finding::life(page, &block, kept, &stack),
        Reason::Uninitialised { block, .. } => finding::life(page, &block, None, &stack),
        _ => {}
    }
}
