//! Puts the parts of the text report in order.

use std::collections::HashSet;
use std::io::{self, Write};

use hunt_replayer::{Bug, Recording, Story};

use super::page::Page;
use super::palette::{Palette, Tone};
use super::{advice, finding, story};
use crate::words::escape::printable;
use crate::words::grammar::counted;
use crate::words::{self, leaks, names, reads, summary, titles};

/// Further findings get a line each, as do further crashes.
const MOST_IN_FULL: usize = 5;
/// Any list is cut after this many lines; the JSON report has them all.
const MOST_LISTED: usize = 20;

/// Writes the report for a person.
pub fn write_text(recording: &Recording, palette: Palette, out: &mut dyn Write) -> io::Result<()> {
    write(recording, palette, false, out)
}

/// The same with every caller.
pub fn write_text_with_whole_stacks(recording: &Recording, palette: Palette, out: &mut dyn Write) -> io::Result<()> {
    write(recording, palette, true, out)
}

fn write(recording: &Recording, palette: Palette, has_whole_stacks: bool, out: &mut dyn Write) -> io::Result<()> {
    let compose = || {
        let mut page = Page::new(recording, palette);
        page.has_whole_stacks = has_whole_stacks;
        compose(page)
    };
    let (known, text) = (recording.damage_met(), compose());
    // The first lines say whether the trace is complete, and the later ones may have met damage.
    let is_outdated = !recording.checks_all() && recording.damage_met() != known;
    out.write_all(if is_outdated { compose() } else { text }.as_bytes())
}

fn compose(mut page: Page) -> String {
    let (recording, palette) = (page.recording, page.palette);
    let flaws: Vec<_> = recording.flaws().iter().map(printable).collect();
    page.line(palette.paint(Tone::Strong, summary::ending(recording)));
    page.line(palette.paint(Tone::Strong, summary::outcome(recording, flaws.is_empty())));
    recording.story().into_iter().for_each(|story| doubts(&mut page, story));
    leaks::total(recording).into_iter().for_each(|total| page.line(format_args!("Leaked {total}.")));
    if recording.tables().run.guard {
        page.line(
            "It ran under --guard, which changes the heap's layout, so it may have ended otherwise than natively.",
        );
    }
    // The causes and their crashes come first, and whatever else was found stands apart.
    let (causes, others): (Vec<_>, _) = recording.bugs().into_iter().partition(|bug| !bug.stories.is_empty());
    crashes(&mut page, &causes);
    if recording.crash().is_some() && !others.is_empty() {
        let these = if others.len() == 1 { "This finding is" } else { "These findings are" };
        let crash = if recording.stories().len() == 1 { "the crash" } else { "any crash" };
        page.line(format_args!("\n{}", palette.paint(Tone::Strong, format_args!("{these} not tied to {crash}:"))));
    }
    findings(&mut page, others);
    match recording.story() {
        Some(story) => advice::next_step(&mut page, story),
        None => recording.leads().iter().for_each(|lead| story::lead(&mut page, lead)),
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
    let notes = [summary::suppressed, summary::skipped_rules, leaks::unchecked, summary::unnamed];
    notes.into_iter().filter_map(|note| note(recording)).for_each(|line| page.line(line));
    if !recording.checks_all() {
        page.line(
            "The trace is large, so only what was read of it was checked for damage; --check-all checks the rest.",
        );
    }
    page.finish()
}

fn doubts(page: &mut Page, story: &Story) {
    let recording = page.recording;
    words::rival(recording, story).into_iter().for_each(|line| page.line(line));
    words::cut_short(recording, story).into_iter().for_each(|line| page.line(line));
}

/// A crash that repeats an earlier one's place and cause gets a line.
fn crashes(page: &mut Page, causes: &[Bug]) {
    let (recording, palette) = (page.recording, page.palette);
    let (mut shown, mut brief) = (HashSet::new(), Vec::new());
    for (rank, index) in recording.story_order().into_iter().enumerate() {
        let story = &recording.stories()[index];
        let (ending, headline) = (summary::other_ending(recording, &story.crash), words::headline(recording, story));
        let place = names::at(recording, story.crash.stack);
        if shown.len() >= MOST_IN_FULL || !shown.insert((place.clone(), headline.clone())) {
            brief.push(format!("{ending} It was{place}. {}", headline.unwrap_or_default()));
            continue;
        }
        if rank > 0 {
            page.line(format_args!("\n{}", palette.paint(Tone::Strong, format_args!("Another crash: {ending}"))));
            page.line(palette.paint(Tone::Strong, headline.as_deref().unwrap_or("Its cause is not known.")));
            doubts(page, story);
        }
        story::show(page, story, causes.iter().find(|bug| bug.stories[0] == index));
    }
    list(page, "more crashes", "in order", &brief);
}

fn findings(page: &mut Page, mut bugs: Vec<Bug>) {
    let recording = page.recording;
    // Where not all fit, the findings that can do damage get the room.
    let is_read =
        |bug: &Bug| [bug.shown].iter().chain(&bug.other_lines).all(|index| recording.findings()[*index].kind.is_read());
    if bugs.len() > MOST_IN_FULL {
        bugs.sort_by_key(is_read);
    }
    let reads_last = if bugs.iter().any(is_read) { ", with reads last" } else { "" };
    bugs.iter().take(MOST_IN_FULL).for_each(|bug| finding::show(page, bug, None));
    let briefly = |bug: &Bug| {
        let it = &recording.findings()[bug.shown];
        let others = [(bug.other_blocks, "other block"), (bug.other_lines.len() as u64, "other line")];
        let others =
            others.iter().filter(|it| it.0 > 0).map(|&(count, noun)| format!(", and {}", counted(count, noun)));
        let (place, title) = (names::at(recording, it.stack), titles::finding(recording, it));
        format!("{}{place}: {title}{}", it.kind.name(), String::from_iter(others))
    };
    let brief = Vec::from_iter(bugs.iter().skip(MOST_IN_FULL).map(briefly));
    list(page, "more findings", &format!("in order of first occurrence{reads_last}"), &brief);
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
