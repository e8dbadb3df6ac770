//! The lead for a process that has failed for lack of memory: the request that was refused is seldom to blame.

use hunt_traces::{Call, Growth};

use super::inquest::Inquest;
use crate::Recording;
use crate::model::evidence::{Lead, Reason};

const SIGABRT: i32 = 6;

fn lead(&Growth { failure, newest, blocks, bytes, heap_bytes, .. }: &Growth) -> Lead {
    let Call { event, thread, stack, .. } = newest.allocated;
    Lead { event, thread, stack, reason: Reason::Growth { blocks, bytes, heap_bytes, was_killed: failure.is_none() } }
}

impl Recording {
    /// That of a run without a crash.
    pub(super) fn lone_growth(&self) -> Option<Lead> {
        self.tables().growths.values().next().map(lead)
    }
}

impl Inquest<'_> {
    /// `others` are the crash's other leads.
    pub(super) fn growth(&self, has_cause: bool, others: &[Lead]) -> Option<Lead> {
        let has_used_null = others.iter().any(|lead| matches!(lead.reason, Reason::FailedAllocation { .. }));
        let is_for_memory = !has_cause && (has_used_null || self.crash.signal == SIGABRT);
        let growth = self.recording.tables().growths.get(&self.recording.process_of(self.crash.thread)?.id);
        growth.filter(|_| is_for_memory).map(lead)
    }
}
