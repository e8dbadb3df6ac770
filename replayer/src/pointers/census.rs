//! Goes forward through a stretch of history, and notes how long each pointer of interest stayed in its word.
//!
//! Nothing indexes the values that were written, so this reads every event. A sieve ends nearly all at one test.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use hunt_traces::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::atlas::Atlas;
use super::sieve::Sieve;
use super::stores::{Skim, WORD, words_of};
use crate::history::chunks::Chunk;
use crate::history::lineage::Lineage;
use crate::history::progress::{Progress, Stopped, report};
use crate::model::index::Placement;
use crate::model::pointer::Pointer;
use crate::{Recording, Span};

/// No block lies in the first page.
const LOWEST_POINTER: u64 = 4096;
/// Bounds the memory that a chunk of fills with pointers takes.
const MOST_ASKED: usize = 1 << 22;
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

struct Filter<'a> {
    sought: Sought<'a>,
    /// The bytes of [`Sought::Into`].
    values: Sieve,
}

impl Filter<'_> {
    #[inline(always)]
    fn may_want(&self, write: &Write, value: u64) -> bool {
        match self.sought {
            Sought::Into(_) => self.values.may_hold(Address(value)),
            Sought::StoredBy(frames) => value >= LOWEST_POINTER && frames.contains(&write.stack.frame),
        }
    }

    /// The pointers of interest that a write stores, each with its address.
    fn among(&self, write: Write) -> impl Iterator<Item = (Address, u64)> {
        let is_outside = |value| matches!(self.sought, Sought::Into(bytes) if !bytes.contains(Address(value)));
        words_of(write).filter(move |&(_, value)| self.may_want(&write, value) && !is_outside(value))
    }
}

struct Walk<'a> {
    sought: &'a Filter<'a>,
    last: EventId,
    atlas: Atlas,
    words: BTreeMap<Address, Held>,
    places: Sieve,
    targets: FxHashSet<BlockId>,
    census: Census,
}

impl Walk<'_> {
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
        self.atlas.add(block, |old| {
            if self.targets.remove(&old) {
                self.census.heirs.insert(old, block);
            }
        });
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
        for (address, value) in self.sought.among(*write) {
            if let Some(target) = self.atlas.block_at(Address(value), event) {
                *self.census.stores.entry(stack.frame).or_default() += u64::from(!target.is_live_at(self.last));
                let holder = self.atlas.block_at(address, event);
                if holder.is_none_or(|holder| holder.is_live_at(event)) {
                    self.begin(Pointer { event, thread, stack, address, value, holder }, target);
                }
            }
        }
    }

    /// Takes the writes of `skim` before `end`, by the threads that `has_felt`.
    fn take_writes(&mut self, skim: &mut Skim, end: EventId, has_felt: impl Fn(&Write) -> bool) {
        while let Some(write) = skim.next_before(end, |span| self.places.may_have(span)) {
            if has_felt(&write) {
                self.on_write(&write);
            }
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
        let (sought, (atlas, words, places, targets, census)) = (&Filter { sought, values }, Default::default());
        let mut walk = Walk { sought, last, atlas, words, places, targets, census };
        let (start, end) = (self.history.count_through(first).saturating_sub(1), self.history.count_through(last));
        let has_felt = |write: &Write| write.event <= last && lineage.has_felt(write.thread, write.event);
        let sift = |number, chunk: &Chunk| {
            // The walk will need it, and this thread has the outline at hand.
            self.turnover(number);
            let mut picked = chunk.pick(|write, value| sought.may_want(write, value));
            picked.retain(|index| has_felt(&chunk.writes.get(*index)));
            picked
        };
        let (mut expected, mut since) = (None, EventId(0));
        self.history.sweep(&Vec::from_iter(start..end), sift, |number, loaded| {
            report(progress, number - start, end - start)?;
            let (range, Some((chunk, picked))) = (self.chunks()[number], loaded) else { return Ok(()) };
            if expected.replace(range.last.next()) != Some(range.first) {
                // Any word may have changed in events that are missing.
                walk.census.has_gaps |= number > start || range.first > first;
                walk.words_in(Span::ALL).into_iter().for_each(|held| walk.end(held, held.pointer.event));
                since = range.first.previous();
            }
            let asked = picked.iter().map(|index| chunk.writes.get(*index)).flat_map(|write| {
                sought
                    .among(write)
                    .flat_map(move |(address, value)| [address, Address(value)].map(|it| (it, write.event)))
            });
            let births =
                walk.atlas.prepare((self, &lineage), (number, since), asked.take(MOST_ASKED).collect(), progress)?;
            let mut skim = Skim::new(&chunk, &picked);
            for (block, old) in births.into_iter().take_while(|it| it.0.allocated_at <= last) {
                walk.take_writes(&mut skim, block.allocated_at, has_felt);
                walk.on_birth(block, old.and_then(|old| walk.atlas.block(old)));
            }
            walk.take_writes(&mut skim, last.next(), has_felt);
            Ok(())
        })?;
        walk.words_in(Span::ALL).into_iter().for_each(|held| walk.end(held, NEVER));
        walk.census.has_gaps |= expected.is_none_or(|expected| expected <= last.min(self.last_event()));
        Ok(walk.census)
    }
}
