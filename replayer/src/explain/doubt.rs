//! Asks again: was the access that a crash came from meant for the block that it reached?

use hunt_traces::*;

use super::cause::{Diagnosis, Unseen};
use super::danglers::{Dangler, Scene};
use super::habits::Frees;
use super::inquest::{Inquest, Writer, is_pointer};
use super::origin::{Source, Stale};
use crate::memory::view::number_in;
use crate::model::evidence::{Cause, Evidence};
use crate::model::story::Rival;
use crate::{Finding, PATIENT, Placement};

/// Of the findings that nothing ties to the crash, the first few are asked about.
const MOST_UNTIED: usize = 6;
/// The pointers in a block that a register names are asked about too, up to this size.
const LARGEST_FOLLOWED: u64 = 128;
/// A new block is being filled for this many events.
const FILLING: u64 = 16;
/// Each takes a search of the history.
const MOST_GENERATIONS: usize = 3;
/// A function's locals reach this many calls down, counting the allocator's own.
const NEAR_CALLS: usize = 3;

/// What speaks against taking a diagnosis as it is.
#[derive(Default)]
pub(super) struct Doubt {
    /// A stale pointer that is likelier.
    pub stale: Option<Dangler>,
    /// What else could be the origin, so that the cause is not proven.
    pub rival: Option<Rival>,
}

