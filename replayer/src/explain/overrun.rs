//! Puts one overrun together again.
//!
//! An object that is larger than its block has members in the neighbours and beyond them. Each access is held against
//! the block nearest to it, so that one mistake shows as findings against several.

use hunt_traces::{Blame, Block, FindingKind, Span};

use super::cause::{Diagnosis, NEAR};
use super::inquest::Inquest;
use crate::model::evidence::{Cause, Evidence};
use crate::{Finding, PATIENT};

/// Bad bytes with no more than an allocator's header between them are one stretch.
const HEADER: u64 = 16;
/// An object is filled within this many events.
const MOMENT: u64 = 256;

fn is_overflow_of(finding: &Finding, block: &Block) -> bool {
    finding.kind.as_write() == FindingKind::Overflow && finding.block.is_some_and(|it| it.id == block.id)
}

impl Inquest<'_> {
    /// How a later finding belongs to an overflow of another block, if it does.
    fn continues(&self, later: &Finding, first: &Finding, all: &[(usize, &Finding)]) -> Option<Evidence> {
        // The members are filled in any order, so the far ones may come first.
        let was_rival =
            |it: &Block| later.blame == Blame::Nearest && later.rival.is_some_and(|rival| rival.id == it.id);
        let is_in_time =
            |it: &Block| it.allocated.event < later.event && (first.event.0 <= later.event.0 + MOMENT || was_rival(it));
        let block = first.block.filter(|it| is_overflow_of(first, it) && is_in_time(it))?;
        let start = later.illegal.start;
        let is_near = block.span.end <= start && start < first.illegal.end.max(block.span.end + NEAR) + HEADER;
        if !is_near || later.kind.is_free() || later.block.is_some_and(|it| it.id == block.id) {
            return None;
        }
        self.recording.placement_in(self.space, block.id, PATIENT).ok()?.filter(|it| it.is_live_at(later.event))?;
        let own = all.iter().filter(|it| is_overflow_of(it.1, &block) && it.1.event.0 <= later.last.0 + MOMENT);
        let reach = own.map(|it| it.1.illegal).fold(first.illegal, Span::hull);
        // A neighbour can have an overflow of its own, unless it is a part of this one.
        let has_own = |other: Block| is_overflow_of(later, &other) && reach.end <= other.span.start;
        let is_soon = later.event.0.saturating_sub(first.last.0) <= MOMENT && later.thread == first.thread;
        let is_older = later.block.is_none_or(|other| other.id < block.id);
        if start <= reach.end + HEADER && !later.block.is_some_and(has_own) && (is_soon || is_older) {
            Some(Evidence::Overrun)
        } else {
            (is_soon && is_older).then_some(Evidence::Beside)
        }
    }

    /// Goes from the cause to the overflow that it is a further part of, and gathers that one's other parts.
    pub(super) fn widen(&self, diagnosis: &mut Diagnosis) {
        let all = self.earlier();
        while let Some(later) =
            diagnosis.causes.last().map(|it| &self.all[it.finding]).filter(|_| diagnosis.unseen.is_none())
        {
            let is_new = |it: &&(usize, &Finding)| diagnosis.causes.iter().all(|known| known.finding != it.0);
            let found =
                all.iter().filter(is_new).find_map(|it| Some(Cause::of(it.0, self.continues(later, it.1, &all)?)));
            if found.is_none() {
                break;
            }
            diagnosis.add(found);
        }
    }

    /// The other findings that are parts of this one's overrun.
    pub(super) fn parts_of_overrun(&self, first: &Finding) -> Vec<usize> {
        let all = self.earlier();
        let is_part = |it: &&(usize, &Finding)| self.continues(it.1, first, &all) == Some(Evidence::Overrun);
        all.iter().filter(is_part).map(|it| it.0).collect()
    }
}
