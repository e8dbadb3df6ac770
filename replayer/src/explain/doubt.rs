//! Asks again: was the access that a crash came from meant for the block that it reached?

use hunt_traces::*;

use super::cause::{Diagnosis, Unseen};
use super::danglers::{Dangler, Scene};
use super::inquest::Inquest;
use super::origin::Source;
use crate::Finding;
use crate::model::evidence::{Cause, Evidence, Target};

/// Of the findings that nothing ties to the crash, the first few are asked about.
const MOST_UNTIED: usize = 6;

/// What speaks against taking a diagnosis as it is.
#[derive(Default)]
pub(super) struct Doubt {
    /// A stale pointer that is likelier.
    pub stale: Option<Dangler>,
    /// One that is possible.
    pub rival: Option<Dangler>,
}

impl Inquest<'_> {
    /// A use of a dead block is also the innocent owner's, where a stale pointer has freed it.
    fn scenes_of(&self, finding: &Finding, is_tied: bool) -> impl Iterator<Item = Scene> {
        let owner = finding.block.map(|block| block.id);
        let free =
            finding.block.and_then(|block| Some((block.freed.filter(|it| it.event < finding.event)?, block.span)));
        let free = free.map(|(Call { event, thread, stack, .. }, span)| Scene {
            event,
            thread,
            stack,
            span,
            is_free: true,
            is_tied,
            owner,
        });
        let Finding { event, thread, stack, access, kind, .. } = *finding;
        let span = Span::at(access.start, access.len().clamp(1, 64));
        free.into_iter().chain([Scene { event, thread, stack, span, is_free: kind.is_free(), is_tied, owner }])
    }

    fn at_crash(&self, span: Span, is_tied: bool) -> Option<Scene> {
        let Crash { event, thread, stack, .. } = *self.crash;
        let owner = self.block_at(span.start, event)?;
        Some(Scene { event, thread, stack, span, is_free: false, is_tied, owner: Some(owner.id) })
    }

    /// The likeliest first.
    fn scenes(&self, diagnosis: &Diagnosis) -> Vec<Scene> {
        let mut scenes = Vec::new();
        for source in diagnosis.sources.iter().rev() {
            if let Source::Written(word, writer, block) = *source {
                let (event, thread, stack, owner) = (writer.event, writer.thread, writer.stack, block.map(|it| it.id));
                let scene = Scene { event, thread, stack, span: word.span, is_free: false, is_tied: true, owner };
                scenes.extend((writer.origin != Origin::Allocator).then_some(scene));
            }
        }
        let is_circumstantial = diagnosis.causes.last().is_none_or(|it| it.evidence.is_circumstantial());
        scenes.extend(diagnosis.causes.iter().rev().flat_map(|it| self.scenes_of(&self.all[it.finding], true)));
        let words = diagnosis.trail.iter().flat_map(|trail| trail.words.iter().chain(&trail.others));
        let spans = words.map(|word| word.span).chain(diagnosis.used().map(|it| Span::at(it, 1)));
        scenes.extend(spans.filter_map(|span| self.at_crash(span, true)));
        if is_circumstantial {
            scenes.extend(self.earlier().into_iter().take(MOST_UNTIED).flat_map(|(_, it)| self.scenes_of(it, false)));
            let held = self.crash.registers.general.into_iter().filter(|it| (1 << 16..1 << 47).contains(it));
            scenes.extend(held.filter_map(|it| self.at_crash(Span::at(Address(it), 1), false)));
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

    /// The first finding that changed what the program or its allocator would use, or gave it what it did not expect.
    fn first_harm(&self) -> Option<usize> {
        let is_harm = |(_, it): &(usize, &Finding)| match it.kind {
            FindingKind::MismatchedFree | FindingKind::DevicePointer => false,
            FindingKind::ReadOverflow | FindingKind::ReadUnderflow | FindingKind::WildRead => {
                it.routine.is_none() && !self.is_in_slack(it)
            }
            kind if kind.is_free() || kind.is_read() => true,
            _ => {
                let damage = self.can_have_harmed(it).then(|| self.recording.damage(it)).unwrap_or_default();
                damage.hits.iter().any(|hit| hit.changed && !matches!(hit.target, Target::Padding | Target::Unused))
            }
        };
        self.earlier().into_iter().take(super::inquest::MOST_TRIED).find(is_harm).map(|it| it.0)
    }

    pub(super) fn doubt(&self, diagnosis: &mut Diagnosis) -> Doubt {
        if matches!(diagnosis.unseen, Some(Unseen::Stale(_))) || self.is_out_of_stack() {
            return Doubt::default();
        }
        let scenes = self.scenes(diagnosis);
        let danglers = self.danglers(&scenes);
        if std::env::var_os("HUNT_WHY").is_some() {
            eprintln!(
                "trail {:x?}\ncauses {:?}",
                diagnosis.trail,
                Vec::from_iter(diagnosis.causes.iter().map(|it| (it.finding, it.evidence)))
            );
            diagnosis
                .sources
                .iter()
                .for_each(|it| eprintln!("source {}", format!("{it:?}").chars().take(260).collect::<String>()));
            scenes.iter().for_each(|it| {
                eprintln!(
                    "scene {} {} free={} tied={} owner={:?}",
                    it.event, it.span.start, it.is_free, it.is_tied, it.owner
                )
            });
            danglers.iter().take(8).for_each(|it| {
                eprintln!(
                    "dangler {} habit={:?} lasted={} scene={} tied={}",
                    it.held.target.id, it.habit, it.has_lasted, it.scene.event, it.scene.is_tied
                )
            });
        }
        if let Some((finding, scene)) = self.earlier_use(&scenes) {
            diagnosis.add(Some(Cause::of(
                finding,
                if scene.is_tied { Evidence::StalePointer } else { Evidence::FirstHarm },
            )));
            return Doubt::default();
        }
        let is_explained = diagnosis.unseen.is_some() || diagnosis.sources.iter().any(Source::is_fault);
        let has_own_origin =
            diagnosis.trail.as_ref().is_some_and(|trail| !trail.words.is_empty() && diagnosis.sources.is_empty());
        let is_deliberate = self.crash.code <= 0 && self.crash.inside.is_none();
        if diagnosis.causes.is_empty() && !is_explained && !has_own_origin && !is_deliberate {
            diagnosis.add(self.first_harm().map(|finding| Cause::of(finding, Evidence::FirstHarm)));
        }
        let best = danglers.first().copied();
        let stale = best.filter(|it| it.is_unusual() || (diagnosis.causes.is_empty() && it.has_lasted));
        Doubt { stale, rival: best.filter(|_| stale.is_none()) }
    }
}
