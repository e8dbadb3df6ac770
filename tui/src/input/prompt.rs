//! Reads what was typed after `:` or `/`.

use std::path::Path;

use hunt_replayer::{Address, BlockId, Direction, EventId, Motion, ProcessId, SourceId, Span, ThreadId};
use hunt_report::printable;

use crate::format::survey;
use crate::model::command::{Command, Prompt};
use crate::model::state::{Overlay, ROW, State};

const HINT: &str = "event, 0xaddress, b block, file:line, watch, output, thread, process";
const OUTPUT: &str = "output";

/// The key that opens the prompt, and what can be typed there.
pub fn looks(prompt: Prompt) -> (&'static str, &'static str) {
    match prompt {
        Prompt::Command => (":", HINT),
        Prompt::Function => ("/", "a function, or a part of its name"),
    }
}

/// The command, if the text leads to one, or what is wrong with it.
pub fn submit(prompt: Prompt, text: &str, state: &mut State) -> Result<Option<Command>, String> {
    match (prompt, text.trim()) {
        (Prompt::Command, "") => Ok(None),
        (Prompt::Command, typed) if typed.split_whitespace().next() == Some(OUTPUT) => {
            state.output_text = Some(typed[OUTPUT.len()..].trim_start().to_owned());
            Ok(Some(Command::Go(Motion::Output)))
        }
        (Prompt::Command, _) => parse(text, state).map(Some),
        (Prompt::Function, "") => Ok(state.function.map(|_| Command::SearchAgain(Direction::Backward))),
        (Prompt::Function, name) => match state.recording.functions_named(name)[..] {
            [] => Err(format!("No recorded stack has a function `{}`.", printable(name))),
            [only] => Ok(Some(Command::Go(Motion::Function(only)))),
            ref several => {
                state.overlay = Some((Overlay::List(None, survey::functions(state.recording, several)), 0));
                Ok(None)
            }
        },
    }
}

fn parse(text: &str, state: &State) -> Result<Command, String> {
    let tables = state.recording.tables();
    let text = text.trim();
    if let Some((file, line)) = text.rsplit_once(':') {
        return Ok(Command::Go(Motion::Line(source(file, state)?, number(line)?)));
    }
    let (word, rest) = text.split_at(text.find(|it: char| !it.is_ascii_alphabetic()).unwrap_or(text.len()));
    Ok(match (word, &rest.split_whitespace().collect::<Vec<_>>()[..]) {
        ("", [address]) if address.starts_with("0x") => Command::PointAt(Address(number(address)?)),
        ("" | "e" | "event", [event]) => Command::Go(Motion::Event(EventId(number(event)?), None)),
        ("b" | "block", [block]) => Command::Go(Motion::Allocation(BlockId(number(block)?))),
        ("w" | "watch", [address]) => Command::Watch(Span::at(Address(number(address)?), ROW)),
        ("w" | "watch", [address, len]) => {
            Command::Watch(Span::at(Address(number(address)?), number::<u64>(len)?.max(1)))
        }
        ("t" | "thread", []) => Command::OnlyThread(None),
        ("t" | "thread", [id]) => {
            let thread = tables.threads.get(&ThreadId(number(id)?)).ok_or(format!("There is no thread {id}."))?;
            Command::OnlyThread(Some(thread.id))
        }
        ("p" | "process", []) => Command::OnlyProcess(None),
        ("p" | "process", [id]) => {
            let process = tables.processes.get(&ProcessId(number(id)?)).ok_or(format!("There is no process {id}."))?;
            Command::OnlyProcess(Some(process.id))
        }
        ("q" | "quit", []) => Command::Quit,
        _ => return Err(format!("Try: {HINT}.")),
    })
}

/// Commas are allowed, since the screen shows them.
fn number<T: TryFrom<u64>>(text: &str) -> Result<T, String> {
    let digits = text.trim().replace([',', '_'], "");
    let parsed = digits.strip_prefix("0x").map_or_else(|| digits.parse(), |hex| u64::from_str_radix(hex, 16));
    parsed.ok().and_then(|it| it.try_into().ok()).ok_or_else(|| format!("`{}` is not a valid number.", printable(text)))
}

/// The file whose path ends in `name`. The one on show wins among several, and where there is no name.
fn source(name: &str, state: &State) -> Result<SourceId, String> {
    let is_named = |path: &[u8]| Path::new(&*String::from_utf8_lossy(path)).ends_with(name);
    if let Some(shown) = state.selected_frame().and_then(|frame| frame.source).filter(|it| is_named(&it.path)) {
        return Ok(shown.id);
    }
    let named: Vec<_> = state.recording.tables().sources.values().filter(|it| is_named(&it.path)).collect();
    match named.iter().min_by_key(|it| it.id) {
        None => Err(format!("The trace has no file `{}`.", printable(name))),
        Some(first) if named.iter().all(|it| it.path == first.path) => Ok(first.id),
        Some(_) => Err(format!("{} files end in `{}`: give more of the path.", named.len(), printable(name))),
    }
}
