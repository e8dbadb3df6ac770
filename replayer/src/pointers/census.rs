//! Goes forward through a stretch of history, and notes how long each pointer of interest stayed in its word.
//!
//! Nothing indexes the values that were written, so this reads every event. A sieve ends nearly all at one test.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use hunt_traces::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::sieve::Sieve;
use crate::history::lineage::Lineage;
use crate::history::progress::{Progress, Stopped, report};
use crate::model::index::Placement;
use crate::model::pointer::Pointer;
use crate::scan::event::Seen;
use crate::{Recording, Span};

const WORD: u64 = 8;
/// Of a fill with a pointer only the first words are followed: a few bytes of trace can hold terabytes of fills.
const LONGEST_FILL: u64 = 4096;
pub(crate) const NEVER: EventId = EventId(u64::MAX);

/// The pointers of interest.
pub(crate) enum Sought<'a> {
    /// Those into these bytes.
    Into(&'a SpanSet),
    /// Those that these instructions stored.
    StoredBy(&'a FxHashSet<FrameId>),
}

/// A pointer's stay in a word.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Held {
    pub pointer: Pointer,
    /// The block that lay at its value when it was stored, or had lain there last.
    pub target: Placement,
    /// The event that overwrote the word or freed its holder, or [`NEVER`].
    pub until: EventId,
}

/// What was found.
#[derive(Default)]
pub(crate) struct Census {
    /// Those that outlasted their targets or the stretch, in no order.
    pub held: Vec<Held>,
    /// For each of their targets, the first block to get some of its bytes again.
    pub heirs: FxHashMap<BlockId, Placement>,
    /// How many pointers each instruction stored whose targets died.
    pub stores: FxHashMap<FrameId, u64>,
    /// Some of the stretch's events could not be read.
    pub has_gaps: bool,
}

impl Census {
    /// The words that still had their pointers when their blocks' bytes were given out again.
    pub fn dangling(&self) -> impl Iterator<Item = &Held> {
        self.held.iter().filter(|it| self.heirs.get(&it.target.id).is_some_and(|heir| heir.allocated_at < it.until))
    }
}

struct Walk<'a> {
    sought: Sought<'a>,
    last: EventId,
    values: Sieve,
    /// By start: the live blocks, and the dead ones that no later block overlaps.
    blocks: BTreeMap<Address, Placement>,
    /// The live blocks that a pool has put objects in.
    hosts: Vec<Placement>,
    words: BTreeMap<Address, Held>,
    places: Sieve,
    targets: FxHashSet<BlockId>,
    census: Census,
}

impl Walk<'_> {
    fn block_at(&self, address: Address, event: EventId) -> Option<Placement> {
        let nearest = self.blocks.range(..=address).next_back().map(|it| it.1);
        let hosts = self.hosts.iter().rev().filter(|host| host.is_live_at(event));
        nearest.into_iter().chain(hosts).find(|block| block.extent().contains(address)).copied()
    }

    fn words_in(&self, span: Span) -> Vec<Held> {
        let words = self.words.range(span.start.align_down(WORD)..).take_while(|word| *word.0 < span.end);
        words.map(|word| *word.1).collect()
    }

    fn end(&mut self, held: Held, event: EventId) {
        self.words.remove(&held.pointer.address);
        let until = held.until.min(event);
        if held.target.freed_at().is_some_and(|freed| freed < until) || until > self.last {
            self.census.held.push(Held { until, ..held });
        }
    }

    fn begin(&mut self, pointer: Pointer, target: Placement) {
        // A block's pointers to itself die with it, and a write to a dead block keeps nothing.
        if pointer.holder.is_none_or(|holder| holder.id != target.id) {
            let until = pointer.holder.and_then(|holder| holder.freed_at()).unwrap_or(NEVER);
            self.places.add(Span::at(pointer.address, WORD));
            self.targets.insert(target.id);
            self.words.insert(pointer.address, Held { pointer, target, until });
        }
    }

    fn on_birth(&mut self, block: Placement, resized_from: Option<Placement>) {
        let (extent, event) = (block.extent(), block.allocated_at);
        let moved = resized_from.map(|old| (old, self.words_in(old.extent())));
        if self.places.may_have(extent) {
            self.words_in(extent).into_iter().for_each(|held| self.end(held, event));
        }
        while let Some((&start, &old)) =
            self.blocks.range(..extent.end).next_back().filter(|it| it.1.extent().overlaps(extent))
        {
            self.blocks.remove(&start);
            if old.is_live_at(event) {
                self.hosts.retain(|host| host.is_live_at(event));
                self.hosts.push(old);
            } else if self.targets.remove(&old.id) {
                self.census.heirs.insert(old.id, block);
            }
        }
        self.blocks.insert(extent.start, block);
        let Some((old, words)) = moved else { return };
        for Held { pointer, target, .. } in
            words.into_iter().filter(|it| it.pointer.holder.is_some_and(|it| it.id == old.id))
        {
            let address = extent.start + (pointer.address.0 - old.span.start.0);
            if extent.covers(Span::at(address, WORD)) {
                self.begin(Pointer { address, holder: Some(block), ..pointer }, target);
            }
        }
    }

    #[inline]
    fn on_write(&mut self, write: &Write) {
        let Write { event, thread, stack, span, data, .. } = *write;
        if self.places.may_have(span) {
            for held in self.words_in(span) {
                // The stores of one copy overlap, so a part of a word can be written again as it is.
                let Pointer { address, value, .. } = held.pointer;
                let (hit, mut bytes) = (Span::at(address, WORD).intersect(span), value.to_le_bytes());
                if !hit.is_empty() {
                    let within = (hit.start.0 - address.0) as usize;
                    data.copy_to(hit.start.0 - span.start.0, &mut bytes[within..][..hit.len() as usize]);
                }
                if hit.len() == WORD || u64::from_le_bytes(bytes) != value {
                    self.end(held, event);
                }
            }
        }
        if matches!(self.sought, Sought::StoredBy(frames) if !frames.contains(&stack.frame)) {
            return;
        }
        let len = if matches!(data, Data::Word(_)) { span.len().min(LONGEST_FILL) } else { span.len() };
        let mut offset = span.start.0.wrapping_neg() % WORD;
        while offset + WORD <= len {
            let (address, value) = (span.start + offset, data.word_at(offset, WORD));
            let is_sought = match self.sought {
                Sought::Into(bytes) => {
                    self.values.may_have(Span::at(Address(value), 1)) && bytes.contains(Address(value))
                }
                Sought::StoredBy(_) => true,
            };
            if let Some(target) = is_sought.then(|| self.block_at(Address(value), event)).flatten() {
                *self.census.stores.entry(stack.frame).or_default() += u64::from(!target.is_live_at(self.last));
                let holder = self.block_at(address, event);
                if holder.is_none_or(|holder| holder.is_live_at(event)) {
                    self.begin(Pointer { event, thread, stack, address, value, holder }, target);
                }
            }
            offset += WORD;
        }
    }
}

