//! Draws the screen from the state and the scene. Nothing here changes either, or waits for the trace.

mod canvas;
mod events;
mod header;
mod heap;
mod memory;
mod overlay;
mod source;
mod stack;
mod status;
mod theme;
mod variables;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Color;
use ratatui::widgets::{Block, BorderType, Widget};

pub use self::canvas::Targets;
use self::canvas::{Canvas, Captions, after, row, styled};
use self::theme::{ACCENT, FAINT, KEY, PLAIN, SELECTED, STRONG};
use crate::format::width::fitted_place;
use crate::model::command::{Command, Pane};
use crate::model::layout::Layout;
use crate::model::scene::Scene;
use crate::model::state::State;

const SMALLEST: (u16, u16) = (40, 12);

/// `search` is the share done of a search that is taking long.
pub fn screen(buffer: &mut Buffer, state: &State, scene: &Scene, layout: &Layout, search: Option<f32>) -> Targets {
    let area = buffer.area;
    let mut canvas = Canvas { buffer, targets: Targets::new() };
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        canvas.notice(area, "Too small; q quits.");
        return canvas.targets;
    }
    header::draw(&mut canvas, layout, state);
    for &(pane, area) in &layout.panes {
        let style = if pane == state.focus { ACCENT } else { FAINT };
        Block::bordered().border_type(BorderType::Rounded).border_style(style).render(area, canvas.buffer);
        let draw = match pane {
            Pane::Source => source::draw,
            Pane::Stack => stack::draw,
            Pane::Events => events::draw,
            Pane::Heap => heap::draw,
            Pane::Memory => memory::draw,
        };
        let captions = draw(&mut canvas, area.inner(Margin::new(1, 1)), state, scene);
        let tabs = if layout.tabs.contains(&pane) { layout.tabs } else { &[pane] };
        titles(&mut canvas, area, (pane, tabs), pane == state.focus, captions);
    }
    overlay::draw(&mut canvas, layout.body, state);
    status::draw(&mut canvas, layout.status, state, scene, search);
    canvas.targets
}

fn titles(canvas: &mut Canvas, area: Rect, (pane, tabs): (Pane, &[Pane]), has_focus: bool, captions: Captions) {
    let area = area.inner(Margin::new(1, 0));
    let clean = |style| ratatui::style::Style::reset().patch(style);
    let mut rest = row(area, 0);
    for &tab in tabs {
        let shown = if has_focus { KEY.patch(SELECTED) } else { STRONG };
        let style = clean(if tab == pane { shown } else { FAINT });
        let taken = canvas.line(rest, styled(format!(" {} {} ", tab as usize + 1, tab.name()), style));
        canvas.on_click(taken, Command::Focus(tab));
        rest = after(rest, taken.width.into());
    }
    if !captions.top.is_empty() {
        let top = fitted_place(&captions.top, usize::from(rest.width).saturating_sub(3));
        canvas.line_right(after(rest, 1), styled(format!(" {top} "), clean(PLAIN)));
    }
    let mut bottom = captions.bottom;
    if bottom.width() > 0 {
        bottom.spans.insert(0, " ".into());
        bottom.spans.push(" ".into());
        canvas.line(row(area, usize::from(area.height).saturating_sub(1)), bottom.style(clean(PLAIN)));
    }
}

pub fn remove_colour(buffer: &mut Buffer) {
    buffer.content.iter_mut().for_each(|cell| _ = cell.set_fg(Color::Reset).set_bg(Color::Reset));
}
