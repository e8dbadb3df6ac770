//! The blocks of one address space, live and freed.
//!
//! A freed block is remembered until its bytes are given out again or unmapped, so memory follows the size of the
//! heap and not the length of the run.

use std::collections::{BTreeMap, VecDeque};

use hunt_traces::{Address, Block, Call, Pool, Span, SpanSet};

use crate::paged::Paged;
use crate::shadow::{GRANULE, PAGE, Pages, Probe, Shadow};

/// What is left of a freed block is dropped below this size: it is only its successor's slack.
pub(crate) const SMALLEST_REMAINS: u64 = 32;
/// How many freed blocks are remembered after their pages went.
const MOST_UNMAPPED: usize = 1024;
/// An object that lies this deep in others takes the place of the last.
const DEEPEST: u8 = 16;
/// A reservation larger than this would cost more to mark than it is worth. Its blocks are still checked, but of one
/// that is itself larger only the pages at its ends are heap.
pub const LARGEST_OWNED: u64 = 64 << 30;

/// Names a block within its [`Heap`], until the block is forgotten.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot(pub(crate) u32);

impl Slot {
    /// Less than [`Heap::slots`].
    #[inline]
    pub fn number(self) -> u32 {
        self.0
    }
}

/// Which routines may free a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Malloc,
    New,
    NewArray,
    /// Nothing can be said.
    Any,
}

/// What a block's [`Family`] is worth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Maker {
    Plain,
    /// A C++ operator of the program's may have had a part, and others may be inlined where it is freed.
    Replacement,
    /// Such an operator gave it out, and called no other allocator for it.
    ReplacementAlone,
}

/// A block as the model keeps it.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub block: Block,
    pub pool: Pool,
    pub family: Family,
    pub maker: Maker,
    /// The recorder cannot see all writes to it.
    pub opaque: bool,
    /// An allocator's library asked for it, for its own use.
    pub is_allocators: bool,
    /// Where the program may write: the block, or its usable size once that was asked for. Once it is freed, what
    /// has not been given out again.
    pub(crate) extent: Span,
    pub(crate) hosts_pool: bool,
    /// It has just the bytes of the block that it lies in.
    pub(crate) fills_host: bool,
    /// 0 in the shadow, else its place in `Heap::irregular`, counting from 1.
    pub(crate) level: u8,
    pub(crate) unmapped: bool,
}

impl Entry {
    #[inline]
    pub(crate) fn new(block: Block, pool: Pool, family: Family, level: u8) -> Entry {
        let extent = block.span;
        Entry {
            block,
            pool,
            family,
            maker: Maker::Plain,
            opaque: false,
            is_allocators: false,
            extent,
            hosts_pool: false,
            fills_host: false,
            level,
            unmapped: false,
        }
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        self.block.freed.is_none()
    }

    /// Where the program may write.
    #[inline]
    pub fn extent(&self) -> Span {
        self.extent
    }

    /// A pool has put objects in it.
    pub fn hosts_pool(&self) -> bool {
        self.hosts_pool
    }

    /// An empty block still holds its address.
    #[inline]
    pub(crate) fn claim(&self) -> Span {
        Span::at(self.extent.start, self.extent.len().max(1))
    }
}

/// The heap of one address space.
#[derive(Clone)]
pub struct Heap {
    pub(crate) shadow: Shadow,
    /// The first stays empty.
    pub(crate) entries: Paged<Option<Entry>, 256>,
    slots: u32,
    pub(crate) spare: Vec<Slot>,
    /// Blocks that the shadow cannot hold: those inside another block, unaligned, vast, or on a device. Those of one
    /// level do not overlap, and lie inside those of the level before, if in any. The last level is never empty.
    pub(crate) irregular: Vec<BTreeMap<Address, Slot>>,
    /// What the kernel gave to the allocator. A write there must be in a block.
    pub(crate) owned: SpanSet,
    /// Pages that hold blocks and were not seen coming from the kernel.
    foreign: SpanSet,
    /// Pages that were unmapped under a live block.
    orphaned: SpanSet,
    pub(crate) unmapped: VecDeque<Block>,
}

