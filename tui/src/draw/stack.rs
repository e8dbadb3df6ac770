//! The call stack.

use hunt_report::words;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Captions, styled, window};
use super::theme::{ACCENT, FAINT, KEY, PLAIN, STRONG};
use super::variables;
use crate::format::names;
use crate::format::width::{fitted_place, least_for_places};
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
    let choices = Vec::from_iter(frames[shown.clone()].iter().map(names::choices));
    let places = Vec::from_iter(frames[shown.clone()].iter().map(|frame| words::short_place(state.recording, frame)));
    let widest = |texts: Vec<&String>| texts.iter().map(|text| text.width()).max().unwrap_or(0);
    let longest = widest(choices.iter().filter_map(|it| it.first()).collect());
    let shortest = widest(choices.iter().filter_map(|it| it.last()).collect());
    let room = usize::from(area.width).saturating_sub(3);
    // Places give way to the last part of each name, down to their line numbers.
    let column = room.saturating_sub(widest(places.iter().collect())).max(shortest).max(room / 2).min(longest);
    let column = column.min(room.saturating_sub(least_for_places(places.iter())));
    for ((index, (name, place)), row) in shown.zip(choices.iter().zip(&places)).zip(area.rows()) {
        let (mark, name_style, place_style) = match index {
            index if index == state.frame => ("▶ ", STRONG, KEY),
            index if state.recording.is_foreign(&frames[index]) || frames[index].function == Some("_start") => {
                ("  ", FAINT, FAINT)
            }
            _ => ("  ", PLAIN, ACCENT),
        };
        canvas.line(
            row,
            vec![
                styled(mark, KEY),
                styled(names::fitted_name(name, column), name_style),
                " ".into(),
                styled(fitted_place(place, room - column), place_style),
            ],
        );
        canvas.on_click(row, Command::SelectFrame(index));
    }
    let is_truncated = state.now.stack.as_ref().is_some_and(|stack| stack.truncated);
    let bottom =
        if is_truncated { styled("the outermost callers are unknown", FAINT).into() } else { Default::default() };
    Captions { top: format!("frame {} of {}", state.frame + 1, frames.len()), bottom }
}
