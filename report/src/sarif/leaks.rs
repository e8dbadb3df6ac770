//! The leaks as alerts.

use std::collections::HashSet;

use hunt_replayer::{Recording, Suppressions};

use super::alerts::Alert;
use super::location::{primary, shareable};
use super::rules;
use crate::words::grammar::brief;

/// One for each line that allocated directly lost blocks. What hangs from those goes with the same fix.
pub(super) fn alerts(recording: &Recording) -> impl Iterator<Item = Alert<'_>> {
    let mut lines = HashSet::new();
    recording.leaks().iter().zip(recording.losses()).filter(|(leak, _)| leak.is_direct()).filter_map(
        move |(leak, loss)| {
            let frame = primary(recording, &shareable(recording.brief_allocation_stack(leak.stack)));
            let line = frame.file().zip(frame.line);
            lines.insert((line, line.is_none().then(|| (frame.module_path(), frame.offset)))).then_some(())?;
            let stack = shareable(recording.allocation_stack(leak.stack));
            let related = loss.last_pointer().map(|last| {
                let how = if last.was_freed {
                    "The block with its last pointer was freed"
                } else {
                    "Its last pointer was overwritten"
                };
                (format!("{how} here."), shareable(recording.stack(last.stack).beyond_allocator()))
            });
            let of = recording.layout(&leak.sample).map(|it| format!(" Its type is {}.", brief(&it.of.name)));
            Some(Alert {
                rule: rules::LEAK,
                text: format!("{}: {}{}", rules::LEAK, rules::OF_LEAK[0], of.unwrap_or_default()),
                related: Vec::from_iter(related),
                identity: Suppressions::rule_for_function(rules::LEAK, &stack),
                stack,
                later: Vec::new(),
            })
        },
    )
}
