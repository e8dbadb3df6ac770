//! The lead for a process that has failed for lack of memory: the request that was refused is seldom to blame.

use hunt_traces::{Call, Growth};

use crate::Recording;
use crate::model::evidence::{Lead, Reason};

const SIGABRT: i32 = 6;

impl Recording {
    /// `others` are the crash's other leads.
    pub(super) fn growth(&self, others: &[Lead]) -> Option<Lead> {
        let growths = &self.tables().growths;
        let growth = match self.crash() {
            Some(crash) => {
                let has_used_null = others.iter().any(|lead| matches!(lead.reason, Reason::FailedAllocation { .. }));
                let is_for_memory = self.cause().is_none() && (has_used_null || crash.signal == SIGABRT);
                growths.get(&self.process_of(crash.thread)?.id).filter(|_| is_for_memory)?
            }
            None => growths.values().next()?,
        };
        let Growth { failure, newest, blocks, bytes, heap_bytes, .. } = *growth;
        let Call { event, thread, stack, .. } = newest.allocated;
        let reason = Reason::Growth { blocks, bytes, heap_bytes, was_killed: failure.is_none() };
        Some(Lead { event, thread, stack, reason })
    }
}
