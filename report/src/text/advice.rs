//! What to try next where a crash's cause is not proven, and the allocations that failed.

use std::collections::HashSet;

use hunt_replayer::{Lead, Reason, Recording, Story};

use super::page::Page;
use super::palette::Tone;
use crate::words::signal::SIGABRT;
use crate::words::{explain, names, story};

const MOST_FAILURES: usize = 5;

/// The first failed allocation of each call stack, but for those that are leads.
pub(super) fn failures(recording: &Recording) -> Vec<String> {
    let mut seen: HashSet<_> = recording.leads().iter().map(|lead| lead.stack).collect();
    let describe = |it: Lead| {
        let Reason::FailedAllocation { routine, size, error } = it.reason else { return None };
        let place = names::place_and_function(recording, recording.brief_stack(it.stack).lead()?);
        Some(format!("{} at {place}", explain::failure(recording, routine, size, error)))
    };
    recording.failed_allocations().filter(|it| seen.insert(it.stack)).take(MOST_FAILURES).filter_map(describe).collect()
}

/// The one command that is likeliest to settle the story, with what it does.
pub(super) fn settling(recording: &Recording, story: &Story) -> Option<(String, &'static str)> {
    let is_own_fault = |lead: &Lead| !matches!(lead.reason, Reason::Stored { .. } | Reason::Stale { .. });
    let is_open = !story.is_certain || !story.leads.is_empty();
    let has_guess = story.cause.is_some() || story.stale_lead().is_some();
    let is_of_object = story.crash.message.as_ref().is_some_and(|it| it.starts_with(b"pure virtual"));
    // A failed assertion is the program's own verdict, and says more than another recording would.
    let is_deliberate = story.crash.signal == SIGABRT && story.crash.inside.is_none() && !has_guess && !is_of_object;
    if !is_open || story.is_stack_overflow || story.leads.first().is_some_and(is_own_fault) {
        return None;
    }
    let (run, checks) = (&recording.tables().run, recording.tables().checks);
    let (before, options, why) = match () {
        _ if !has_guess && story::is_python(recording, story) => {
            ("PYTHONMALLOC=malloc ", "", "unless that is set, Python keeps small objects where hunt cannot check them")
        }
        _ if is_deliberate => return None,
        _ if !checks.reads => ("", "", "it checks reads too, which this recording did not"),
        _ if !run.guard => {
            ("", "--guard ", "it finds accesses that land inside another live block, and changes the heap's layout")
        }
        _ if !run.all_writes => {
            ("", "--guard --all-writes ", "it also keeps writes to stacks, globals and a runtime's own heap")
        }
        _ => return None,
    };
    Some((story::command(recording, before, options), why))
}

pub(super) fn next_step(page: &mut Page, story: &Story) {
    let Some((command, why)) = settling(page.recording, story) else { return };
    page.section([]);
    page.heading(Tone::Note, "next", &command);
    page.note(why);
    if story.cause.is_none() && story.leads.is_empty() && !page.recording.tables().run.all_writes {
        page.note("add --all-writes where the value may come from a stack, a global or a runtime's own heap");
    }
}
