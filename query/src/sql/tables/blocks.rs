//! `blocks`

use hunt_replayer::{BlockFilter, BlockId, BlockScan, Direction, Placement, Recording, SpaceId, Stopped};
use rustc_hash::FxHashMap;

use crate::sql::source::Source;
use crate::sql::table::{Bounds, Cell, NULL, Rows, Table, integer, optional, owned, text};

const ID: usize = 0;
const PROCESS: usize = 1;
const ADDRESS: usize = 2;
const SIZE: usize = 3;
const ALLOCATOR: usize = 4;
const ALLOCATED_AT: usize = 5;
const FREED_AT: usize = 6;
const ALLOCATED_STACK: usize = 7;
const FREED_STACK: usize = 8;
const RESIZED_FROM: usize = 9;
const POOL: usize = 10;

pub const BLOCKS: Table = Table {
    name: "blocks",
    columns: &[
        "id INTEGER",
        "process INTEGER",
        "address INTEGER",
        "size INTEGER",
        "allocator TEXT",
        "allocated_at INTEGER",
        "freed_at INTEGER",
        "allocated_stack INTEGER",
        "freed_stack INTEGER",
        "resized_from INTEGER",
        "pool TEXT",
        "type TEXT",
    ],
    key: "id",
    narrowed_by: &[(ID, 1e-7), (ALLOCATED_AT, 1e-7), (ADDRESS, 1e-3)],
    ordered_by: &[ID, ALLOCATED_AT],
    rows: 1e7,
    open: |source| Box::new(Blocks { source, owners: Owners::new(source.recording), scan: None, block: None }),
};

/// The process of each address space. A child of `vfork` only borrows its parent's.
pub struct Owners(FxHashMap<SpaceId, u32>);

impl Owners {
    pub fn new(recording: &Recording) -> Owners {
        let mut owners = FxHashMap::default();
        for thread in recording.tables().threads.values() {
            let owner = owners.entry(thread.space).or_insert(thread.process.0);
            *owner = thread.process.0.min(*owner);
        }
        Owners(owners)
    }

    pub fn of(&self, space: SpaceId) -> Cell<'static> {
        optional(self.0.get(&space).copied())
    }
}

struct Blocks {
    source: &'static Source,
    owners: Owners,
    scan: Option<BlockScan<'static>>,
    block: Option<Placement>,
}

impl Rows for Blocks {
    fn start(&mut self, bounds: &Bounds, direction: Direction) -> Result<(), Stopped> {
        let (ids, allocated, starts) = (bounds.range(ID, BlockId), bounds.events(ALLOCATED_AT), bounds.span(ADDRESS));
        self.scan = Some(self.source.blocks.scan(BlockFilter { ids, allocated, starts }, direction));
        Ok(())
    }

    fn advance(&mut self) -> Result<bool, Stopped> {
        self.block = self.scan.as_mut().map_or(Ok(None), |scan| scan.advance(&self.source.progress))?;
        Ok(self.block.is_some())
    }

    fn cell(&self, column: usize) -> Result<Cell<'_>, Stopped> {
        let (Source { recording, blocks, progress, .. }, Some(block)) = (self.source, &self.block) else {
            return Ok(NULL);
        };
        Ok(match column {
            ID => integer(block.id.0),
            PROCESS => self.owners.of(block.space),
            ADDRESS => integer(block.span.start.0),
            SIZE => integer(block.span.len()),
            ALLOCATOR => recording.routine_name(block.routine).map_or(NULL, text),
            ALLOCATED_AT => integer(block.allocated_at.0),
            FREED_AT => optional(block.freed_at().map(|event| event.0)),
            ALLOCATED_STACK => integer(block.stack.to_bits()),
            FREED_STACK => optional(blocks.freed_stack(block, progress)?.map(|stack| stack.to_bits())),
            RESIZED_FROM => optional(blocks.resized_from(block).map(|id| id.0)),
            POOL => text(recording.pool_of(block).name()),
            _ => owned(recording.layout(block).map(|layout| layout.bare_name().to_owned())),
        })
    }
}
