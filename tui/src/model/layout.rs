//! Which panes fit the screen, and where.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout as Split, Rect};
use unicode_width::UnicodeWidthStr;

use super::command::Pane;
use super::state::State;

/// A row of memory with its note.
const MEMORY_WIDTH: u16 = 80;
/// The memory pane's border, and its line for the write.
const MEMORY_TRIM: u16 = 3;

#[derive(Default)]
pub struct Layout {
    pub verdict: Rect,
    pub timeline: Rect,
    pub event: Rect,
    pub body: Rect,
    pub status: Rect,
    /// Each pane on show, with its border.
    pub panes: Vec<(Pane, Rect)>,
    /// The panes that take turns in one place.
    pub tabs: &'static [Pane],
}

impl Layout {
    pub fn of(screen: Rect, state: &State) -> Layout {
        let width = usize::from(screen.width.max(3) - 2);
        let [ending, outcome] = state.verdict.each_ref().map(|sentence| sentence.width());
        let lines = if ending + 2 + outcome <= width {
            1
        } else {
            ending.div_ceil(width).min(2) + outcome.div_ceil(width).min(2)
        };
        let heights = [Length(lines as u16), Length(1 + u16::from(screen.height >= 30)), Length(1), Fill(1), Length(1)];
        let [verdict, timeline, event, body, status] = Split::vertical(heights).areas(screen);
        let (panes, tabs) = arrange(body, state);
        Layout { verdict, timeline, event, body, status, panes, tabs }
    }

    pub fn area(&self, pane: Pane) -> Option<Rect> {
        self.panes.iter().find(|it| it.0 == pane).map(|it| it.1)
    }

    pub fn memory_rows(&self) -> u64 {
        self.area(Pane::Memory).map_or(0, |area| area.height.saturating_sub(MEMORY_TRIM).into())
    }
}

fn arrange(body: Rect, state: &State) -> (Vec<(Pane, Rect)>, &'static [Pane]) {
    use Pane::*;
    let rows = |area, upper, lower| Split::vertical([Fill(upper), Fill(lower)]).areas::<2>(area);
    if state.is_zoomed || body.height < 12 {
        (vec![(state.focus, body)], &Pane::ALL)
    } else if body.width >= 200 && body.height >= 24 {
        let [left, source, right] = Split::horizontal([Fill(2), Fill(3), Length(MEMORY_WIDTH + 8)]).areas(body);
        let ([stack, events], [memory, heap]) = (rows(left, 2, 3), rows(right, 2, 1));
        (vec![(Source, source), (Stack, stack), (Events, events), (Heap, heap), (Memory, memory)], &[])
    } else if body.width >= 120 && body.height >= 24 {
        let [upper, lower] = rows(body, 4, 5);
        let columns = Split::horizontal([Length(MEMORY_WIDTH.max(body.width * 4 / 7)), Fill(1)]);
        let ([source, stack], [memory, right]) = (columns.areas(upper), columns.areas(lower));
        let [events, heap] = rows(right, 1, 1);
        (vec![(Source, source), (Stack, stack), (Events, events), (Heap, heap), (Memory, memory)], &[])
    } else if body.height >= 32 {
        let [source, middle, memory] = Split::vertical([Fill(4), Fill(3), Fill(4)]).areas(body);
        let tab = if state.tab == Source { Stack } else { state.tab };
        (vec![(Source, source), (tab, middle), (Memory, memory)], &[Stack, Events, Heap])
    } else {
        let [upper, memory] = rows(body, 9, 10);
        (vec![(state.tab, upper), (Memory, memory)], &[Source, Stack, Events, Heap])
    }
}
