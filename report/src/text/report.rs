//! Puts the parts of the text report in order.

use std::collections::HashMap;
use std::io::{self, Write};

use hunt_replayer::Recording;

use super::page::Page;
use super::palette::{Palette, Tone};
use super::{advice, crash, finding};
use crate::words::escape::printable;
use crate::words::grammar::counted;
use crate::words::{leaks, reads, summary, titles};

/// Further findings get a line each.
const MOST_IN_FULL: usize = 5;
/// Any list is cut after this many lines; the JSON report has them all.
const MOST_LISTED: usize = 20;

/// Findings of one kind at one line, which differ only in their block.
struct Group {
    /// An index into the findings.
    shown: usize,
    is_cause: bool,
    place: String,
    others: u64,
}

/// Writes the report for a person. This reads the whole trace, to tell whether it is complete.
pub fn write_text(recording: &Recording, palette: Palette, out: &mut dyn Write) -> io::Result<()> {
    let flaws: Vec<_> = recording.flaws().iter().map(printable).collect();
    let mut page = Page::new(recording, palette);
    page.line(palette.paint(Tone::Strong, summary::ending(recording)));
    page.line(palette.paint(Tone::Strong, summary::outcome(recording, flaws.is_empty())));
    leaks::total(recording).into_iter().for_each(|total| page.line(format_args!("Leaked {total}.")));
    if recording.tables().run.guard {
        page.line(
            "It ran under --guard, which changes the heap's layout, so it may have ended otherwise than natively.",
        );
    }
    // The cause and its crash come first, and whatever else was found stands apart.
    let (cause, others): (Vec<_>, _) = groups(recording).into_iter().partition(|group| group.is_cause);
    findings(&mut page, cause);
    if let Some(crash) = recording.crash() {
        crash::show(&mut page, crash);
        advice::leads(&mut page);
        if !others.is_empty() {
            let these = if others.len() == 1 { "This finding is" } else { "These findings are" };
            page.line(format_args!(
                "\n{}",
                palette.paint(Tone::Strong, format_args!("{these} not tied to the crash:"))
            ));
        }
    }
    findings(&mut page, others);
    match recording.crash() {
        Some(crash) => advice::next_steps(&mut page, crash),
        None => advice::leads(&mut page),
    }
    super::leaks::show(&mut page);
    list(&mut page, "failed allocations", "the program may have handled them", &advice::failures(recording));
    let gaps: Vec<_> = recording.gaps().iter().map(|gap| printable(format!("{}: {}", gap.kind, gap.detail))).collect();
    list(&mut page, "gaps", "what hunt could not see", &gaps);
    let mut dropped: Vec<_> =
        recording.dropped().iter().map(|it| format!("events {} to {}", it.start(), it.end())).collect();
    if let Some(events) = recording.unlisted_allocations() {
        let (first, last) = events.into_inner();
        dropped.insert(0, format!("no checkpoint lists the blocks from dropped events between {first} and {last}"));
    }
    list(&mut page, "dropped", "history that was checked, and then made way to stay within --max-size", &dropped);
    list(&mut page, "incomplete", "part of the run is not in the trace, and findings may be missing", &flaws);

    let totals = recording.totals();
    let amounts = [(totals.writes, "write"), (totals.allocations, "allocation"), (totals.frees, "free")];
    let [writes, allocations, frees] = amounts.map(|(count, noun)| counted(count, noun));
    let at_least = if flaws.is_empty() { "" } else { "at least " };
    let no_gaps = if gaps.is_empty() && flaws.is_empty() { ", with no gaps" } else { "" };
    page.line(format_args!("\nRecorded {at_least}{writes}, {allocations} and {frees}{no_gaps}."));
    // Without findings, the outcome has said it.
    if !recording.tables().checks.reads && !recording.findings().is_empty() {
        page.line(reads::UNCHECKED);
    }
    summary::suppressed(recording).into_iter().chain(leaks::unchecked(recording)).for_each(|line| page.line(line));
    out.write_all(page.finish().as_bytes())
}

fn findings(page: &mut Page, mut groups: Vec<Group>) {
    let recording = page.recording;
    // Where not all fit, the findings that can do damage get the room.
    let is_read = |group: &Group| recording.findings()[group.shown].kind.is_read();
    if groups.len() > MOST_IN_FULL {
        groups.sort_by_key(is_read);
    }
    let reads_last = if groups.iter().any(is_read) { ", with reads last" } else { "" };
    let mut brief = Vec::new();
    for (rank, group) in groups.into_iter().enumerate() {
        let it = &recording.findings()[group.shown];
        let others = (group.others > 0).then(|| counted(group.others, "other block"));
        if rank < MOST_IN_FULL {
            finding::show(page, it, group.is_cause);
            if let Some(others) = others {
                page.subheading("also", &format!("the same line did this to {others}"));
            }
        } else {
            let others = others.map(|others| format!(", and {others}")).unwrap_or_default();
            brief.push(format!("{}{}: {}{others}", it.kind.name(), group.place, titles::finding(recording, it)));
        }
    }
    list(page, "more findings", &format!("in order of first occurrence{reads_last}"), &brief);
}

/// A group is shown by its first finding, or by the one that caused the crash.
fn groups(recording: &Recording) -> Vec<Group> {
    let cause = recording.cause().map(|cause| cause.finding);
    let consequence = recording.cause().and_then(|cause| cause.consequence);
    let (mut places, mut indexes) = (HashMap::new(), HashMap::new());
    let mut groups: Vec<Group> = Vec::new();
    for (index, finding) in recording.findings().iter().enumerate().filter(|it| Some(it.0) != consequence) {
        let place: &String = places.entry(finding.stack).or_insert_with(|| summary::at(recording, finding));
        let number = *indexes.entry((finding.kind, place.clone())).or_insert(groups.len());
        match groups.get_mut(number) {
            Some(group) => {
                group.others += 1;
                if cause == Some(index) {
                    (group.shown, group.is_cause) = (index, true);
                }
            }
            None => {
                groups.push(Group { shown: index, is_cause: cause == Some(index), place: place.clone(), others: 0 })
            }
        }
    }
    groups
}

fn list(page: &mut Page, name: &str, title: &str, items: &[String]) {
    if items.is_empty() {
        return;
    }
    page.section([]);
    page.heading(Tone::Caution, name, title);
    items.iter().take(MOST_LISTED).for_each(|item| page.note(item));
    if items.len() > MOST_LISTED {
        page.note(format_args!("and {} more, which `--format json` lists", items.len() - MOST_LISTED));
    }
}
