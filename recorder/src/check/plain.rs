//! Checks a stretch that was read ahead, as far as nothing in it needs a second thought.

use std::ops::Range;

use hunt_heap::{Claim, Entry, Probe, Slot, prefetch};
use hunt_traces::write::{Batch, Rows};
use hunt_traces::{Address, Block, BlockChange, BlockId, Call, EventId, Span};

use super::blocks::TOP;
use super::frees::is_wrong_size;
use super::model::Model;
use super::repeats::Known;
use crate::ahead::{Change, Deed, Place, Stretch};
use crate::output::{Findings, Ledger};

/// In changes.
const CLAIMS_AHEAD: usize = 12;

/// A stretch's writes, of which the batch has those before `first`.
struct Unchecked<'a> {
    rows: &'a Rows,
    len: usize,
    claims: &'a [Claim],
    edition: u64,
    first: u32,
}

impl Model {
    /// Checks the writes, and carries out the changes, from where the stretch is done up to `to`. The batch gets
    /// the changes, and must then get the writes. An error is the place before the first record that is not plainly right.
    pub fn pass(&mut self, stretch: &mut Stretch, to: Place, ledger: &mut Ledger) -> Result<(), Place> {
        let Ledger { batch, findings, .. } = ledger;
        let Stretch { rows, claims, claims_edition, changes, forecast, done, checked, resizing, end, .. } = stretch;
        let rows =
            Unchecked { rows, len: end.rows as usize, claims: &claims[..], edition: *claims_edition, first: done.rows };
        let before = |row: u32| Place { offset: Place::AT_ROW, rows: row, ..to };
        let (first_row, mut unchecked) = (done.rows, *checked);
        for (index, change) in changes[..to.changes as usize].iter().enumerate().skip(done.changes as usize) {
            forecast.lead(index, &self.heap);
            // A stretch has left the nearer caches by its turn.
            changes.get(index + Stretch::WARMED).into_iter().for_each(prefetch);
            if let Some(soon) = changes.get(index + CLAIMS_AHEAD) {
                rows.claims[soon.own_rows.end as usize..].first_chunk::<4>().into_iter().for_each(prefetch);
            }
            if unchecked < change.own_rows.start {
                self.pass_rows(&rows, unchecked..change.own_rows.start, batch, findings).map_err(before)?;
            }
            let writes = (change.row() - first_row) as usize;
            let has_passed = match change.deed {
                Deed::Free => self.pass_free(change, writes, batch),
                Deed::Allocate if resizing.is_none() => self.pass_allocation(change, writes, None, batch),
                _ => self.pass_resize(change, writes, resizing, batch).is_some(),
            };
            if !has_passed {
                return Err(Place { offset: change.offset, rows: change.row(), ..to });
            }
            unchecked = change.own_rows.end.max(unchecked);
        }
        let end = changes.get(to.changes as usize).map_or(to.rows, |next| next.own_rows.start.min(to.rows));
        self.pass_rows(&rows, unchecked..end, batch, findings).map_err(before)?;
        *checked = end.max(unchecked);
        Ok(())
    }

    /// An error is the first doubtful row.
    #[inline(always)]
    fn pass_rows(&self, all: &Unchecked, range: Range<u32>, batch: &Batch, findings: &mut Findings) -> Result<(), u32> {
        let claims = all.claims.get(range.start as usize..range.end as usize);
        let are_honoured = |claims: &[Claim]| claims.iter().all(|claim| self.heap.honours(claim));
        if all.edition == self.heap.pages().claims_edition && claims.is_some_and(are_honoured) {
            return Ok(());
        }
        self.probe_rows(all, range, batch, findings)
    }

