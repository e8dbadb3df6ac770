//! Lets a bad write that keeps repeating pass in a stretch, where it only adds to a count.
//!
//! A site is judged in full until it has done the same thing many times. After that, only a write is that tells
//! something new about a finding, or from which a loop goes on into a neighbour.

use hunt_heap::{Heap, Probe, Verdict};
use hunt_traces::write::Row;
use hunt_traces::{PathId, SiteId, Span};
use rustc_hash::FxHashMap;

use super::runs::keeps_pace;
use crate::output::{Findings, Offence, Repeat};

const OFTEN: u32 = 64;

struct Offender {
    last: Offence,
    repeats: u32,
    /// The step of its loops, if they walk out of their blocks.
    stride: Option<i64>,
    /// It has written to a neighbour, where no claim fails.
    has_entered: bool,
}

/// A bad write that only adds to a count.
#[derive(Clone, Copy)]
pub struct Known {
    pub row: Row,
    pub repeat: Repeat,
    stride: Option<i64>,
}

/// By the site and its callers.
#[derive(Default)]
pub struct Repeats(FxHashMap<(SiteId, PathId), Offender>);

impl Repeats {
    /// Takes a bad write that was judged in full. Says whether its run can be dropped.
    pub fn note(&mut self, site: SiteId, offence: &Offence, is_repeat: bool, stride: Option<i64>, heap: &Heap) -> bool {
        let new = Offender { last: *offence, repeats: 0, stride, has_entered: false };
        let offender = self.0.entry((site, offence.stack.callers)).or_insert(new);
        offender.has_entered |= heap.probe(offence.access.start, offence.access.len()) == Probe::Legal;
        (offender.last, offender.repeats) = (*offence, offender.repeats.saturating_add(is_repeat.into()));
        offender.stride = stride.or(offender.stride);
        is_repeat && offender.is_known() && stride.is_none()
    }

    /// How a doubtful write is to be counted, if it is a known one.
    pub fn recognise(&self, row: Row, heap: &Heap, findings: &Findings) -> Option<Known> {
        let (_, repeat, stride) = self.as_known((row.site(), row.callers()), row.span(), heap, findings)?;
        Some(Known { row, repeat, stride })
    }

    /// The verdict on an earlier write, if that may only have been counted.
    pub fn recall(&self, by: (SiteId, PathId), span: Span, heap: &Heap, findings: &Findings) -> Option<Verdict> {
        self.as_known(by, span, heap, findings).map(|known| known.0)
    }

    #[inline]
    fn as_known(
        &self,
        by: (SiteId, PathId),
        span: Span,
        heap: &Heap,
        findings: &Findings,
    ) -> Option<(Verdict, Repeat, Option<i64>)> {
        let Offender { last, stride, .. } = self.0.get(&by).filter(|it| it.is_known())?;
        let access = Some(span).filter(|Span { end, .. }| heap.holds(*end - 1))?;
        let verdict = heap.judge_as(last.verdict.kind, access, last.verdict.blame)?;
        let is_alike = verdict.block?.allocated.stack == last.verdict.block?.allocated.stack;
        let repeat = is_alike.then(|| findings.as_repeat(&Offence { verdict, access, ..*last }))??;
        Some((verdict, repeat, *stride))
    }
}

impl Known {
    /// Whether the site's next write may keep its pace and look legal. `later` are the writes that are at hand.
    #[inline]
    pub fn may_leap(&self, mut later: impl Iterator<Item = Row>, heap: &Heap) -> bool {
        let Some(next) = later.find(|it| it.site() == self.row.site()) else { return self.stride.is_some() };
        keeps_pace(self.row.span(), next.span(), self.stride)
            && heap.probe(next.span().start, next.size()) == Probe::Legal
    }
}

impl Offender {
    fn is_known(&self) -> bool {
        self.repeats >= OFTEN && !self.has_entered
    }
}
