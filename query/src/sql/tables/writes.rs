//! `writes`, and `writes_to(address, length)`.

use std::cell::{Cell as Memo, RefCell};

use hunt_replayer::{
    Address, BlockId, BlockJoin, Direction, Origin, Placement, Span, Stopped, Write, WriteFilter, WriteScan,
};

use crate::sql::source::Source;
use crate::sql::table::{Bounds, Cell, NULL, Rows, Table, integer, optional, owned, place, text};

const COLUMNS: &[&str] = &[
    "event INTEGER",
    "process INTEGER",
    "thread INTEGER",
    "address INTEGER",
    "size INTEGER",
    "data BLOB",
    "origin TEXT",
    "block INTEGER",
    "block_offset INTEGER",
    "stack INTEGER",
    "function TEXT",
    "file TEXT",
    "line INTEGER",
    "field TEXT",
    "start INTEGER HIDDEN",
    "length INTEGER HIDDEN",
];
const EVENT: usize = 0;
const PROCESS: usize = 1;
const THREAD: usize = 2;
const ADDRESS: usize = 3;
const SIZE: usize = 4;
const DATA: usize = 5;
const ORIGIN: usize = 6;
const BLOCK: usize = 7;
const BLOCK_OFFSET: usize = 8;
const STACK: usize = 9;
const FUNCTION: usize = 10;
const FIELD: usize = 13;
const START: usize = 14;
const LENGTH: usize = 15;

pub const WRITES: Table = Table {
    name: "writes",
    columns: COLUMNS.split_at(START).0,
    key: "event",
    narrowed_by: &[(EVENT, 1e-8), (PROCESS, 0.5), (THREAD, 0.3), (ADDRESS, 1e-4), (BLOCK, 1e-5)],
    ordered_by: &[EVENT],
    rows: 1e8,
    open,
};

pub const WRITES_TO: Table = Table { name: "writes_to", columns: COLUMNS, rows: 1e4, ..WRITES };

type Owner = Option<(BlockId, Address)>;

struct Writes {
    source: &'static Source,
    scan: Option<WriteScan<'static>>,
    arguments: (i64, i64),
    /// Made when a block is first asked for, since it needs the findings.
    join: RefCell<Option<BlockJoin<'static>>>,
    owner: Memo<Option<Owner>>,
    /// The last block whose fields were asked for.
    block: Memo<Option<Placement>>,
}

fn open(source: &'static Source) -> Box<dyn Rows> {
    Box::new(Writes {
        source,
        scan: None,
        arguments: (0, 0),
        join: RefCell::new(None),
        owner: Memo::new(None),
        block: Memo::new(None),
    })
}

impl Writes {
    fn owner(&self, write: &Write) -> Result<Owner, Stopped> {
        if let Some(known) = self.owner.get() {
            return Ok(known);
        }
        let Source { blocks, progress, .. } = self.source;
        let owner = match &mut *self.join.borrow_mut() {
            Some(join) => join.block_of(write, progress)?,
            none => none.insert(blocks.join()).block_of(write, progress)?,
        };
        self.owner.set(Some(owner));
        Ok(owner)
    }

    fn field(&self, write: &Write) -> Result<Option<String>, Stopped> {
        let Source { recording, progress, .. } = self.source;
        let owner =
            self.owner(write)?.filter(|_| write.origin != Origin::Allocator && !recording.tables().receipts.is_empty());
        let Some((id, start)) = owner else { return Ok(None) };
        if self.block.get().is_none_or(|known| known.id != id) {
            self.block.set(self.source.blocks.placement(id, progress)?);
        }
        let place = self.block.get().zip(write.span.start.0.checked_sub(start.0));
        Ok(place
            .and_then(|(block, offset)| recording.part_at(&block, offset, write.span.len()))
            .map(|part| part.field()))
    }
}

impl Rows for Writes {
    fn start(&mut self, bounds: &Bounds, direction: Direction) -> Result<(), Stopped> {
        let recording = self.source.recording;
        let mut filter = WriteFilter { events: bounds.events(EVENT), span: bounds.span(ADDRESS), threads: None };
        self.scan = None;
        if !(bounds.is_free(THREAD) && bounds.is_free(PROCESS)) {
            let threads = recording.tables().threads.values();
            let wanted = threads.filter(|it| bounds.allows(THREAD, it.id.0) && bounds.allows(PROCESS, it.process.0));
            filter.threads.insert(wanted.map(|thread| thread.id).collect()).sort_unstable();
        }
        // A long write can overlap two spans that are apart, so the narrower is taken and not what they share.
        if let Some(block) = bounds.only(BLOCK) {
            let reach = self.source.blocks.reach_of(BlockId(block as u64), &self.source.progress)?;
            let Some((events, span)) = reach else { return Ok(()) };
            filter.events = *events.start().max(filter.events.start())..=*events.end().min(filter.events.end());
            filter.span = if span.len() < filter.span.len() { span } else { filter.span };
        }
        // SQLite cannot test the arguments itself, so their span has the last word.
        if bounds.0.len() > START {
            self.arguments = (*bounds.0[START].start(), bounds.only(LENGTH).unwrap_or(1));
            filter.span = Span::at(Address(self.arguments.0.max(0) as u64), self.arguments.1.max(0) as u64);
        }
        self.scan = Some(recording.scan_writes(filter, direction));
        Ok(())
    }

    fn advance(&mut self) -> Result<bool, Stopped> {
        self.owner.set(None);
        self.scan.as_mut().map_or(Ok(false), |scan| scan.advance(&self.source.progress))
    }

    fn cell(&self, column: usize) -> Result<Cell<'_>, Stopped> {
        let Some(write) = self.scan.as_ref().and_then(WriteScan::current) else { return Ok(NULL) };
        Ok(match column {
            EVENT => integer(write.event.0),
            PROCESS => optional(self.source.recording.tables().threads.get(&write.thread).map(|it| it.process.0)),
            THREAD => integer(write.thread.0),
            ADDRESS => integer(write.span.start.0),
            SIZE => integer(write.span.len()),
            DATA => owned(write.bytes()),
            ORIGIN => text(write.origin.name()),
            BLOCK => optional(self.owner(&write)?.map(|(block, _)| block.0)),
            BLOCK_OFFSET => owned(self.owner(&write)?.map(|(_, start)| write.span.start.offset_from(start))),
            STACK => integer(write.stack.to_bits()),
            FIELD => owned(self.field(&write)?),
            START => owned(self.arguments.0),
            LENGTH => owned(self.arguments.1),
            _ => place(&self.source.lead(write.stack), column - FUNCTION),
        })
    }
}
