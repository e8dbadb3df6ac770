//! After a crash that no finding explains: the leads, and what to try next.

use std::collections::HashSet;

use hunt_replayer::{Crash, Lead, Reason, Recording};

use super::finding;
use super::page::Page;
use super::palette::Tone;
use crate::words::signal::SIGABRT;
use crate::words::{explain, names};

const MOST_FAILURES: usize = 5;

pub(super) fn leads(page: &mut Page) {
    let recording = page.recording;
    for lead in recording.leads() {
        let stack = recording.stack(lead.stack);
        page.section([&stack]);
        page.heading(Tone::Caution, "lead", &explain::lead(recording, lead));
        page.point_at(stack.lead(), Tone::Caution, None);
        finding::callers(page, &stack, 2);
        page.note(format_args!("at {}", names::moment(recording, lead.event, lead.thread)));
    }
}

/// The first failed allocation of each call stack, but for those that are leads.
pub(super) fn failures(recording: &Recording) -> Vec<String> {
    let mut seen: HashSet<_> = recording.leads().iter().map(|lead| lead.stack).collect();
    let describe = |it: Lead| {
        let Reason::FailedAllocation { routine, size, error } = it.reason else { return None };
        let place = names::place_and_function(recording, recording.stack(it.stack).lead()?);
        Some(format!("{} at {place}", explain::failure(recording, routine, size, error)))
    };
    recording.failed_allocations().filter(|it| seen.insert(it.stack)).take(MOST_FAILURES).filter_map(describe).collect()
}

pub(super) fn next_steps(page: &mut Page, crash: &Crash) {
    let recording = page.recording;
    let is_about_memory = |lead: &Lead| matches!(lead.reason, Reason::FailedAllocation { .. } | Reason::Growth { .. });
    let is_failed_allocation = recording.leads().first().is_some_and(is_about_memory);
    let is_open = recording.cause().is_none() || !recording.leads().is_empty();
    // A failed assertion is the program's own verdict, and says more than another recording would.
    let is_deliberate = crash.signal == SIGABRT && crash.inside.is_none();
    let (run, checks) = (&recording.tables().run, recording.tables().checks);
    if !is_open || is_failed_allocation || is_deliberate || (run.guard && run.all_writes && checks.reads) {
        return;
    }
    page.section([]);
    page.heading(Tone::Note, "next", "record it again with one of these");
    if !checks.reads {
        page.note("(the default) checks reads too, which this recording did not");
    }
    if !run.guard {
        page.note("--guard       finds accesses that land inside another live block; it changes the heap's layout");
    }
    if !run.all_writes {
        page.note("--all-writes  also keeps writes to stacks, globals and a runtime's own heap, for more leads");
    }
}
