//! Events as the recorder produces them, before any work is spent on packing them.

use std::ops::Range;
use std::sync::Arc;

use super::pieces::Pieces;
use super::rows::{Label, Row, Rows};
use crate::format::{MAX_CHUNK_EVENTS, MAX_WRITE_LEN, block_tag};
use crate::*;

/// A batch is cut early when its long writes and its output reach this many bytes for each event that it has room for.
const DATA_PER_EVENT: usize = 64;

/// The end of a tie that goes on.
const OPEN: EventId = EventId(u64::MAX);

/// A packer has read a batch's memory last, on another core, so its lines are asked back this many rows early.
const BLOCKS_AHEAD: usize = 16;

#[inline(always)]
fn claim_line(row: *const BlockRow) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code, reason = "there is no safe name for it")]
    // SAFETY: the instruction accesses nothing, and takes any address.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) row, options(nostack, preserves_flags, readonly))
    };
}

/// A [`BlockEvent`], with no more than is packed of it.
#[derive(Clone, Copy)]
pub(super) struct BlockRow {
    /// From the batch's first event.
    pub position: u32,
    pub tag: u8,
    pub routine: RoutineId,
    pub stack: StackId,
    /// For a free, the block's first byte.
    pub span: Span,
    /// For an allocation, the block that it was resized from.
    pub block: BlockId,
}

/// The events of one chunk.
pub struct Batch {
    pub(super) first: EventId,
    pub(super) first_block: BlockId,
    pub(super) writes: Pieces,
    pub(super) blocks: Vec<BlockRow>,
    pub(super) incidents: Vec<Incident>,
    /// The first event of each run of one thread's events.
    pub(super) threads: Vec<(EventId, ThreadId)>,
    /// The first event of each tie, and the event after its last. The newest may still be open.
    pub(super) ties: Vec<(EventId, EventId)>,
    thread: ThreadId,
    totals: Totals,
    capacity: usize,
}

impl Default for Batch {
    /// The first batch of a trace.
    fn default() -> Batch {
        Batch {
            first: EventId(1),
            first_block: BlockId(1),
            writes: Pieces::default(),
            blocks: Vec::new(),
            incidents: Vec::new(),
            threads: Vec::new(),
            ties: Vec::new(),
            thread: ThreadId(0),
            totals: Totals::default(),
            capacity: MAX_CHUNK_EVENTS,
        }
    }
}

impl Batch {
    /// The longest write that a batch takes.
    pub const MAX_WRITE_LEN: u64 = MAX_WRITE_LEN;

    /// Empties this batch and makes it the one that follows `previous`.
    pub fn continue_after(&mut self, previous: &Batch) {
        self.start_at(previous.ending());
    }

    /// Empties this batch and makes it the one that follows itself.
    pub fn start_next(&mut self) {
        self.start_at(self.ending());
    }

    /// Lets go of its writes once it is packed, so that their room is used again while it is in a cache.
    pub fn release(&mut self) {
        self.writes.clear();
    }

    /// The totals, the thread, and the start of a tie that goes on.
    fn ending(&self) -> (Totals, ThreadId, Option<EventId>) {
        (self.totals(), self.thread, self.ties.last().filter(|tie| tie.1 == OPEN).map(|tie| tie.0))
    }

