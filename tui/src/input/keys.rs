//! What each key means, and the help that says so.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use hunt_replayer::Direction::{Backward, Forward};
use hunt_replayer::{EventId, Motion};

use crate::model::command::{Command, Pane, Prompt, Topic};
use crate::model::state::{Overlay, State};

/// Rows of keys and what they do. A row without keys is a heading.
pub const HELP: &[(&str, &str)] = &[
    ("", "Time: lower case back, upper forward"),
    ("← →", "one event; s S another line"),
    ("w W", "chain's step, or byte's write"),
    ("b B", "event of the cursor's block"),
    ("a A", "its allocation, its free"),
    ("o O", "other block at this address"),
    ("m M", "any allocation or free"),
    ("n N", "finding; f the first"),
    ("r R", "write to the watched range"),
    ("g G", "first, last event"),
    ("c C", "the crash, the next crash"),
    ("u U", "undo, redo a jump"),
    ("/", "function; [ ] other visits"),
    ("", "Lists"),
    ("e", "explanation, step by step"),
    ("H", "history of the cursor's word"),
    ("P", "pointers to the cursor's block"),
    ("% y", "crash's registers; bytes by type"),
    ("", "Panes"),
    ("Tab 1-5", "choose a pane; z zooms"),
    ("↑ ↓ h l", "move in it; also PgUp, PgDn"),
    ("Enter", "follow a pointer or a line"),
    ("< >", "caller, callee"),
    ("d", "source or disassembly"),
    ("x", "hex, integer, float, text"),
    ("v", "watch a range: mark each end"),
    ("p", "pin the memory cursor"),
    ("t T", "only this thread, process"),
    ("i", "the allocator's own writes"),
    ("", "Prompt"),
    (":702", "event; :0x4052a0 address"),
    (":b 2", "block; :app.c:37 line"),
    (":watch", "ADDRESS [LEN]; :output TEXT"),
    (":thread", "N; also :process N"),
    ("", "Memory: ┃ live, ┆ freed, ░ slack"),
    ("◆ ??", "allocator's field, unknown"),
];

/// `page` is the number of rows that the focused pane shows.
pub fn command(key: KeyEvent, state: &State, page: i64) -> Option<Command> {
    let scroll = |rows| Command::Scroll(state.focus, rows);
    let turn = |by: usize| Command::Focus(Pane::ALL[(state.focus as usize + by) % Pane::ALL.len()]);
    let is_shifted = key.modifiers.contains(KeyModifiers::SHIFT);
    Some(match key.code {
        KeyCode::Char(_) if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) => return None,
        KeyCode::Left if is_shifted => Command::Sideways(-1),
        KeyCode::Right if is_shifted => Command::Sideways(1),
        KeyCode::Left => Command::Go(Motion::Step(Backward, 1)),
        KeyCode::Right => Command::Go(Motion::Step(Forward, 1)),
        KeyCode::Up | KeyCode::Char('k') => scroll(-1),
        KeyCode::Down | KeyCode::Char('j') => scroll(1),
        KeyCode::PageUp => scroll(-page),
        KeyCode::PageDown | KeyCode::Char(' ') => scroll(page),
        KeyCode::Home | KeyCode::Char('g') => Command::Go(Motion::Event(EventId(1), None)),
        KeyCode::End | KeyCode::Char('G') => Command::Go(Motion::Event(state.recording.last_event(), None)),
        KeyCode::Backspace => Command::Retrace(Backward),
        KeyCode::Tab => turn(1),
        KeyCode::BackTab => turn(Pane::ALL.len() - 1),
        KeyCode::Enter => Command::Enter,
        KeyCode::Esc => Command::Escape,
        KeyCode::F(1) => Command::Help,

        KeyCode::Char(character) => {
            let step = numbered_row(character, state).map(Command::SelectRow);
            return step.or(motion(character).map(Command::Go)).or_else(|| other(character, state));
        }
        _ => return None,
    })
}

fn numbered_row(digit: char, state: &State) -> Option<usize> {
    let (Some((Overlay::List(_, list), _)), Some(number)) = (&state.overlay, digit.to_digit(10)) else { return None };
    list.rows.iter().position(|row| row.number == Some(number as usize))
}

fn motion(character: char) -> Option<Motion> {
    let direction = if character.is_ascii_uppercase() { Forward } else { Backward };
    Some(match character {
        'w' | 'W' => Motion::Write(direction),
        's' | 'S' => Motion::OtherLine(direction),
        'b' | 'B' => Motion::Block(direction),
        'a' | 'A' => Motion::BlockEnd(direction),
        'o' | 'O' => Motion::Occupant(direction),
        'm' | 'M' => Motion::AnyBlock(direction),
        'n' | 'N' => Motion::Finding(direction),
        'r' | 'R' => Motion::Watch(direction),
        'f' => Motion::FirstFinding,
        _ => return None,
    })
}

fn other(character: char, state: &State) -> Option<Command> {
    let (thread, filter) = (state.now.event.thread, state.filter);
    Some(match character {
        'u' => Command::Retrace(Backward),
        'U' => Command::Retrace(Forward),
        'h' => Command::Sideways(-1),
        'l' => Command::Sideways(1),
        '<' => Command::SelectFrame(state.frame + 1),
        '>' => Command::SelectFrame(state.frame.saturating_sub(1)),
        '1'..='5' => Command::Focus(Pane::ALL[character as usize - '1' as usize]),
        'z' => Command::Zoom,
        'd' => Command::Disassembly,
        'x' => Command::NextFormat,
        'p' => Command::Pin,
        'i' => Command::Unfold,
        'v' => Command::Mark,
        't' => Command::OnlyThread(filter.thread.is_none().then_some(thread)),
        'T' => Command::OnlyProcess(
            state.recording.process_of(thread).map(|it| it.id).filter(|_| filter.process.is_none()),
        ),
        'c' => Command::Crash(0),
        'C' => Command::Crash(1),
        'e' => Command::List(Topic::Explanation),
        'H' => Command::List(Topic::Writes),
        'P' => Command::List(Topic::Pointers),
        'y' => Command::List(Topic::Types),
        '%' => Command::List(Topic::Registers),
        '?' => Command::Help,
        ':' => Command::Prompt(Prompt::Command),
        '/' => Command::Prompt(Prompt::Function),
        '[' => Command::SearchAgain(Backward),
        ']' => Command::SearchAgain(Forward),
        'q' => Command::Quit,
        _ => return None,
    })
}
