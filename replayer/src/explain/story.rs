//! Tells one crash: weighs the diagnosis against the doubts, and lays the chain.

use std::cmp::Reverse;

use hunt_traces::*;

use super::cause::{Diagnosis, Unseen};
use super::danglers::Dangler;
use super::inquest::Inquest;
use super::leads::MOST_LEADS;
use super::origin::Source;
use crate::model::evidence::{Cause, Evidence, Hit, Lead, Reason};
use crate::model::pointer::Pointer;
use crate::model::story::{Rival, Step, StepKind, Story};
use crate::{Finding, Placement};

/// A story whose indices are into all findings that were recorded, and then those that the stories add.
pub(super) struct Draft {
    pub story: Story,
    /// The bad access that the slice has proven.
    pub added: Option<Finding>,
    /// Who kept the pointer to the cause's block.
    pub kept: Option<Pointer>,
}

fn step(Call { event, thread, stack, .. }: Call, address: Address, kind: StepKind) -> Step {
    Step { event, thread, stack, address: Some(address), kind }
}

/// The steps of a block's life, with the pointer that outlasted it and the block that followed it.
fn life(block: Block, kept: Option<Pointer>, heir: Option<(Block, Placement)>) -> impl Iterator<Item = Step> {
    let start = block.span.start;
    let reused = heir.map(|(heir, owner)| step(heir.allocated, start, StepKind::Reused { dead: block, owner }));
    let kept = kept.map(|it @ Pointer { event, thread, stack, address, .. }| Step {
        event,
        thread,
        stack,
        address: Some(address),
        kind: StepKind::Kept(block, it),
    });
    let freed = block.freed.map(|free| step(free, start, StepKind::Freed(block)));
    [reused, freed, kept, Some(step(block.allocated, start, StepKind::Allocated(block)))].into_iter().flatten()
}