    fn start_at(&mut self, (totals, thread, tie): (Totals, ThreadId, Option<EventId>)) {
        (self.totals, self.first, self.first_block) =
            (totals, EventId(totals.events + 1), BlockId(totals.allocations + 1));
        self.writes.clear();
        self.blocks.clear();
        self.incidents.clear();
        self.threads.clear();
        self.ties.clear();
        self.set_thread(thread);
        tie.into_iter().for_each(|first| self.begin_tie(first));
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.writes.len + self.blocks.len() + self.incidents.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How many more events may be added.
    #[inline]
    pub fn room(&self) -> usize {
        if self.writes.data_len >= DATA_PER_EVENT * self.capacity {
            0
        } else {
            self.capacity.saturating_sub(self.len())
        }
    }

    /// Makes the batch full at this many events, if that is fewer than a chunk can have.
    pub fn set_capacity(&mut self, events: usize) {
        self.capacity = events.min(MAX_CHUNK_EVENTS);
    }

    /// The id that the next event will have.
    #[inline]
    pub fn next_event(&self) -> EventId {
        EventId(self.first.0 + self.len() as u64)
    }

    /// The id that the next allocation must have.
    #[inline]
    pub fn next_block(&self) -> BlockId {
        BlockId(self.totals.allocations + 1)
    }

    /// Of the whole trace so far.
    #[inline]
    pub fn totals(&self) -> Totals {
        Totals { events: self.next_event().0 - 1, writes: self.totals.writes + self.writes.len as u64, ..self.totals }
    }

    /// The writes that the batch has, but for the trace's first `count`.
    #[inline]
    pub fn rows_since(&self, count: u64) -> impl Iterator<Item = Row> {
        let later = self.writes.after(count.saturating_sub(self.totals.writes) as usize);
        later.flat_map(|(from, rows)| rows.map(|row| from.get(row)))
    }

    /// That of the next event.
    pub fn thread(&self) -> ThreadId {
        self.thread
    }

    /// Names the thread of the events that follow.
    #[inline]
    pub fn set_thread(&mut self, thread: ThreadId) {
        self.thread = thread;
        let next = self.next_event();
        self.threads.pop_if(|run| run.0 == next);
        if self.threads.last().is_none_or(|run| run.1 != thread) {
            self.threads.push((next, thread));
        }
    }

    /// Says that from `first` until [`Batch::end_tie`] the order between threads is not known.
    #[inline]
    pub fn begin_tie(&mut self, first: EventId) {
        self.ties.pop_if(|tie| tie.0 == first);
        self.ties.push((first, OPEN));
    }

    #[inline]
    pub fn end_tie(&mut self) {
        let next = self.next_event();
        self.ties.last_mut().into_iter().for_each(|tie| tie.1 = tie.1.min(next));
    }

    /// Adds a write by a site of shape [`Shape::Scalar`]. Only the low `size` bytes of `value` count.
    #[inline]
    pub fn scalar(&mut self, site: SiteId, callers: PathId, address: Address, size: u8, value: u64) {
        let (mut rows, row) = self.writes.add_one();
        rows.scalar(row, Label::new(site, Shape::Scalar(size)), callers, address, value);
    }

    /// Adds a write by a site of shape [`Shape::Pair`].
    pub fn pair(&mut self, site: SiteId, callers: PathId, address: Address, words: [u64; 2]) {
        let (mut rows, row) = self.writes.add_one();
        rows.pair(row, Label::new(site, Shape::Pair), callers, address, words);
    }

    /// Adds a write by a site of shape [`Shape::Bytes`].
    pub fn bytes(&mut self, site: SiteId, callers: PathId, address: Address, bytes: &[u8]) {
        self.long(Label::new(site, Shape::Bytes), callers, Span::at(address, bytes.len() as u64), bytes);
    }

    /// Adds a write by a site of shape [`Shape::Fill`].
    pub fn fill(&mut self, site: SiteId, callers: PathId, span: Span, word: u64) {
        self.long(Label::new(site, Shape::Fill), callers, span, &word.to_le_bytes());
    }

    fn long(&mut self, label: Label, callers: PathId, span: Span, data: &[u8]) {
        self.writes.data_len += data.len();
        let (mut rows, row) = self.writes.add_one();
        rows.long(row, label, callers, (span.start, span.len()), data);
    }

    /// Adds some of the `count` writes that `from` has.
    #[inline]
    pub fn rows(&mut self, from: &Arc<Rows>, count: usize, rows: Range<usize>) {
        self.writes.add(from, count, rows);
    }

    /// Adds a step in the life of the block at `address`, and says which call that was.
    #[inline]
    pub fn block(
        &mut self,
        block: BlockId,
        address: Address,
        routine: RoutineId,
        stack: StackId,
        change: BlockChange,
    ) -> Call {
        self.block_after(0, block, address, (routine, stack), change)
    }

    /// The same, after this many writes that are still to be added.
    #[inline(always)]
    pub fn block_after(
        &mut self,
        writes: usize,
        block: BlockId,
        address: Address,
        (routine, stack): (RoutineId, StackId),
        change: BlockChange,
    ) -> Call {
        let (tag, span, block) = match change {
            BlockChange::Allocated { span, resized_from } => {
                self.totals.allocations += 1;
                let tag = if resized_from.is_some() { block_tag::RESIZED } else { block_tag::ALLOCATED };
                (tag, span, resized_from.unwrap_or(block))
            }
            BlockChange::Freed => {
                self.totals.frees += 1;
                (block_tag::FREED, Span::at(address, 1), block)
            }
            BlockChange::Widened { size } => (block_tag::WIDENED, Span::at(address, size), block),
        };
        let position = self.len() + writes;
        claim_line(self.blocks.as_ptr_range().end.wrapping_add(BLOCKS_AHEAD));
        self.blocks.push(BlockRow { position: position as u32, tag, routine, stack, span, block });
        Call { event: EventId(self.first.0 + position as u64), thread: self.thread, routine, stack }
    }

    pub fn incident(&mut self, stack: Option<StackId>, kind: IncidentKind) -> EventId {
        let event = self.next_event();
        if let IncidentKind::Output { bytes, .. } = &kind {
            self.writes.data_len += bytes.len();
        }
        self.incidents.push(Incident { event, thread: self.thread, stack, kind });
        event
    }
}
