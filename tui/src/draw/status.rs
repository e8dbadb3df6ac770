//! The last line: the prompt, progress, a message, or else the keys.

use hunt_replayer::Direction;
use hunt_report::printable;
use hunt_report::words::counted;
use ratatui::layout::{Margin, Rect};
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, styled};
use super::theme::{ACCENT, FAINT, KEY, PLAIN, SELECTED, STRONG};
use crate::format::names;
use crate::format::width::scrolled;
use crate::input::prompt;
use crate::model::scene::Scene;
use crate::model::state::{Overlay, State};

const BAR_WIDTH: usize = 16;

/// Those that come first are the last to go where the line is short.
const KEYS: &[(&str, &str)] = &[
    ("←→", "step"),
    ("w", "who wrote this"),
    ("e", "explain"),
    ("H", "history"),
    ("P", "pointers"),
    ("c", "crash"),
    ("f", "first bad"),
    ("u", "undo"),
    ("/", "function"),
    ("a", "allocation"),
    ("b", "block's life"),
    ("s", "line"),
    ("Tab", "pane"),
    ("x", "format"),
    ("d", "disassembly"),
    (":", "go to"),
];

pub fn draw(canvas: &mut Canvas, area: Rect, state: &State, scene: &Scene, search: Option<f32>) {
    let area = area.inner(Margin::new(1, 0));
    if let Some((kind, text)) = &state.prompt {
        let (key, hint) = prompt::looks(*kind);
        let hint = if text.is_empty() { hint } else { "" };
        let text = printable(text);
        let tail = scrolled(&text, (text.width() + 2).saturating_sub(area.width.into()));
        canvas.line(area, vec![styled(key, KEY), tail.into(), styled(" ", SELECTED), styled(hint, FAINT)]);
    } else if let Some(share) = search {
        canvas.line(area, [progress("searching", share), hint(&("Esc", "stop")).to_vec()].concat());
    } else if let Some(message) = &state.message {
        canvas.line(area, styled(message, STRONG));
    } else {
        let modes = scene.progress().map_or_else(|| modes(state), |(what, share)| progress(what, share));
        let taken = canvas.line_right(area, modes);
        keys(canvas, Rect { width: area.width - taken.width, ..area }, state);
    }
}

fn progress(what: &str, share: f32) -> Vec<Span<'static>> {
    let done = ((share * BAR_WIDTH as f32) as usize).min(BAR_WIDTH);
    let (bar, rest) = (styled("━".repeat(done), ACCENT), styled("─".repeat(BAR_WIDTH - done), FAINT));
    vec![format!("{what} ").into(), bar, rest, format!(" {:2.0}%  ", share * 100.0).into()]
}

fn modes(state: &State) -> Vec<Span<'static>> {
    let modes = [
        state.filter.thread.map(|thread| format!("only thread {thread}")),
        state.filter.process.map(|process| format!("only process {process}")),
        (!state.filter.fold_allocator).then(|| "allocator".to_owned()),
        state.watch.map(|watch| format!("watching {}", counted(watch.1.len(), "byte"))),
        state.is_pinned.then(|| "pinned".to_owned()),
        state.kept_frame.map(|(frame, _)| format!("frame {}", names::brief(&frame))),
    ];
    modes
        .into_iter()
        .flatten()
        .flat_map(|mode| [" ".into(), styled(format!(" {mode} "), ACCENT.patch(SELECTED))])
        .collect()
}

fn hint((key, what): &(&str, &str)) -> [Span<'static>; 2] {
    [styled(*key, KEY), styled(format!(" {what}  "), PLAIN)]
}

fn keys(canvas: &mut Canvas, area: Rect, state: &State) {
    let mut usual = KEYS.to_vec();
    let next = state.step.and_then(|step| state.recording.step(state.recording.next_step(step, Direction::Backward)?));
    if next.is_some_and(|(_, step)| !state.recording.is_write(step) || step.address != state.cursor) {
        usual.iter_mut().filter(|key| key.0 == "w").for_each(|key| key.1 = "step before");
    }
    let (wanted, always): (&[_], &[_]) = match &state.overlay {
        Some((Overlay::Help, _)) => (&[("↑↓", "scroll")], &[("Esc", "close")]),
        Some((Overlay::List(_, list), _)) if list.rows.first().is_some_and(|row| row.number.is_some()) => {
            (&[("↑↓", "choose"), ("Enter", "go there"), ("1-9", "go to that step")], &[("Esc", "close")])
        }
        Some((Overlay::List(..), _)) => (&[("↑↓", "choose"), ("Enter", "go there")], &[("Esc", "close")]),
        None if state.mark.is_some() => (&[("↑↓ h l", "to the other end"), ("v", "watch")], &[("Esc", "cancel")]),
        None => (&usual, &[("?", "help"), ("q", "quit")]),
    };
    let line = |count: usize| {
        let mut line: Line = wanted[..count].iter().chain(always).flat_map(hint).collect();
        if let Some(last) = line.spans.last_mut() {
            last.content = last.content.trim_end().to_owned().into();
        }
        line
    };
    let fitting = (0..=wanted.len()).rev().map(line).find(|line| line.width() <= area.width.into());
    canvas.line(area, fitting.unwrap_or_default());
}
