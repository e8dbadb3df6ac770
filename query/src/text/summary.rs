//! The sentences that open both the report and the verdict.

use hunt_replayer::{Crash, Ending, Finding, NO_ALLOCATOR, Recording};

use super::names;
use super::words::{counted, one_of, shortened};
use crate::escape::printable;
use crate::signal::{self, SIGABRT};

/// An assertion's message quotes code, and can be of any length.
const LONGEST_MESSAGE: usize = 400;

/// How the run ended.
pub fn ending(recording: &Recording) -> String {
    let first = recording.first_process();
    let program = names::program(recording, first);
    let own_end = match first.and_then(|process| process.ended) {
        Some((_, Ending::Exited(code))) => format!("{program} exited with status {code}."),
        Some((_, Ending::Killed(number))) => format!("{program} was killed by {}.", signal::name(number)),
        None => format!("The trace does not say how {program} ended."),
    };
    let Some(crash) = recording.crash() else { return own_end };
    let process = recording.process_of(crash.thread);
    match process.filter(|process| process.parent.is_some()) {
        Some(child) => {
            format!(
                "{own_end} Its descendant {} (pid {}) {}",
                names::program(recording, process),
                child.pid,
                death(crash)
            )
        }
        None => format!("{program} {}", death(crash)),
    }
}

fn death(crash: &Crash) -> String {
    let verb = match crash.signal {
        SIGABRT => "aborted".to_owned(),
        number => format!("crashed with {}", signal::name(number)),
    };
    match (&crash.message, crash.address) {
        (Some(message), _) => format!("{verb}: \"{}\"", shortened(printable(message.trim_ascii()), LONGEST_MESSAGE)),
        (None, Some(address)) => format!("{verb} on address {address}."),
        (None, None) => format!("{verb}."),
    }
}

/// What hunt found. Where it found nothing, this says how far it looked.
pub fn outcome(recording: &Recording, is_complete: bool) -> String {
    let findings = recording.findings();
    let what = |finding: &Finding| format!("{}{}", one_of(finding.kind), at(recording, finding));
    let count = counted(findings.len() as u64, "finding");
    match (recording.cause().and_then(|cause| findings.get(cause.finding)), findings) {
        (Some(cause), [_]) => format!("The cause is {}.", what(cause)),
        (Some(cause), _) => format!("{count}; the cause is {}.", what(cause)),
        (None, [only]) => format!("{count}: {}.", what(only)),
        (None, [first, ..]) => format!("{count}; the first is {}.", what(first)),
        (None, []) => nothing_found(recording, is_complete).to_owned(),
    }
}

fn nothing_found(recording: &Recording, is_complete: bool) -> &'static str {
    let gaps = recording.gaps();
    match (gaps.iter().any(|gap| gap.kind == NO_ALLOCATOR), recording.totals().allocations) {
        (true, 0) => "No allocator was found, so nothing was checked.",
        (true, _) => "No findings, but nothing was checked where no allocator was found.",
        _ if !is_complete => "No findings in what is left of the trace.",
        _ if !gaps.is_empty() => "No findings in what hunt could see.",
        _ => "No findings: hunt saw no bad write or free.",
    }
}

/// ` at file:line in function`, or nothing where the stack is unknown.
pub(super) fn at(recording: &Recording, finding: &Finding) -> String {
    let stack = recording.stack(finding.stack);
    stack.lead().map(|frame| format!(" at {}", names::place_and_function(recording, frame))).unwrap_or_default()
}