    #[inline(never)]
    fn probe_rows(
        &self,
        all: &Unchecked,
        range: Range<u32>,
        batch: &Batch,
        findings: &mut Findings,
    ) -> Result<(), u32> {
        let event = |index: u32| EventId(batch.next_event().0 + u64::from(index - all.first));
        // The last bad write, with how often it has come since and where last.
        let (mut repeating, mut doubtful) = (None::<(Known, u64, u32)>, Ok(()));
        for index in range {
            let row = all.rows.get(index as usize);
            let (address, len) = (Address(row.address), row.size());
            let again = repeating.map(|it| it.0).filter(|known| known.row.is_like(row));
            if again.is_none()
                && (self.heap.has_room(address, len as u8) || self.heap.probe(address, len) != Probe::Doubtful)
            {
                continue;
            }
            let later = (index as usize + 1..all.len).map(|index| all.rows.get(index));
            let known = again.or_else(|| self.repeats.recognise(row, &self.heap, findings));
            let Some(known) = known.filter(|known| !known.may_leap(later, &self.heap)) else {
                doubtful = Err(index);
                break;
            };
            let earlier = repeating.take_if(|_| again.is_none());
            earlier.into_iter().for_each(|(known, count, last)| findings.add_repeats(known.repeat, count, event(last)));
            repeating = Some((known, repeating.map_or(1, |it| it.1 + 1), index));
        }
        repeating.into_iter().for_each(|(known, count, last)| findings.add_repeats(known.repeat, count, event(last)));
        doubtful
    }

    /// `writes` come before it, and are not yet in the batch.
    #[inline(always)]
    fn pass_free(&mut self, change: &Change, writes: usize, batch: &mut Batch) -> bool {
        let &Change { family, address, size, .. } = change;
        self.heap.free_plain(address, family, |entry| {
            (size == 0 || !is_wrong_size(size, entry, family)).then(|| freed(change, writes, entry, batch))
        })
    }

    #[inline(always)]
    fn pass_allocation(&mut self, change: &Change, writes: usize, old: Option<BlockId>, batch: &mut Batch) -> bool {
        let Some(span) = self.admit(change) else { return false };
        self.heap.allocate_plain(span, change.family, || allocated(change, writes, (span, old), batch))
    }

    /// The bytes of a new block, if they can be a heap's.
    #[inline(always)]
    fn admit(&mut self, change: &Change) -> Option<Span> {
        let span = Some(Span::at(change.address, change.size)).filter(|span| span.end <= TOP)?;
        if self.trust.has_results() {
            self.trust.forget_results(span);
        }
        Some(span)
    }

    /// The entry or the return of a `realloc` that has a block.
    #[inline(never)]
    fn pass_resize(
        &mut self,
        change: &Change,
        writes: usize,
        resizing: &mut Option<(Slot, BlockId)>,
        batch: &mut Batch,
    ) -> Option<()> {
        let &Change { deed, family, routine, stack, address, .. } = change;
        if deed == Deed::Release {
            let (slot, entry) = self.heap.plain_block(address, family)?;
            *resizing = Some((slot, entry.block.id));
            let call = Call { event: batch.next_event(), thread: batch.thread(), routine, stack };
            self.resizes.push((entry.block.id, call));
            return Some(());
        }
        let (span, old) = (self.admit(change)?, resizing.map(|it| it.1));
        if let Some(slot) = resizing.and_then(|resizing| self.end_resize(resizing)) {
            let start = self.heap.get(slot)?.block.span.start;
            let replace =
                |entry: &Entry| (freed(change, writes, entry, batch), allocated(change, writes, (span, old), batch));
            if start == address && self.heap.resize_plain(span, family, replace) {
                *resizing = None;
                return Some(());
            }
            self.heap.free_plain(start, family, |entry| Some(freed(change, writes, entry, batch))).then_some(())?;
        }
        self.pass_allocation(change, writes, old, batch).then(|| *resizing = None)
    }
}

#[inline(always)]
fn freed(change: &Change, writes: usize, entry: &Entry, batch: &mut Batch) -> Call {
    let (block, by) = (&entry.block, (change.routine, change.stack));
    batch.block_after(writes, block.id, block.span.start, by, BlockChange::Freed)
}

#[inline(always)]
fn allocated(
    change: &Change,
    writes: usize,
    (span, resized_from): (Span, Option<BlockId>),
    batch: &mut Batch,
) -> Block {
    let (id, by) = (batch.next_block(), (change.routine, change.stack));
    let allocated = batch.block_after(writes, id, span.start, by, BlockChange::Allocated { span, resized_from });
    Block { id, span, allocated, freed: None }
}
