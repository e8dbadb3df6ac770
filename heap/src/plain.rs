//! The short ways for what nearly all calls and stores are: `malloc`'s blocks, with nothing wrong about them.
//!
//! Each either does what the general way would, or refuses and leaves that way open.

use hunt_traces::{Address, Block, Call, Pool, Span};

use crate::model::{Entry, Family, Heap, LARGEST_OWNED, SMALLEST_REMAINS, Slot};
use crate::prefetch::prefetch;
use crate::shadow::{Claim, GRANULE, PAGE};

impl Heap {
    /// Whether a store is plainly legal, or not to the heap. If not, [`Heap::probe`] may still find it legal.
    #[inline(always)]
    pub fn has_room(&self, address: Address, len: u8) -> bool {
        self.shadow.has_room(address, len)
    }

    /// As [`Heap::has_room`], while the claim holds. One that is not honoured may have been made too early.
    #[inline(always)]
    pub fn honours(&self, claim: Claim) -> bool {
        self.shadow.honours(claim)
    }

    /// Says that the block at `soon` will be asked for, and then the one at `later`. Each takes two steps to find, and
    /// in a large heap both miss the cache.
    #[inline]
    pub fn expect(&self, soon: Address, later: Address) {
        prefetch(&self.entries[self.shadow.number_at(soon) as usize]);
        self.shadow.expect(later);
    }

    /// The live block that starts at `address`, if a routine of `family` may free it and nothing else goes with it.
    #[inline(always)]
    pub fn plain_block(&self, address: Address, family: Family) -> Option<(Slot, &Entry)> {
        let slot = Slot(self.shadow.number_at(address));
        let entry = self.get(slot)?;
        let is_plain = (entry.block.span.start == address)
            & entry.is_live()
            & (entry.pool == Pool::Malloc)
            & (entry.family == family)
            & !(entry.hosts_pool | entry.opaque | entry.unmapped);
        is_plain.then_some((slot, entry))
    }

    /// Adds a block on pages of the heap, unless a live one is in its way. `allocate` is called only then.
    #[inline(always)]
    pub fn allocate_plain(&mut self, span: Span, family: Family, allocate: impl FnOnce() -> Block) -> bool {
        let slot = self.shadow.number_at(span.start);
        let end = Span::at(span.start, span.len().max(1)).end;
        let is_successor = |old: &Entry| !old.is_live() & (old.extent.start == span.start);
        let old_end = self.get(Slot(slot)).filter(|old| is_successor(old)).map(|old| old.claim().end);
        let takes_slot = old_end.is_some_and(|old_end| {
            let has_same_granules = (old_end.0 - 1) / GRANULE == (end.0 - 1) / GRANULE;
            self.irregular.is_empty() && (has_same_granules || self.renumber(slot, old_end, end))
        });
        if takes_slot {
            self.entries[slot as usize] = Some(Entry::new(allocate(), Pool::Malloc, family, 0));
            self.shadow.open(span);
            return true;
        }
        let claim = Span { end, ..span };
        let is_in_page = claim.start.0 ^ (end.0 - 1) < PAGE && claim.start.0.is_multiple_of(GRANULE);
        if is_in_page && self.irregular.is_empty() && self.holds(claim.start) {
            if !self.clear_within_page(claim) {
                return false;
            }
            let slot = self.new_slot().0;
            self.entries[slot as usize] = Some(Entry::new(allocate(), Pool::Malloc, family, 0));
            self.shadow.set(claim, slot);
            self.shadow.open(span);
            return true;
        }
        let has_place = self.make_plain_room(span);
        has_place.then(|| self.add_plain(allocate(), family));
        has_place
    }

    /// As [`Heap::make_room`], where all blocks are in the shadow. Says whether none of those there is live.
    #[inline(always)]
    fn clear_within_page(&mut self, claim: Span) -> bool {
        let mut rest = claim;
        while let Some(slot) = self.shadow.first_in(rest).map(Slot) {
            let Some(old) = self.get(slot).filter(|old| !old.is_live()) else { return false };
            rest.start = old.claim().end.align_up(GRANULE);
            self.cut(slot, claim);
            if rest.is_empty() {
                break;
            }
        }
        true
    }

    /// Moves the end of a freed block's granules, if that is all it takes.
    #[inline]
    fn renumber(&mut self, slot: u32, old_end: Address, end: Address) -> bool {
        let old_end = old_end.align_up(GRANULE);
        let (added, left) = (Span { start: old_end, end }, Span { start: end.align_up(GRANULE), end: old_end });
        let is_free = |added: Span| self.holds(added.end - 1) && self.shadow.first_in(added).is_none();
        let fits = left.len() < SMALLEST_REMAINS && (added.is_empty() || is_free(added));
        if fits {
            self.shadow.set(added, slot);
            self.shadow.set(left, 0);
        }
        fits
    }

    #[inline(never)]
    fn make_plain_room(&mut self, span: Span) -> bool {
        span.len() <= LARGEST_OWNED
            && self.holds(span.start)
            && self.holds(span.start + span.len().saturating_sub(1))
            && self.make_room(span, Pool::Malloc).is_none()
    }

    #[inline(never)]
    fn add_plain(&mut self, block: Block, family: Family) {
        self.allocate(block, Pool::Malloc, family);
    }

    /// Frees a [plain block](Heap::plain_block).
    #[inline(always)]
    pub fn free_plain(&mut self, slot: Slot, call: Call) {
        if let Some(entry) = self.entries[slot.0 as usize].as_mut() {
            entry.block.freed = Some(call);
            self.shadow.close(entry.extent);
        }
    }

    /// Puts a block in the place of the plain one with the same start, at a cost that goes by their difference.
    /// `replace` gives the old one's free and the new block, unless this is refused.
    pub fn resize_plain(&mut self, span: Span, family: Family, replace: impl FnOnce(&Entry) -> (Call, Block)) -> bool {
        let Some((slot, &old)) = self.plain_block(span.start, family) else { return false };
        let added = Span { start: old.claim().end.align_up(GRANULE), end: span.end };
        let fits = (1..=LARGEST_OWNED).contains(&span.len()) && self.irregular.is_empty();
        if !fits || !(added.is_empty() || self.make_plain_room(added)) {
            return false;
        }
        let (freed, block) = replace(&old);
        self.entries[slot.0 as usize] = Some(Entry::new(block, Pool::Malloc, family, 0));
        let left = Span { start: span.end.align_up(GRANULE), end: old.claim().end };
        let remains = (left.len() >= SMALLEST_REMAINS).then(|| {
            let slot = self.new_slot().0;
            self.entries[slot as usize] =
                Some(Entry { extent: left, block: Block { freed: Some(freed), ..old.block }, ..old });
            slot
        });
        self.shadow.close(left);
        self.shadow.set(left, remains.unwrap_or(0));
        // Room ends with its page, so earlier pages stay as they are.
        let changed = Span { start: (old.claim().end.min(span.end) - 1).align_down(PAGE).max(span.start), ..span };
        self.shadow.set(changed, slot.0);
        self.shadow.open(changed);
        true
    }
}
