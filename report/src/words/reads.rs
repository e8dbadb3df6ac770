//! The words for bad reads: who made one, what it saw, and whether hunt looked for them at all.

use hunt_replayer::{Finding, Recording, Sight, Target};

use super::grammar::counted;
use super::{explain, names};

/// More bytes than these do not fit a line.
const MOST_SHOWN: usize = 16;
/// All bytes of one word have one use, and the next word may have another.
const WORD: u64 = 8;

pub(crate) const UNCHECKED: &str = "Reads were not checked.";

/// What a title starts with: `3 reads`, `a faulting read` or `strlen read`.
pub(crate) fn subject(recording: &Recording, finding: &Finding) -> String {
    match finding.routine {
        Some(_) => format!("{} read", names::routine(recording, finding.routine)),
        None if finding.faulted => "a faulting read".to_owned(),
        None => counted(finding.count, "read"),
    }
}

/// Two digits for each byte, or `??` where it is unknown.
pub(crate) fn digits(bytes: &[Option<u8>]) -> impl Iterator<Item = String> {
    bytes.iter().map(|byte| byte.map_or("??".to_owned(), |byte| format!("{byte:02x}")))
}

/// `0x55587993e at offset 0, in its free-list link`
pub fn sight(recording: &Recording, finding: &Finding, sight: &Sight) -> String {
    let bytes = || {
        let more = (sight.bytes.len() > MOST_SHOWN).then(|| "...".to_owned());
        Vec::from_iter(digits(&sight.bytes).take(MOST_SHOWN).chain(more)).join(" ")
    };
    let value = sight.number().map_or_else(bytes, |number| format!("{number:#x}"));
    let start = sight.span.start;
    let place = finding.block.map_or(start.to_string(), |it| format!("offset {}", start.offset_from(it.span.start)));
    let what = recording.target_of(finding, sight).map(|target| {
        let name = explain::target(recording, finding, target, sight.span, sight.event);
        let needs_article = matches!(target, Target::Field(..) | Target::TopSize) || name.starts_with("data ");
        let starting = if sight.span.aligned(WORD).len() > WORD { "starting " } else { "" };
        format!(", {starting}in {}{name}", if needs_article && !name.starts_with("its ") { "the " } else { "" })
    });
    format!("{value} at {place}{}", what.unwrap_or_default())
}
