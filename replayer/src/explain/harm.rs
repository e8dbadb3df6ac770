//! Which findings can have done harm at all. Most overflows stay in padding, and most stale reads see the old bytes.

use hunt_traces::{BlockEvent, FindingKind};

use super::inquest::{Inquest, MOST_TRIED};
use crate::model::evidence::Target;
use crate::{Finding, PATIENT};

impl Inquest<'_> {
    /// Whether a freed block's bytes had changed by the last time that the finding read them.
    fn has_seen_change(&self, finding: &Finding) -> bool {
        let Some(free) = finding.block.and_then(|block| block.freed) else { return true };
        let span = finding.illegal.intersect(hunt_traces::Span::at(finding.illegal.start, 256));
        let bytes = |at| self.recording.memory(self.space, at, span, PATIENT).unwrap_or_default();
        let (left, seen) = (bytes(free.event), bytes(finding.last.min(self.crash.event)));
        left != seen
    }

    /// Whether a finding has changed data of the program's, or given it bytes that it did not expect.
    fn has_harmed_data(&self, finding: &Finding) -> bool {
        match finding.kind {
            FindingKind::ReadAfterFree => self.has_seen_change(finding),
            kind if kind.is_read() => finding.routine.is_none() && !self.is_in_slack(finding),
            _ => self.has_changed(finding, |target| matches!(target, Target::Block(_))),
        }
    }

    /// Whether it has spoilt the allocator's data, and the allocator has run since.
    fn has_harmed_allocator(&self, finding: &Finding) -> bool {
        let is_spoilt = matches!(finding.kind, FindingKind::DoubleFree | FindingKind::InvalidFree)
            || self.has_changed(finding, |target| {
                matches!(target, Target::Field(..) | Target::TopSize | Target::Freed(_))
            });
        let has_run = || {
            let history = &self.recording.history;
            let chunks =
                history.count_through(finding.event).saturating_sub(1)..history.count_through(self.crash.event);
            let is_between = |it: &BlockEvent| finding.event < it.event && it.event < self.crash.event;
            chunks.filter_map(|number| history.outline(number)).any(|outline| outline.blocks.iter().any(is_between))
        };
        is_spoilt && (self.crash.inside.is_some() || has_run())
    }

    fn has_changed(&self, finding: &Finding, is_meant: impl Fn(Target) -> bool) -> bool {
        self.can_have_harmed(finding)
            && self.recording.damage(finding).hits.iter().any(|hit| hit.changed && is_meant(hit.target))
    }

    /// The first finding that can have led to this crash. An abort of the program's own comes from its own data.
    pub(super) fn first_harm(&self) -> Option<usize> {
        let is_programs_own = self.crash.code <= 0 && (self.crash.inside.is_none() || self.has_thrown());
        let is_harm = |(_, it): &(usize, &Finding)| {
            self.has_harmed_data(it) || (!is_programs_own && self.has_harmed_allocator(it))
        };
        self.earlier().into_iter().take(MOST_TRIED).find(is_harm).map(|it| it.0)
    }
}
