//! Tables that lead from an access to its finding, and from a block to its findings, with no pass over them all.

use std::ops::RangeInclusive;

use hunt_traces::{BlockId, EventId, Span, StackId};
use rustc_hash::FxHashMap;

use super::boxes::Boxes;

/// The items are indices of findings.
pub(crate) struct Blames {
    /// The bad writes of each stack.
    pub parts: FxHashMap<StackId, Boxes<usize>>,
    /// The writes that looked legal to the recorder.
    pub followed: Boxes<usize>,
    /// What takes in all the findings against a block.
    pub reaches: FxHashMap<BlockId, (RangeInclusive<EventId>, Span)>,
}
