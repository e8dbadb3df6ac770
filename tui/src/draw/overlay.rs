//! The help and the lists, which lie over the panes.

use hunt_report::words::grouped;
use ratatui::layout::{Margin, Rect};
use ratatui::widgets::{Block, BorderType, Clear, Widget};
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, after, row, styled, window};
use super::theme::{ACCENT, FAINT, KEY, PLAIN, SELECTED, STRONG};
use crate::format::list::{List, Look, Row};
use crate::format::width::wrapped;
use crate::input::keys::HELP;
use crate::model::command::Command;
use crate::model::state::{Overlay, State};

const HELP_COLUMN: u16 = 38;
const WIDEST_LIST: u16 = 116;

pub fn draw(canvas: &mut Canvas, body: Rect, state: &State) {
    let Some((overlay, selected)) = &state.overlay else { return };
    canvas.buffer.set_style(body, FAINT);
    canvas.on_click(body, Command::Escape);
    match overlay {
        Overlay::Help => help(canvas, body, *selected),
        Overlay::List(_, shown) => list(canvas, body, shown, *selected),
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

fn list(canvas: &mut Canvas, body: Rect, list: &List, selected: usize) {
    let (width, near) = (body.width.min(WIDEST_LIST), window(list.rows.len(), selected, body.height));
    let cells = |row: &Row| {
        let number = row.number.map(|number| number.to_string());
        [number.unwrap_or_default(), row.event.map(|event| grouped(event.0)).unwrap_or_default(), row.label.clone()]
    };
    let widest =
        |column: usize| list.rows[near.clone()].iter().map(|row| cells(row)[column].width()).max().unwrap_or(0);
    let widths = [0, 1, 2].map(widest);
    let mut lines = Vec::new();
    for (index, row) in near.clone().zip(&list.rows[near.clone()]) {
        let (is_selected, [number, event, label]) = (index == selected, cells(row));
        let mut start = Vec::new();
        if row.goal.is_some() || !label.is_empty() {
            let event = format!("event {event:>0$}", widths[1]);
            let columns = [
                (format!("{number:>0$}", widths[0]), KEY),
                (event, ACCENT),
                (format!("{label:0$}", widths[2]), STRONG),
            ];
            start.push(styled(if is_selected { "▶ " } else { "  " }, ACCENT));
            start.extend(
                columns
                    .into_iter()
                    .zip(widths)
                    .filter(|it| it.1 > 0)
                    .map(|((text, style), _)| styled(text + "  ", style)),
            );
        }
        let indent: usize = start.iter().map(|span| span.width()).sum();
        let style = match row.look {
            _ if is_selected && indent > 0 => STRONG,
            Look::Heading => STRONG,
            Look::Aside => FAINT,
            Look::Plain => PLAIN,
        };
        for text in wrapped(&row.text, usize::from(width).saturating_sub(indent + 4)) {
            let mut line = std::mem::replace(&mut start, vec![" ".repeat(indent).into()]);
            line.push(styled(text, style));
            lines.push((index, line));
        }
    }
    let area = frame(canvas, body, &list.title, width, lines.len());
    let shown = window(lines.len(), lines.iter().position(|line| line.0 == selected).unwrap_or(0), area.height);
    let has_more = [near.start + shown.start > 0, shown.end < lines.len() || near.end < list.rows.len()];
    for ((index, line), row) in lines.drain(shown).zip(area.rows()) {
        canvas.line(row, line);
        canvas.on_click(row, Command::SelectRow(index));
    }
    let borders = [(area.y.saturating_sub(1), " ↑ more "), (area.bottom(), " ↓ more ")];
    for (y, text) in borders.into_iter().zip(has_more).filter(|it| it.1).map(|it| it.0) {
        canvas.line_right(Rect { y, height: 1, ..area }, styled(text, ACCENT));
    }
}
