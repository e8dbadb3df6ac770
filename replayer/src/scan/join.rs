//! Finds the block of each of very many writes that are near each other in time.
//!
//! Blocks that live and die within one chunk are kept in a grid that follows the writes, forward or back. The others
//! come from the index, and are remembered for each small cell of addresses.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use hunt_traces::read::ChunkRange;
use hunt_traces::{Address, BlockId, EventId, ProcessId, SpaceId, Span, ThreadId, Write};
use rustc_hash::FxHashMap;

use crate::findings::blame::hull;
use crate::history::lineage::Lineage;
use crate::history::progress::{Progress, Stopped};
use crate::model::blames::Blames;
use crate::model::index::{Index, Placement};
use crate::{BlockReader, Finding, Recording};

/// Holds a few small blocks.
const CELL_SHIFT: u32 = 8;
/// The index looks far back for each question, so it is asked about this many cells at once.
const CELLS_PER_PAGE: usize = 16;
const PAGE: u64 = (CELLS_PER_PAGE as u64) << CELL_SHIFT;
/// Bounds the memory of a walk over a large heap.
const MOST_PAGES: usize = 1 << 17;

/// The short-lived blocks of one chunk that are live at one event.
#[derive(Default)]
struct Grid {
    blocks: Arc<Vec<Placement>>,
    /// Each allocation and free, in order, with the position of its block.
    steps: Vec<(EventId, u32)>,
    taken: usize,
    /// By shift and shifted address. A block is in cells so large that it needs two at most.
    cells: FxHashMap<(u32, u64), Vec<u32>>,
    shifts: Vec<u32>,
}

impl Grid {
    fn seek(&mut self, event: EventId) {
        while self.steps.get(self.taken).is_some_and(|step| step.0 <= event) {
            self.toggle(self.steps[self.taken].1);
            self.taken += 1;
        }
        while self.taken > 0 && self.steps[self.taken - 1].0 > event {
            self.taken -= 1;
            self.toggle(self.steps[self.taken].1);
        }
    }

    fn toggle(&mut self, position: u32) {
        let extent = self.blocks[position as usize].extent();
        let shift = (extent.len().max(1).ilog2() + 1).next_multiple_of(CELL_SHIFT).min(63);
        if !self.shifts.contains(&shift) {
            self.shifts.push(shift);
        }
        for key in extent.start.0 >> shift..=(extent.end.0 - 1) >> shift {
            let cell = self.cells.entry((shift, key)).or_default();
            match cell.iter().position(|it| *it == position) {
                Some(at) => _ = cell.swap_remove(at),
                None => cell.push(position),
            }
        }
    }

    fn near(&self, address: Address) -> impl Iterator<Item = &Placement> {
        let cells = self.shifts.iter().filter_map(move |&shift| self.cells.get(&(shift, address.0 >> shift)));
        cells.flatten().map(|position| &self.blocks[*position as usize])
    }
}

/// The long-lived blocks that ever lay in a cell. The first `current` may be live in the chunk that starts at `as_of`.
#[derive(Default)]
struct Cell<'a> {
    blocks: Vec<&'a Placement>,
    current: usize,
    as_of: EventId,
}

/// Joins writes to blocks. It is fastest when they come in order, or in reverse.
pub struct BlockJoin<'a> {
    recording: &'a Recording,
    blames: (&'a Blames, &'a [Finding]),
    /// The first few writes do without.
    index: Option<&'a Index>,
    searches: &'a AtomicUsize,
    /// What the last search found.
    last: Option<(SpaceId, Placement)>,
    has_forks: bool,
    chunk: Option<ChunkRange>,
    lineage: Option<(ThreadId, Lineage<'a>)>,
    young: Grid,
    old: FxHashMap<u64, Box<[Cell<'a>; CELLS_PER_PAGE]>>,
}

impl BlockReader<'_> {
    /// Reads no events yet.
    pub fn join(&self) -> BlockJoin<'_> {
        let recording = self.recording;
        BlockJoin {
            recording,
            blames: (recording.blames(), recording.recorded_findings()),
            index: None,
            searches: &self.searches,
            last: None,
            has_forks: !recording.forks.is_empty(),
            chunk: None,
            lineage: None,
            young: Grid::default(),
            old: FxHashMap::default(),
        }
    }

    /// Events and bytes that take in each write that [`BlockJoin::block_of`] gives to a block, if there can be any.
    pub fn reach_of(
        &self,
        id: BlockId,
        progress: Progress,
    ) -> Result<Option<(RangeInclusive<EventId>, Span)>, Stopped> {
        let recording = self.recording;
        let life = self.placement(id, progress)?.map(|block| {
            // A forked copy can outlive the block.
            let end = block.freed_at().filter(|freed| !recording.has_fork(block.allocated_at, *freed));
            (block.allocated_at..=end.unwrap_or(recording.last_event()), block.extent())
        });
        Ok(recording.blames().reaches.get(&id).cloned().into_iter().chain(life).reduce(hull))
    }
}

