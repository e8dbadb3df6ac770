//! What the panes draw with.

use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::theme::FAINT;
use crate::model::command::Command;

/// What a click does where. A later target lies on top of an earlier one.
pub type Targets = Vec<(Rect, Command)>;

pub struct Canvas<'b> {
    pub buffer: &'b mut Buffer,
    pub targets: Targets,
}

/// What a pane has to say in its border.
#[derive(Default)]
pub struct Captions {
    pub top: String,
    pub bottom: Line<'static>,
}

impl Canvas<'_> {
    /// Draws one line, with an ellipsis where it is too long, and gives the cells that it took.
    pub fn line<'t>(&mut self, area: Rect, line: impl Into<Line<'t>>) -> Rect {
        let (area, line) = (area.intersection(self.buffer.area), line.into());
        if area.is_empty() {
            return Rect::default();
        }
        let (end, _) = self.buffer.set_line(area.x, area.y, &line, area.width);
        if line.width() > area.width.into() {
            self.buffer[(area.right() - 1, area.y)].set_symbol("…");
        }
        Rect { width: end - area.x, height: 1, ..area }
    }

    /// Draws a line against the right edge.
    pub fn line_right<'t>(&mut self, area: Rect, line: impl Into<Line<'t>>) -> Rect {
        let line = line.into();
        self.line(after(area, usize::from(area.width).saturating_sub(line.width())), line)
    }

    /// Says why a pane is empty.
    pub fn notice(&mut self, area: Rect, text: &str) {
        let row = row(area, usize::from(area.height.saturating_sub(1) / 2));
        self.line(after(row, usize::from(area.width).saturating_sub(text.width()) / 2), styled(text, FAINT));
    }

    pub fn on_click(&mut self, area: Rect, command: Command) {
        self.targets.push((area, command));
    }
}

pub fn styled(text: impl Into<String>, style: Style) -> Span<'static> {
    Span::styled(text.into(), style)
}

/// One row of an area; empty if it has no such row.
pub fn row(area: Rect, index: usize) -> Rect {
    area.rows().nth(index).unwrap_or_default()
}

/// The area without its first columns.
pub fn after(area: Rect, columns: usize) -> Rect {
    let columns = columns.min(area.width.into()) as u16;
    Rect { x: area.x + columns, width: area.width - columns, ..area }
}

/// Which of `count` items to show in `rows`, so that `selected` is as near the middle as it can be.
pub fn window(count: usize, selected: usize, rows: u16) -> Range<usize> {
    let rows = usize::from(rows);
    let first = selected.saturating_sub(rows / 2).min(count.saturating_sub(rows));
    first..count.min(first + rows)
}
