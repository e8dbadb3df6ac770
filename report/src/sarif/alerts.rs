//! What is said of each bug, and of each crash that no finding explains.

use std::collections::HashSet;

use hunt_replayer::{Bug, FindingKind, Reason, Recording, Stack, Step, StepKind, Story, Suppressions};

use super::location::{primary, shareable};
use super::rules;
use crate::words::escape::printable;
use crate::words::grammar::brief;
use crate::words::{self, explain, signal, story};

/// Of the further lines that used a dead block.
const MOST_LINES: usize = 20;

/// What one result is made from.
pub(super) struct Alert<'a> {
    pub rule: &'static str,
    /// Sentences, not yet escaped.
    pub text: String,
    pub stack: Stack<'a>,
    /// The steps that led up to it, oldest first.
    pub related: Vec<(String, Stack<'a>)>,
    /// Those that followed.
    pub later: Vec<(String, Stack<'a>)>,
    /// Tells it from the results of other functions.
    pub identity: String,
}

fn steps<'a>(recording: &'a Recording, steps: &[Step]) -> Vec<(String, Stack<'a>)> {
    let told = |step| (story::step_without_data(recording, step), shareable(recording.stack_of_step(step)));
    steps.iter().rev().map(told).collect()
}

pub(super) fn bug<'a>(recording: &'a Recording, bug: &Bug) -> Alert<'a> {
    let (shown, routine) = (&recording.findings()[bug.shown], |id| words::routine(recording, id));
    let stack_of = |id| shareable(recording.stack(id));
    let mut text = format!("{}: {}", shown.kind.name(), rules::summary(shown.kind));
    match shown.block {
        Some(block) if shown.kind == FindingKind::MismatchedFree => {
            let (allocator, freer) = (routine(Some(block.allocated.routine)), routine(shown.routine));
            text += &format!(" The block came from {allocator}, and was given to {freer}.");
        }
        _ if shown.kind.is_read() => {
            text.extend(shown.routine.map(|_| format!(" The read was made by {}.", routine(shown.routine))));
        }
        _ if shown.faulted => text += " The access was stopped before it wrote anything.",
        _ => {}
    }
    if let Some(part) = recording.part_of(shown) {
        text += &format!(" It was meant for {}->{}.", brief(&part.owner), printable(part.field()));
    }
    let (mut related, mut later) = (Vec::new(), Vec::new());
    if let Some(story) = bug.stories.first().map(|index| &recording.stories()[*index]) {
        let verb = match story.stale_lead() {
            Some(_) => "probably only follows from a stale pointer, and led to",
            None if story.is_certain => "caused",
            None => "is the likely cause of",
        };
        text.extend(
            explain::evidence_without_values(recording, story).map(|it| format!(" It {verb} the crash: {it}.")),
        );
        let is_it = |step: &Step| step.kind == StepKind::Finding { index: bug.shown, is_suppressed: false };
        let at = story.chain.iter().position(is_it).unwrap_or(0);
        related = steps(recording, story.chain.get(at + 1..).unwrap_or_default());
        // A faulting access is its own crash.
        later = steps(recording, &story.chain[usize::from(story.crash.stack == shown.stack).min(at)..at]);
    } else if let Some(block) = shown.block {
        let allocated = shareable(recording.allocation_stack(block.allocated.stack));
        let kept = recording.kept(shown).map(|it| ("The pointer that outlasted the block was stored here.", it.stack));
        let calls = kept.into_iter().chain(block.freed.map(|it| ("The block was freed here.", it.stack)));
        related.push(("The block was allocated here.".to_owned(), allocated));
        related.extend(calls.map(|(sentence, stack)| (sentence.to_owned(), stack_of(stack))));
    }
    let others = bug.other_lines.iter().take(MOST_LINES).map(|index| stack_of(recording.findings()[*index].stack));
    later.extend(others.map(|stack| ("This used the dead block too.".to_owned(), stack)));
    let stack = stack_of(shown.stack);
    let identity = Suppressions::rule_for_function(shown.kind.name(), &stack);
    Alert { rule: shown.kind.name(), text, stack, related, later, identity }
}

/// One for each place.
pub(super) fn crashes(recording: &Recording) -> impl Iterator<Item = Alert<'_>> {
    let mut places = HashSet::new();
    let stories = recording.story_order().into_iter().map(|index| &recording.stories()[index]);
    stories.filter(|story| story.cause.is_none()).map(|story| crash(recording, story)).filter(move |alert| {
        let frame = primary(recording, &alert.stack);
        places.insert((frame.module_path(), frame.file(), frame.line.map(u64::from).or(frame.offset)))
    })
}

fn crash<'a>(recording: &'a Recording, story: &Story) -> Alert<'a> {
    let (crash, routine) = (&story.crash, |id| words::routine(recording, Some(id)));
    let inside = crash.inside.map(|(id, _)| format!(" inside {}", routine(id))).unwrap_or_default();
    let why = match story.stale_lead() {
        Some(_) => "and the likely cause is a stale pointer",
        None if story.suppressed_cause.is_some() && story.is_certain => "and the cause is a suppressed finding",
        None if story.suppressed_cause.is_some() => "and the likely cause is a suppressed finding",
        None if story.is_stack_overflow => "when its thread ran out of stack",
        None => "and no finding explains it",
    };
    let text = format!("crash: The program died of {}{inside}, {why}.", signal::name(crash.signal));
    let leads = story.leads.iter().map(|lead| {
        let why = match lead.reason {
            Reason::FailedAllocation { routine: id, .. } => {
                format!("{} failed, and the program then used a null pointer", routine(id))
            }
            Reason::Growth { .. } => "the blocks from here had piled up when memory ran out".to_owned(),
            Reason::Stored { .. } => "this stored the value that the program died on".to_owned(),
            Reason::Uninitialised { .. } => "this used a word that was never set".to_owned(),
            _ => "this may have led to the crash".to_owned(),
        };
        (format!("Lead: {why}."), shareable(recording.stack_of_lead(lead)))
    });
    let related = if story.stale_lead().is_some() { steps(recording, &story.chain[1..]) } else { leads.collect() };
    let stack = shareable(recording.stack(crash.stack));
    let identity = format!("{} {}", rules::CRASH, primary(recording, &stack).function.unwrap_or_default());
    Alert { rule: rules::CRASH, text, stack, related, later: Vec::new(), identity }
}
