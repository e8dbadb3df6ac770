//! Looks for a stale pointer that the slice cannot reach, since it did its harm long before the crash.
//!
//! Its trace is a word that still pointed to a dead block when that block's bytes were given out again. Correct
//! programs leave thousands of those and never load them, but they leave them by habit: a cache, the slots above a
//! stack's top. So a word counts where it breaks the run's habits, or where its holder was in use at the very moment.
//! No load is recorded, so this never comes to a proof.

use std::cmp::Reverse;

use hunt_traces::*;
use rustc_hash::FxHashSet;

use super::habits::{Frees, Habit};
use super::inquest::Inquest;
use crate::pointers::{Census, Held, Sought};
use crate::{PATIENT, Placement};

/// Of the blocks that were freed as no other was, the latest are looked at.
const MOST_LONE: usize = 512;
/// Each takes a few looks at the history.
const MOST_WEIGHED: usize = 200;
/// Events this close belong to one step of the program's,
const MOMENT: u64 = 32;
/// and these to one walk over a structure.
const WALK: u64 = 4096;
/// A larger block is written all the time, and for many purposes.
const LARGEST_OBJECT: u64 = 512;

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
    /// The signs against it are enough to put it before a finding.
    pub is_likely: bool,
}

impl Scene {
    pub fn free_of(block: &Block, is_tied: bool) -> Option<Scene> {
        let Call { event, thread, stack, .. } = block.freed?;
        Some(Scene { event, thread, stack, span: block.span, is_free: true, is_tied, owner: Some(block.id) })
    }

    fn may_mean(&self, dead: &Placement) -> bool {
        let is_there =
            if self.is_free { dead.span.start == self.span.start } else { dead.extent().overlaps(self.span) };
        is_there && Some(dead.id) != self.owner && dead.freed_at().is_some_and(|freed| freed < self.event)
    }
}

impl Dangler {
    /// Whether the word still had the pointer at the event.
    pub fn has_lasted(&self) -> bool {
        self.held.until >= self.scene.event
    }
}

