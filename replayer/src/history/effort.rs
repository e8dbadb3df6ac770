//! Bounds the chunks that a question reads in vain.
//!
//! A footprint cannot tell a byte that was never written from a busy neighbour, so the search for such a byte decodes
//! every chunk. A question that can do without the byte gives up instead.

/// Decoding a chunk's writes costs about as much as this many outlines.
const WRITES: usize = 4;
/// In outlines: a tenth of a second or two, and enough for all the writes of a trace without summaries of its own.
const BRIEF: usize = 64 * WRITES;

/// What is left of a question's allowance.
#[derive(Debug)]
pub struct Effort(usize);

impl Effort {
    /// It never runs out.
    pub fn full() -> Effort {
        Effort(usize::MAX)
    }

    /// For a first look, which a full search will follow.
    pub fn glance() -> Effort {
        Effort(BRIEF / 4)
    }

    /// For an answer that must come soon.
    pub fn brief() -> Effort {
        Effort(BRIEF)
    }

    /// Whether a search may have been given up, so that more can be known than its answer says.
    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }

    pub(crate) fn waste_outline(&mut self) {
        self.0 = self.0.saturating_sub(1);
    }

    pub(crate) fn waste_writes(&mut self) {
        self.0 = self.0.saturating_sub(WRITES);
    }
}
