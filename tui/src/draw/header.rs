//! The verdict, the timeline, and the line that says what the event is.

use hunt_replayer::{EventId, FindingKind, Motion, StepKind};
use hunt_report::words::{self, grouped};
use ratatui::layout::{Margin, Rect};
use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, after, row, styled};
use super::theme::{ACCENT, BAD, FAINT, KEY, PLAIN, STRONG};
use crate::format::width::wrapped;
use crate::model::command::Command;
use crate::model::layout::Layout;
use crate::model::state::State;
use hunt_report::words::Detail;

pub fn draw(canvas: &mut Canvas, layout: &Layout, state: &State) {
    let inset = |area: Rect| area.inner(Margin::new(1, 0));
    verdict(canvas, inset(layout.verdict), state);
    timeline(canvas, inset(layout.timeline), state);
    event(canvas, inset(layout.event), state);
}

fn verdict(canvas: &mut Canvas, area: Rect, state: &State) {
    let [ending, outcome] = &state.verdict;
    let style = if state.recording.crash().is_some() { BAD } else { PLAIN };
    if area.height == 1 {
        canvas.line(area, vec![styled(ending, style), "  ".into(), styled(outcome, STRONG)]);
        return;
    }
    let width = usize::from(area.width);
    let first_rows = if ending.width() > width { 2 } else { 1 };
    let parts = [
        (ending, style, 0, first_rows),
        (outcome, STRONG, first_rows, usize::from(area.height).saturating_sub(first_rows)),
    ];
    for (text, style, first, rows) in parts {
        let lines = wrapped(text, width);
        for index in 0..rows.min(lines.len()) {
            let text = if index + 1 == rows { lines[index..].join(" ") } else { lines[index].clone() };
            canvas.line(row(area, first + index), styled(text, style));
        }
    }
}

fn timeline(canvas: &mut Canvas, area: Rect, state: &State) {
    let (recording, track) = (state.recording, row(area, 0));
    let last = recording.last_event().0.max(1);
    let count = format!(" {:>1$} of {2}", grouped(state.at().0), grouped(last).len(), grouped(last));
    let width = usize::from(track.width).saturating_sub(count.len()).max(2);
    let scale = |value: u64, from: u64, to: u64| (u128::from(value) * u128::from(to) / u128::from(from.max(1))) as u64;
    let column = |event: EventId| scale(event.0.clamp(1, last) - 1, last - 1, width as u64 - 1) as usize;
    let here = column(state.at());
    let cell = |index: usize| {
        let event = EventId(1 + scale(index as u64, width as u64 - 1, last - 1));
        let (symbol, style) = if index <= here { ("━", ACCENT) } else { ("─", FAINT) };
        (symbol, style, event)
    };
    let mut cells: Vec<_> = (0..width).map(cell).collect();
    let mut labels = Vec::new();
    for dropped in recording.dropped() {
        let (first, last) = (column(*dropped.start()), column(*dropped.end()));
        cells[first..=last].fill(("┄", FAINT, dropped.end().next()));
        labels.push((first.midpoint(last), "dropped"));
    }
    for finding in state.findings().iter().rev() {
        cells[column(finding.event)] = ("▲", BAD, finding.event);
        labels.push((column(finding.event), finding.kind.name()));
    }
    for crash in &recording.tables().crashes {
        cells[column(crash.event)] = ("✖", BAD, crash.event);
        labels.push((column(crash.event), "crash"));
    }
    cells[here] = ("●", if cells[here].1 == BAD { BAD } else { KEY }, cells[here].2);
    for (index, (symbol, style, event)) in cells.into_iter().enumerate() {
        let taken = canvas.line(after(track, index), styled(symbol, style));
        canvas.on_click(taken, Command::Go(Motion::Event(event, None)));
    }
    canvas.line_right(track, styled(count, PLAIN));

    let mut placed: Vec<std::ops::Range<usize>> = Vec::new();
    for (column, label) in labels.into_iter().rev() {
        let starts = [column.saturating_sub(label.len() / 2), (column + 1).saturating_sub(label.len())];
        let is_free = |start: &usize| placed.iter().all(|it| it.end < *start || start + label.len() < it.start);
        if let Some(start) = starts.into_iter().find(is_free) {
            canvas.line(after(row(area, 1), start), styled(label, FAINT));
            placed.push(start..start + label.len());
        }
    }
}

fn event(canvas: &mut Canvas, area: Rect, state: &State) {
    let (recording, event, tables) = (state.recording, &state.now.event, state.recording.tables());
    let step = state.step.and_then(|id| Some((id.step, recording.step(id)?))).filter(|it| it.1.0.chain.len() > 1);
    let mut who = Vec::from_iter(
        step.map(|(index, (story, _))| format!("step {} of {}", story.chain.len() - index, story.chain.len())),
    );
    if tables.threads.len() > 1 {
        who.push(format!("thread {}", event.thread));
    }
    if let Some(process) = recording.process_of(event.thread).filter(|_| tables.processes.len() > 1) {
        who.push(format!("process {} ({})", process.id, words::program(recording, Some(process))));
    }
    let taken = canvas.line_right(area, styled(who.iter().map(|it| format!("  {it}")).collect::<String>(), ACCENT));

    let mut line = Line::default();
    let what = words::event(recording, event, Detail::Full);
    // A crash and a bad access have more to say than their steps do.
    let is_plain = |kind| {
        !matches!(kind, StepKind::Crashed { .. })
            && (state.now.finding.is_none() || !matches!(kind, StepKind::Finding { .. }))
    };
    if let Some((_, (story, step))) = step.filter(|it| is_plain(it.1.1.kind)) {
        line.push_span(styled(words::step(recording, story, step), STRONG));
    } else if let Some(finding) = state.now.finding.and_then(|index| recording.findings().get(index)) {
        line.push_span(styled(format!("▲ {}: ", finding.kind.name()), BAD));
        let (title, extent) = (words::finding_title(recording, finding), words::finding_extent(recording, finding));
        let place = finding.block.zip(state.now.accessed()).map(|(block, span)| {
            let offset = span.start.offset_from(block.span.start);
            let size = words::counted(span.len(), "byte");
            let routine = event.read().and_then(|read| recording.routine_of(&read));
            let who = routine.map(|_| format!("{} read ", words::routine(recording, routine))).unwrap_or_default();
            let member = words::member_at(recording, &block, offset, span.len()).unwrap_or(format!("offset {offset}"));
            format!("{who}{size} at {member} of block {}", block.id)
        });
        line.push_span(styled(place.unwrap_or(title), STRONG));
        let size = finding.block.map(|block| format!(" ({})", words::counted(block.span.len(), "byte")));
        let is_wider = finding.count > 1 || finding.kind.as_write() == FindingKind::Overflow;
        let details = [size, is_wider.then(|| format!("; in all, {extent}"))];
        for detail in details.into_iter().flatten().filter(|_| state.now.accessed().is_some()) {
            if line.width() + detail.len() + usize::from(taken.width) <= area.width.into() {
                line.push_span(styled(detail, PLAIN));
            }
        }
    } else {
        if tables.crashes.iter().any(|crash| crash.event == event.id) {
            line.push_span(styled("✖ crash: ", BAD));
        }
        line.push_span(styled(what, STRONG));
    }
    canvas.line(Rect { width: area.width - taken.width, ..area }, line);
}
