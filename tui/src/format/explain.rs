//! The story of a run, as steps that can be jumped to.

use hunt_replayer::{Address, EventId, Finding, Recording, StackId, Target};
use hunt_report::words;

/// Each needs a look at the history, so only the cause and the first few findings have their damage listed.
const MOST_WITH_DAMAGE: usize = 3;
const MOST_HITS: usize = 6;
/// More would bury the rest of the story.
const MOST_LEAKS: usize = 50;

pub struct Step {
    /// Escaped.
    pub text: String,
    pub event: EventId,
    pub address: Option<Address>,
}

fn step(recording: &Recording, what: String, stack: StackId, event: EventId, address: Option<Address>) -> Step {
    let place = recording.stack(stack).lead().map(|frame| words::place_and_function(recording, frame));
    Step { text: place.map_or(what.clone(), |place| format!("{what}, at {place}")), event, address }
}

/// The findings with their blocks and damage, the leads, the crash and the leaks, in the order in which they happened.
pub fn steps(recording: &Recording) -> Vec<Step> {
    let mut steps = Vec::new();
    let cause = recording.cause();
    // Of reads, and of the other findings.
    let (mut reads, mut others) = (0, 0);
    for (index, finding) in recording.findings().iter().enumerate() {
        let is_cause = cause.is_some_and(|cause| cause.finding == index);
        steps.extend(of_finding(recording, finding, is_cause));
        let count = if finding.kind.is_read() { &mut reads } else { &mut others };
        *count += 1;
        if is_cause || *count <= MOST_WITH_DAMAGE {
            steps.extend(recording.sight(finding).map(|sight| Step {
                text: format!("  sees {}", words::sight(recording, finding, &sight)),
                event: sight.event,
                address: Some(sight.span.start),
            }));
            let hits = recording.damage(finding).hits.into_iter().filter(|hit| hit.target != Target::Padding);
            steps.extend(hits.take(MOST_HITS).map(|hit| Step {
                text: format!("  hits {}", words::hit(recording, finding, &hit)),
                event: hit.event,
                address: Some(hit.span.start),
            }));
        }
    }
    for lead in recording.leads() {
        steps.push(step(
            recording,
            format!("lead: {}", words::lead(recording, lead)),
            lead.stack,
            lead.event,
            lead.address(),
        ));
    }
    if let Some(crash) = recording.crash() {
        let (what, focus) = (format!("crash: {}", words::crash_title(recording, crash)), recording.opening().focus);
        steps.push(step(recording, what, crash.stack, crash.event, focus));
        steps.extend(cause.map(|cause| Step {
            text: format!("  {}", words::evidence(recording, cause)),
            event: crash.event,
            address: focus,
        }));
    }
    steps.extend(of_leaks(recording));
    steps.sort_by_key(|step| step.event);
    steps.dedup_by(|later, first| later.event == first.event && later.text == first.text);
    steps
}

fn of_finding(recording: &Recording, finding: &Finding, is_cause: bool) -> Vec<Step> {
    let what = format!(
        "{}{}: {}",
        finding.kind.name(),
        if is_cause { ", the cause" } else { "" },
        words::finding_title(recording, finding)
    );
    let address = if finding.kind.is_free() { finding.access.start } else { finding.illegal.start };
    let mut steps = vec![step(recording, what, finding.stack, finding.event, Some(address))];
    let Some(block) = finding.block else { return steps };
    for (verb, call) in [("allocates", Some(block.allocated)), ("frees", block.freed)] {
        let Some(call) = call else { continue };
        let (routine, size) = (words::routine(recording, Some(call.routine)), block.span.len());
        let what = format!("{routine} {verb} block {} ({})", block.id, words::counted(size, "byte"));
        steps.push(step(recording, what, call.stack, call.event, Some(block.span.start)));
    }
    steps
}

/// The screen must open at once, so the losses of a long trace are searched for only on request.
fn of_leaks(recording: &Recording) -> Vec<Step> {
    let losses = recording.quick_losses();
    let mut steps = Vec::new();
    for (index, leak) in recording.leaks().iter().enumerate().take(MOST_LEAKS) {
        let last = losses.get(index).and_then(|loss| loss.last_pointer()).filter(|_| leak.is_direct());
        let block = last.map_or(leak.sample, |last| last.block);
        let what = format!("leak: {}, such as block {}", words::leak_title(leak), block.id);
        steps.push(step(recording, what, leak.stack, block.allocated.event, Some(block.span.start)));
        steps.extend(last.map(|last| {
            let what = format!("lost: {}", words::last_pointer(leak, last));
            step(recording, what, last.stack, last.event, Some(last.address))
        }));
    }
    steps
}
