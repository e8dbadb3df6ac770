//! Checks a stretch that was read ahead, as far as nothing in it needs a second thought.

use std::ops::Range;

use hunt_heap::{Claim, Entry, Probe, Slot};
use hunt_traces::write::{Batch, Rows};
use hunt_traces::{Address, Block, BlockChange, BlockId, Call, Span};

use super::blocks::TOP;
use super::frees::is_wrong_size;
use super::model::Model;
use crate::ahead::{Change, Deed, Place, Stretch};

/// A heap with more blocks than this misses the cache.
const MANY_BLOCKS: usize = 1 << 16;
/// This many changes take longer than a fetch from memory.
const AHEAD: usize = 4;

impl Model {
    /// Checks the writes, and carries out the changes, from where the stretch is done up to `to`. `batch` gets the
    /// changes, and must then get the writes. An error is the place before the first record that is not plainly right.
    pub fn pass(&mut self, stretch: &mut Stretch, to: Place, batch: &mut Batch) -> Result<(), Place> {
        let Stretch { rows, claims, claims_edition, changes, done, checked, resizing, .. } = stretch;
        let (rows, is_large) = ((&**rows, &**claims, *claims_edition), self.heap.slots() > MANY_BLOCKS);
        let before = |row: u32| Place { offset: Place::AT_ROW, rows: row, ..to };
        for index in done.changes as usize..to.changes as usize {
            let change = &changes[index];
            if let Some(later) = changes.get(index + 2 * AHEAD).filter(|_| is_large) {
                self.heap.expect(changes[index + AHEAD].address, later.address);
            }
            self.pass_rows(rows, *checked..change.own_rows.start).map_err(before)?;
            if self.pass_change(change, (change.row() - done.rows) as usize, resizing, batch).is_none() {
                return Err(Place { offset: change.offset, rows: change.row(), ..to });
            }
            *checked = change.own_rows.end.max(*checked);
        }
        let end = changes.get(to.changes as usize).map_or(to.rows, |next| next.own_rows.start.min(to.rows));
        self.pass_rows(rows, *checked..end).map_err(before)?;
        *checked = end.max(*checked);
        Ok(())
    }

    /// An error is the first doubtful row.
    #[inline(always)]
    fn pass_rows(
        &self,
        (rows, claims, edition): (&Rows, &[Claim; Rows::CAPACITY], u64),
        mut range: Range<u32>,
    ) -> Result<(), u32> {
        if edition == self.heap.pages().claims_edition {
            while !range.is_empty() && self.heap.honours(claims[range.start as usize % Rows::CAPACITY]) {
                range.start += 1;
            }
        }
        if range.is_empty() { Ok(()) } else { self.probe_rows(rows, range) }
    }

    #[inline(never)]
    fn probe_rows(&self, rows: &Rows, mut range: Range<u32>) -> Result<(), u32> {
        let is_doubtful = |index: &u32| {
            let row = rows.get(*index as usize);
            let (address, len) = (Address(row.address), row.size());
            !self.heap.has_room(address, len as u8) && self.heap.probe(address, len) == Probe::Doubtful
        };
        range.find(is_doubtful).map_or(Ok(()), Err)
    }

    /// `writes` come before it, and are not yet in the batch.
    #[inline(always)]
    fn pass_change(
        &mut self,
        change: &Change,
        writes: usize,
        resizing: &mut Option<(Slot, BlockId)>,
        batch: &mut Batch,
    ) -> Option<()> {
        let &Change { deed, family, routine, stack, address, size, .. } = change;
        let free = |batch: &mut Batch, entry: &Entry| {
            batch.block_after(writes, entry.block.id, entry.block.span.start, (routine, stack), BlockChange::Freed)
        };
        if deed != Deed::Allocate {
            let (slot, entry) = self.heap.plain_block(address, family)?;
            if deed == Deed::Release {
                *resizing = Some((slot, entry.block.id));
                self.resizes
                    .push((entry.block.id, Call { event: batch.next_event(), thread: batch.thread(), routine, stack }));
            } else if size == 0 || !is_wrong_size(size, entry, family) {
                let call = free(batch, entry);
                self.heap.free_plain(slot, call);
            } else {
                return None;
            }
            return Some(());
        }
        let (span, resized_from) =
            (Some(Span::at(address, size)).filter(|span| span.end <= TOP)?, resizing.map(|it| it.1));
        if self.trust.has_results() {
            self.trust.forget_results(span);
        }
        let allocate = |batch: &mut Batch| {
            let (id, change) = (batch.next_block(), BlockChange::Allocated { span, resized_from });
            Block { id, span, allocated: batch.block_after(writes, id, address, (routine, stack), change), freed: None }
        };
        if let Some(slot) = resizing.and_then(|resizing| self.end_resize(resizing)) {
            let start = self.heap.get(slot)?.block.span.start;
            if start == address && self.heap.resize_plain(span, family, |old| (free(batch, old), allocate(batch))) {
                *resizing = None;
                return Some(());
            }
            let call = free(batch, self.heap.plain_block(start, family)?.1);
            self.heap.free_plain(slot, call);
        }
        self.heap.allocate_plain(span, family, || allocate(batch)).then(|| *resizing = None)
    }
}
