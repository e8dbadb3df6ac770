//! Notices where the program's shadow and the model disagree.

use std::sync::Arc;

use hunt_heap::Heap;
use hunt_traces::{Address, Gap, GapKind, Span, SpanSet};
use rustc_hash::FxHashMap;

use crate::log::layout::PAGE;
use crate::log::shadow::{GRANULE, Shadow, mark};
use crate::output::Ledger;

/// After this many lawful reads of one page were logged, its marks are put right.
const MOST_FALSE_ALARMS: u32 = 256;
const MOST_PAGES_COUNTED: usize = 1 << 14;

/// The program's shadow, as far as the consumer looks after it.
pub struct Alarms {
    shadow: Arc<Shadow>,
    tid: i32,
    /// Lawful reads that were logged, by page.
    counts: FxHashMap<Address, u32>,
}

impl Alarms {
    pub fn new(shadow: Arc<Shadow>, tid: i32) -> Alarms {
        Alarms { shadow, tid, counts: FxHashMap::default() }
    }

    /// The consumer is behind the program, so this can take the marks of a block that has been freed since.
    pub(super) fn note_false(&mut self, span: Span, heap: &Heap) {
        if self.counts.len() == MOST_PAGES_COUNTED {
            self.counts.clear();
        }
        let count = self.counts.entry(span.start.align_down(PAGE as u64)).or_default();
        *count += 1;
        if count.is_multiple_of(MOST_FALSE_ALARMS) {
            let lawful = match heap.at(span.start).filter(|it| it.1.is_live() && !it.1.hosts_pool()) {
                Some((_, entry)) => entry.extent(),
                None if heap.holds(span.start) => span.aligned(GRANULE),
                None => span.aligned(PAGE as u64),
            };
            self.shadow.clear(lawful, mark::BAD, self.tid);
        }
    }

    /// Blocks that share their marks hide each other's bad reads.
    pub(super) fn note_shared_marks(&self, heap: &Heap, name: &str, ledger: &mut Ledger) {
        let period = self.shadow.period();
        let (mut places, mut total) = (SpanSet::default(), 0);
        for part in heap.held(Span::ALL).iter() {
            let place = Span::at(Address(part.start.0 % period), part.len().min(period));
            places.insert(Span { end: place.end.min(Address(period)), ..place });
            places.insert(Span { start: Address(0), end: Address(place.end.0.saturating_sub(period)) });
            total += part.len();
        }
        // A reservation is mostly empty, so it takes as many live bytes too.
        let shared = total - places.iter().map(|part| part.len()).sum::<u64>();
        if shared > 0 && heap.live().map(|entry| entry.extent().len()).sum::<u64>() > period / 4 {
            let detail = format!(
                "the heap of {} outgrew the {} MiB in which hunt tells reads apart, so some bad ones may be missing",
                name,
                period >> 20
            );
            ledger.gap(Gap::new(GapKind::Reads, detail));
        }
    }
}
