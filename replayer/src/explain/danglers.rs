//! Looks for a stale pointer that the slice cannot reach, since it did its harm long before the crash.
//!
//! Its trace is a word that still pointed to a dead block when that block's bytes were given out again. Correct
//! programs leave thousands of those and never load them, but they leave them by habit: a cache, the slots above a
//! stack's top. So a word counts where the instruction that stored it leaves no other such word.

use hunt_traces::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::inquest::Inquest;
use crate::pointers::{Census, Held, Sought};
use crate::{PATIENT, Placement};

/// An instruction's habits are learnt from this many events around the free.
const MOST_SAMPLED: u64 = 1 << 22;

/// An event that may have gone through a stale pointer, with the bytes that it reached.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scene {
    pub event: EventId,
    pub thread: ThreadId,
    pub stack: StackId,
    pub span: Span,
    /// It freed the block that starts there.
    pub is_free: bool,
    /// The crash is known to come from it.
    pub is_tied: bool,
    /// The block that had the bytes.
    pub owner: Option<BlockId>,
}

/// A dead block that an event may have been meant for.
#[derive(Clone, Copy, Debug)]
pub(super) struct Dangler {
    pub scene: Scene,
    pub held: Held,
    /// The first block to get its bytes.
    pub heir: Placement,
    /// The word still had the pointer at the event.
    pub has_lasted: bool,
    /// How many other blocks that word's instruction left dangling, of how many that it pointed to.
    pub habit: (u64, u64),
}

impl Dangler {
    pub fn is_unusual(&self) -> bool {
        self.habit.0 == 0
    }
}

impl Scene {
    fn may_mean(&self, dead: &Placement) -> bool {
        let is_there =
            if self.is_free { dead.span.start == self.span.start } else { dead.extent().overlaps(self.span) };
        is_there && Some(dead.id) != self.owner && dead.freed_at().is_some_and(|freed| freed < self.event)
    }
}

fn dangling(census: &Census) -> impl Iterator<Item = &Held> {
    census.held.iter().filter(|held| held.outlasts_reuse(census))
}

impl Inquest<'_> {
    /// The likeliest first, and one for each block. Of equals, that of the earlier scene in the list.
    pub(super) fn danglers(&self, scenes: &[Scene]) -> Vec<Dangler> {
        let (recording, mut bytes) = (self.recording, SpanSet::default());
        // A pointer may be to any part of the dead block, and that may have begun further down.
        scenes.iter().for_each(|it| bytes.insert(Span { start: it.span.start - 4096, end: it.span.start + 4096 }));
        let Some(last) = scenes.iter().map(|scene| scene.event).max() else { return Vec::new() };
        let Ok(census) = recording.census(self.space, self.horizon()..=last, Sought::Into(&bytes), PATIENT) else {
            return Vec::new();
        };
        self.is_cut_short.set(self.is_cut_short.get() || census.has_gaps);
        let pair = |held: &Held| {
            let (rank, scene) =
                scenes.iter().enumerate().find(|(_, it)| it.may_mean(&held.target) && held.pointer.event < it.event)?;
            let heir = *census.heirs.get(&held.target.id).filter(|heir| heir.allocated_at <= scene.event)?;
            Some((
                rank,
                Dangler { scene: *scene, held: *held, heir, has_lasted: held.until >= scene.event, habit: (0, 0) },
            ))
        };
        let mut found = Vec::from_iter(dangling(&census).filter_map(pair));
        let frames = FxHashSet::from_iter(found.iter().map(|it| it.1.held.pointer.stack.frame));
        let sampled = EventId(last.0.saturating_sub(MOST_SAMPLED)).max(self.lineage().start)
            ..=self.crash.event.min(EventId(last.0.saturating_add(MOST_SAMPLED)));
        let habits =
            (!found.is_empty()).then(|| recording.census(self.space, sampled, Sought::StoredBy(&frames), PATIENT).ok());
        let habits = habits.flatten().unwrap_or_default();
        let mut left = FxHashMap::<FrameId, FxHashSet<BlockId>>::default();
        for held in dangling(&habits).chain(dangling(&census)) {
            left.entry(held.pointer.stack.frame).or_default().insert(held.target.id);
        }
        for (_, dangler) in &mut found {
            let frame = dangler.held.pointer.stack.frame;
            let others = left.get(&frame).map_or(0, |blocks| blocks.len() as u64 - 1);
            dangler.habit = (others, habits.stores.get(&frame).copied().unwrap_or(0).max(others + 1));
        }
        found.sort_by_key(|(rank, it)| {
            let share = it.habit.0.saturating_mul(1000) / it.habit.1;
            (share, !it.has_lasted, *rank, std::cmp::Reverse(it.held.pointer.event))
        });
        let mut seen = FxHashSet::default();
        found.into_iter().map(|it| it.1).filter(|it| seen.insert(it.held.target.id)).collect()
    }
}
