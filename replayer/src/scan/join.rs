//! Finds the block of each of very many writes that are near each other in time.
//!
//! Blocks that live and die within one chunk are kept in a grid that follows the writes, forward or back. The others
//! come from the index, and are remembered for each small cell of addresses.

use std::ops::RangeInclusive;
use std::sync::Arc;

use hunt_traces::read::ChunkRange;
use hunt_traces::{Address, Block, BlockId, EventId, FindingPart, ProcessId, SpaceId, Span, StackId, ThreadId, Write};
use rustc_hash::FxHashMap;

use crate::history::lineage::Lineage;
use crate::history::progress::{Progress, Stopped};
use crate::model::index::{Index, Placement};
use crate::{Finding, Recording};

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
    index: &'a Index,
    has_forks: bool,
    chunk: Option<ChunkRange>,
    lineage: Option<(ThreadId, Lineage<'a>)>,
    young: Grid,
    old: FxHashMap<u64, Box<[Cell<'a>; CELLS_PER_PAGE]>>,
    /// The bad writes of the chunk, with the block that their finding blames.
    blames: FxHashMap<StackId, Vec<(&'a FindingPart, Option<Block>)>>,
    /// The chunk's findings that take in writes which looked legal to the recorder.
    followed: Vec<&'a Finding>,
}

impl Recording {
    /// Builds the index of blocks, if no question has yet.
    pub fn block_join(&self, progress: Progress) -> Result<BlockJoin<'_>, Stopped> {
        Ok(BlockJoin {
            recording: self,
            index: self.index(progress)?,
            has_forks: self.has_forks(),
            chunk: None,
            lineage: None,
            young: Grid::default(),
            old: FxHashMap::default(),
            blames: FxHashMap::default(),
            followed: Vec::new(),
        })
    }

    fn has_forks(&self) -> bool {
        self.tables().spaces.values().any(|space| space.forked_from.is_some())
    }

    /// Events and bytes that take in each write that [`BlockJoin::block_of`] gives to a block, if there can be any.
    pub fn reach_of(
        &self,
        id: BlockId,
        progress: Progress,
    ) -> Result<Option<(RangeInclusive<EventId>, Span)>, Stopped> {
        let life = self.placement(id, progress)?.map(|block| {
            // A forked copy can outlive the block.
            let end = block.freed_at().filter(|_| !self.has_forks()).unwrap_or(self.last_event());
            (block.allocated_at, end, block.extent())
        });
        let blamed = self.findings().iter().filter(|finding| finding.block.is_some_and(|block| block.id == id));
        let all = blamed.map(|finding| (finding.event, finding.last, finding.illegal)).chain(life);
        let hull = all.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1), a.2.hull(b.2)));
        Ok(hull.map(|(first, last, span)| (first..=last, span)))
    }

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
        if self.chunk.is_none_or(|chunk| event < chunk.first || chunk.last < event) {
            self.enter(event, progress)?;
        }
        let is_its =
            |part: &FindingPart| (part.first..=part.last).contains(&event) && write.span.overlaps(part.illegal);
        if let Some((_, blamed)) = self.blames.get(&write.stack).and_then(|all| all.iter().find(|it| is_its(it.0))) {
            return Ok(blamed.map(|block| (block.id, block.span.start)));
        }
        if let Some(finding) = self.followed.iter().find(|it| it.has_followed(event, write.thread, write.span)) {
            return Ok(finding.block.map(|block| (block.id, block.span.start)));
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

        let page = self.old.entry(address.0 / PAGE).or_insert_with(|| cells_of(self.index, address.align_down(PAGE)));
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
        let old = old.filter(|block| self.index.seen_by(lineage, block).is_some_and(|it| it.is_live_at(event)));
        Ok(young.max(old.map(|block| (block.id, block.span.start)).max()))
    }

    fn enter(&mut self, event: EventId, progress: Progress) -> Result<(), Stopped> {
        let recording = self.recording;
        self.chunk = None;
        self.blames.clear();
        self.followed.clear();
        let Some(number) = recording.history.number_of(event) else { return Ok(()) };
        let (chunk, blocks) = (recording.chunks()[number], recording.blocks_of_chunk(number, progress)?);
        let outline = recording.outline(number);
        let steps = outline.iter().flat_map(|outline| &outline.blocks).filter_map(|step| {
            let position = u32::try_from(step.block.0.checked_sub(chunk.first_block.0)?).ok()?;
            let block = blocks.get(position as usize)?;
            let is_an_end = step.event == block.allocated_at || Some(step.event) == block.freed_at();
            (is_an_end && self.index.position(block.id).is_none()).then_some((step.event, position))
        });
        self.young = Grid { steps: steps.collect(), blocks, ..Grid::default() };
        if self.old.len() > MOST_PAGES {
            self.old.clear();
        }
        let open = recording.findings().iter().filter(|it| it.event <= chunk.last && chunk.first <= it.last);
        for finding in open.filter(|finding| !finding.kind.is_free() && !finding.kind.is_read()) {
            self.followed.extend(finding.followed.iter().any(|events| !events.is_empty()).then_some(finding));
            for part in recording.parts_of(finding) {
                self.blames.entry(part.stack).or_default().push((part, finding.block));
            }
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
