//! The story of a crash, and then all else that was found, as rows that can be jumped to.

use hunt_replayer::{EventId, Finding, Motion, Recording, StepId, StepKind, Story, Target};
use hunt_report::words;

use super::describe;
use super::list::{List, Row};

/// Each needs a look at the history, so only the cause and the first few findings have their damage listed.
const MOST_WITH_DAMAGE: usize = 3;
const MOST_HITS: usize = 6;
/// More would bury the rest of the story.
const MOST_LEAKS: usize = 50;

/// `story` is the one on show, and `step` the one that the person stands on.
pub fn list(recording: &Recording, story: Option<usize>, step: Option<StepId>, now: EventId) -> List {
    let told = story.and_then(|index| Some((index, recording.stories().get(index)?)));
    let story = told.map(|it| it.1);
    let mut rows = told.map(|(index, story)| of_story(recording, index, story)).unwrap_or_default();
    let sections = [
        ("Leads", of_leads(recording, story)),
        ("Other crashes", of_other_crashes(recording, story)),
        ("Findings", of_findings(recording, story)),
        ("Leaks", of_leaks(recording)),
    ];
    for (heading, mut section) in sections.into_iter().filter(|section| !section.1.is_empty()) {
        section.sort_by_key(|row| row.event);
        section.dedup_by(|later, first| later.event == first.event && later.text == first.text);
        rows.push(Row::heading(heading));
        rows.append(&mut section);
    }
    if rows.is_empty() {
        rows.push(Row::note("No finding and no crash to explain."));
    }
    let here = step.and_then(|step| rows.iter().position(|row| row.goal == Some(Motion::Chain(step))));
    let list = List::around("explanation", rows, now);
    List { first_choice: here.unwrap_or(list.first_choice), ..list }
}

/// The chain in the order in which it happened, and how sure it is.
fn of_story(recording: &Recording, index: usize, story: &Story) -> Vec<Row> {
    let steps = story.chain.iter().enumerate().rev().map(|(number, step)| {
        let row = Row {
            number: Some(story.chain.len() - number),
            goal: Some(Motion::Chain(StepId { story: index, step: number })),
            ..Row::at(step.event, None, words::step(recording, story, step))
        };
        row.placed(recording, recording.stack_of_step(step))
    });
    let evidence = words::evidence(recording, story).map(|it| format!("Evidence: {it}."));
    let doubts = words::rival(recording, story).into_iter().chain(words::cut_short(recording, story).map(String::from));
    steps.chain(evidence.into_iter().chain(doubts).map(Row::note)).collect()
}

fn of_leads(recording: &Recording, story: Option<&Story>) -> Vec<Row> {
    let (leads, chain) = story.map_or((recording.leads(), &[][..]), |story| (&story.leads, &story.chain));
    let is_step = |event| chain.iter().any(|step| step.event == event);
    let leads = leads.iter().filter(|lead| !is_step(lead.event));
    leads
        .map(|it| {
            Row::at(it.event, it.address(), words::lead(recording, it)).placed(recording, recording.stack_of_lead(it))
        })
        .collect()
}

fn of_other_crashes(recording: &Recording, shown: Option<&Story>) -> Vec<Row> {
    let others = recording.stories().iter().enumerate();
    let others = others.filter(|(_, story)| shown.is_none_or(|shown| shown.crash.event != story.crash.event));
    let row = |(index, story): (usize, &Story)| {
        let text = format!("{} {}", describe::death(recording, story), describe::reason(recording, story));
        Row { goal: Some(Motion::Chain(StepId { story: index, step: 0 })), ..Row::at(story.crash.event, None, text) }
    };
    others.map(row).collect()
}

/// The findings with their blocks and their damage.
fn of_findings(recording: &Recording, story: Option<&Story>) -> Vec<Row> {
    let chain = story.map_or(&[][..], |story| &story.chain);
    let (mut rows, mut reads, mut others) = (Vec::new(), 0, 0);
    for (index, finding) in recording.findings().iter().enumerate() {
        let is_cause = story.and_then(|story| story.cause.as_ref()).is_some_and(|cause| cause.finding == index);
        let count = if finding.kind.is_read() { &mut reads } else { &mut others };
        *count += 1;
        let damage = if is_cause || *count <= MOST_WITH_DAMAGE { of_damage(recording, finding) } else { Vec::new() };
        let as_step = StepKind::Finding { index, is_suppressed: false };
        if damage.is_empty() && chain.iter().any(|step| step.kind == as_step && step.event == finding.event) {
            continue;
        }
        let role = if is_cause && story.is_some_and(|story| story.is_certain) { ", the cause" } else { "" };
        let text = format!("{}{role}: {}", finding.kind.name(), words::finding_title(recording, finding));
        let address = if finding.kind.is_free() { finding.access.start } else { finding.illegal.start };
        rows.push(Row::at(finding.event, Some(address), text).placed(recording, recording.brief_stack(finding.stack)));
        rows.extend(damage);
        let is_new = |row: &Row| chain.iter().all(|step| Some(step.event) != row.event);
        rows.extend(of_block(recording, finding).into_iter().filter(is_new));
    }
    rows
}

fn of_damage(recording: &Recording, finding: &Finding) -> Vec<Row> {
    let seen = recording
        .sight(finding)
        .map(|it| (it.event, it.span, format!("  sees {}", words::sight(recording, finding, &it))));
    let hits = recording.damage(finding).hits.into_iter().filter(|hit| hit.target != Target::Padding);
    let hits =
        hits.take(MOST_HITS).map(|it| (it.event, it.span, format!("  hits {}", words::hit(recording, finding, &it))));
    seen.into_iter().chain(hits).map(|(event, span, text)| Row::at(event, Some(span.start), text)).collect()
}

fn of_block(recording: &Recording, finding: &Finding) -> Vec<Row> {
    let Some(block) = finding.block else { return Vec::new() };
    let mut rows = Vec::new();
    for (verb, call) in [("allocates", Some(block.allocated)), ("frees", block.freed)] {
        let Some(call) = call else { continue };
        let (routine, size) = (words::routine(recording, Some(call.routine)), block.span.len());
        let text = format!("{routine} {verb} block {} ({})", block.id, words::counted(size, "byte"));
        let is_birth = call.event == block.allocated.event;
        let stack =
            if is_birth { recording.brief_allocation_stack(call.stack) } else { recording.brief_stack(call.stack) };
        rows.push(Row::at(call.event, Some(block.span.start), text).placed(recording, stack));
    }
    rows
}

/// The list must open at once, so the losses of a long trace are searched for only on request.
fn of_leaks(recording: &Recording) -> Vec<Row> {
    let losses = recording.quick_losses();
    let mut rows = Vec::new();
    for (index, leak) in recording.leaks().iter().enumerate().take(MOST_LEAKS) {
        let last = losses.get(index).and_then(|loss| loss.last_pointer()).filter(|_| leak.is_direct());
        let block = last.map_or(leak.sample, |last| last.block);
        let text = format!("leak: {}, such as block {}", words::leak_title(recording, leak), block.id);
        rows.push(
            Row::at(block.allocated.event, Some(block.span.start), text)
                .placed(recording, recording.brief_allocation_stack(leak.stack)),
        );
        rows.extend(last.map(|last| {
            let text = format!("lost: {}", words::last_pointer(leak, last));
            Row::at(last.event, Some(last.address), text).placed(recording, recording.brief_stack(last.stack))
        }));
    }
    rows
}