impl Default for Heap {
    fn default() -> Heap {
        let mut entries = Paged::new();
        entries.reach(1);
        Heap {
            shadow: Shadow::default(),
            entries,
            slots: 1,
            spare: Vec::new(),
            irregular: Vec::new(),
            owned: SpanSet::default(),
            foreign: SpanSet::default(),
            orphaned: SpanSet::default(),
            unmapped: VecDeque::new(),
        }
    }
}

impl Heap {
    #[inline(always)]
    pub fn pages(&self) -> Pages<'_> {
        self.shadow.pages()
    }

    /// The quick answer about a write of any length.
    #[inline]
    pub fn probe(&self, address: Address, len: u64) -> Probe {
        let quick = self.shadow.probe(address, len.try_into().unwrap_or(u8::MAX));
        let allows =
            |entry: &Entry| entry.is_live() && !entry.hosts_pool && entry.extent.covers(Span::at(address, len));
        if quick == Probe::Doubtful && self.regular_at(address).is_some_and(|found| allows(found.1)) {
            return Probe::Legal;
        }
        quick
    }

    /// Whether the address is on a page of the heap.
    #[inline(always)]
    pub fn holds(&self, address: Address) -> bool {
        self.pages().holds(address)
    }

    /// Whether the kernel gave all of these bytes to the allocator.
    pub fn owns(&self, span: Span) -> bool {
        self.owned.within(span).next() == Some(span)
    }

    /// The parts of `span` that are on pages of the heap.
    pub fn held(&self, span: Span) -> SpanSet {
        let mut held = SpanSet::default();
        self.owned.within(span).chain(self.foreign.within(span)).for_each(|part| held.insert(part));
        held
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Option<&Entry> {
        self.entries[slot.0 as usize].as_ref()
    }

    #[inline]
    pub fn get_mut(&mut self, slot: Slot) -> Option<&mut Entry> {
        self.entries[slot.0 as usize].as_mut()
    }

    /// The live blocks, in no order.
    pub fn live(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().flatten().filter(|entry| entry.is_live())
    }

    /// As [`Heap::live`], with their slots.
    pub fn live_slots(&self) -> impl Iterator<Item = (Slot, &Entry)> {
        (0..)
            .zip(self.entries.iter())
            .filter_map(|(number, it)| Some((Slot(number), it.as_ref().filter(|it| it.is_live())?)))
    }

    /// How many slots there are, in use or not.
    pub fn slots(&self) -> usize {
        self.slots as usize
    }

    /// The block of the slot with this number.
    #[inline]
    pub fn numbered(&self, number: u32) -> Option<&Entry> {
        self.get(Slot(number))
    }

    /// The innermost live block at an address.
    #[inline]
    pub fn live_around(&self, address: Address) -> Option<(Slot, &Entry)> {
        self.around(address).find(|found| found.1.is_live())
    }

    /// The live block that a pool's object lies in.
    #[inline]
    pub fn host(&self, entry: &Entry) -> Option<Slot> {
        let found = self.on_level(entry.extent.start, entry.level.checked_sub(1)?)?;
        found.1.is_live().then_some(found.0)
    }

    #[inline(always)]
    pub(crate) fn regular_at(&self, address: Address) -> Option<(Slot, &Entry)> {
        let slot = Slot(self.shadow.number_at(address));
        Some((slot, self.get(slot).filter(|entry| entry.claim().contains(address))?))
    }

    #[inline]
    fn levels(&self) -> std::ops::RangeInclusive<u8> {
        0..=self.irregular.len() as u8
    }

    #[inline]
    fn on_level(&self, address: Address, level: u8) -> Option<(Slot, &Entry)> {
        let Some(index) = usize::from(level).checked_sub(1) else { return self.regular_at(address) };
        let slot = *self.irregular.get(index)?.range(..=address).next_back()?.1;
        Some((slot, self.get(slot).filter(|entry| entry.claim().contains(address))?))
    }

    /// The blocks, live or freed, at an address, innermost first.
    #[inline]
    pub(crate) fn around(&self, address: Address) -> impl Iterator<Item = (Slot, &Entry)> {
        self.levels().rev().filter_map(move |level| self.on_level(address, level))
    }

    /// Whether a block has just the bytes of the one that it lies in, and both are of one pool.
    pub fn has_twin(&self, entry: &Entry) -> bool {
        entry.fills_host && self.on_level(entry.extent.start, entry.level - 1).is_some_and(|it| it.1.pool == entry.pool)
    }

    /// The innermost block, live or freed, at an address.
    pub fn at(&self, address: Address) -> Option<(Slot, &Entry)> {
        self.around(address).next()
    }

    /// The nearest live block at or below an address. Beyond a page it finds only one that is as large as its distance.
    pub fn live_below(&self, address: Address) -> Option<&Entry> {
        let near = (0..PAGE).step_by(GRANULE as usize);
        let far = std::iter::successors(Some(PAGE), |back| back.checked_mul(2).filter(|it| *it <= LARGEST_OWNED));
        near.chain(far).find_map(|back| {
            self.regular_at(address.align_down(GRANULE) - back).filter(|it| it.1.is_live()).map(|it| it.1)
        })
    }

    /// Whether a live block that lies in no other has any of these bytes.
    pub fn has_live_in(&self, mut span: Span) -> bool {
        while let Some(entry) = self.first_overlapping(span, 0).and_then(|slot| self.get(slot)) {
            if entry.is_live() {
                return true;
            }
            span.start = entry.claim().end.align_up(GRANULE);
        }
        false
    }

    /// The live blocks of the shadow that have any of these bytes, in order.
    pub(crate) fn regular_live_in(&self, span: Span) -> impl Iterator<Item = &Entry> {
        let mut rest = span;
        let next = move || {
            let entry = self.get(Slot(self.shadow.first_in(rest)?))?;
            rest.start = entry.claim().end.align_up(GRANULE);
            Some(entry)
        };
        std::iter::from_fn(next).filter(move |entry| entry.is_live() && entry.claim().overlaps(span))
    }

    pub(crate) fn has_irregular_in(&self, span: Span) -> bool {
        self.levels().skip(1).any(|level| self.first_overlapping(span, level).is_some())
    }

    /// The kernel gave these bytes to the allocator.
    pub fn own(&mut self, span: Span) {
        if span.len() <= LARGEST_OWNED {
            // A mapping that grows comes here whole.
            let mut new = SpanSet::from(span);
            self.owned.within(span).for_each(|old| new.remove(old));
            new.iter().for_each(|part| self.shadow.mark(part));
            self.owned.insert(span);
        }
    }

    /// Makes every store to these pages doubtful. They hold no blocks.
    pub fn watch(&mut self, span: Span) {
        self.shadow.mark(span);
    }

    /// These bytes were mapped anew, so a fault there no longer says anything about a block of the past.
    pub fn remapped(&mut self, span: Span) {
        self.unmapped.retain(|block| !block.span.overlaps(span));
        self.orphaned.within(span).for_each(|pages| self.foreign.insert(pages));
        self.orphaned.remove(span);
    }

    /// These bytes are gone.
    pub fn unmap(&mut self, span: Span) {
        for part in self.held(span).iter() {
            self.owned.remove(part);
            self.foreign.remove(part);
            let mut rest = part;
            while let Some(slot) = self.levels().find_map(|level| self.first_overlapping(rest, level)) {
                let Some(entry) = self.get_mut(slot) else { break };
                if entry.is_live() {
                    // `realloc` moves pages before it returns, and only then is the old block freed.
                    entry.unmapped = true;
                    let claim = entry.claim();
                    rest.start = claim.end.align_up(GRANULE);
                    self.orphaned.insert(claim.aligned(PAGE).intersect(part));
                } else {
                    let (block, start) = (entry.block, entry.extent.start);
                    self.remember_unmapped(block);
                    self.cut(slot, rest);
                    // Starting over from the beginning would take quadratic time. Only pools' objects are out of order.
                    if self.irregular.is_empty() {
                        rest.start = rest.start.max(start);
                    }
                }
            }
            self.shadow.unmark(part);
        }
    }

    fn remember_unmapped(&mut self, block: Block) {
        if self.unmapped.len() == MOST_UNMAPPED {
            self.unmapped.pop_front();
        }
        self.unmapped.push_back(block);
    }

    #[inline]
    fn first_overlapping(&self, span: Span, level: u8) -> Option<Slot> {
        let Some(index) = usize::from(level).checked_sub(1) else {
            if span.len() > LARGEST_OWNED {
                return self.held(span).iter().find_map(|part| self.shadow.first_in(part)).map(Slot);
            }
            return self.shadow.first_in(span).map(Slot);
        };
        let first_inside = || self.irregular.get(index)?.range(span.start..).next().filter(|it| *it.0 < span.end);
        let straddling = self.on_level(span.start, level).filter(|_| !span.is_empty());
        straddling.map(|found| found.0).or_else(|| first_inside().map(|found| *found.1))
    }

    /// The block in which an object of `pool` at `span` would lie. One of the program's pools can be cut from itself.
    #[inline]
    fn host_of(&self, span: Span, pool: Pool) -> Option<(Slot, &Entry)> {
        let hosts = |entry: &Entry| {
            // The same bytes yet again are those of an object whose free was not seen.
            let is_part = matches!(pool, Pool::Own(_)) && (span.len() < entry.extent.len() || !entry.fills_host);
            entry.is_live() && entry.extent.covers(span) && entry.level < DEEPEST && (entry.pool != pool || is_part)
        };
        if pool == Pool::Malloc { None } else { self.around(span.start).find(|found| hosts(found.1)) }
    }

    /// Forgets the freed blocks where a new one is about to lie. A live block there, whose free was not seen, stops
    /// this: free it and call again.
    #[inline]
    pub fn make_room(&mut self, span: Span, pool: Pool) -> Option<Slot> {
        let claim = Span::at(span.start, span.len().max(1));
        let first_level = self.host_of(span, pool).map_or(0, |(_, host)| host.level + 1);
        for level in self.levels().skip(first_level.into()) {
            let mut rest = claim;
            while let Some(slot) = self.first_overlapping(rest, level) {
                let entry = self.get(slot)?;
                if !entry.claim().overlaps(claim) {
                    // It only shares a granule with an unaligned newcomer.
                    rest.start = rest.start.align_down(GRANULE) + GRANULE;
                } else if entry.is_live() {
                    return Some(slot);
                } else {
                    rest.start = rest.start.max(entry.extent.start);
                    self.cut(slot, claim);
                }
            }
        }
        None
    }

    /// Takes `span` out of a freed block, and keeps one side of what remains if that is worth it.
    #[inline]
    pub(crate) fn cut(&mut self, slot: Slot, span: Span) {
        let Some(entry) = self.entries[slot.0 as usize].as_mut() else { return };
        let (old, span) = (entry.claim(), span.aligned(GRANULE));
        let (above, below) = (Span { start: span.end, ..old }, Span { end: span.start, ..old });
        let kept = if above.len() >= below.len() { above } else { below };
        if entry.level > 0 || kept.len() < SMALLEST_REMAINS {
            return self.forget(slot);
        }
        entry.extent = kept;
        self.shadow
            .set(if kept == above { Span { end: kept.start, ..old } } else { Span { start: kept.end, ..old } }, 0);
    }

    #[inline]
    fn forget(&mut self, slot: Slot) {
        let Some(entry) = self.entries[slot.0 as usize].take() else { return };
        if let Some(index) = usize::from(entry.level).checked_sub(1) {
            self.irregular[index].remove(&entry.extent.start);
            while self.irregular.pop_if(|level| level.is_empty()).is_some() {}
        } else {
            self.shadow.set(entry.claim(), 0);
        }
        self.spare.push(slot);
    }

    /// Adds a live block, after [`Heap::make_room`]. Also gives the pages that thereby become heap.
    #[inline]
    pub fn allocate(&mut self, block: Block, pool: Pool, family: Family) -> (Slot, Option<SpanSet>) {
        let extent = block.span;
        let host = self.host_of(extent, pool).map(|(slot, entry)| (slot, entry.level, entry.extent));
        let is_irregular =
            !extent.start.0.is_multiple_of(GRANULE) || pool == Pool::Device || extent.len() > LARGEST_OWNED;
        let level = host.map_or(u8::from(is_irregular), |(_, level, _)| level + 1);
        let fills_host = host.is_some_and(|host| host.2 == extent);
        let entry = Entry { fills_host, ..Entry::new(block, pool, family, level) };
        // A pool's block has no header behind it, so the first byte of an overflow may be on the next page.
        let claim = entry.claim();
        let watched = Span { end: claim.end + u64::from(pool != Pool::Malloc), ..claim };
        let adopted = (pool != Pool::Device && !(self.holds(watched.start) && self.holds(watched.end - 1)))
            .then(|| self.adopt(watched));
        let slot = self.new_slot();
        if level > 0 {
            self.irregular.resize_with(self.irregular.len().max(level.into()), BTreeMap::new);
            self.irregular[usize::from(level) - 1].insert(extent.start, slot);
            let host = host.and_then(|(host, ..)| self.entries[host.0 as usize].as_mut());
            if let Some(host) = host.filter(|host| !host.hosts_pool) {
                host.hosts_pool = true;
                self.shadow.close(if host.level == 0 { host.extent } else { Span::default() });
            }
        } else {
            self.shadow.set(claim, slot.0);
            self.shadow.open(extent);
        }
        self.entries[slot.0 as usize] = Some(entry);
        (slot, adopted)
    }

    #[inline]
    pub(crate) fn new_slot(&mut self) -> Slot {
        self.spare.pop().unwrap_or_else(|| {
            self.slots += 1;
            self.entries.reach(self.slots());
            Slot(self.slots - 1)
        })
    }

    #[cold]
    fn adopt(&mut self, span: Span) -> SpanSet {
        let pages = span.aligned(PAGE);
        let mut fresh = SpanSet::from(pages);
        if span.len() > LARGEST_OWNED {
            fresh.remove(Span { start: pages.start + PAGE, end: pages.end - PAGE });
        }
        let held = self.held(pages);
        for part in fresh.iter() {
            self.foreign.insert(part);
            self.shadow.mark(part);
        }
        held.iter().for_each(|part| fresh.remove(part));
        fresh
    }

    /// Lets the program write `size` bytes of a live block. Says whether that is more than before.
    pub fn widen(&mut self, slot: Slot, size: u64) -> bool {
        let Some(&entry) = self.get(slot).filter(|entry| entry.is_live() && size > entry.extent.len()) else {
            return false;
        };
        let extent = Span::at(entry.extent.start, size);
        let added = Span { start: entry.claim().end.align_up(GRANULE), end: extent.end };
        if !added.is_empty() && self.make_room(added, entry.pool).is_some() {
            return false;
        }
        if entry.level == 0 {
            self.shadow.set(extent, slot.0);
            self.shadow.open(if entry.hosts_pool { Span::default() } else { extent });
        }
        self.entries[slot.0 as usize] = Some(Entry { extent, ..entry });
        true
    }

    /// Frees a live block. The objects of a pool inside it go first: see [`Heap::guests`].
    #[inline]
    pub fn free(&mut self, slot: Slot, call: Call) {
        let Some(entry) = self.entries[slot.0 as usize].as_mut() else { return };
        entry.block.freed = Some(call);
        if entry.level == 0 {
            self.shadow.close(entry.extent);
        }
        if entry.hosts_pool || entry.unmapped {
            self.tidy_after_free(slot);
        }
    }

    #[cold]
    fn tidy_after_free(&mut self, slot: Slot) {
        let Some(&entry) = self.get(slot) else { return };
        self.guests(slot).into_iter().for_each(|guest| self.forget(guest));
        if entry.unmapped {
            self.remember_unmapped(entry.block);
            self.forget(slot);
            self.orphaned.remove(entry.claim().aligned(PAGE));
            let mut gone = SpanSet::from(entry.claim().aligned(PAGE));
            self.held(entry.claim().aligned(PAGE)).iter().for_each(|part| gone.remove(part));
            gone.iter().filter(|part| part.len() <= LARGEST_OWNED).for_each(|part| self.shadow.unmark(part));
        }
    }

    /// The objects of a pool, live or freed, that lie inside a block.
    #[inline]
    pub fn guests(&self, slot: Slot) -> Vec<Slot> {
        let Some(host) = self.get(slot).filter(|entry| entry.hosts_pool) else { return Vec::new() };
        let level = self.irregular.get(usize::from(host.level));
        level.into_iter().flat_map(|it| it.range(host.extent.start..host.extent.end)).map(|(_, slot)| *slot).collect()
    }
}
