//! The verdict at the top of the screen. Whatever leaves this module is escaped.

use hunt_replayer::{Recording, Story};
use hunt_report::words::{self, counted};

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
