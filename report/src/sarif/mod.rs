//! The report as SARIF 2.1.0, which code-scanning services read.
//!
//! It is made to be uploaded, so it says what happened and where, and nothing that the program computed. Words,
//! addresses, sizes, offsets and counts can all be its data, and so can its arguments, its last message and the detail of a
//! gap. Text from the other reports is therefore not used here unless it is known to have none of those.

mod alerts;
mod leaks;
mod line_hash;
mod location;
mod rules;

use std::io::{self, Write};

use hunt_replayer::Recording;
use serde_json::{Value, json};

use self::alerts::Alert;
use self::line_hash::LineHashes;
use self::location::{ROOT, location, primary, root_uri};
use crate::words::escape::{SafeJson, printable};

/// GitHub refuses a run with more results than this,
const MOST_RESULTS: usize = 25_000;
/// and a file that is large, as deep recursion would make it.
const MOST_FRAMES: usize = 100;

/// Writes one run, with a result for each bug, each leaking line and each place of a crash that no finding explains.
///
/// Suppressed findings are left out: GitHub ignores SARIF's `suppressions`, and would open an alert for each.
pub fn write_sarif(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    let (mut bugs, mut hashes, mut notes) = (recording.bugs(), LineHashes::default(), Vec::new());
    let crashes = Vec::from_iter(alerts::crashes(recording).take(MOST_RESULTS / 2));
    if bugs.len() + crashes.len() > MOST_RESULTS {
        notes.push(notification("warning", "There are more faulty lines than results; `hunt report` has them all."));
        bugs.sort_by_key(|bug| (bug.stories.is_empty(), recording.findings()[bug.shown].kind.is_read()));
        bugs.truncate(MOST_RESULTS - crashes.len());
    }
    let mut results = Vec::new();
    for bug in bugs {
        let mut result = result(recording, &alerts::bug(recording, &bug), &mut hashes);
        let is_certain = bug.stories.iter().any(|story| recording.stories()[*story].is_certain);
        result["properties"] = json!({"causedCrash": !bug.stories.is_empty(), "certain": is_certain});
        results.push(result);
    }
    results.extend(crashes.iter().map(|it| result(recording, it, &mut hashes)));
    let mut leaks = leaks::alerts(recording);
    for leak in leaks.by_ref().take(MOST_RESULTS - results.len()) {
        results.push(result(recording, &leak, &mut hashes));
    }
    if leaks.next().is_some() {
        notes.push(notification("warning", "There are more leaks than results; `hunt report` has them all."));
    }
    let flaws = recording.flaws();
    notes.splice(..0, notifications(recording, !flaws.is_empty()));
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

fn result(recording: &Recording, alert: &Alert, hashes: &mut LineHashes) -> Value {
    let (stack, frame) = (&alert.stack, primary(recording, &alert.stack));
    let told = |frame, text: &str| {
        let mut location = location(recording, &frame);
        location["message"] = message(text);
        location
    };
    let mut text = escaped(&alert.text);
    let (mut related, mut steps) = (Vec::new(), Vec::new());
    for (id, (sentence, stack)) in alert.related.iter().chain(&alert.later).enumerate() {
        let mut location = told(primary(recording, stack), sentence);
        steps.push(location.clone());
        location["id"] = id.into();
        related.push(location);
        // GitHub shows a related location only where the message links to it.
        text += &format!(" [{}]({id})", escaped(sentence));
    }
    let later = steps.split_off(alert.related.len());
    // It shows no stacks either, so the flow goes down the calls to the faulty line.
    let callers = stack.frames.iter().skip(stack.user.unwrap_or(0) + 1).take(MOST_FRAMES);
    let callers = callers.filter(|caller| caller.file().is_some() && !recording.is_foreign(caller));
    steps.extend(Vec::from_iter(callers).into_iter().rev().map(|caller| told(*caller, "This call led there.")));
    steps.push(told(frame, &alert.text));
    steps.extend(later);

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
