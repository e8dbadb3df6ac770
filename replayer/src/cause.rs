//! Ties a crash to the finding that caused it, where there is evidence.

use hunt_traces::read::Tables;
use hunt_traces::{Crash, FindingKind, FindingPart};

use crate::finding::Finding;

/// The finding that caused a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cause {
    /// An index into [`Recording::findings`](crate::Recording::findings).
    pub finding: usize,
    /// What ties it to the crash.
    pub evidence: Evidence,
}

/// What ties a finding to a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// The program died inside the bad free itself.
    InsideBadFree,
    /// The bad access is the one that faulted.
    Faulted,
}

pub(crate) fn find(crash: &Crash, findings: &[Finding], tables: &Tables) -> Option<Cause> {
    findings.iter().enumerate().find_map(|(index, finding)| {
        // A mismatched free still passes a sound block, so any earlier finding is the likelier cause.
        if finding.kind == FindingKind::MismatchedFree && index > 0 {
            return None;
        }
        let mut parts = finding.parts.iter().filter_map(|part| tables.parts.get(part));
        Some(Cause { finding: index, evidence: parts.find_map(|part| evidence(crash, part))? })
    })
}

fn evidence(crash: &Crash, part: &FindingPart) -> Option<Evidence> {
    if part.thread != crash.thread {
        None
    } else if part.kind.is_free() {
        (crash.inside.is_some() && part.last > crash.entered_at).then_some(Evidence::InsideBadFree)
    } else {
        (part.faulted && crash.address.is_some_and(|address| part.illegal.contains(address)))
            .then_some(Evidence::Faulted)
    }
}
