//! The selected frame's variables, under the call stack.

use hunt_replayer::Variable;
use hunt_report::{printable, words};
use ratatui::layout::Rect;

use super::canvas::{Canvas, row, styled};
use super::theme::{ACCENT, FAINT, PLAIN};

/// The frames keep at least this many rows.
const FEWEST_FRAME_ROWS: usize = 3;

/// Draws at the bottom of `area`, and gives what is left for the stack's `frames`.
pub fn draw(canvas: &mut Canvas, area: Rect, frames: usize, variables: &[Variable]) -> Rect {
    let height = usize::from(area.height);
    let kept = frames.min(FEWEST_FRAME_ROWS.max(height / 3));
    let rows = height.saturating_sub(kept + 1).min(variables.len());
    if rows == 0 {
        return area;
    }
    let top = height - rows - 1;
    let share = if rows < variables.len() { format!(", {rows} of {}", variables.len()) } else { String::new() };
    let title = format!("─ variables before this event{share} ");
    canvas.line(row(area, top), styled(format!("{title:─<0$}", area.width.into()), FAINT));
    for (variable, row) in variables.iter().zip(area.rows().skip(top + 1)) {
        let style = if variable.value.is_known() { PLAIN } else { FAINT };
        let line = vec![
            styled(format!("  {}", printable(variable.name)), ACCENT),
            styled(format!(" = {}", words::variable(variable, area.width.into())), style),
            styled(format!("  {}", printable(variable.type_name)), FAINT),
        ];
        canvas.line(row, line);
    }
    Rect { height: top as u16, ..area }
}
