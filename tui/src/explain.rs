//! The story of a run, as steps that can be jumped to.

use hunt_query::wording;
use hunt_replayer::{Address, EventId, Recording, StackId};

pub struct Step {
    /// Escaped.
    pub text: String,
    pub event: EventId,
    pub address: Option<Address>,
}

/// The findings, their blocks' allocations and frees, and the crash, in the order in which they happened.
pub fn steps(recording: &Recording) -> Vec<Step> {
    let step = |what: String, stack: StackId, event, address| {
        let place = recording.stack(stack).lead().map(|frame| wording::place_and_function(recording, frame));
        Step { text: place.map_or(what.clone(), |place| format!("{what}, at {place}")), event, address }
    };
    let mut steps = Vec::new();
    for finding in recording.findings() {
        let what = format!("{}: {}", finding.kind.name(), wording::finding_title(recording, finding));
        let address = if finding.kind.is_free() { finding.access.start } else { finding.illegal.start };
        steps.push(step(what, finding.stack, finding.event, Some(address)));
        let Some(block) = finding.block else { continue };
        for (verb, call) in [("allocates", Some(block.allocated)), ("frees", block.freed)] {
            let Some(call) = call else { continue };
            let (routine, size) = (wording::routine(recording, Some(call.routine)), block.span.len());
            let what = format!("{routine} {verb} block {} ({})", block.id, wording::counted(size, "byte"));
            steps.push(step(what, call.stack, call.event, Some(block.span.start)));
        }
    }
    if let Some(crash) = recording.crash() {
        let what = format!("crash: {}", crate::describe::crash(recording, crash));
        steps.push(step(what, crash.stack, crash.event, recording.opening().focus));
    }
    steps.sort_by_key(|step| step.event);
    steps.dedup_by(|later, first| later.event == first.event && later.text == first.text);
    steps
}
