//! What is usual in a run: how often each call frees, and how often each store leaves a word dangling after it.

use std::ops::RangeInclusive;

use hunt_traces::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::inquest::Inquest;
use crate::PATIENT;
use crate::pointers::{Census, Held, Sought};

/// Habits are learnt from this many events on either side of a suspect.
const MOST_SAMPLED: u64 = 1 << 22;
/// A freeing call is known by this many frames: enough to get past wrappers, and too few to tell recursions apart.
const FRAMES_OF_FREE: usize = 5;
/// With fewer frees than this, none is usual.
const FEWEST_FREES: usize = 100;

type Freer = [FrameId; FRAMES_OF_FREE];

/// The frees of a stretch of events.
pub(super) struct Frees {
    events: RangeInclusive<EventId>,
    by_block: FxHashMap<BlockId, usize>,
    /// For each call, how many blocks it freed, and the last.
    calls: Vec<(u64, BlockId)>,
}

/// Of the other blocks that an instruction stored pointers to, those that it left dangling.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Habit {
    pub left: u64,
    pub stored: u64,
}

impl Frees {
    /// The blocks whose freeing call freed no other, the latest first.
    pub fn lone(&self) -> impl Iterator<Item = BlockId> {
        let calls = self.calls.iter().rev().filter(|call| call.0 == 1 && self.by_block.len() >= FEWEST_FREES);
        calls.map(|call| call.1)
    }

    pub fn is_lone(&self, block: BlockId) -> bool {
        self.by_block.len() >= FEWEST_FREES && self.is_only_one(block)
    }

    /// Whether the call that freed this block freed no other.
    pub fn is_only_one(&self, block: BlockId) -> bool {
        self.by_block.get(&block).is_some_and(|call| self.calls[*call].0 == 1)
    }
}

impl Inquest<'_> {
    pub(super) fn frees_around(&self, event: EventId) -> Frees {
        let first = EventId(event.0.saturating_sub(MOST_SAMPLED)).max(self.lineage().start);
        let last = self.crash.event.min(EventId(event.0.saturating_add(MOST_SAMPLED)));
        let (history, lineage) = (&self.recording.history, self.lineage());
        let mut frees = Frees { events: first..=last, by_block: FxHashMap::default(), calls: Vec::new() };
        let (mut of_stack, mut numbers) = (FxHashMap::default(), FxHashMap::<Freer, usize>::default());
        let chunks = history.count_through(first).saturating_sub(1)..history.count_through(last);
        for outline in chunks.filter_map(|number| history.outline(number)) {
            let is_free = |it: &&BlockEvent| it.change == BlockChange::Freed && it.event <= last;
            for free in outline.blocks.iter().filter(is_free).filter(|it| lineage.has_felt(it.thread, it.event)) {
                let number = *of_stack.entry(free.stack).or_insert_with(|| {
                    let mut frames = self.recording.stacks.calls(&history.trace, free.stack).map(|call| call.frame);
                    let next = numbers.len();
                    *numbers.entry(std::array::from_fn(|_| frames.next().unwrap_or_default())).or_insert(next)
                });
                frees.calls.resize(numbers.len(), Default::default());
                frees.calls[number] = (frees.calls[number].0 + 1, free.block);
                frees.by_block.insert(free.block, number);
            }
        }
        frees
    }

    /// The habit behind each of these words, which `census` has found.
    pub(super) fn habits(&self, words: &[Held], census: &Census, frees: &Frees) -> Vec<Habit> {
        let frames = FxHashSet::from_iter(words.iter().map(|it| it.pointer.stack.frame));
        let sample =
            || self.recording.census(self.space, frees.events.clone(), Sought::StoredBy(&frames), PATIENT).ok();
        let sample = (!words.is_empty()).then(sample).flatten().unwrap_or_default();
        let mut left = FxHashMap::<FrameId, FxHashSet<BlockId>>::default();
        for held in sample.dangling().chain(census.dangling()) {
            left.entry(held.pointer.stack.frame).or_default().insert(held.target.id);
        }
        let habit = |held: &Held| {
            let frame = held.pointer.stack.frame;
            let left = left.get(&frame).map_or(0, |blocks| blocks.len() as u64 - 1);
            Habit { left, stored: sample.stores.get(&frame).copied().unwrap_or(0).max(left + 1) }
        };
        words.iter().map(habit).collect()
    }
}
