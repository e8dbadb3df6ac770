//! The events before and after this one.

use hunt_replayer::{Action, Motion, Origin};
use hunt_report::words;
use hunt_report::words::grouped;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Captions, after, styled, window};
use super::theme::{ACCENT, BAD, FAINT, FIELD, KEY, LIVE, PLAIN, STRONG};
use crate::format::width::{fitted, fitted_place, least_for_places};
use crate::model::command::Command;
use crate::model::scene::{Listed, Scene};
use crate::model::state::State;
use hunt_report::words::Detail;

/// What happened gets this many columns before its place gets more than its line number.
const WHAT_WIDTH: usize = 24;
/// The columns of a row's two marks, and of its spaces.
const MARKS: usize = 6;

pub fn draw(canvas: &mut Canvas, area: Rect, state: &State, scene: &Scene) -> Captions {
    let (recording, events) = (state.recording, scene.events.latest().map_or(&[][..], Vec::as_slice));
    let shown = &events[window(events.len(), events.partition_point(|it| it.event.id < state.at()), area.height)];
    let digits = shown.last().map_or(0, |it| grouped(it.event.id.0).len());
    let thread = |listed: &Listed| (recording.tables().threads.len() > 1).then(|| format!("t{} ", listed.event.thread));
    let place = |listed: &Listed| listed.frame.map(|frame| words::short_place(recording, &frame));
    let places = Vec::from_iter(shown.iter().map(|listed| place(listed).unwrap_or_default()));
    let thread_width = shown.iter().filter_map(thread).map(|it| it.len()).max().unwrap_or(0);
    let room = usize::from(area.width).saturating_sub(digits + thread_width + MARKS + least_for_places(places.iter()));
    let room = room.min(WHAT_WIDTH.max(usize::from(area.width) / 2));
    let texts = |detail| Vec::from_iter(shown.iter().map(|it| words::event(recording, &it.event, detail)));
    let widest = |texts: &[String]| texts.iter().map(|it| it.width()).max().unwrap_or(0);
    let usual = texts(if area.width < 76 { Detail::Brief } else { Detail::Full });
    let texts = if widest(&usual) > room && area.width < 76 { texts(Detail::Terse) } else { usual };
    let column = widest(&texts).min(room);
    for ((listed, (text, place)), row) in shown.iter().zip(texts.iter().zip(&places)).zip(area.rows()) {
        let (event, is_now) = (&listed.event, listed.event.id == state.at());
        let (sign, style) = match event.action {
            _ if recording.tables().crashes.iter().any(|crash| crash.event == event.id) => ("✖", BAD),
            _ if listed.is_bad => ("▲", BAD.remove_modifier(ratatui::style::Modifier::BOLD)),
            Action::Write { origin: Origin::Allocator, .. } => (" ", FIELD),
            Action::Block { .. } => (" ", LIVE),
            _ => (" ", PLAIN),
        };
        let number = format!("{} {:>digits$} ", if is_now { "▶" } else { " " }, grouped(event.id.0));
        let thread = format!("{:thread_width$}", thread(listed).unwrap_or_default());
        let what =
            styled(format!("{sign} {} ", fitted(text, column)), if is_now { style.patch(STRONG) } else { style });
        let taken =
            canvas.line(row, vec![styled(number, if is_now { KEY } else { FAINT }), styled(thread, ACCENT), what]);
        let rest = after(row, taken.width.into());
        canvas.line(rest, styled(fitted_place(place, rest.width.into()), FAINT));
        canvas.on_click(row, Command::Go(Motion::Event(event.id, None)));
    }
    Captions {
        top: if state.filter.fold_allocator { "allocator folded" } else { "" }.to_owned(),
        ..Captions::default()
    }
}
