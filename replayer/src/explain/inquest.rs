//! The facts from which every attempt to explain a crash starts.

use hunt_traces::{Crash, FindingPart, SpaceId, Span};

use super::suspects::{Suspect, suspects};
use crate::history::lineage::Lineage;
use crate::memory::view::PAGE;
use crate::{Finding, Recording};

/// Each needs a look at the history, so of more findings than this only the latest are tried.
pub(super) const MOST_TRIED: usize = 200;
/// A value is looked for in this many chunks before the crash, some 30 million events.
pub(super) const MOST_CHUNKS: usize = 128;
/// Addresses below this are a null pointer and an offset.
pub(super) const NULL_PAGES: u64 = 1 << 16;

/// A crash, and the findings that came before it in its address space.
pub(super) struct Inquest<'a> {
    pub recording: &'a Recording,
    pub crash: &'a Crash,
    pub space: SpaceId,
    /// The bad writes and frees.
    pub findings: Vec<(usize, &'a Finding)>,
    /// These stand apart, so that no number of them can crowd out a write.
    pub reads: Vec<(usize, &'a Finding)>,
}

impl Recording {
    pub(super) fn inquest(&self) -> Option<Inquest<'_>> {
        let crash = self.crash()?;
        let space = self.space_of(crash.thread)?;
        let lineage = Lineage::of(self.tables(), space);
        let is_earlier = |(_, it): &(usize, &Finding)| it.event <= crash.event && lineage.has_felt(it.thread, it.event);
        let earlier = self.findings().iter().enumerate().filter(is_earlier);
        let (reads, findings) = earlier.partition(|(_, it)| it.kind.is_read());
        Some(Inquest { recording: self, crash, space, findings, reads })
    }
}

impl Inquest<'_> {
    pub fn first(&self, test: impl Fn(&Finding) -> bool) -> Option<(usize, &Finding)> {
        self.findings.iter().copied().find(|(_, finding)| test(finding))
    }

    /// The bad free that was running.
    pub fn fatal_free(&self) -> Option<(usize, &Finding)> {
        let is_running = |part: &FindingPart| part.thread == self.crash.thread && part.last > self.crash.entered_at;
        self.first(|it| self.crash.inside.is_some() && it.kind.is_free() && self.recording.parts_of(it).any(is_running))
    }

    pub fn lineage(&self) -> Lineage<'_> {
        Lineage::of(self.recording.tables(), self.space)
    }

    /// The top of the thread's stack.
    pub fn stack(&self) -> Span {
        Span::at(self.crash.stack_start, self.crash.stack_bytes.len() as u64)
    }

    pub fn is_out_of_stack(&self) -> bool {
        self.crash.address.is_some_and(|fault| fault.0.abs_diff(self.crash.registers.rsp().0) < PAGE)
    }

    pub fn suspects(&self) -> Vec<Suspect> {
        suspects(self.crash, self.recording.stack(self.crash.stack).frames.first().and_then(|frame| frame.code))
    }
}