impl Recording {
    /// Follows the pointers that were stored in these events, as far as `space` has felt them.
    pub(crate) fn census(
        &self,
        space: SpaceId,
        events: RangeInclusive<EventId>,
        sought: Sought,
        progress: Progress,
    ) -> Result<Census, Stopped> {
        let (lineage, (first, last)) = (Lineage::of(self.tables(), space), events.into_inner());
        let mut values = Sieve::default();
        if let Sought::Into(bytes) = sought {
            bytes.iter().for_each(|span| values.add(span));
        }
        let (blocks, hosts, words, places, targets, census) = Default::default();
        let mut walk = Walk { sought, last, values, blocks, hosts, words, places, targets, census };
        let (start, end) = (self.history.count_through(first).saturating_sub(1), self.history.count_through(last));
        let mut expected = None;
        for number in start..end {
            report(progress, number - start, end - start)?;
            let (range, Some(chunk)) = (self.chunks()[number], self.history.whole(number)) else { continue };
            if expected.replace(range.last.next()) != Some(range.first) {
                // Any word may have changed in events that are missing.
                walk.census.has_gaps |= number > start || range.first > first;
                walk.words_in(Span::ALL).into_iter().for_each(|held| walk.end(held, held.pointer.event));
                let live = self.live_in(space, range.first, Span::ALL, progress)?;
                live.into_iter().filter(|it| it.allocated_at < range.first).for_each(|it| walk.on_birth(it, None));
            }
            let ((born, index), mut felt) = (self.born_in(number, |_| true, progress)?, None);
            let placement =
                |id: BlockId| index.seen_by(&lineage, born.get(id.0.wrapping_sub(range.first_block.0) as usize)?);
            for seen in chunk.events(range.first, last.min(range.last), false) {
                let (event, thread, _) = seen.header();
                let until = || (thread, self.space_of(thread).and_then(|space| lineage.last_of(space)));
                let (_, until) = *felt.insert(felt.filter(|it: &(ThreadId, _)| it.0 == thread).unwrap_or_else(until));
                match seen {
                    _ if until.is_none_or(|until| until < event) => {}
                    Seen::Write(write) if write.origin != Origin::Allocator => walk.on_write(&write),
                    Seen::Block(&BlockEvent { block, change: BlockChange::Allocated { resized_from, .. }, .. }) => {
                        let old = resized_from.filter(|_| !walk.words.is_empty());
                        let old = old.and_then(|old| self.placement(old, progress).ok().flatten());
                        placement(block).into_iter().for_each(|block| walk.on_birth(block, old));
                    }
                    _ => {}
                }
            }
        }
        walk.words_in(Span::ALL).into_iter().for_each(|held| walk.end(held, NEVER));
        walk.census.has_gaps |= expected.is_none_or(|expected| expected <= last.min(self.last_event()));
        Ok(walk.census)
    }
}