impl Inquest<'_> {
    /// A use of a dead block is also the innocent owner's, where a stale pointer has freed it.
    fn scenes_of(&self, finding: &Finding, is_tied: bool) -> impl Iterator<Item = Scene> {
        let owner = finding.block.map(|block| block.id);
        let free =
            finding.block.and_then(|block| Scene::free_of(&block, is_tied)).filter(|it| it.event < finding.event);
        let Finding { event, thread, stack, access, kind, .. } = *finding;
        // An overflow in the filling of a new block is by the pointer that was just returned.
        let is_fresh = finding.block.is_some_and(|it| it.freed.is_none() && event.0 <= it.allocated.event.0 + FILLING);
        let span = Span::at(access.start, access.len().clamp(1, 64));
        free.into_iter().chain((!is_fresh).then_some(Scene {
            event,
            thread,
            stack,
            span,
            is_free: kind.is_free(),
            is_tied,
            owner,
        }))
    }

    /// Whether a write is the first to its bytes, in a block that has only just been allocated.
    fn is_filling(&self, block: Placement, writer: Writer) -> bool {
        let is_soon = writer.event.0 <= block.allocated_at.0 + FILLING && block.is_live_at(writer.event);
        let first = Span::at(writer.span.start, 1);
        is_soon && self.last_write(first, (block.allocated_at, writer.event.previous()), true).is_none()
    }

    fn at_crash(&self, span: Span, is_tied: bool) -> Option<Scene> {
        let Crash { event, thread, stack, .. } = *self.crash;
        let owner = self.block_at(span.start, event)?;
        Some(Scene { event, thread, stack, span, is_free: false, is_tied, owner: Some(owner.id) })
    }

    /// The words of the small block that starts at an address, as they were at the crash.
    fn words_at(&self, start: Address) -> Vec<u64> {
        let block = self.block_at(start, self.crash.event).filter(|it| it.span.start == start);
        let span = block.map(|it| it.span).filter(|span| span.len() <= LARGEST_FOLLOWED);
        let bytes = span.and_then(|span| self.recording.memory(self.space, self.crash.event, span, PATIENT).ok());
        bytes.unwrap_or_default().chunks_exact(8).filter_map(|word| number_in(word.iter().copied())).collect()
    }

    /// The likeliest first.
    fn scenes(&self, diagnosis: &Diagnosis) -> Vec<Scene> {
        let mut scenes = Vec::new();
        for source in diagnosis.sources.iter().rev() {
            if let Source::Written(word, writer, block) = *source {
                let (event, thread, stack, owner) = (writer.event, writer.thread, writer.stack, block.map(|it| it.id));
                let scene = Scene { event, thread, stack, span: word.span, is_free: false, is_tied: true, owner };
                let is_fresh = block.is_some_and(|it| self.is_filling(it, writer));
                scenes.extend((writer.origin != Origin::Allocator && !is_fresh).then_some(scene));
            }
        }
        let is_circumstantial = diagnosis.causes.last().is_none_or(|it| it.evidence.is_circumstantial());
        scenes.extend(diagnosis.causes.iter().rev().flat_map(|it| self.scenes_of(&self.all[it.finding], true)));
        // A crash often ends a series of bad frees, of which the first is nearest to the origin.
        let first = self.earlier().into_iter().find(|(_, it)| it.block.is_some_and(|it| it.freed.is_some()));
        scenes.extend(first.into_iter().flat_map(|(_, it)| self.scenes_of(it, false)));
        if let Some(Unseen::Stale(Stale { dead, .. })) = diagnosis.unseen {
            scenes.extend(self.block(dead).and_then(|dead| Scene::free_of(&dead, true)));
        }
        let words = diagnosis.trail.iter().flat_map(|trail| trail.words.iter().chain(&trail.others));
        let spans = words.map(|word| word.span).chain(diagnosis.used().map(|it| Span::at(it, 1)));
        // A program that has only just filled a block has its own pointer to it at hand.
        let is_at_hand = |span: Span| {
            let block = self.block_at(span.start, self.crash.event);
            block.is_some_and(|it| self.crash.event.0 <= it.allocated_at.0.saturating_add(FILLING))
        };
        scenes.extend(spans.filter_map(|span| self.at_crash(span, !is_at_hand(span))));
        if is_circumstantial && !diagnosis.has_own_origin() {
            scenes.extend(self.earlier().into_iter().take(MOST_UNTIED).flat_map(|(_, it)| self.scenes_of(it, false)));
            let held = self.crash.registers.general.into_iter().filter(is_pointer);
            let held = Vec::from_iter(held.filter_map(|it| self.at_crash(Span::at(Address(it), 1), false)));
            let beyond = held.iter().flat_map(|it| self.words_at(it.span.start)).filter(is_pointer);
            let beyond = Vec::from_iter(beyond.filter_map(|it| self.at_crash(Span::at(Address(it), 1), false)));
            scenes.extend(held.into_iter().chain(beyond));
        }
        scenes
    }

    /// The first finding against a dead block whose bytes the crash came through. Its pointer is known to be in use.
    fn earlier_use(&self, scenes: &[Scene]) -> Option<(usize, Scene)> {
        self.earlier().into_iter().find_map(|(index, finding)| {
            let dead = finding.block.filter(|it| it.freed.is_some_and(|free| free.event < finding.event))?;
            let is_there =
                |it: &&Scene| it.span.overlaps(dead.span) && it.owner != Some(dead.id) && finding.event < it.event;
            Some((index, *scenes.iter().find(is_there)?))
        })
    }

    /// A pointer on a stack or in a global leaves no word to find. So an address's last owner is a rival where it was
    /// freed as no other block was, or so near the suspect event that a local can have carried the pointer there.
    fn odd_forerunner(&self, block: Block, suspect: StackId, used: StackId, frees: &Frees) -> Option<Block> {
        let before = self.recording.earlier_owner_of(self.space, block)?;
        let free = before.freed?.stack;
        let is_odd = frees.is_only_one(before.id) && free != used && !frees.is_lone(block.id);
        let calls =
            |stack| Vec::from_iter(self.recording.stacks.calls(&self.recording.history.trace, stack).take(NEAR_CALLS));
        let same_function = |a: &StackId, b: &StackId| a.callers == b.callers && a.frame != b.frame;
        let is_near = calls(free).iter().any(|a| calls(suspect).iter().any(|b| same_function(a, b)));
        (is_odd || (is_near && free != used)).then_some(before)
    }

    /// The same for the cause's block, and for the block with the word that the program died on.
    fn earlier_owner(&self, diagnosis: &Diagnosis, first: &Finding, frees: &Frees) -> Option<Block> {
        let of_cause = first.block.and_then(|block| match block.freed.filter(|free| free.event < first.event) {
            Some(free) => self.odd_forerunner(block, free.stack, first.stack, frees),
            // An access that its own type explains needs no other.
            None if first.event.0 <= block.allocated.event.0 + 1 || self.recording.part_of(first).is_some() => None,
            None => {
                self.odd_forerunner(block, first.stack, first.stack, frees).filter(|it| it.span.covers(first.access))
            }
        });
        of_cause.or_else(|| {
            let Some(&Source::Written(_, writer, Some(holder))) = diagnosis.sources.first() else { return None };
            let is_open = writer.finding.is_none() && first.kind.is_free() && !self.is_filling(holder, writer);
            self.odd_forerunner(self.block(holder).filter(|_| is_open)?, writer.stack, writer.stack, frees)
        })
    }

    /// A bad pointer may have come from damage that the slice cannot see through.
    fn earlier_damage(&self, diagnosis: &Diagnosis) -> Option<usize> {
        let finding = &self.all[diagnosis.causes.last()?.finding];
        let is_by_pointer =
            !matches!(finding.kind, FindingKind::Overflow | FindingKind::Underflow | FindingKind::FieldOverflow);
        let is_other =
            |it: &Finding| it.event < finding.event && it.block.map(|it| it.id) != finding.block.map(|it| it.id);
        self.first_harm().filter(|harm| is_by_pointer && is_other(&self.all[*harm]))
    }

    /// The free that left a pointer dangling may itself have gone through a stale one, so it is asked about in turn.
    fn earliest_danglers(&self, scenes: &[Scene], frees: &Frees, is_proven: bool) -> Vec<Dangler> {
        if scenes.is_empty() {
            return Vec::new();
        }
        let horizon = if is_proven { self.horizon_of_doubt() } else { self.horizon() };
        let mut found = self.danglers(scenes, frees, horizon);
        for _ in 0..MOST_GENERATIONS {
            let dead = found.first().filter(|it| it.is_likely && !frees.is_only_one(it.held.target.id));
            let Some(free) = dead.and_then(|it| Scene::free_of(&self.block(it.held.target)?, true)) else { break };
            let earlier = self
                .danglers(&[free], frees, horizon)
                .into_iter()
                .find(|it| it.is_likely && it.scene.event == free.event);
            let Some(earlier) = earlier else { break };
            found.insert(0, earlier);
        }
        found
    }

    pub(super) fn doubt(&self, diagnosis: &mut Diagnosis) -> Doubt {
        if self.is_out_of_stack() {
            return Doubt::default();
        }
        self.widen(diagnosis);
        let scenes = self.scenes(diagnosis);
        let frees = self.frees_around(scenes.iter().map(|it| it.event).max().unwrap_or(self.crash.event));
        let is_proven =
            diagnosis.unseen.is_some() || diagnosis.causes.last().is_some_and(|it| !it.evidence.is_circumstantial());
        let danglers = self.earliest_danglers(&scenes, &frees, is_proven);
        let first_cause = diagnosis.causes.last().map(|it| &self.all[it.finding]);
        let is_own = |finding: usize| first_cause.is_some_and(|it| self.parts_of_overrun(it).contains(&finding));
        if let Some((finding, scene)) = self.earlier_use(&scenes).filter(|it| !is_own(it.0)) {
            let evidence = if scene.is_tied { Evidence::StalePointer } else { Evidence::FirstHarm };
            diagnosis.add(Some(Cause::of(finding, evidence)));
        }
        let is_explained = diagnosis.unseen.is_some() || diagnosis.sources.iter().any(Source::is_fault);
        // A signal from outside has no origin in the program. A failed assertion may well have.
        let is_deliberate = self.crash.code <= 0 && self.crash.inside.is_none() && self.crash.message.is_none();
        if diagnosis.causes.is_empty() && !is_explained && !diagnosis.has_own_origin() && !is_deliberate {
            diagnosis.add(self.first_harm().map(|finding| Cause::of(finding, Evidence::FirstHarm)));
            self.widen(diagnosis);
        }
        // What died after the cause had happened can only follow from it.
        let first = diagnosis.causes.last().map(|it| &self.all[it.finding]).filter(|_| diagnosis.unseen.is_none());
        let since = match diagnosis.unseen {
            Some(Unseen::Stale(stale)) => stale.dead.freed_at(),
            _ => first.map(|it| it.block.and_then(|it| it.freed).map_or(it.event, |free| free.event.min(it.event))),
        };
        let mut earlier = danglers.into_iter().filter(|it| since.is_none() || it.held.target.freed_at() < since);
        let is_open = diagnosis.causes.is_empty() && !is_explained;
        let stale = earlier.next().filter(|it| it.is_likely || (is_open && it.scene.is_tied && it.has_lasted()));
        let damage = first.and_then(|_| self.earlier_damage(diagnosis)).map(Rival::Finding);
        Doubt { stale, rival: damage.or_else(|| self.earlier_owner(diagnosis, first?, &frees).map(Rival::Stale)) }
    }
}
