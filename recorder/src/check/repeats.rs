//! Lets a bad write that keeps repeating pass in a stretch, where it only adds to a count.
//!
//! A site is judged in full until it has done the same thing many times. After that, only a write that tells something
//! new about a finding is. The price is that a later loop of that site which leaps from such a write straight into a
//! neighbour is not followed there.

use hunt_heap::{Heap, Probe};
use hunt_traces::write::Row;
use hunt_traces::{EventId, PathId, SiteId, Span};
use rustc_hash::FxHashMap;

use crate::output::{Findings, Offence, Repeat};

const OFTEN: u32 = 64;

struct Offender {
    last: Offence,
    repeats: u32,
    /// It has written to a neighbour, where no claim fails.
    has_entered: bool,
}

/// By the site and its callers.
#[derive(Default)]
pub struct Repeats(FxHashMap<(SiteId, PathId), Offender>);

impl Repeats {
    /// Takes a bad write that was judged in full. Says whether those like it need not be.
    pub fn note(&mut self, site: SiteId, offence: &Offence, is_repeat: bool, heap: &Heap) -> bool {
        let new = Offender { last: *offence, repeats: 0, has_entered: false };
        let offender = self.0.entry((site, offence.stack.callers)).or_insert(new);
        offender.has_entered |= heap.probe(offence.access.start, offence.access.len()) == Probe::Legal;
        (offender.last, offender.repeats) = (*offence, offender.repeats.saturating_add(is_repeat.into()));
        is_repeat && offender.is_known()
    }

    /// How a doubtful write is to be counted, if it is a known one.
    pub fn recognise(&self, row: Row, event: EventId, heap: &Heap, findings: &Findings) -> Option<Repeat> {
        let last = &self.0.get(&(row.site(), row.callers())).filter(|it| it.is_known())?.last;
        let access = Some(row.span()).filter(|Span { end, .. }| heap.holds(*end - 1))?;
        let verdict = heap.judge_as(last.verdict.kind, access, last.verdict.blame)?;
        let is_alike = verdict.block?.allocated.stack == last.verdict.block?.allocated.stack;
        is_alike.then(|| findings.as_repeat(&Offence { verdict, event, access, ..*last }))?
    }
}

impl Offender {
    fn is_known(&self) -> bool {
        self.repeats >= OFTEN && !self.has_entered
    }
}
