//! The events before and after this one.

use hunt_replayer::{Action, Motion, Origin};
use hunt_report::words::grouped;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Captions, after, styled, window};
use super::theme::{ACCENT, BAD, FAINT, FIELD, KEY, LIVE, PLAIN, STRONG};
use crate::format::describe;
use crate::format::width::{fitted, fitted_place};
use crate::model::command::Command;
use crate::model::scene::Scene;
use crate::model::state::State;

/// What happened gets this many columns before its place gets any.
const WHAT_WIDTH: usize = 24;

pub fn draw(canvas: &mut Canvas, area: Rect, state: &State, scene: &Scene) -> Captions {
    let (recording, events) = (state.recording, scene.events.latest().map_or(&[][..], Vec::as_slice));
    let shown = &events[window(events.len(), events.partition_point(|it| it.event.id < state.at()), area.height)];
    let digits = shown.last().map_or(0, |it| grouped(it.event.id.0).len());
    let texts: Vec<_> = shown.iter().map(|it| describe::event(recording, &it.event, area.width < 76)).collect();
    let column = texts.iter().map(|it| it.width()).max().unwrap_or(0).min(WHAT_WIDTH.max(usize::from(area.width) / 2));
    for ((listed, text), row) in shown.iter().zip(&texts).zip(area.rows()) {
        let (event, is_now) = (&listed.event, listed.event.id == state.at());
        let (sign, style) = match event.action {
            _ if recording.tables().crashes.iter().any(|crash| crash.event == event.id) => ("✖", BAD),
            _ if listed.is_bad => ("▲", BAD.remove_modifier(ratatui::style::Modifier::BOLD)),
            Action::Write { origin: Origin::Allocator, .. } => (" ", FIELD),
            Action::Block { .. } => (" ", LIVE),
            _ => (" ", PLAIN),
        };
        let number = format!("{} {:>digits$} ", if is_now { "▶" } else { " " }, grouped(event.id.0));
        let thread = if recording.tables().threads.len() > 1 { format!("t{} ", event.thread) } else { String::new() };
        let place = listed.frame.map(|frame| describe::short_place(recording, &frame)).unwrap_or_default();
        let what =
            styled(format!("{sign} {} ", fitted(text, column)), if is_now { style.patch(STRONG) } else { style });
        let taken =
            canvas.line(row, vec![styled(number, if is_now { KEY } else { FAINT }), styled(thread, ACCENT), what]);
        let rest = after(row, taken.width.into());
        canvas.line(rest, styled(fitted_place(&place, rest.width.into()), FAINT));
        canvas.on_click(row, Command::Go(Motion::Event(event.id, None)));
    }
    Captions {
        top: if state.filter.fold_allocator { "allocator folded" } else { "" }.to_owned(),
        ..Captions::default()
    }
}
