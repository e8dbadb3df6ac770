//! The call stack.

use hunt_report::words;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Captions, styled, window};
use super::theme::{ACCENT, FAINT, KEY, PLAIN, STRONG};
use super::variables;
use crate::format::describe;
use crate::format::width::{fitted, fitted_place};
use crate::model::command::Command;
use crate::model::scene::Scene;
use crate::model::state::State;

pub fn draw(canvas: &mut Canvas, area: Rect, state: &State, scene: &Scene) -> Captions {
    let frames = state.now.frames();
    if frames.is_empty() {
        canvas.notice(area, "This event has no call stack.");
        return Captions::default();
    }
    let area = variables::draw(canvas, area, frames.len(), scene.variables(state));
    let shown = window(frames.len(), state.frame, area.height);
    let describe = |index: usize| {
        let frame = &frames[index];
        let name = words::function(frame).unwrap_or("?".to_owned()) + if frame.inlined { " (inlined)" } else { "" };
        (index, name, describe::short_place(state.recording, frame))
    };
    let entries: Vec<_> = shown.map(describe).collect();
    let widest = |width: fn(&(usize, String, String)) -> usize| entries.iter().map(width).max().unwrap_or(0);
    let room = usize::from(area.width).saturating_sub(3);
    let column = widest(|it| it.1.width()).min(room.saturating_sub(widest(|it| it.2.width())).max(room / 3));
    for ((index, name, place), row) in entries.iter().zip(area.rows()) {
        let (mark, name_style, place_style) = match *index {
            index if index == state.frame => ("▶ ", STRONG, KEY),
            index if state.recording.is_foreign(&frames[index]) || name == "_start" => ("  ", FAINT, FAINT),
            _ => ("  ", PLAIN, ACCENT),
        };
        canvas.line(
            row,
            vec![
                styled(mark, KEY),
                styled(fitted(name, column), name_style),
                " ".into(),
                styled(fitted_place(place, room - column), place_style),
            ],
        );
        canvas.on_click(row, Command::SelectFrame(*index));
    }
    let is_truncated = state.now.stack.as_ref().is_some_and(|stack| stack.truncated);
    let bottom =
        if is_truncated { styled("the outermost callers are unknown", FAINT).into() } else { Default::default() };
    Captions { top: format!("frame {} of {}", state.frame + 1, frames.len()), bottom }
}
