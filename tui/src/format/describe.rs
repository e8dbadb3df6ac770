//! Events and blocks in words. Whatever leaves this module is escaped.

use hunt_replayer::{
    Action, BlockChange, Contents, Event, IncidentKind, Origin, Placement, Recording, StackFrame, Story,
};
use hunt_report::printable;
use hunt_report::words::{self, counted};

/// How much is said of an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Full,
    /// Addresses have only their low digits.
    Brief,
    /// And a block is `b2`.
    Terse,
}

/// What can be said before the stories are worked out.
pub fn early_verdict(recording: &Recording) -> [String; 2] {
    [words::ending(recording), if recording.crash().is_some() { "Looking for the cause…" } else { "" }.to_owned()]
}

/// Which process died, and how.
pub fn death(recording: &Recording, story: &Story) -> String {
    let process = recording.process_of(story.crash.thread);
    let pid = process.map(|process| format!(" (pid {})", process.pid)).unwrap_or_default();
    format!("{}{pid}: {}.", words::program(recording, process), words::crash_title(recording, &story.crash))
}

/// Why it did.
pub fn reason(recording: &Recording, story: &Story) -> String {
    words::headline(recording, story).unwrap_or_else(|| "Its cause is not known.".to_owned())
}

/// How the run ended, and what hunt found and could not see. Of several crashes, it tells the one of `story`.
pub fn verdict(recording: &Recording, story: Option<usize>) -> [String; 2] {
    let (stories, is_complete) = (recording.stories(), recording.known_flaws().is_empty());
    let [ending, mut outcome] = match story.and_then(|index| Some((index, stories.get(index)?))) {
        Some((index, story)) if stories.len() > 1 => {
            let which = format!("Crash {} of {} (C for the next)", index + 1, stories.len());
            [format!("{which}, {}", death(recording, story)), reason(recording, story)]
        }
        _ => [words::ending(recording), words::outcome(recording, is_complete)],
    };
    if let Some(total) = words::leak_total(recording) {
        outcome += &format!(" Leaked {total}: press e.");
    }
    if !is_complete {
        outcome += " The trace is incomplete.";
    }
    if let gaps @ 1.. = recording.gaps().len() as u64 {
        outcome += &format!(" {}: see hunt report.", counted(gaps, "gap"));
    }
    [ending, outcome]
}

/// What happened, in a few words.
pub fn event(recording: &Recording, event: &Event, detail: Detail) -> String {
    let is_brief = detail != Detail::Full;
    let (at, noun) = if detail == Detail::Terse { ("", "b") } else { ("at ", "block ") };
    if let Some(it) = recording.tables().crashes.iter().find(|crash| crash.event == event.id) {
        return words::crash_title(recording, it);
    }
    let name = |routine| words::routine(recording, Some(routine));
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
                words::failure(recording, *routine, *size, *error)
            }
            IncidentKind::Signal { number } => words::signal(*number),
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
    let what = words::type_of(recording, block).unwrap_or(counted(block.span.len(), "byte"));
    format!("block {} ({what}{})", block.id, place.unwrap_or_default())
}

/// `file:line` without the file's folder, where room is short.
pub fn short_place(recording: &Recording, frame: &StackFrame) -> String {
    match (frame.file().and_then(|file| file.file_name()), frame.line) {
        (Some(name), Some(line)) => format!("{}:{line}", printable(name.as_encoded_bytes())),
        _ => words::place(recording, frame),
    }
}
