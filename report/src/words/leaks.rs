//! The sentences about leaks.

use hunt_replayer::{Ending, LastPointer, Leak, Loss, Recording, Stack};

use super::grammar::{brief, counted, grouped};
use super::names;

fn amount(bytes: u64, blocks: u64) -> String {
    format!("{} in {}", counted(bytes, "byte"), counted(blocks, "block"))
}

fn place(recording: &Recording, stack: Stack) -> String {
    stack.lead().map_or("an unknown place".to_owned(), |frame| names::place(recording, frame))
}

/// How much all leaks come to, if there are any.
pub fn total(recording: &Recording) -> Option<String> {
    let leaks = recording.leaks();
    let sum = |of: fn(&Leak) -> u64| leaks.iter().map(of).fold(0, u64::saturating_add);
    let (bytes, direct) = (sum(|it| it.bytes), sum(|it| it.direct_bytes));
    let share = if direct < bytes { format!(" ({} directly)", grouped(direct)) } else { String::new() };
    (!leaks.is_empty()).then(|| format!("{}{share}", amount(bytes, sum(|it| it.blocks))))
}

/// The verdict's line. It reads no events of a long trace.
pub(crate) fn verdict(recording: &Recording) -> Option<String> {
    let (total, leaks) = (total(recording)?, recording.leaks());
    let which = if leaks.len() == 1 { ", allocated" } else { "; the largest leak was allocated" };
    let loss = recording.quick_losses().first().and_then(Loss::last_pointer);
    let lost = loss
        .map(|last| format!(" and lost at {}", place(recording, recording.brief_stack(last.stack).beyond_allocator())))
        .unwrap_or_default();
    Some(format!(
        "Leaked {total}{which} at {}{lost}.",
        place(recording, recording.brief_allocation_stack(leaks[0].stack))
    ))
}

/// Why no leak of the first process can be listed, where neither its crash nor a gap tells.
pub(crate) fn unchecked(recording: &Recording) -> Option<String> {
    if !recording.tables().checks.leaks {
        return Some("Leaks were not checked.".to_owned());
    }
    let first = recording.first_process().filter(|it| matches!(it.ended, Some((_, Ending::Killed(_)))));
    let program = names::program(recording, Some(first.filter(|_| recording.crash().is_none())?));
    Some(format!("Leaks were not checked in {program}, which did not exit."))
}

/// How much one leak is.
pub fn title(recording: &Recording, leak: &Leak) -> String {
    let how = match leak.direct_blocks {
        0 => "held only by other lost blocks".to_owned(),
        direct if direct == leak.blocks => "lost directly".to_owned(),
        direct => format!("of which {} lost directly", amount(leak.direct_bytes, direct)),
    };
    let of = recording.layout(&leak.sample).map(|it| format!(" of {}", brief(&it.of.name)));
    format!("{}{}, {how}", amount(leak.bytes, leak.blocks), of.unwrap_or_default())
}

/// What the event that lost a leak did.
pub fn last_pointer(leak: &Leak, last: &LastPointer) -> String {
    let what = if last.was_freed { "frees the block with" } else { "overwrites" };
    let holder = if leak.is_direct() { "" } else { ", from which one of them hangs" };
    format!("{what} the last pointer to block {}{holder}", last.block.id)
}

/// Why a leak has no such event.
pub(crate) fn no_last_pointer(recording: &Recording, loss: &Loss) -> &'static str {
    match loss {
        Loss::NotSearched if !recording.dropped().is_empty() || !recording.known_flaws().is_empty() => {
            "not searched for, as the history since the allocation is incomplete or long"
        }
        Loss::NotSearched => "not searched for, as the history since the allocation is long; --search-all reads it",
        _ if recording.tables().run.all_writes => "the last pointer was in a register or on the stack",
        _ => "the last pointer was in a register, on the stack or in a global",
    }
}
