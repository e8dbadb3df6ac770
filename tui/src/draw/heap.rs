//! A map of the blocks around the cursor: a strip to scale, and a list by address.

use hunt_replayer::{Address, Placement, Span};
use hunt_report::printable;
use hunt_report::words;
use hunt_report::words::{counted, grouped};
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::canvas::{Canvas, Captions, after, row, styled, window};
use super::theme::{BAD, FAINT, FREED, KEY, LIVE, PLAIN, STRONG};
use crate::format::width::{fitted, fitted_place};
use crate::model::command::Command;
use crate::model::scene::{Origin, Scene};
use crate::model::state::State;

/// The strip reaches this many times the selected block's size to each side, so that the block stays visible.
const REACH: u64 = 8;

pub fn draw(canvas: &mut Canvas, area: Rect, state: &State, scene: &Scene) -> Captions {
    let blocks = scene.mapped_blocks(state);
    if blocks.is_empty() {
        canvas.notice(area, if scene.heap.latest().is_some() { "No block is live." } else { "Reading…" });
        return Captions::default();
    }
    let selected = scene.selected_block(state, &blocks);
    let span = strip(canvas, row(area, 0).inner(ratatui::layout::Margin::new(1, 0)), state, &blocks, selected);
    let shown = window(blocks.len(), selected, area.height.saturating_sub(1));
    let widest =
        |width: fn(&Placement) -> usize| blocks[shown.clone()].iter().map(|it| width(&it.block)).max().unwrap_or(0);
    let (id_width, size_width) = (widest(|it| it.id.to_string().len()), widest(|it| grouped(it.span.len()).len()));
    for (index, row) in shown.zip(area.rows().skip(1)) {
        let Origin { block, frame } = blocks[index];
        let (mark, weight) = if index == selected { ("▶ ", STRONG) } else { ("  ", PLAIN) };
        let (symbol, style) = look(state, block);
        let mut line = vec![styled(mark, KEY), styled(symbol, style)];
        if area.width >= 60 {
            line.push(styled(format!(" {:x}", block.span.start.0), FAINT));
        }
        line.push(styled(
            format!(" block {:<id_width$} {:>size_width$} B ", block.id, grouped(block.span.len())),
            weight,
        ));
        line.extend((!block.is_live_at(state.at())).then(|| styled("freed ", FREED)));
        let name = state.recording.layout(block).map(|layout| printable(layout.bare_name()));
        line.extend(name.map(|name| styled(format!("{} ", fitted(&name, usize::from(row.width) / 4)), PLAIN)));
        let room = usize::from(row.width).saturating_sub(line.iter().map(|span| span.width()).sum());
        let place = frame.map(|frame| words::short_place(state.recording, &frame));
        line.extend(place.map(|place| styled(fitted_place(&place, room), FAINT)));
        canvas.line(row, line);
        canvas.on_click(row, Command::PointAt(block.span.start));
    }
    Captions { top: format!("{} to scale", counted(span.len(), "byte")), ..Captions::default() }
}

fn look(state: &State, block: &Placement) -> (&'static str, Style) {
    let mut begun = state.findings().iter().take_while(|finding| finding.event <= state.at());
    let is_blamed = begun.any(|finding| finding.block.is_some_and(|it| it.id == block.id));
    match (block.is_live_at(state.at()), is_blamed) {
        (true, false) => ("■", LIVE),
        (false, false) => ("□", FREED),
        (true, true) => ("▲", BAD),
        (false, true) => ("△", BAD),
    }
}

/// Gives the addresses that the strip covers.
fn strip(canvas: &mut Canvas, area: Rect, state: &State, blocks: &[&Origin], selected: usize) -> Span {
    let own = blocks[selected].block.extent();
    let reach = own.len().max(32).saturating_mul(REACH);
    let near = Span { start: Address(own.start.0.saturating_sub(reach)), end: Span::at(own.end, reach).end };
    let run: Vec<_> = blocks.iter().copied().filter(|it| it.block.extent().overlaps(near)).collect();
    let span = run.iter().fold(own, |span, it| span.hull(it.block.extent())).intersect(near);
    let column = |offset: u64| (u128::from(offset) * u128::from(area.width) / u128::from(span.len().max(1))) as usize;
    canvas.line(area, styled("·".repeat(area.width.into()), FAINT));
    for Origin { block, .. } in run.iter().copied().chain([blocks[selected]]) {
        let [start, end] =
            [block.span.start, block.extent().end].map(|it| column(it.min(span.end).0.saturating_sub(span.start.0)));
        let is_live = block.is_live_at(state.at());
        let (body, edge) = match (block.id == blocks[selected].block.id, is_live) {
            (_, false) => ("░", "░"),
            (true, true) => ("█", "▊"),
            (false, true) => ("▄", "▖"),
        };
        let cells = body.repeat(end.saturating_sub(start + 1)) + edge;
        let taken = canvas.line(after(area, start), styled(cells, look(state, block).1));
        canvas.on_click(taken, Command::PointAt(block.span.start));
    }
    span
}
