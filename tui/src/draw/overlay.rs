//! The help and the explanation, which lie over the panes.

use hunt_report::words::grouped;
use ratatui::layout::{Margin, Rect};
use ratatui::widgets::{Block, BorderType, Clear, Widget};
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, after, row, styled, window};
use super::theme::{ACCENT, FAINT, KEY, PLAIN, SELECTED, STRONG};
use crate::format::width::wrapped;
use crate::input::keys::HELP;
use crate::model::command::{Command, Overlay};
use crate::model::state::State;

const HELP_COLUMN: u16 = 38;
const WIDEST_EXPLANATION: u16 = 110;

pub fn draw(canvas: &mut Canvas, body: Rect, state: &State) {
    let Some((overlay, selected)) = state.overlay else { return };
    canvas.buffer.set_style(body, FAINT);
    canvas.on_click(body, Command::Escape);
    match overlay {
        Overlay::Help => help(canvas, body, selected),
        Overlay::Explanation => explanation(canvas, body, state, selected),
    }
}

/// Draws a box in the middle of `body`, and gives its inside.
fn frame(canvas: &mut Canvas, body: Rect, title: &str, width: u16, rows: usize) -> Rect {
    let (width, height) = (width.min(body.width), (rows + 2).min(body.height.into()) as u16);
    let area = Rect::new(body.x + (body.width - width) / 2, body.y + (body.height - height) / 2, width, height);
    Clear.render(area, canvas.buffer);
    let block = Block::bordered().border_type(BorderType::Rounded).border_style(ACCENT);
    block.title(styled(format!(" {title} "), KEY.patch(SELECTED))).render(area, canvas.buffer);
    area.inner(Margin::new(2, 1))
}

fn help(canvas: &mut Canvas, body: Rect, scrolled: usize) {
    let columns = if body.width >= 2 * HELP_COLUMN + 4 { 2 } else { 1 };
    let rows = HELP.len().div_ceil(columns.into());
    let area = frame(canvas, body, "keys", columns * HELP_COLUMN + 4, rows);
    let first = scrolled.min(rows.saturating_sub(area.height.into()));
    for (column, entries) in HELP.chunks(rows).enumerate() {
        let keys_width = entries.iter().map(|entry| entry.0.width()).max().unwrap_or(0);
        for (index, (keys, what)) in entries.iter().skip(first).enumerate() {
            let line = match keys.is_empty() {
                true => vec![styled(*what, STRONG)],
                false => vec![styled(format!(" {keys:keys_width$}  "), KEY), styled(*what, PLAIN)],
            };
            canvas.line(after(row(area, index), column * usize::from(HELP_COLUMN)), line);
        }
    }
}

fn explanation(canvas: &mut Canvas, body: Rect, state: &State, selected: usize) {
    let width = body.width.min(WIDEST_EXPLANATION);
    let digits = state.steps.iter().map(|step| step.event).max().map_or(0, |last| grouped(last.0).len());
    let mut lines = Vec::new();
    for index in window(state.steps.len(), selected, body.height) {
        let step = &state.steps[index];
        for (part, text) in wrapped(&step.text, usize::from(width).saturating_sub(digits + 14)).into_iter().enumerate()
        {
            let mark = if index == selected { "▶" } else { " " };
            let event =
                if part == 0 { format!("{mark} event {:>digits$}", grouped(step.event.0)) } else { String::new() };
            let style = if index == selected { STRONG } else { PLAIN };
            lines.push((index, vec![styled(format!("{event:0$}", digits + 10), ACCENT), styled(text, style)]));
        }
    }
    let area = frame(canvas, body, "explanation", width, lines.len().max(1));
    if lines.is_empty() {
        canvas.notice(area, "No finding and no crash to explain.");
    }
    let shown = window(lines.len(), lines.iter().position(|line| line.0 == selected).unwrap_or(0), area.height);
    for ((index, line), row) in lines.drain(shown).zip(area.rows()) {
        canvas.line(row, line);
        canvas.on_click(row, Command::SelectStep(index));
    }
}
