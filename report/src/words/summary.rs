//! The sentences that open both the report and the verdict.

use std::collections::BTreeMap;

use hunt_replayer::{Block, Crash, Ending, Finding, GapKind, Leak, Module, Recording};

use super::escape::printable;
use super::grammar::{counted, grouped, shortened};
use super::signal::{self, SIGABRT};
use super::{names, reads, story, titles};

/// An assertion's message quotes code, and can be of any length.
const LONGEST_MESSAGE: usize = 400;

/// How the run ended.
pub fn ending(recording: &Recording) -> String {
    let first = recording.first_process();
    let program = names::program(recording, first);
    let own_end = match first.and_then(|process| process.ended) {
        Some((_, Ending::Exited(code))) => format!("{program} exited with status {code}."),
        Some((_, Ending::Killed(number))) => format!("{program} was killed by {}.", signal::name(number)),
        None if recording.is_growing() => format!("{program} is still running."),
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
        (Some(message), _) => {
            // libstdc++ takes two lines for an exception.
            let text = printable(message.trim_ascii()).replacen(&printable("\n  what():  "), ", what(): ", 1);
            format!("{verb}: \"{}\"", shortened(text, LONGEST_MESSAGE))
        }
        (None, Some(address)) => format!("{verb} on address {address}."),
        (None, None) => format!("{verb}."),
    }
}

/// How a process other than that of [`ending`] died.
pub(crate) fn other_ending(recording: &Recording, crash: &Crash) -> String {
    let process = recording.process_of(crash.thread);
    let pid = process.map(|it| format!(" (pid {})", it.pid));
    format!("{}{} {}", names::program(recording, process), pid.unwrap_or_default(), death(crash))
}

/// What hunt found. Where it found nothing, this says how far it looked.
pub fn outcome(recording: &Recording, is_complete: bool) -> String {
    let (findings, stories) = (recording.findings(), recording.stories());
    let crashes = (stories.len() > 1).then(|| format!(" {} processes crashed.", grouped(stories.len() as u64)));
    let crashes = crashes.unwrap_or_default();
    if let Some((story, headline)) = recording.story().and_then(|it| Some((it, story::headline(recording, it)?))) {
        let others = findings.len().saturating_sub(story.cause.iter().len() + story.consequences.len()) as u64;
        let others = (others > 0).then(|| format!(" There {}.", there_are(others, "other finding")));
        return headline + &others.unwrap_or_default() + &crashes;
    }
    let (count, what) = (counted(findings.len() as u64, "finding"), |it| story::finding_at(recording, it));
    let untied = match findings.len() {
        _ if stories.is_empty() => "",
        _ if stories.len() > 1 => " The cause of that crash is not known.",
        1 => " Nothing ties it to the crash.",
        _ => " Nothing ties them to the crash.",
    };
    let found = match findings {
        [only] => format!("{count}: {}.{untied}", what(only)),
        [first, ..] => format!("{count}; the first is {}.{untied}", what(first)),
        [] if recording.tables().checks.reads => nothing_found(recording, is_complete).to_owned(),
        [] => format!("{} {}", nothing_found(recording, is_complete), reads::UNCHECKED),
    };
    found + &crashes
}

fn there_are(count: u64, noun: &str) -> String {
    format!("{} {}", if count == 1 { "is" } else { "are" }, counted(count, noun))
}

/// A finding on one line, with its place and its block's.
pub fn finding_line(recording: &Recording, finding: &Finding) -> String {
    let (place, title) = (names::at(recording, finding.stack), titles::finding(recording, finding));
    format!("{}{place}: {title}{}", finding.kind.name(), origin(recording, finding.block))
}

/// ` (allocated at app.c:4)`, or nothing.
pub(crate) fn origin(recording: &Recording, block: Option<Block>) -> String {
    let frame = block.and_then(|block| recording.brief_allocation_stack(block.allocated.stack).lead().copied());
    frame.map(|frame| format!(" (allocated at {})", names::place(recording, &frame))).unwrap_or_default()
}

/// How many rules were of no use, if any.
pub(crate) fn skipped_rules(recording: &Recording) -> Option<String> {
    let count = Some(recording.skipped_rules() as u64).filter(|count| *count > 0)?;
    Some(format!(
        "Skipped {} for other tools, or for errors that hunt does not look for.",
        counted(count, "suppression rule")
    ))
}

/// Which modules have frames without lines where the report points, and what helps.
pub(crate) fn unnamed(recording: &Recording) -> Option<String> {
    const MOST_STACKS: usize = 20;
    let is_users = |leak: &&Leak| recording.brief_stack(leak.stack).lead().is_some_and(|it| !recording.is_foreign(it));
    let findings = recording.findings().iter().take(MOST_STACKS);
    let stacks = findings.flat_map(|it| [Some(it.stack), it.block.map(|block| block.allocated.stack)]).flatten();
    let stacks = stacks
        .chain(recording.crash().map(|it| it.stack))
        .chain(recording.leaks().first().filter(is_users).map(|it| it.stack));
    let frames = stacks.flat_map(|stack| {
        let stack = recording.brief_stack(stack);
        let inner = stack.frames.iter().take(stack.user.unwrap_or(0)).filter(|it| !recording.is_foreign(it));
        Vec::from_iter(inner.chain(stack.lead()).copied())
    });
    let bare = frames.filter(|it| it.line.is_none()).filter_map(|it| Some((names::module(&it)?, it.module?)));
    // Start-up code has no lines even where the rest of its module does.
    let has_lines = |module: &Module| {
        let own = recording.tables().frames.values().filter(|it| it.module.is_some_and(|it| it.0 == module.id));
        own.filter_map(|it| recording.tables().places.get(&it.place))
            .flat_map(|it| &it.lines)
            .any(|it| it.line.is_some())
    };
    let bare = BTreeMap::from_iter(bare).into_iter().filter(|it| !it.1.build_id.is_empty() && !has_lines(it.1));
    let modules = Vec::from_iter(bare.map(|it| it.0)).join(", ");
    (!modules.is_empty() && !recording.is_growing()).then(|| {
        format!("No lines in {modules}: `hunt symbolize TRACE --debug-dir DIR` adds them from a debug file, or build with -g.")
    })
}

/// How many findings and leaks were suppressed, if any.
pub(crate) fn suppressed(recording: &Recording) -> Option<String> {
    let counts = [(recording.suppressed().len(), "finding"), (recording.suppressed_leaks(), "leak")];
    let counts = Vec::from_iter(counts.iter().filter(|it| it.0 > 0).map(|&(count, noun)| counted(count as u64, noun)));
    (!counts.is_empty()).then(|| format!("{} suppressed.", counts.join(" and ")))
}

fn nothing_found(recording: &Recording, is_complete: bool) -> &'static str {
    let gaps = recording.gaps();
    match (gaps.iter().any(|gap| gap.kind == GapKind::NoAllocator.name()), recording.totals().allocations) {
        (true, 0) => "No allocator was found, so nothing was checked.",
        (true, _) => "No findings, but nothing was checked where no allocator was found.",
        _ if !recording.suppressed().is_empty() => "No findings but suppressed ones.",
        _ if recording.is_growing() => "No findings so far.",
        _ if !is_complete => "No findings in what is left of the trace.",
        _ if !gaps.is_empty() => "No findings in what hunt could see.",
        _ if recording.tables().checks.reads => "No findings: hunt saw no bad read, write or free.",
        _ => "No findings: hunt saw no bad write or free.",
    }
}
