//! The report as SARIF 2.1.0, which code-scanning services read.
//!
//! It is made to be uploaded, so it says what happened and where, and nothing that the program computed. Words,
//! addresses, sizes, offsets and counts can all be its data, and so can its arguments, its last message and the detail of a
//! gap. Text from the other reports is therefore not used here unless it is known to have none of those.

mod leaks;
mod line_hash;
mod location;
mod rules;

use std::collections::HashMap;
use std::io::{self, Write};

use hunt_replayer::{Crash, Finding, FindingKind, Reason, Recording, StackId, Suppressions};
use serde_json::{Value, json};

use self::line_hash::LineHashes;
use self::location::{ROOT, location, primary, root_uri, stack_of};
use crate::words::escape::{SafeJson, printable};
use crate::words::{self, explain, signal};

/// GitHub refuses a run with more results than this,
const MOST_RESULTS: usize = 25_000;
/// and a file that is large, as deep recursion would make it.
const MOST_FRAMES: usize = 100;

/// What one result is made from.
struct Alert {
    rule: &'static str,
    /// Sentences, not yet escaped.
    text: String,
    stack: StackId,
    /// The steps that led up to it, oldest first.
    related: Vec<(String, StackId)>,
    /// Tells it from the results of other functions.
    identity: String,
}

/// Findings of one kind at one line, which a service would take for one alert.
struct Group<'a> {
    shown: &'a Finding,
    is_cause: bool,
}

/// Writes one run, with a result for each faulty or leaking line and one for a crash that no finding explains.
///
/// Suppressed findings are left out: GitHub ignores SARIF's `suppressions`, and would open an alert for each.
pub fn write_sarif(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    let (mut groups, mut hashes) = (groups(recording), LineHashes::default());
    let unexplained = recording.crash().filter(|_| recording.cause().is_none());
    let (room, flaws) = (MOST_RESULTS - usize::from(unexplained.is_some()), recording.flaws());
    let mut notes = notifications(recording, !flaws.is_empty());
    if groups.len() > room {
        notes.push(notification("warning", "There are more faulty lines than results; `hunt report` has them all."));
        groups.sort_by_key(|group| (!group.is_cause, group.shown.kind.is_read()));
        groups.truncate(room);
    }
    let mut results = Vec::new();
    for group in groups {
        let mut result = result(recording, &finding(recording, &group), &mut hashes);
        result["properties"] = json!({"causedCrash": group.is_cause});
        results.push(result);
    }
    results.extend(unexplained.map(|it| result(recording, &crash(recording, it), &mut hashes)));
    let mut leaks = leaks::alerts(recording);
    for leak in leaks.by_ref().take(MOST_RESULTS - results.len()) {
        results.push(result(recording, &leak, &mut hashes));
    }
    if leaks.next().is_some() {
        notes.push(notification("warning", "There are more leaks than results; `hunt report` has them all."));
    }
    let log = json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": "hunt", "version": env!("CARGO_PKG_VERSION"), "rules": rules::all()}},
            "invocations": [{"executionSuccessful": flaws.is_empty(), "toolExecutionNotifications": notes}],
            "originalUriBaseIds": {ROOT: {"uri": root_uri(recording)}},
            "columnKind": "utf16CodeUnits",
            "results": results,
            "properties": {
                "suppressed": recording.suppressed().len(),
                "suppressedLeaks": recording.suppressed_leaks(),
                "readsChecked": recording.tables().checks.reads,
                "leaksChecked": recording.tables().checks.leaks,
            },
        }],
    });
    serde_json::to_writer_pretty(SafeJson(out), &log)?;
    writeln!(out)
}

fn notifications(recording: &Recording, has_flaws: bool) -> Vec<Value> {
    let kinds = std::collections::BTreeSet::from_iter(recording.gaps().into_iter().map(|gap| printable(&gap.kind)));
    let gaps = kinds.iter().map(|kind| format!("{kind}: hunt could not see all of the run; `hunt report` says what."));
    let flaw = has_flaws.then_some("The trace is incomplete, so results may be missing; `hunt report` says why.");
    gaps.map(|text| notification("warning", &text)).chain(flaw.map(|text| notification("error", text))).collect()
}

fn notification(level: &str, text: &str) -> Value {
    json!({"level": level, "message": message(text)})
}

fn message(text: &str) -> Value {
    json!({"text": escaped(text)})
}

/// Brackets would be read as a link, as in `new[]`, and braces as a placeholder.
fn escaped(text: &str) -> String {
    text.replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")
}

