//! `heap_size`: running totals. A view with a window function would have to sort every allocation and free first.

use std::sync::Arc;

use hunt_replayer::{Direction, EventId, Outline, Placement, Pool, SpaceId, Stopped};
use rustc_hash::FxHashMap;

use super::blocks::Owners;
use crate::sql::source::Source;
use crate::sql::table::{Bounds, Cell, NULL, Rows, Table, integer, text};

pub const HEAP_SIZE: Table = Table {
    name: "heap_size",
    columns: &["event INTEGER", "process INTEGER", "pool TEXT", "blocks INTEGER", "bytes INTEGER"],
    key: "event",
    narrowed_by: &[],
    ordered_by: &[],
    rows: 2e7,
    open: |source| Box::new(HeapSize { source, owners: Owners::new(source.recording), at: Position::default() }),
};

struct HeapSize {
    source: &'static Source,
    owners: Owners,
    at: Position,
}

#[derive(Default)]
struct Position {
    next_chunk: usize,
    outline: Option<Arc<Outline>>,
    young: Arc<Vec<Placement>>,
    next_step: usize,
    /// Blocks and bytes.
    totals: FxHashMap<(SpaceId, Pool), (u64, u64)>,
    row: Option<(EventId, SpaceId, Pool)>,
}

impl Rows for HeapSize {
    fn start(&mut self, _: &Bounds, _: Direction) -> Result<(), Stopped> {
        self.at = Position::default();
        self.source.recording.index_blocks(&self.source.progress)
    }

    fn advance(&mut self) -> Result<bool, Stopped> {
        let (Source { recording, progress, .. }, at) = (self.source, &mut self.at);
        loop {
            while let Some(outline) = &at.outline
                && let Some(step) = outline.blocks.get(at.next_step)
            {
                at.next_step += 1;
                let block = match at.young.get(step.block.0.wrapping_sub(outline.range.first_block.0) as usize) {
                    Some(block) => Some(*block),
                    None => recording.placement(step.block, progress)?,
                };
                let Some(block) = block else { continue };
                let pool = recording.pool_of(&block);
                let (blocks, bytes) = at.totals.entry((block.space, pool)).or_default();
                (*blocks, *bytes) = if step.event == block.allocated_at {
                    (*blocks + 1, bytes.wrapping_add(block.span.len()))
                } else if Some(step.event) == block.freed_at() {
                    (blocks.saturating_sub(1), bytes.wrapping_sub(block.span.len()))
                } else {
                    continue;
                };
                at.row = Some((step.event, block.space, pool));
                return Ok(true);
            }
            if at.next_chunk == recording.chunks().len() {
                return Ok(false);
            }
            if !progress(at.next_chunk as f32 / recording.chunks().len() as f32) {
                return Err(Stopped);
            }
            if recording.is_dropped(recording.chunks()[at.next_chunk].first.previous()) {
                at.totals.clear();
                for block in recording.live_before(at.next_chunk, progress)? {
                    let (blocks, bytes) = at.totals.entry((block.space, recording.pool_of(block))).or_default();
                    (*blocks, *bytes) = (*blocks + 1, bytes.wrapping_add(block.span.len()));
                }
            }
            at.young = recording.blocks_of_chunk(at.next_chunk, progress)?;
            (at.outline, at.next_step, at.next_chunk) = (recording.outline(at.next_chunk), 0, at.next_chunk + 1);
        }
    }

    fn cell(&self, column: usize) -> Result<Cell<'_>, Stopped> {
        let Some((event, space, pool)) = self.at.row else { return Ok(NULL) };
        Ok(match column {
            0 => integer(event.0),
            1 => self.owners.of(space),
            2 => text(pool.name()),
            3 => integer(self.at.totals[&(space, pool)].0),
            _ => integer(self.at.totals[&(space, pool)].1),
        })
    }
}
