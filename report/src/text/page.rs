//! The layout that all parts of the report share: a heading, a place, a line of source, and notes in a margin.

use std::fmt::Display;

use hunt_replayer::{Recording, Stack, StackFrame};

use super::excerpt::Excerpt;
use super::palette::{Palette, Tone};
use crate::words::names;

/// A label moves below its mark where the line would grow wider than this.
const WIDEST: usize = 110;

/// Text being laid out. What it is given must already be escaped.
pub(super) struct Page<'a> {
    pub recording: &'a Recording,
    pub palette: Palette,
    pub has_whole_stacks: bool,
    /// The width of line numbers.
    margin: usize,
    text: String,
}

impl<'a> Page<'a> {
    pub fn new(recording: &'a Recording, palette: Palette) -> Page<'a> {
        Page { recording, palette, has_whole_stacks: false, margin: 2, text: String::new() }
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub fn line(&mut self, line: impl Display) {
        self.text += &format!("{line}\n");
    }

    /// Starts a section, with a margin that fits the line numbers of these stacks.
    pub fn section<'s>(&mut self, stacks: impl IntoIterator<Item = &'s Stack<'s>>) {
        let highest = stacks.into_iter().filter_map(|stack| stack.lead()?.line).max();
        self.margin = highest.unwrap_or(0).to_string().len().max(2);
        self.line("");
    }

    /// Widens the margin for a further part of the section.
    pub fn fit(&mut self, stack: &Stack) {
        self.margin = self.margin.max(stack.lead().and_then(|it| it.line).unwrap_or(0).to_string().len());
    }

    pub fn heading(&mut self, tone: Tone, name: &str, title: &str) {
        self.line(self.palette.paint(tone, name) + &self.palette.paint(Tone::Strong, format_args!(": {title}")));
    }

    pub fn subheading(&mut self, name: &str, title: &str) {
        self.line(format_args!("{}: {title}", self.palette.paint(Tone::Note, name)));
    }

    pub fn note(&mut self, note: impl Display) {
        self.in_margin("", "=", note);
    }

    pub fn row(&mut self, row: impl Display) {
        self.line(format!("{:margin$}   {row}", "", margin = self.margin));
    }

    fn in_margin(&mut self, number: impl Display, rule: &str, text: impl Display) {
        let margin = self.palette.paint(Tone::Margin, format_args!("{number:>0$} {rule}", self.margin));
        self.line(format!("{margin} {text}").trim_end());
    }

    /// Names the frame's place and shows its source, with `label` under it; where there is no source, as a note.
    pub fn point_at(&mut self, frame: Option<&StackFrame>, tone: Tone, label: Option<&str>) {
        let place = frame.map_or("an unknown place".to_owned(), |it| names::place_and_function(self.recording, it));
        self.line(format!("{:1$}{2} {place}", "", self.margin, self.palette.paint(Tone::Margin, "-->")));
        let Some((frame, number, code)) = frame.and_then(|it| Some((it, it.line?, it.source_line()?))) else {
            return label.into_iter().for_each(|label| self.note(label));
        };
        let Excerpt { text, mark_start, mark_width } = Excerpt::new(code, frame.column);
        let Some(label) = label else {
            self.in_margin(number, "|", text);
            return self.warn_if_stale(frame);
        };
        self.in_margin("", "|", "");
        self.in_margin(number, "|", text);
        let (indent, mark) = (" ".repeat(mark_start), "^".repeat(mark_width));
        if mark_start + mark_width + label.len() <= WIDEST {
            self.in_margin("", "|", indent + &self.palette.paint(tone, format_args!("{mark} {label}")));
        } else {
            self.in_margin("", "|", indent + &self.palette.paint(tone, mark));
            self.note(self.palette.paint(tone, label));
        }
        self.warn_if_stale(frame);
    }

    fn warn_if_stale(&mut self, frame: &StackFrame) {
        if frame.source.is_some_and(|source| source.newer_than_module) {
            self.note(self.palette.paint(Tone::Caution, "the file changed after the build, so this line may be wrong"));
        }
    }
}

/// The frames up to `main`: what lies beyond it is the same in every program.
pub(super) fn up_to_main<'s, 'a>(stack: &'s Stack<'a>) -> &'s [StackFrame<'a>] {
    let Some(from) = stack.user else { return &stack.frames };
    let is_main = |frame: &StackFrame| frame.function.is_some_and(|name| name == "main" || name.ends_with("::main"));
    let is_start_up = |frame: &StackFrame| {
        let is_in_libc = names::module(frame).is_some_and(|name| name.starts_with("libc.so"));
        is_in_libc || frame.function.is_some_and(|name| START_UP.contains(&name))
    };
    let frames = &stack.frames[..];
    let end = match frames.iter().skip(from).position(is_main) {
        Some(main) => from + main + 1,
        None => {
            // `_start` has no name in a stripped program.
            let is_entry = |frame: &&StackFrame| frame.function.is_none() && !stack.truncated;
            let entry = usize::from(frames.last().filter(is_entry).is_some());
            let start_up = frames.iter().rev().skip(entry).take_while(|frame| is_start_up(frame)).count();
            if start_up == 0 { frames.len() } else { (frames.len() - entry - start_up).max(from + 1) }
        }
    };
    &frames[..end]
}

const START_UP: &[&str] = &[
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "start_thread",
    "clone",
    "clone3",
    "__clone",
    "__clone3",
];
