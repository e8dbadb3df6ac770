//! Holds the memory that a trace gives against the real process's.

use hunt_traces::{Address, Snapshot};

use crate::Recording;
use crate::history::effort::Effort;
use crate::history::progress::PATIENT;

/// How the bytes of live blocks compare.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Comparison {
    /// The trace has the real value.
    pub matched: u64,
    /// The trace does not claim to know.
    pub unknown: u64,
    /// The trace has another value.
    pub wrong: u64,
    /// The first of those: its address, the trace's value and the real one.
    pub first_wrong: Option<(Address, u8, u8)>,
}

impl Comparison {
    /// Adds the bytes of one snapshot.
    pub fn add(&mut self, recording: &Recording, snapshot: &Snapshot) {
        let rebuilt = recording
            .memory_of(snapshot.space, snapshot.at, &snapshot.spans, &mut Effort::full(), PATIENT)
            .unwrap_or_default();
        let addresses = snapshot.spans.iter().flat_map(|span| span.start.0..span.end.0);
        for ((address, rebuilt), &real) in addresses.zip(rebuilt).zip(&snapshot.bytes) {
            match rebuilt {
                None => self.unknown += 1,
                Some(value) if value == real => self.matched += 1,
                Some(value) => {
                    self.wrong += 1;
                    self.first_wrong.get_or_insert((Address(address), value, real));
                }
            }
        }
    }
}
