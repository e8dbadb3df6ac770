//! Keeps the real bytes of the places at which a person will first look.
//!
//! A footprint cannot tell an idle byte from a busy neighbour, so finding such a byte can take the whole history.

use hunt_traces::{Address, Fact, Glimpse, Span, SpanSet};

use super::model::Check;
use crate::memory::Memory;

/// A shorter history is searched in a moment.
const FEWEST_EVENTS: u64 = 1 << 23;
/// More than a tall screen shows to either side.
const REACH: u64 = 2048;

impl Check<'_> {
    /// The space is ending, perhaps by a crash with these registers.
    pub fn keep_glimpses(&mut self, registers: Option<[u64; 16]>, memory: &Memory) {
        let (space, at) = (self.model.fact.id, self.ledger.last_event());
        if at.0.saturating_sub(self.model.fact.started_at.0) < FEWEST_EVENTS || self.model.unseen_threads > 0 {
            return;
        }
        let (latest, mut spans) = (self.ledger.habits.latest(&self.ledger.batch), SpanSet::default());
        let places =
            registers.into_iter().flatten().map(Address).chain(latest).chain(self.ledger.findings.first_places());
        for place in places.filter(|place| self.model.heap.holds(*place)) {
            self.model.heap.held(Span::at(place - REACH, 2 * REACH)).iter().for_each(|span| spans.insert(span));
        }
        for span in spans.iter() {
            let bytes = memory.bytes(span.start, span.len() as usize);
            self.ledger.note(Fact::Glimpse(Glimpse { space, at, start: span.start, bytes }));
        }
    }
}
