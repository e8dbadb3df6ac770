//! The findings and the stories of a recording. They are worked out together, since a story can prove a finding.

use hunt_traces::{BlockId, EventId};
use rustc_hash::FxHashMap;

use super::inquest::Inquest;
use crate::findings::cover::Cover;
use crate::findings::finding::{self, Finding};
use crate::model::account::Account;
use crate::model::evidence::{Cause, Lead, Reason};
use crate::model::pointer::Pointer;
use crate::model::story::{Rival, Step, StepKind, Story};
use crate::{Recording, Stack};

/// A suite can crash thousands of times, and each story takes searches of its own. Further ones have the crash alone.
const MOST_TOLD: usize = 256;

impl Recording {
    /// The findings that need no story, suppressed or not, in order of first occurrence.
    pub(crate) fn recorded_findings(&self) -> &[Finding] {
        self.recorded.get_or_init(|| {
            let mut all =
                finding::join(self.tables().parts.values(), |id| self.brief_stack(id), |thread| self.space_of(thread));
            self.follow_overflows(&mut all);
            all.extend(self.text_overflows(&all));
            all.sort_by_key(|finding| finding.event);
            all
        })
    }

    fn account(&self) -> &Account {
        self.account.get_or_init(|| {
            let all = self.recorded_findings();
            let (mut stories, mut added, mut kept) = (Vec::new(), Vec::new(), FxHashMap::default());
            for (number, crash) in self.tables().crashes.iter().enumerate() {
                if number >= MOST_TOLD && self.crash().is_some_and(|main| main.event != crash.event) {
                    stories.push(Story::untold(crash));
                    continue;
                }
                let draft = Inquest::new(self, crash, all).tell(all.len() + added.len());
                let cause = draft.story.cause.as_ref().and_then(|it| all.get(it.finding).or(draft.added.as_ref()));
                kept.extend(cause.zip(draft.kept).map(|(finding, pointer)| (key(finding), pointer)));
                added.extend(draft.added);
                stories.push(draft.story);
            }
            let mut numbered = Vec::from_iter(all.iter().cloned().chain(added).enumerate());
            numbered.sort_by_key(|(_, finding)| finding.event);
            // Each finding's list, and its index there.
            let (mut lists, mut places) = ([Vec::new(), Vec::new()], vec![(false, 0); numbered.len()]);
            let mut cover = Cover::new(self);
            for (number, finding) in numbered {
                let is_suppressed = cover.has(&finding);
                places[number] = (is_suppressed, lists[usize::from(is_suppressed)].len());
                lists[usize::from(is_suppressed)].push(finding);
            }
            stories.iter_mut().for_each(|story| renumber(story, &places));
            let ([findings, suppressed], lone_leads) = (lists, self.lone_growth().into_iter().collect());
            Account { findings, suppressed, stories, lone_leads, kept, other_kept: Default::default() }
        })
    }

    /// The findings, in order of first occurrence.
    pub fn findings(&self) -> &[Finding] {
        &self.account().findings
    }

    /// The findings that [`Recording::suppressing`] left out.
    pub fn suppressed(&self) -> &[Finding] {
        &self.account().suppressed
    }

    /// One for each crash of the process tree, in order.
    pub fn stories(&self) -> &[Story] {
        &self.account().stories
    }

    /// That of [`Recording::crash`].
    pub fn story(&self) -> Option<&Story> {
        self.stories().iter().find(|story| Some(story.crash.event) == self.crash().map(|crash| crash.event))
    }

    /// The finding that [`Recording::crash`] came from.
    pub fn cause(&self) -> Option<&Cause> {
        self.story()?.cause.as_ref()
    }

    /// The leads of [`Recording::story`]. Without a crash there is one only if a process has failed for lack of memory.
    pub fn leads(&self) -> &[Lead] {
        self.story().map_or(&self.account().lone_leads, |story| &story.leads)
    }

    /// A step's stack. That of an allocation leads with the caller of its wrappers.
    pub fn stack_of_step(&self, step: &Step) -> Stack<'_> {
        match step.kind {
            StepKind::Allocated(_) | StepKind::NeverSet(_) | StepKind::Reused { .. } => {
                self.allocation_stack(step.stack)
            }
            _ => self.stack(step.stack),
        }
    }

    /// The same for a lead.
    pub fn stack_of_lead(&self, lead: &Lead) -> Stack<'_> {
        match lead.reason {
            Reason::Growth { .. } => self.allocation_stack(lead.stack),
            _ => self.stack(lead.stack),
        }
    }

    /// The block that a step is about.
    pub fn block_of_step(&self, step: &Step) -> Option<BlockId> {
        match step.kind {
            StepKind::Crashed { block, .. } | StepKind::Wrote { block, .. } => block.map(|it| it.id),
            StepKind::Finding { index, is_suppressed } => {
                Some(if is_suppressed { self.suppressed() } else { self.findings() }.get(index)?.block?.id)
            }
            StepKind::Reused { owner, .. } => Some(owner.id),
            StepKind::StaleUse { dead: it, .. } | StepKind::Freed(it) | StepKind::Kept(it, _) => Some(it.id),
            StepKind::Allocated(it) | StepKind::NeverSet(it) => Some(it.id),
        }
    }

    /// For a finding against a dead block, the store that left a pointer to it behind.
    pub fn kept(&self, finding: &Finding) -> Option<Pointer> {
        let account = self.account();
        let search = || {
            let all = Vec::from_iter(&account.findings);
            all.iter().zip(self.keepers(&all)).filter_map(|(it, kept)| Some((key(it), *kept.last()?))).collect()
        };
        finding.block?.freed?;
        account.kept.get(&key(finding)).or_else(|| account.other_kept.get_or_init(search).get(&key(finding))).copied()
    }
}

fn key(finding: &Finding) -> (EventId, Option<BlockId>) {
    (finding.event, finding.block.map(|block| block.id))
}

fn renumber(story: &mut Story, places: &[(bool, usize)]) {
    let reported = |number: usize| Some(places[number]).filter(|place| !place.0).map(|place| place.1);
    if let Some(cause) = story.cause.take() {
        let (is_suppressed, finding) = places[cause.finding];
        *(if is_suppressed { &mut story.suppressed_cause } else { &mut story.cause }) =
            Some(Cause { finding, ..cause });
    }
    story.consequences = story.consequences.iter().copied().filter_map(reported).collect();
    if let Some(Rival::Finding(number)) = story.rival {
        story.rival = reported(number).map(Rival::Finding);
    }
    for step in &mut story.chain {
        if let StepKind::Finding { index, is_suppressed } = &mut step.kind {
            (*is_suppressed, *index) = places[*index];
        }
    }
}
