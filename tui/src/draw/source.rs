//! The selected frame's source, or its machine code.

use hunt_replayer::StackFrame;
use hunt_report::words;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, Captions, styled, window};
use super::theme::{self, BAD, FAINT, KEY, NOTICE, PLAIN, SELECTED, STRONG};
use crate::format::highlight::{Listing, Token};
use crate::format::width::scrolled;
use crate::format::{disassemble, names};
use crate::model::command::{Command, Pane};
use crate::model::scene::Scene;
use crate::model::state::State;

/// The callers named in the pane's border.
const MOST_CALLERS: usize = 3;

pub fn draw(canvas: &mut Canvas, area: Rect, state: &State, scene: &Scene) -> Captions {
    let Some(frame) = state.selected_frame() else {
        canvas.notice(area, "This event has no call stack.");
        return Captions::default();
    };
    let mut captions = Captions { top: words::short_place(state.recording, frame), bottom: trail(state) };
    let source = frame.source.filter(|source| source.text.is_some()).zip(frame.line);
    match source.map(|(source, line)| (source, scene.listing.answer_to(source.id), line as usize)) {
        _ if state.shows_disassembly => disassembly(canvas, area, state, frame),
        Some((_, None, _)) => {}
        Some((source, Some(listing), line)) if line <= listing.len() => {
            text(canvas, area, state, listing, line);
            if source.newer_than_module {
                captions.bottom.spans.insert(0, styled("file changed since the build  ", NOTICE));
            }
        }
        _ => {
            captions.top += ", no source";
            disassembly(canvas, area, state, frame);
        }
    }
    captions
}

/// The selected function, what it called, and its nearest callers.
fn trail(state: &State) -> Line<'static> {
    let frames = state.now.frames();
    let mut line = Line::default();
    if let Some(callee) = state.frame.checked_sub(1).and_then(|index| frames.get(index)) {
        line.push_span(styled(format!("{} ‹ ", names::brief(callee)), FAINT));
    }
    line.extend(state.selected_frame().map(|frame| styled(names::brief(frame), STRONG)));
    let callers = names::callers(state.recording, frames, state.frame).take(MOST_CALLERS);
    line.extend(callers.map(|caller| styled(format!(" ‹ {caller}"), PLAIN)));
    line
}

fn gutter(state: &State, label: String, is_own: bool, is_selected: bool) -> Vec<Span<'static>> {
    let own = if state.now.finding.is_some() { BAD } else { KEY };
    let style = if is_own { own } else { FAINT };
    let is_marked = is_own || (is_selected && (state.focus == Pane::Source || state.line_shift != 0));
    let label = styled(format!(" {label} "), if is_marked { style.patch(SELECTED) } else { style });
    vec![styled(if is_own { "▶" } else { " " }, own), label, " ".into()]
}

fn style_of(token: Token) -> Style {
    match token {
        Token::Plain => PLAIN,
        Token::Keyword => theme::KEYWORD,
        Token::Type => theme::TYPE,
        Token::Number => theme::NUMBER,
        Token::Text => theme::TEXT,
        Token::Comment => FAINT,
    }
}

fn text(canvas: &mut Canvas, area: Rect, state: &State, listing: &Listing, own: usize) {
    let selected = state.selected_line().map_or(own, |line| line as usize);
    let shown = window(listing.len(), selected.saturating_sub(1), area.height);
    let digits = listing.len().to_string().len();
    for (index, row) in shown.zip(area.rows()) {
        let number = index + 1;
        let mut line = gutter(state, format!("{number:>digits$}"), number == own, number == selected);
        let mut hidden = state.column_shift;
        for (token, text) in listing.tokens(index) {
            let style = style_of(token).patch(if number == own { STRONG } else { PLAIN });
            line.push(styled(scrolled(&text, hidden), style));
            hidden = hidden.saturating_sub(text.width());
        }
        canvas.line(row, line);
        canvas.on_click(row, Command::SelectLine(number as u32));
    }
}

fn disassembly(canvas: &mut Canvas, area: Rect, state: &State, frame: &StackFrame) {
    let (instructions, own) = disassemble::around(frame);
    if instructions.is_empty() {
        canvas.notice(area, "The trace has no code for this frame.");
    }
    let selected = own.saturating_add_signed(state.line_shift as isize);
    for (index, row) in window(instructions.len(), selected, area.height).zip(area.rows()) {
        let (it, weight) = (&instructions[index], if index == own { STRONG } else { PLAIN });
        let mut line = gutter(state, format!("{:x}", it.address.0), index == own, index == selected);
        line.extend([
            styled(format!("{:7} ", it.mnemonic), theme::KEYWORD.patch(weight)),
            styled(&it.operands, weight),
        ]);
        canvas.line(row, line);
    }
}