impl Recording {
    /// The address space of a process at an event. With no process named, that of the thread that made the event.
    pub fn space_meant(&self, event: EventId, process: Option<ProcessId>) -> Option<SpaceId> {
        let tables = self.history.number_of(event).map(|_| self.tables())?;
        match process {
            Some(process) => {
                let begun = tables.threads.values().filter(|it| it.process == process && it.started_at <= event);
                begun.max_by_key(|thread| thread.id).map(|thread| thread.space)
            }
            None if tables.spaces.len() == 1 => tables.spaces.keys().next().copied(),
            None => self.space_at(event),
        }
    }
}

impl BlockJoin<'_> {
    /// The id and the start of a write's block. For a bad write that is the block that its finding blames, and for any
    /// other the innermost live block that holds its first byte.
    pub fn block_of(&mut self, write: &Write, progress: Progress) -> Result<Option<(BlockId, Address)>, Stopped> {
        let (event, address) = (write.event, write.span.start);
        if let Some(finding) = self.blames.0.finding_of(write, self.blames.1) {
            return Ok(finding.block.map(|block| (block.id, block.span.start)));
        }
        let Some(index) = self.index else { return self.search(write, progress) };
        if self.chunk.is_none_or(|chunk| event < chunk.first || chunk.last < event) {
            self.enter(index, event, progress)?;
        }
        if self.lineage.as_ref().is_none_or(|known| known.0 != write.thread) {
            let space = self.recording.space_of(write.thread);
            self.lineage = space.map(|space| (write.thread, Lineage::of(self.recording.tables(), space)));
        }
        let (Some(chunk), Some((_, lineage))) = (self.chunk, &self.lineage) else { return Ok(None) };

        self.young.seek(event);
        let young =
            self.young.near(address).filter(|it| it.space == lineage.spaces[0].0 && it.extent().contains(address));
        let young = young.map(|block| (block.id, block.span.start)).max();

        let page = self.old.entry(address.0 / PAGE).or_insert_with(|| cells_of(index, address.align_down(PAGE)));
        let cell = &mut page[(address.0 >> CELL_SHIFT) as usize % CELLS_PER_PAGE];
        if cell.as_of != chunk.first {
            (cell.as_of, cell.current) = (chunk.first, 0);
            for at in 0..cell.blocks.len() {
                let block = cell.blocks[at];
                let is_gone = !self.has_forks && block.freed_at().is_some_and(|freed| freed < chunk.first);
                if block.allocated_at <= chunk.last && !is_gone {
                    cell.blocks.swap(cell.current, at);
                    cell.current += 1;
                }
            }
        }
        let old = cell.blocks[..cell.current].iter().filter(|block| block.extent().contains(address));
        let old = old.filter(|block| index.seen_by(lineage, block).is_some_and(|it| it.is_live_at(event)));
        Ok(young.max(old.map(|block| (block.id, block.span.start)).max()))
    }

    fn search(&mut self, write: &Write, progress: Progress) -> Result<Option<(BlockId, Address)>, Stopped> {
        let (recording, address) = (self.recording, write.span.start);
        let Some(space) = recording.space_of(write.thread) else { return Ok(None) };
        let holds = |(owner, block): &(SpaceId, Placement)| {
            *owner == space && block.is_live_at(write.event) && block.extent().contains(address)
        };
        if !self.last.as_ref().is_some_and(holds) || recording.has_own_pools() {
            self.index = recording.index_after(self.searches, progress)?;
            self.last =
                recording.live_in(space, write.event, Span::at(address, 1), progress)?.pop().map(|it| (space, it));
        }
        Ok(self.last.map(|(_, block)| (block.id, block.span.start)))
    }

    fn enter(&mut self, index: &Index, event: EventId, progress: Progress) -> Result<(), Stopped> {
        let recording = self.recording;
        self.chunk = None;
        let Some(number) = recording.history.number_of(event) else { return Ok(()) };
        let (chunk, blocks) = (recording.chunks()[number], recording.blocks_of_chunk(number, progress)?);
        let outline = recording.outline(number);
        let steps = outline.iter().flat_map(|outline| &outline.blocks).filter_map(|step| {
            let position = u32::try_from(step.block.0.checked_sub(chunk.first_block.0)?).ok()?;
            let block = blocks.get(position as usize)?;
            let is_an_end = step.event == block.allocated_at || Some(step.event) == block.freed_at();
            (is_an_end && index.position(block.id).is_none()).then_some((step.event, position))
        });
        self.young = Grid { steps: steps.collect(), blocks, ..Grid::default() };
        if self.old.len() > MOST_PAGES {
            self.old.clear();
        }
        self.chunk = Some(chunk);
        Ok(())
    }
}

fn cells_of(index: &Index, start: Address) -> Box<[Cell<'_>; CELLS_PER_PAGE]> {
    let (page, mut cells) = (Span::at(start, PAGE), Box::<[Cell; CELLS_PER_PAGE]>::default());
    for block in index.overlapping(page) {
        let part = block.extent().intersect(page);
        let [first, last] = [part.start.0, part.end.0 - 1].map(|address| ((address - start.0) >> CELL_SHIFT) as usize);
        cells[first..=last].iter_mut().for_each(|cell| cell.blocks.push(block));
    }
    cells
}
