//! The short ways for what nearly all calls and stores are: `malloc`'s blocks, with nothing wrong about them.
//!
//! Each either does what the general way would, or refuses and leaves that way open.

use hunt_traces::{Address, Block, Call, Pool, Span};

use crate::model::{Entry, Family, Heap, LARGEST_OWNED, SMALLEST_REMAINS, Slot};
use crate::prefetch::prefetch;
use crate::shadow::{Claim, GRANULE, PAGE, Spot, pieces, put_numbers};

/// Beyond these, a block mostly lies on fresh pages.
const FEW_PAGES: usize = 4;
/// glibc puts blocks at least this far apart.
const SMALL_GRANULES: usize = 4;
/// [`Heap::expect`] has fetched the few blocks that a span this short can meet.
const EXPECTED_GRANULES: usize = 16;

/// How many granules a span has, if it is not empty, starts one, and lies within a page.
#[inline(always)]
fn granules_in_page(Span { start, end }: Span) -> Option<usize> {
    let last = end.0.wrapping_sub(start.0).wrapping_sub(1);
    (start.0.is_multiple_of(GRANULE) && last < PAGE - start.0 % PAGE).then_some((last / GRANULE) as usize + 1)
}

impl Entry {
    #[inline(always)]
    fn is_plain(&self, start: Address, family: Family) -> bool {
        (self.block.span.start == start)
            & self.is_live()
            & matches!(self.pool, Pool::Malloc)
            & (self.family == family)
            & !(self.hosts_pool | self.opaque | self.unmapped)
    }
}

impl Heap {
    /// Whether a store is plainly legal, or not to the heap. If not, [`Heap::probe`] may still find it legal.
    #[inline(always)]
    pub fn has_room(&self, address: Address, len: u8) -> bool {
        self.shadow.has_room(address, len)
    }

    /// As [`Heap::has_room`], while the claim holds. One that is not honoured may have been made too early.
    #[inline(always)]
    pub fn honours(&self, claim: &Claim) -> bool {
        self.shadow.honours(claim)
    }

    /// Fetches what is known of blocks that are about to change. That takes two steps that miss the cache, so a spot is
    /// given first among the `later`, and then among the `soon`.
    #[inline(never)]
    pub fn expect(&self, soon: &[Spot], later: &[Spot]) {
        soon.iter().for_each(|spot| prefetch(&self.entries[self.shadow.number_of(spot.0 as usize) as usize]));
        later.iter().for_each(|spot| self.shadow.fetch(*spot));
    }

    /// The live block that starts at `address`, if a routine of `family` may free it and nothing else goes with it.
    #[inline]
    pub fn plain_block(&self, address: Address, family: Family) -> Option<(Slot, &Entry)> {
        let slot = Slot(self.shadow.number_at(address));
        Some((slot, self.get(slot).filter(|entry| entry.is_plain(address, family))?))
    }

    /// Frees the [plain block](Heap::plain_block) at `address`, unless `free` refuses to give the call.
    #[inline(always)]
    pub fn free_plain(&mut self, address: Address, family: Family, free: impl FnOnce(&Entry) -> Option<Call>) -> bool {
        let first = self.shadow.own_granule(address);
        let number = first.map_or_else(|| self.shadow.number_at(address), |first| self.shadow.number_of(first));
        let entry = self.entries[number as usize].as_mut().filter(|entry| entry.is_plain(address, family));
        let Some((call, entry)) = entry.and_then(|entry| Some((free(entry)?, entry))) else { return false };
        entry.block.freed = Some(call);
        match first.zip(granules_in_page(entry.extent)) {
            Some((first, count)) => self.shadow.close_granules(first..first + count),
            None => self.shadow.close(entry.extent),
        }
        true
    }