impl Inquest<'_> {
    /// `next` is the index that an added finding gets.
    pub(super) fn tell(&self, next: usize) -> Draft {
        let mut diagnosis = self.diagnose();
        let doubt = self.doubt(&mut diagnosis);
        let mut leads = self.leads(&diagnosis);
        let inside = self.inside_block(&diagnosis, &leads).filter(|_| doubt.stale.is_none());
        if inside.is_some() {
            leads.clear();
            diagnosis.causes.retain(|cause| !cause.evidence.is_circumstantial());
            diagnosis.sources.clear();
        }
        let mut chain = self.steps_of_words(&diagnosis);
        let (inside, reached) = inside.unzip();
        let added = inside.or_else(|| self.finding_of(diagnosis.unseen?));
        let (evidence, proven) = match diagnosis.unseen {
            Some(Unseen::Stale(stale)) => (Evidence::OlderPointer, Some(stale)),
            Some(_) => (Evidence::OtherBlock, None),
            None if self.crash.inside.is_some() => (Evidence::PointerFreed, None),
            None => (Evidence::PointerFollowed, None),
        };
        let hit = added.as_ref().zip(reached).and_then(|(finding, word)| self.recording.hits(finding, word).pop());
        diagnosis.causes.extend(added.as_ref().map(|_| Cause { hit, ..Cause::of(next, evidence) }));
        let finding = |cause: &Cause| self.all.get(cause.finding).or(added.as_ref());
        for (cause, finding) in diagnosis.causes.iter().filter_map(|cause| Some((cause, finding(cause)?))) {
            let touched = cause
                .hit
                .as_ref()
                .map(|hit| (self.write_of(hit), hit.span.start))
                .or(cause.loaded.map(|it| (it.event, it.address)));
            let (event, address) = touched.unwrap_or((finding.event, finding.access.start));
            let stack = self
                .recording
                .event(event)
                .and_then(|it| it.stack)
                .filter(|_| touched.is_some())
                .unwrap_or(finding.stack);
            let kind = StepKind::Finding { index: cause.finding, is_suppressed: false };
            chain.push(Step { event, thread: finding.thread, stack, address: Some(address), kind });
        }
        let cause = diagnosis.causes.pop();
        let first = cause.as_ref().and_then(finding);
        let kept = proven.map(|it| it.kept).or_else(|| self.keeper(first?, &diagnosis));
        let stale = doubt.stale.and_then(|dangler| self.stale_lead(dangler, &mut chain));
        if let Some(block) = first.and_then(|it| it.block).filter(|_| stale.is_none()) {
            let owner = proven.and_then(|it| it.owner);
            chain.extend(life(block, kept, owner.and_then(|it| Some((self.block(it)?, it)))));
        }
        chain[1..].sort_by_key(|step| Reverse(step.event));

        let is_finding = |event| first.is_some_and(|it| it.event == event);
        let rival = match doubt.stale.filter(|_| stale.is_some()).map(|it| it.scene) {
            Some(scene) if !scene.is_free && scene.event < self.crash.event && !is_finding(scene.event) => {
                Some(Rival::Meant(scene.stack))
            }
            Some(_) => cause.as_ref().map(|it| Rival::Finding(it.finding)),
            None => doubt.rival,
        };
        let is_proven = cause.iter().chain(&diagnosis.causes).all(|it| !it.evidence.is_circumstantial());
        // The free of a pointer that is in no block has only noticed what was stored earlier.
        let has_noticed = first.is_some_and(|it| it.block.is_none()) && !leads.is_empty();
        let is_unset = leads.iter().any(|it| matches!(it.reason, Reason::Uninitialised { .. }));
        let is_doubted = stale.is_some() || rival.is_some() || has_noticed || is_unset;
        let is_certain = (cause.is_some() || self.is_out_of_stack()) && is_proven && !is_doubted;
        leads.retain(|lead| stale.is_none_or(|stale| stale.event != lead.event));
        leads.splice(..0, stale.into_iter().chain(self.growth(cause.is_some(), &leads)).collect::<Vec<_>>());
        leads.truncate(MOST_LEADS);
        let mut consequences = Vec::from_iter(diagnosis.causes.iter().map(|it| it.finding));
        let parts = first.filter(|_| is_certain).map(|it| self.parts_of_overrun(it)).unwrap_or_default();
        consequences.extend(parts.into_iter().filter(|part| diagnosis.causes.iter().all(|it| it.finding != *part)));
        let story = Story {
            crash: self.crash.clone(),
            consequences,
            cause,
            suppressed_cause: None,
            is_certain,
            rival,
            leads,
            chain,
            is_stack_overflow: self.is_out_of_stack(),
            is_cut_short: self.is_cut_short.get() && !is_certain,
        };
        Draft { story, added, kept }
    }

    /// The field overflow that wrote the word which the program died on, with that word.
    fn inside_block(&self, diagnosis: &Diagnosis, leads: &[Lead]) -> Option<(Finding, Span)> {
        let stored = |lead: &Lead| match lead.reason {
            Reason::Stored { address, block, lasted: true, .. } => Some((Span::at(address, 8), block?)),
            _ => None,
        };
        leads.iter().filter(|_| diagnosis.unseen.is_none()).filter_map(stored).take(MOST_LEADS).find_map(
            |(word, block)| {
                let writer = self.last_write(word, (block.allocated.event, self.crash.event), true)?;
                Some((self.field_overflow_by(writer, word, block)?, word))
            },
        )
    }

    /// A word can be hit in pieces. The one that a view shows is at its start.
    fn write_of(&self, hit: &Hit) -> EventId {
        let writer = self.last_write(Span::at(hit.span.start, 1), (EventId(1), hit.event), true);
        writer.filter(|it| it.finding.is_some()).map_or(hit.event, |it| it.event)
    }

    /// The crash, and what is said of the words behind it that are no finding's.
    fn steps_of_words(&self, diagnosis: &Diagnosis) -> Vec<Step> {
        let Crash { event, thread, stack, .. } = *self.crash;
        let word = diagnosis.trail.as_ref().and_then(|trail| trail.words.first());
        let hit = diagnosis.causes.first().and_then(|cause| cause.hit.as_ref()).filter(|_| word.is_none());
        let address = word.map(|word| word.span.start).or(hit.map(|hit| hit.span.start));
        let value = word
            .map(|word| word.value)
            .or(hit.and_then(|hit| Some(hit.word?.1)))
            .or(diagnosis.trail.as_ref().map(|it| it.value));
        let block = word.and_then(|word| self.block_at(word.span.start, event));
        let crashed = Step { event, thread, stack, address, kind: StepKind::Crashed { value, block } };
        let of_source = |source: &Source| match *source {
            Source::Unset(word, block) => {
                self.block(block).map(|it| step(it.allocated, word.span.start, StepKind::NeverSet(it)))
            }
            Source::Written(word, writer, block) if diagnosis.sources.len() == 1 => {
                let kind = StepKind::Wrote { value: Some(word.value), block, origin: writer.origin };
                Some(Step {
                    event: writer.event,
                    thread: writer.thread,
                    stack: writer.stack,
                    address: Some(word.span.start),
                    kind,
                })
            }
            Source::Misread(word, _) => {
                let block = self.block_at(word.span.start, event);
                let writer = self.last_write(word.span, (block?.freed_at()?, event), false)?;
                let kind = StepKind::Wrote { value: Some(word.value), block, origin: writer.origin };
                Some(Step {
                    event: writer.event,
                    thread: writer.thread,
                    stack: writer.stack,
                    address: Some(word.span.start),
                    kind,
                })
            }
            _ => None,
        };
        [crashed].into_iter().chain(diagnosis.sources.iter().filter_map(of_source)).collect()
    }

    /// The slice does not know when the word was loaded, so the finding has the crash's event.
    fn finding_of(&self, unseen: Unseen) -> Option<Finding> {
        let Crash { event, thread, stack, inside, .. } = *self.crash;
        let call = Call { event, thread, stack, routine: inside.map(|it| it.0).unwrap_or_default() };
        let (kind, access, block) = match unseen {
            Unseen::Stale(stale) if self.crash.inside.is_some_and(|it| it.1 == stale.used.start.0) => {
                (FindingKind::DoubleFree, stale.used, stale.dead)
            }
            Unseen::Stale(stale) => (FindingKind::ReadAfterFree, stale.used, stale.dead),
            Unseen::Beyond(word, block) if word.span.start < block.span.start => {
                (FindingKind::ReadUnderflow, word.span, block)
            }
            Unseen::Beyond(word, block) => (FindingKind::ReadOverflow, word.span, block),
        };
        Some(Finding::unseen(call, kind, access, self.block(block)?))
    }

    fn keeper(&self, finding: &Finding, diagnosis: &Diagnosis) -> Option<Pointer> {
        let used = |it: &Pointer| {
            diagnosis.trail.iter().flat_map(|trail| &trail.words).any(|word| word.span.start == it.address)
        };
        let all = self.recording.keepers(&[finding]).pop()?;
        all.iter().copied().find(used).or(all.last().copied())
    }

    fn stale_lead(&self, dangler: Dangler, chain: &mut Vec<Step>) -> Option<Lead> {
        let Dangler { scene, held, heir, .. } = dangler;
        let (event, thread, stack, dead) = (scene.event, scene.thread, scene.stack, self.block(held.target)?);
        let owner = self.block_at(scene.span.start, event.previous()).filter(|it| it.id != dead.id);
        chain.retain(|step| step.event != event || !matches!(step.kind, StepKind::Wrote { .. }));
        chain.push(Step {
            event,
            thread,
            stack,
            address: Some(scene.span.start),
            kind: StepKind::StaleUse { dead, owner },
        });
        let heir = owner.unwrap_or(heir);
        chain.extend(life(dead, Some(held.pointer), self.block(heir).map(|it| (it, heir))));
        Some(Lead { event, thread, stack, reason: Reason::Stale { block: dead, owner, kept: Some(held.pointer) } })
    }
}
