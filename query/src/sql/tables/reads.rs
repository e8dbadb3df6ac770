//! `reads`.

use hunt_replayer::{Charge, Direction, IncidentScan, Read, Stopped};

use crate::sql::source::Source;
use crate::sql::table::{Bounds, Cell, NULL, Rows, Table, integer, optional, owned, place, text};

/// A copy with a wild length claims to read terabytes.
const MOST_BYTES: u64 = 1 << 20;

const EVENT: usize = 0;
const PROCESS: usize = 1;
const THREAD: usize = 2;
const ADDRESS: usize = 3;
const SIZE: usize = 4;
const DATA: usize = 5;
const ROUTINE: usize = 6;
const FINDING: usize = 7;
const BLOCK: usize = 8;
const BLOCK_OFFSET: usize = 9;
const STACK: usize = 10;
const FUNCTION: usize = 11;

pub const READS: Table = Table {
    name: "reads",
    columns: &[
        "event INTEGER",
        "process INTEGER",
        "thread INTEGER",
        "address INTEGER",
        "size INTEGER",
        "data BLOB",
        "routine TEXT",
        "finding INTEGER",
        "block INTEGER",
        "block_offset INTEGER",
        "stack INTEGER",
        "function TEXT",
        "file TEXT",
        "line INTEGER",
    ],
    key: "event",
    narrowed_by: &[(EVENT, 1e-4)],
    ordered_by: &[EVENT],
    rows: 1e4,
    open: |source| Box::new(Reads { source, scan: None, read: None }),
};

struct Reads {
    source: &'static Source,
    scan: Option<IncidentScan<'static, Read>>,
    read: Option<Read>,
}

impl Reads {
    fn charge(&self, read: &Read) -> Option<Charge> {
        self.source.reads.get_or_init(|| self.source.recording.read_join()).charge_of(read)
    }
}

impl Rows for Reads {
    fn start(&mut self, bounds: &Bounds, direction: Direction) -> Result<(), Stopped> {
        self.scan = Some(self.source.recording.scan_reads(bounds.events(EVENT), direction));
        Ok(())
    }

    fn advance(&mut self) -> Result<bool, Stopped> {
        self.read = self.scan.as_mut().map_or(Ok(None), |scan| scan.advance(&self.source.progress))?;
        Ok(self.read.is_some())
    }

    fn cell(&self, column: usize) -> Result<Cell<'_>, Stopped> {
        let (Some(read), Source { recording, progress, .. }) = (&self.read, self.source) else { return Ok(NULL) };
        let block = || self.charge(read)?.block;
        Ok(match column {
            EVENT => integer(read.event.0),
            PROCESS => optional(recording.process_of(read.thread).map(|process| process.id.0)),
            THREAD => integer(read.thread.0),
            ADDRESS => integer(read.span.start.0),
            SIZE => integer(read.span.len()),
            DATA if read.span.len() > MOST_BYTES => NULL,
            DATA => owned(Option::<Vec<u8>>::from_iter(recording.seen_by(read, read.span, progress)?)),
            ROUTINE => self.charge(read).and_then(|it| recording.routine_name(it.routine?)).map_or(NULL, text),
            FINDING => optional(self.charge(read).and_then(|it| Some(it.finding? as u64 + 1))),
            BLOCK => optional(block().map(|block| block.id.0)),
            BLOCK_OFFSET => owned(block().map(|block| read.span.start.offset_from(block.span.start))),
            STACK => integer(read.stack.to_bits()),
            _ => place(&self.source.lead(read.stack), column - FUNCTION),
        })
    }
}