    /// Adds a block on pages of the heap, unless a live one is in its way. `allocate` is called only then.
    #[inline(always)]
    pub fn allocate_plain(&mut self, span: Span, family: Family, allocate: impl FnOnce() -> Block) -> bool {
        let place =
            self.shadow.own_granule(span.start).zip(granules_in_page(span)).filter(|_| self.irregular.is_empty());
        let Some((first, count)) = place else {
            let has_place = self.make_plain_room(span);
            has_place.then(|| self.add_plain(allocate(), family));
            return has_place;
        };
        let aligned = Span::at(span.start, GRANULE * count as u64);
        let Some(slot) = self.clear_granules(span.start, first, count, aligned) else { return false };
        let slot = slot.unwrap_or_else(|| self.new_slot()).0;
        put_numbers(self.shadow.numbers_from(first), count, slot);
        self.entries[slot as usize] = Some(Entry::new(allocate(), Pool::Malloc, family, 0));
        self.shadow.open_granules(first..first + count, span.end);
        true
    }

    /// As [`Heap::make_room`] for the part of `whole` in one leaf, whose numbers must then be replaced. It keeps back a
    /// slot that it has emptied.
    #[inline(always)]
    fn clear_granules(&mut self, start: Address, first: usize, count: usize, whole: Span) -> Option<Option<Slot>> {
        let (mut numbers, mut done, mut slot) = (self.shadow.numbers_from(first), 0, None);
        if count > EXPECTED_GRANULES {
            // Their entries would else miss the cache one after another.
            numbers[..count].iter().step_by(SMALL_GRANULES).for_each(|it| prefetch(&self.entries[*it as usize]));
        }
        while let Some(skipped) = numbers.get(done..count).and_then(|rest| rest.iter().position(|it| *it != 0)) {
            done += skipped;
            let number = numbers[done];
            let place = &mut self.entries[number as usize];
            let Some(old) = place.as_mut().filter(|old| !old.is_live()) else {
                numbers[..done].fill(0);
                self.spare.extend(slot);
                return None;
            };
            let (old_start, old_end) = (old.extent.start, old.extent.end.0.max(old.extent.start.0 + 1));
            done = (old_end - start.0).div_ceil(GRANULE) as usize;
            let is_last_piece = start.0 + GRANULE * count as u64 == whole.end.0;
            if old_start >= start && old_end >= whole.end.0 + SMALLEST_REMAINS && is_last_piece {
                old.extent.start = whole.end;
            } else if old_start >= start && start.0 ^ (old_end - 1) < PAGE {
                *place = None;
                if done > count {
                    put_numbers(&mut numbers[count..], done - count, 0);
                }
                self.spare.extend(slot.replace(Slot(number)));
            } else {
                self.cut_apart(Slot(number), whole);
                numbers = self.shadow.numbers_from(first);
            }
        }
        Some(slot)
    }

    #[inline(never)]
    fn cut_apart(&mut self, slot: Slot, span: Span) {
        self.cut(slot, span);
    }

    #[inline(never)]
    fn make_plain_room(&mut self, span: Span) -> bool {
        let is_held = self.holds(span.start) && self.holds(span.start + span.len().saturating_sub(1));
        if span.len() > LARGEST_OWNED || !is_held {
            return false;
        }
        // A vector that grows takes the place of many small blocks.
        let whole = span.aligned(GRANULE);
        for piece in pieces(whole).take(FEW_PAGES).filter(|_| whole.start == span.start) {
            let Some(first) = self.shadow.own_granule(piece.start).filter(|_| self.irregular.is_empty()) else { break };
            let count = (piece.len() / GRANULE) as usize;
            let Some(slot) = self.clear_granules(piece.start, first, count, whole) else { return false };
            self.shadow.numbers_from(first)[..count].fill(0);
            self.spare.extend(slot);
            if piece.end == whole.end {
                return true;
            }
        }
        self.make_room(span, Pool::Malloc).is_none()
    }

    #[inline(never)]
    fn add_plain(&mut self, block: Block, family: Family) {
        self.allocate(block, Pool::Malloc, family);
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
