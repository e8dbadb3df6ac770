//! Events and blocks in a few words, for the views that step.

use hunt_replayer::{Action, BlockChange, Contents, Event, IncidentKind, Origin, Placement, Recording, StackFrame};

use super::escape::printable;
use super::grammar::counted;
use super::{explain, names, signal, titles, types};

const LONGEST_OUTPUT: usize = 200;

/// How much is said of an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// All of it.
    Full,
    /// Addresses have only their low digits.
    Brief,
    /// And a block is `b2`.
    Terse,
}

/// What happened, in a few words.
pub fn event(recording: &Recording, event: &Event, detail: Detail) -> String {
    let is_brief = detail != Detail::Full;
    let (at, noun) = if detail == Detail::Terse { ("", "b") } else { ("at ", "block ") };
    if let Some(it) = recording.tables().crashes.iter().find(|crash| crash.event == event.id) {
        return titles::crash(recording, it);
    }
    let name = |routine| names::routine(recording, Some(routine));
    let address = |it: u64| if is_brief { format!("…{:04x}", it & 0xffff) } else { format!("{it:#x}") };
    if let Some(read) = event.read() {
        let who = recording.routine_of(&read).map(|routine| name(routine) + " ").unwrap_or_default();
        return match is_brief {
            true => format!("{who}read {} B {at}{}", read.span.len(), address(read.span.start.0)),
            false => format!("{who}read of {} at {}", counted(read.span.len(), "byte"), read.span.start),
        };
    }
    match &event.action {
        Action::Write { span, origin, .. } => {
            let who = if *origin == Origin::Program { String::new() } else { format!("{} ", origin.name()) };
            match is_brief {
                true => format!("{who}write {} B {at}{}", span.len(), address(span.start.0)),
                false => format!("{who}write of {} at {}", counted(span.len(), "byte"), span.start),
            }
        }
        Action::Block { block, routine, change } => match change {
            BlockChange::Allocated { span, resized_from } => {
                let from = resized_from.filter(|_| !is_brief).map(|old| format!(", from block {old}"));
                format!("{}({}) → {noun}{block}{}", name(*routine), span.len(), from.unwrap_or_default())
            }
            BlockChange::Freed => format!("{} of {noun}{block}", name(*routine)),
            BlockChange::Widened { size } => format!("{noun}{block} widened to {}", counted(*size, "byte")),
        },
        Action::Incident(incident) => match incident {
            IncidentKind::ThreadStarted => format!("thread {} starts", event.thread),
            IncidentKind::ThreadEnded => format!("thread {} ends", event.thread),
            IncidentKind::Memory { span, contents } => {
                let what = match contents {
                    Contents::Zero => "zeroed",
                    Contents::Unknown => "unmapped or unknown",
                    Contents::Moved { .. } => "moved here",
                    Contents::Word(_) => "left by atomic updates",
                };
                format!("memory {what}: {} at {}", counted(span.len(), "byte"), address(span.start.0))
            }
            IncidentKind::BadFree { routine, address: it } => format!("bad {} of {}", name(*routine), address(it.0)),
            IncidentKind::FailedAllocation { routine, size, error } => {
                explain::failure(recording, *routine, *size, *error)
            }
            IncidentKind::Signal { number } => signal::name(*number),
            IncidentKind::Output { descriptor, bytes } => {
                let (shown, stream) =
                    (&bytes[..bytes.len().min(LONGEST_OUTPUT)], if *descriptor == 1 { "stdout" } else { "stderr" });
                let dots = if shown.len() < bytes.len() { "…" } else { "" };
                format!("{}{stream}: \"{}\"{dots}", if is_brief { "" } else { "output to " }, printable(shown))
            }
            other => format!("{other:?}"),
        },
        other => format!("{other:?}"),
    }
}

/// `block 2 (16 bytes, app.c:11)`
pub fn block(recording: &Recording, block: &Placement) -> String {
    let place = recording
        .brief_allocation_stack(block.stack)
        .lead()
        .map(|frame| format!(", {}", short_place(recording, frame)));
    let what = types::of_block(recording, block).unwrap_or(counted(block.span.len(), "byte"));
    format!("block {} ({what}{})", block.id, place.unwrap_or_default())
}

/// `file:line` without the file's folder, where room is short.
pub fn short_place(recording: &Recording, frame: &StackFrame) -> String {
    match (frame.file().and_then(|file| file.file_name()), frame.line) {
        (Some(name), Some(line)) => format!("{}:{line}", printable(name.as_encoded_bytes())),
        _ => names::place(recording, frame),
    }
}
