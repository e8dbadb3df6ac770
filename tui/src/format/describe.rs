//! Events and blocks in words. Whatever leaves this module is escaped.

use hunt_replayer::{Action, BlockChange, Contents, Event, IncidentKind, Origin, Recording, StackFrame};
use hunt_report::printable;
use hunt_report::words::{self, counted};

/// How the run ended, and what hunt found and could not see.
pub fn verdict(recording: &Recording) -> [String; 2] {
    let is_complete = recording.evident_flaws().is_empty();
    let mut outcome = words::outcome(recording, is_complete);
    if let Some(total) = words::leak_total(recording) {
        outcome += &format!(" Leaked {total}: press e.");
    }
    if !is_complete {
        outcome += " The trace is incomplete.";
    }
    if let gaps @ 1.. = recording.gaps().len() as u64 {
        outcome += &format!(" {}: see hunt report.", counted(gaps, "gap"));
    }
    [words::ending(recording), outcome]
}

/// What happened, in a few words. Where `is_brief`, addresses have only their low digits.
pub fn event(recording: &Recording, event: &Event, is_brief: bool) -> String {
    if let Some(it) = recording.tables().crashes.iter().find(|crash| crash.event == event.id) {
        return words::crash_title(recording, it);
    }
    let name = |routine| words::routine(recording, Some(routine));
    let address = |it: u64| if is_brief { format!("…{:04x}", it & 0xffff) } else { format!("{it:#x}") };
    if let Some(read) = event.read() {
        let who = recording.routine_of(&read).map(|routine| name(routine) + " ").unwrap_or_default();
        return match is_brief {
            true => format!("{who}read {} B at {}", read.span.len(), address(read.span.start.0)),
            false => format!("{who}read of {} at {}", counted(read.span.len(), "byte"), read.span.start),
        };
    }
    match &event.action {
        Action::Write { span, origin, .. } => {
            let who = if *origin == Origin::Program { String::new() } else { format!("{} ", origin.name()) };
            match is_brief {
                true => format!("{who}write {} B at {}", span.len(), address(span.start.0)),
                false => format!("{who}write of {} at {}", counted(span.len(), "byte"), span.start),
            }
        }
        Action::Block { block, routine, change } => match change {
            BlockChange::Allocated { span, resized_from } => {
                let from = resized_from.filter(|_| !is_brief).map(|old| format!(", from block {old}"));
                format!("{}({}) → block {block}{}", name(*routine), span.len(), from.unwrap_or_default())
            }
            BlockChange::Freed => format!("{} of block {block}", name(*routine)),
            BlockChange::Widened { size } => format!("block {block} widened to {}", counted(*size, "byte")),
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
                words::failure(recording, *routine, *size, *error)
            }
            IncidentKind::Signal { number } => words::signal(*number),
            other => format!("{other:?}"),
        },
        other => format!("{other:?}"),
    }
}

/// `file:line` without the file's folder, where room is short.
pub fn short_place(recording: &Recording, frame: &StackFrame) -> String {
    match (frame.file().and_then(|file| file.file_name()), frame.line) {
        (Some(name), Some(line)) => format!("{}:{line}", printable(name.as_encoded_bytes())),
        _ => words::place(recording, frame),
    }
}
