//! `pointers_to(block, event)`

use hunt_replayer::{BlockId, Direction, EventId, Pointer, Stopped};

use crate::sql::source::Source;
use crate::sql::table::{Bounds, Cell, NULL, Rows, Table, integer, optional, owned, place};

const ADDRESS: usize = 0;
const VALUE: usize = 1;
const HOLDER: usize = 2;
const HOLDER_OFFSET: usize = 3;
const EVENT: usize = 4;
const THREAD: usize = 5;
const STACK: usize = 6;
const FUNCTION: usize = 7;
const OF_BLOCK: usize = 10;
const AT_EVENT: usize = 11;

pub const POINTERS_TO: Table = Table {
    name: "pointers_to",
    columns: &[
        "address INTEGER",
        "value INTEGER",
        "holder INTEGER",
        "holder_offset INTEGER",
        "event INTEGER",
        "thread INTEGER",
        "stack INTEGER",
        "function TEXT",
        "file TEXT",
        "line INTEGER",
        "of_block INTEGER HIDDEN",
        "at_event INTEGER HIDDEN",
    ],
    key: "of_block, at_event, address",
    narrowed_by: &[],
    ordered_by: &[],
    rows: 10.0,
    open: |source| Box::new(Pointers { source, asked: (0, 0), left: Vec::new().into_iter(), pointer: None }),
};

struct Pointers {
    source: &'static Source,
    asked: (i64, i64),
    left: std::vec::IntoIter<Pointer>,
    pointer: Option<Pointer>,
}

impl Rows for Pointers {
    fn start(&mut self, bounds: &Bounds, _: Direction) -> Result<(), Stopped> {
        let Source { recording, progress, .. } = self.source;
        let last = recording.last_event().0 as i64;
        self.asked = (bounds.only(OF_BLOCK).unwrap_or(0), bounds.only(AT_EVENT).unwrap_or(last));
        let (block, at) = (BlockId(self.asked.0.max(0) as u64), EventId(self.asked.1.clamp(0, last) as u64));
        self.left = recording.pointers_to(block, at, progress)?.into_iter();
        Ok(())
    }

    fn advance(&mut self) -> Result<bool, Stopped> {
        self.pointer = self.left.next();
        Ok(self.pointer.is_some())
    }

    fn cell(&self, column: usize) -> Result<Cell<'_>, Stopped> {
        let Some(it) = self.pointer else { return Ok(NULL) };
        Ok(match column {
            ADDRESS => integer(it.address.0),
            VALUE => integer(it.value),
            HOLDER => optional(it.holder.map(|holder| holder.id.0)),
            HOLDER_OFFSET => owned(it.holder.map(|holder| it.address.offset_from(holder.span.start))),
            EVENT => integer(it.event.0),
            THREAD => integer(it.thread.0),
            STACK => integer(it.stack.to_bits()),
            OF_BLOCK => owned(self.asked.0),
            AT_EVENT => owned(self.asked.1),
            _ => place(&self.source.lead(it.stack), column - FUNCTION),
        })
    }
}
