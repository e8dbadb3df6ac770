//! What a finding's read saw. It is to a read what the damage is to a write.

use hunt_traces::{EventId, Span};

use super::damage::target_at;
use crate::memory::view::number_in;
use crate::model::evidence::Target;
use crate::{Finding, PATIENT, Recording};

/// The widest load.
const MOST_BYTES: u64 = 64;

/// The first illegal bytes of one read.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sight {
    /// The read.
    pub event: EventId,
    /// Where they lie.
    pub span: Span,
    /// One for each address; `None` is unknown.
    pub bytes: Vec<Option<u8>>,
}

impl Sight {
    /// The bytes as one number, where they have the size of one.
    pub fn number(&self) -> Option<u64> {
        number_in(self.bytes.iter().copied()).filter(|_| matches!(self.bytes.len(), 1 | 2 | 4 | 8))
    }
}

impl Recording {
    /// What the finding's read that led to the crash saw, or else its first. `None` where no byte of that is known.
    pub fn sight(&self, finding: &Finding) -> Option<Sight> {
        let finding = Some(finding).filter(|it| it.kind.is_read())?;
        let mut causes = self.stories().iter().filter_map(|story| story.cause.as_ref());
        let cause = causes.find(|cause| self.findings().get(cause.finding) == Some(finding));
        let event = cause.and_then(|cause| cause.loaded).map_or(finding.event, |loaded| loaded.event);
        let read = self.event(event)?.read()?;
        let illegal = read.span.intersect(finding.illegal);
        let span = Span::at(illegal.start, MOST_BYTES).intersect(illegal);
        let bytes = self.seen_by(&read, span, PATIENT).ok()?;
        bytes.iter().any(Option::is_some).then_some(Sight { event, span, bytes })
    }

    /// What the first of those bytes was for.
    pub fn target_of(&self, finding: &Finding, sight: &Sight) -> Option<Target> {
        let word = Span::at(sight.span.start, 1).aligned(hunt_heap::glibc::WORD);
        let view = self.view_for_detail((self.space_of(finding.thread)?, sight.event), word).ok()?;
        Some(target_at(&view, sight.span.start))
    }
}
