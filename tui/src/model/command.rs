//! What a person can ask for, by key, mouse or prompt.

use hunt_replayer::{Address, Direction, Motion, ProcessId, Span, ThreadId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pane {
    Source,
    Stack,
    Events,
    Heap,
    Memory,
}

impl Pane {
    /// In the order of their number keys.
    pub const ALL: [Pane; 5] = [Pane::Source, Pane::Stack, Pane::Events, Pane::Heap, Pane::Memory];

    pub fn name(self) -> &'static str {
        ["source", "stack", "events", "heap", "memory"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlay {
    Help,
    Explanation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Go(Motion),
    /// Through the places that jumps have left.
    Retrace(Direction),
    /// By rows, in the overlay if there is one, else in the pane.
    Scroll(Pane, i64),
    Sideways(i64),
    Enter,
    PointAt(Address),
    SelectFrame(usize),
    SelectLine(u32),
    SelectStep(usize),
    Focus(Pane),
    Zoom,
    Toggle(Overlay),
    Prompt,
    Escape,
    Disassembly,
    NextFormat,
    Pin,
    Unfold,
    Mark,
    Watch(Span),
    OnlyThread(Option<ThreadId>),
    OnlyProcess(Option<ProcessId>),
    Quit,
}
