//! A block is as large as the program asked for, until its allocator tells the program of more.

use hunt_traces::{Address, BlockChange, Pool, Span};

use super::blocks::TOP;
use super::model::Check;
use crate::allocators::Request;

impl Check<'_> {
    /// Says whether the block at `address` has grown by this.
    pub fn widen(&mut self, address: Address, size: u64, request: Request) -> bool {
        let found =
            self.model.heap.meant_by(address, request.pool).filter(|(_, entry)| entry.block.span.start == address);
        let found = found.map(|(slot, entry)| (slot, entry.block.id)).filter(|_| address + size <= TOP);
        let Some((_, id)) = found.filter(|(slot, _)| self.model.heap.widen(*slot, size)) else { return false };
        self.ledger.batch.block(id, address, request.routine, request.stack, BlockChange::Widened { size });
        true
    }

    pub fn note_estimate(&mut self, asked: u64, usable: u64, request: Request) {
        let known = self.model.estimates.entry(asked).or_insert((usable, request));
        known.0 = known.0.max(usable);
    }

    /// An estimate may come before its block or after, so it is applied when a write needs it. Says whether one did.
    pub fn widen_to_estimate(&mut self, span: Span) -> bool {
        if self.model.estimates.is_empty() {
            return false;
        }
        // A write far into the slack is nearer to the next block, or to what an older one left.
        let below = self.model.heap.live_below(span.start).filter(|entry| entry.pool == Pool::Malloc);
        let estimate =
            below.and_then(|it| Some((it.block.span.start, *self.model.estimates.get(&it.block.span.len())?)));
        estimate.is_some_and(|(start, (usable, request))| {
            Span::at(start, usable).covers(span) && self.widen(start, usable, request)
        })
    }
}
