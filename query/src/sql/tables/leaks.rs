//! The table `leaks`.

use hunt_replayer::Loss;

use super::list::{LIST, list};
use crate::sql::source::Source;
use crate::sql::table::{Cell, NULL, Table, integer, optional, owned, place, text};

pub const LEAKS: Table = Table {
    name: "leaks",
    columns: &[
        "id INTEGER",
        "process INTEGER",
        "blocks INTEGER",
        "bytes INTEGER",
        "direct INTEGER",
        "direct_blocks INTEGER",
        "direct_bytes INTEGER",
        "block INTEGER",
        "allocated_stack INTEGER",
        "function TEXT",
        "file TEXT",
        "line INTEGER",
        "lost_at INTEGER",
        "lost_by TEXT",
        "lost_stack INTEGER",
        "searched INTEGER",
        "type TEXT",
    ],
    open: |source| list(rows(source)),
    ..LIST
};

fn rows(source: &'static Source) -> impl Iterator<Item = Vec<Cell<'static>>> {
    (1u64..).zip(source.recording.leaks()).zip(source.recording.losses()).map(|((id, leak), loss)| {
        let (lead, last) = (source.site(leak.stack), loss.last_pointer());
        vec![
            integer(id),
            integer(leak.process.0),
            integer(leak.blocks),
            integer(leak.bytes),
            integer(leak.is_direct()),
            integer(leak.direct_blocks),
            integer(leak.direct_bytes),
            integer(leak.sample.id.0),
            integer(leak.stack.to_bits()),
            place(&lead, 0),
            place(&lead, 1),
            place(&lead, 2),
            optional(last.map(|last| last.event.0)),
            last.map_or(NULL, |last| text(if last.was_freed { "free" } else { "write" })),
            optional(last.map(|last| last.stack.to_bits())),
            integer(*loss != Loss::NotSearched),
            owned(source.recording.layout(&leak.sample).map(|layout| layout.bare_name().to_owned())),
        ]
    })
}