impl Inquest<'_> {
    /// The free of the block that has the dead one's address at an event.
    fn later_free(&self, dead: &Placement, at: EventId) -> Option<Scene> {
        let owner =
            self.block_at(dead.span.start, at).filter(|it| it.id != dead.id && it.span.start == dead.span.start);
        Scene::free_of(&self.block(owner?)?, false)
    }

    /// Whether the word lost its pointer just as a later block was freed by that address, as a field does in a destructor.
    fn is_dropped_with_free(&self, held: &Held) -> bool {
        let moments = [held.until, EventId(held.until.0.saturating_sub(MOMENT))];
        let frees =
            moments.into_iter().filter(|at| *at <= self.crash.event).filter_map(|at| self.later_free(&held.target, at));
        frees.into_iter().any(|free| free.event.0.abs_diff(held.until.0) <= MOMENT)
    }

    fn is_holder_busy(&self, held: &Held, at: EventId) -> bool {
        let Some(holder) = held.pointer.holder.filter(|it| it.span.len() <= LARGEST_OBJECT) else { return false };
        let moment = (EventId(at.0.saturating_sub(MOMENT / 2)), EventId(at.0.saturating_add(MOMENT / 2)));
        let is_in_hand = at == self.crash.event && self.crash.registers.general.contains(&holder.span.start.0);
        is_in_hand || (holder.is_live_at(moment.0) && self.last_write(holder.span, moment, true).is_some())
    }

    /// A stale pointer also does harm through the pointers that it finds in the new block. That block's free is then
    /// the scene, if it is a part of the same walk as a known one.
    fn indirect_scene(&self, held: &Held, scenes: &[Scene], census: &Census) -> Option<Scene> {
        let free = self.later_free(&held.target, held.until.min(self.crash.event))?;
        let mut close =
            scenes.iter().filter(|it| it.thread == free.thread && it.event.0.abs_diff(free.event.0) <= WALK);
        let leads_to = |scene: &Scene| {
            let is_link =
                |it: &Held| it.pointer.holder.map(|it| it.id) == free.owner && Some(it.target.id) == scene.owner;
            census.held.iter().any(is_link) || (scene.is_free && self.shares_call(scene.stack, free.stack))
        };
        close.any(leads_to).then_some(free).filter(|free| held.until.0.saturating_add(MOMENT) >= free.event.0)
    }

    /// Whether the outer half of the shorter stack is the other's too.
    fn shares_call(&self, a: StackId, b: StackId) -> bool {
        let [a, b] = [a, b].map(|id| self.recording.stack(id));
        let shared = a.frames.iter().rev().zip(b.frames.iter().rev()).take_while(|(a, b)| a.pc == b.pc).count();
        2 * shared >= a.frames.len().min(b.frames.len())
    }

    /// Whether the access is just one member of the dead block's type, and none of its new owner's.
    fn fits_only_old_type(&self, &Dangler { scene, held, .. }: &Dangler) -> bool {
        let fits = |block: &Placement| {
            let offset = scene.span.start.0.checked_sub(block.span.start.0)?;
            let part = self.recording.layout(block).map(|_| self.recording.part_at(block, offset, scene.span.len()))?;
            Some(part.is_some_and(|it| it.bytes == (offset..offset + scene.span.len())))
        };
        let owner = || self.block_at(scene.span.start, scene.event).filter(|it| it.id != held.target.id);
        !scene.is_free && fits(&held.target) == Some(true) && owner().and_then(|it| fits(&it)) == Some(false)
    }

    fn is_likely(&self, dangler: &Dangler, habit: Habit, is_lone: bool) -> bool {
        let is_unusual = u8::from(habit.left == 0 || self.fits_only_old_type(dangler)) + u8::from(is_lone);
        let is_timely =
            || self.is_dropped_with_free(&dangler.held) || self.is_holder_busy(&dangler.held, dangler.scene.event);
        match (dangler.has_lasted(), is_unusual) {
            // Nothing but a register or a coincidence leads here, so it takes more.
            (has_lasted, _) if !dangler.scene.is_tied => {
                is_lone && (has_lasted || self.is_dropped_with_free(&dangler.held))
            }
            (true, 0) => is_timely(),
            (true, _) | (false, 2) => true,
            (false, _) => is_lone && self.is_dropped_with_free(&dangler.held),
        }
    }

    /// One for each block. The likely ones come first, and of those the earliest to die: the others follow from it.
    pub(super) fn danglers(&self, scenes: &[Scene], frees: &Frees, horizon: EventId) -> Vec<Dangler> {
        let (recording, mut bytes) = (self.recording, SpanSet::default());
        // A pointer may be to any part of the dead block, and that may have begun further down.
        scenes.iter().for_each(|it| bytes.insert(Span { start: it.span.start - 4096, end: it.span.start + 4096 }));
        let lone = frees.lone().take(MOST_LONE).filter_map(|id| recording.placement(id, PATIENT).ok()?);
        lone.for_each(|block| bytes.insert(block.extent()));
        let events = horizon..=self.crash.event;
        let census = recording.census(self.space, events, Sought::Into(&bytes), PATIENT).unwrap_or_default();
        self.is_cut_short.set(self.is_cut_short.get() || census.has_gaps);
        let mut tries = 0..MOST_WEIGHED;
        let pair = |held: &Held| {
            let heir = *census.heirs.get(&held.target.id)?;
            let fits = |it: &&Scene| it.may_mean(&held.target) && held.pointer.event.max(heir.allocated_at) <= it.event;
            let mut may_be_indirect = || frees.is_lone(held.target.id) && tries.next().is_some();
            let direct = scenes.iter().find(fits).copied();
            let scene = direct.or_else(|| may_be_indirect().then(|| self.indirect_scene(held, scenes, &census))?)?;
            Some(Dangler { scene, held: *held, heir, is_likely: false })
        };
        let found = Vec::from_iter(census.dangling().filter_map(pair));
        let habits = self.habits(&Vec::from_iter(found.iter().map(|it| it.held)), &census, frees);
        let mut found = Vec::from_iter(found.into_iter().zip(habits));
        found.sort_by_key(|(it, habit)| {
            let share = habit.left.saturating_mul(1000) / habit.stored;
            let is_lone = frees.is_lone(it.held.target.id);
            (!it.has_lasted() && !is_lone, share, !it.scene.is_tied, Reverse(it.held.pointer.event))
        });
        found.truncate(MOST_WEIGHED);
        // Those who resize a block may keep their pointers where it has not moved.
        found.retain(|(it, _)| recording.forerunner(it.heir).is_none_or(|old| old.id != it.held.target.id));
        let weigh = |(it, habit): (Dangler, Habit)| {
            let is_likely = self.is_likely(&it, habit, frees.is_lone(it.held.target.id));
            Dangler { is_likely, ..it }
        };
        let mut found = Vec::from_iter(found.into_iter().map(weigh));
        found.sort_by_key(|it| (!it.is_likely, it.held.target.freed_at().filter(|_| it.is_likely), !it.has_lasted()));
        let mut seen = FxHashSet::default();
        found.retain(|it| seen.insert(it.held.target.id));
        found
    }
}
