//! The few lines that follow a recording.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hunt_replayer::{Recording, StepKind, Story};

use super::palette::{Palette, Tone};
use crate::words::escape::{printable, shell_word};
use crate::words::{explain, leaks, names, story, summary, titles};

/// How the run ended, and what was found. Of a long trace it reads events only after a crash or a finding.
pub fn verdict_lines(recording: &Recording, palette: Palette) -> Vec<String> {
    // The stories may meet damage.
    recording.stories();
    let flaws = recording.known_flaws();
    let findings = recording.findings();
    let mut lines = vec![summary::ending(recording)];
    if let Some(frame) = recording.crash().and_then(|crash| recording.brief_stack(crash.stack).lead().copied()) {
        lines.push(format!("  crash at {}", names::place_and_function(recording, &frame)));
    }
    lines.push(palette.paint(Tone::Strong, summary::outcome(recording, flaws.is_empty())));
    let (story, stale) = (recording.story(), recording.story().and_then(Story::stale_lead));
    let origin = |block| summary::origin(recording, block);
    let cause = story.and_then(|story| Some(story::cause(recording, story)?.1));
    if let Some(lead) = stale {
        lines.push(format!("  used{}{}", names::at(recording, lead.stack), origin(lead.block())));
    } else if let Some(it) = cause.or(findings.first().filter(|_| story.is_none_or(|it| !it.is_stack_overflow))) {
        lines.push(format!("  {}{}", titles::finding(recording, it), origin(it.block)));
    }
    let kept = story.into_iter().flat_map(|it| &it.chain).find(|step| matches!(step.kind, StepKind::Kept(..)));
    lines.extend(kept.map(|step| format!("  the pointer was stored{}", names::at(recording, step.stack))));
    if let Some(lead) = recording.leads().first().filter(|_| stale.is_none()) {
        let place = recording.stack_of_lead(lead).lead().map(|frame| names::place_and_function(recording, frame));
        lines.push(format!("Lead at {}: {}.", place.unwrap_or_default(), explain::lead(recording, lead)));
    }
    lines.extend(story.and_then(|it| story::rival(recording, it)));
    lines.extend(story.and_then(|it| story::cut_short(recording, it)).map(String::from));
    let settling = story.filter(|it| !it.is_certain).and_then(|it| super::advice::settling(recording, it));
    lines.extend(settling.map(|(command, _)| format!("To learn more: {command}")));
    lines.extend(leaks::verdict(recording));
    lines.extend([summary::suppressed, summary::skipped_rules, summary::unnamed].iter().filter_map(|it| it(recording)));
    let gaps: BTreeSet<_> = recording.gaps().iter().map(|gap| printable(&gap.kind)).collect();
    if !gaps.is_empty() {
        lines.push(format!("Gaps in what hunt could see: {}.", Vec::from_iter(gaps).join(", ")));
    }
    lines.extend(recording.fatal_gap().map(|gap| format!("{}.", printable(&gap.detail))));
    if let Some(flaw) = flaws.first() {
        lines.push(format!("The trace is incomplete: {}.", printable(flaw)));
    }
    lines
}

/// Writes those lines, and the command to run next.
pub fn write_verdict(recording: &Recording, trace: &Path, palette: Palette, out: &mut dyn Write) -> io::Result<()> {
    let mut lines = verdict_lines(recording, palette);
    // A name that starts with a dash would be read as an option.
    let trace = if trace.as_os_str().as_bytes().starts_with(b"-") { &Path::new(".").join(trace) } else { trace };
    let trace = shell_word(trace.as_os_str().as_bytes());
    lines.push(format!("Next: hunt report {trace}"));
    lines.push(format!("  or: hunt replay {trace}"));

    let is_quiet = recording.findings().is_empty() && recording.crash().is_none();
    let prefix = palette.paint(if is_quiet { Tone::Strong } else { Tone::Bad }, "hunt:");
    out.write_all(lines.iter().map(|line| format!("{prefix} {line}\n")).collect::<String>().as_bytes())
}
