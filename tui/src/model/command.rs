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

/// What a list is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Explanation,
    Pointers,
    Writes,
    Registers,
    Types,
}

/// What is being typed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prompt {
    Command,
    Function,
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
    /// A row of the list on show.
    SelectRow(usize),
    Focus(Pane),
    Zoom,
    Help,
    List(Topic),
    Prompt(Prompt),
    /// The crash on show, or one so many after it.
    Crash(usize),
    /// To another visit of the function that was searched for.
    SearchAgain(Direction),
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
