//! Walks the chain of a crash's story.

use hunt_traces::{Address, Block};

use crate::{Direction, Finding, Recording, Step, StepKind, Story};

/// One step of one story.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StepId {
    /// An index into [`Recording::stories`].
    pub story: usize,
    /// An index into its chain, where 0 is the crash.
    pub step: usize,
}

/// The byte of a finding that a person should look at first.
pub(super) fn focus_of(finding: &Finding) -> Address {
    if finding.kind.is_free() { finding.access.start } else { finding.illegal.start }
}

impl Recording {
    /// The step, and the story that it is part of.
    pub fn step(&self, id: StepId) -> Option<(&Story, &Step)> {
        let story = self.stories().get(id.story)?;
        Some((story, story.chain.get(id.step)?))
    }

    /// The nearest step at another event. A bad read gives way to the write that it saw, where the chain has that.
    pub fn next_step(&self, from: StepId, direction: Direction) -> Option<StepId> {
        let (story, here) = self.step(from)?;
        let is_stop = |index: &usize| {
            let step = &story.chain[*index];
            let is_write_of_it = |it: &Step| matches!(it.kind, StepKind::Wrote { .. }) && it.address == step.address;
            let is_read = self.finding_at(step).is_some_and(|finding| finding.kind.is_read());
            step.event != here.event && !(is_read && story.chain[*index..].iter().any(is_write_of_it))
        };
        let step = match direction {
            Direction::Backward => (from.step + 1..story.chain.len()).find(is_stop)?,
            Direction::Forward => {
                let event = story.chain[(0..from.step).rfind(is_stop)?].event;
                story.chain.iter().position(|step| step.event == event)?
            }
        };
        Some(StepId { step, ..from })
    }

    /// Whether the step wrote the word that it is about.
    pub fn is_write(&self, step: &Step) -> bool {
        let is_bad_write = self.finding_at(step).is_some_and(|it| !it.kind.is_read() && !it.kind.is_free());
        is_bad_write || matches!(step.kind, StepKind::Wrote { .. } | StepKind::Kept(..))
    }

    /// The byte that a crash came from, else the one that is likeliest to have a part in it.
    pub fn focus(&self, story: &Story) -> Option<Address> {
        let space = self.space_of(story.crash.thread);
        let first = || self.findings().iter().find(|finding| self.space_of(finding.thread) == space).map(focus_of);
        story.chain.iter().find_map(|step| step.address).or_else(|| story.leads.first()?.address()).or_else(first)
    }

    /// The freed block of the story that a step is about, where `cursor` stands for it. Its address may have a new owner.
    pub(super) fn dead_block(&self, id: StepId, cursor: Address) -> Option<Block> {
        let (story, step) = self.step(id)?;
        if let StepKind::Kept(dead, _) | StepKind::StaleUse { dead, .. } = step.kind {
            return Some(dead);
        }
        story.chain[id.step..].iter().find_map(|step| match step.kind {
            StepKind::Freed(dead) if id.step == 0 || dead.span.contains(cursor) => Some(dead),
            _ => None,
        })
    }

    fn finding_at(&self, step: &Step) -> Option<&Finding> {
        let StepKind::Finding { index, is_suppressed } = step.kind else { return None };
        if is_suppressed { self.suppressed() } else { self.findings() }.get(index)
    }
}