/// A group is shown by its first finding, or by the one that caused the crash.
fn groups(recording: &Recording) -> Vec<Group<'_>> {
    let cause = recording.cause();
    let (mut groups, mut numbers) = (Vec::<Group>::new(), HashMap::new());
    for (index, finding) in recording.findings().iter().enumerate() {
        if cause.is_some_and(|cause| cause.consequence == Some(index)) {
            continue;
        }
        let frame = primary(recording, &stack_of(recording, finding.stack));
        let line = frame.file().zip(frame.line);
        let code = line.is_none().then(|| (frame.module_path(), frame.offset));
        let number = *numbers.entry((finding.kind, line, code)).or_insert(groups.len());
        if number == groups.len() {
            groups.push(Group { shown: finding, is_cause: false });
        }
        let group = &mut groups[number];
        if cause.is_some_and(|cause| cause.finding == index) {
            (group.shown, group.is_cause) = (finding, true);
        }
    }
    groups
}

fn finding(recording: &Recording, &Group { shown, is_cause }: &Group) -> Alert {
    let routine = |id| words::routine(recording, id);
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
    if let Some(cause) = recording.cause().filter(|_| is_cause) {
        let likely = if cause.evidence.is_circumstantial() { "is the likely cause of" } else { "caused" };
        text += &format!(" It {likely} the crash: {}.", explain::evidence_without_values(recording, cause));
    }
    let calls = shown.block.into_iter().flat_map(|it| [("allocated", Some(it.allocated)), ("freed", it.freed)]);
    let related = calls.filter_map(|(verb, call)| Some((format!("The block was {verb} here."), call?.stack)));
    let identity = Suppressions::rule_for(shown, &stack_of(recording, shown.stack));
    Alert { rule: shown.kind.name(), text, stack: shown.stack, related: related.collect(), identity }
}

fn crash(recording: &Recording, crash: &Crash) -> Alert {
    let routine = |id| words::routine(recording, Some(id));
    let inside = crash.inside.map(|(id, _)| format!(" inside {}", routine(id))).unwrap_or_default();
    let text =
        format!("crash: The program died of {}{inside}, and no finding explains it.", signal::name(crash.signal));
    let leads = recording.leads().iter().map(|lead| {
        let why = match lead.reason {
            Reason::FailedAllocation { routine: id, .. } => {
                format!("{} failed, and the program then used a null pointer", routine(id))
            }
            Reason::Growth { .. } => "the blocks from here had piled up when memory ran out".to_owned(),
            Reason::Stored { .. } => "this stored the value that the program died on".to_owned(),
            _ => "this may have led to the crash".to_owned(),
        };
        (format!("Lead: {why}."), lead.stack)
    });
    let function = primary(recording, &stack_of(recording, crash.stack)).function.unwrap_or_default();
    let identity = format!("{} {function}", rules::CRASH);
    Alert { rule: rules::CRASH, text, stack: crash.stack, related: leads.collect(), identity }
}

fn result(recording: &Recording, alert: &Alert, hashes: &mut LineHashes) -> Value {
    let stack = stack_of(recording, alert.stack);
    let frame = primary(recording, &stack);
    let told = |frame, text: &str| {
        let mut location = location(recording, &frame);
        location["message"] = message(text);
        location
    };
    let mut text = escaped(&alert.text);
    let (mut related, mut steps) = (Vec::new(), Vec::new());
    for (id, (sentence, stack)) in alert.related.iter().enumerate() {
        let mut location = told(primary(recording, &stack_of(recording, *stack)), sentence);
        steps.push(location.clone());
        location["id"] = id.into();
        related.push(location);
        // GitHub shows a related location only where the message links to it.
        text += &format!(" [{}]({id})", escaped(sentence));
    }
    // It shows no stacks either, so the flow goes down the calls to the faulty line.
    let callers = stack.frames.iter().skip(stack.user.unwrap_or(0) + 1).take(MOST_FRAMES);
    let callers = callers.filter(|caller| caller.file().is_some() && !recording.is_foreign(caller));
    steps.extend(Vec::from_iter(callers).into_iter().rev().map(|caller| told(*caller, "This call led there.")));
    steps.push(told(frame, &alert.text));

    let wrap = |location| json!({"location": location});
    let frames = stack.frames.iter().take(MOST_FRAMES).map(|frame| wrap(location(recording, frame)));
    // It stays the same when lines are added above, and tells the lines of one function apart.
    let line = crc32fast::hash(frame.source_line().unwrap_or_default().trim_ascii());
    let fingerprint = format!("{} {line:08x}", alert.identity);
    let line_hash = hashes.of(&frame).unwrap_or_else(|| format!("{:x}:1", crc32fast::hash(fingerprint.as_bytes())));
    json!({
        "ruleId": alert.rule,
        "level": rules::level(alert.rule),
        "message": {"text": text},
        "locations": [location(recording, &frame)],
        "relatedLocations": related,
        "codeFlows": [{"threadFlows": [{"locations": Vec::from_iter(steps.into_iter().map(wrap))}]}],
        "stacks": [{"frames": Vec::from_iter(frames)}],
        "partialFingerprints": {"primaryLocationLineHash": line_hash, "hunt/v1": fingerprint},
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_neither_a_link_nor_a_placeholder() {
        assert_eq!(super::escaped("new[] in {lambda#1}"), r"new\[\] in {{lambda#1}}");
    }
}
