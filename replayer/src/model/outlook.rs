//! What the summaries say of all blocks, and what one chunk says of its own.

use hunt_traces::{BlockEvent, BlockId, EventId, SpaceId, Span};

use super::index::Placement;

/// Gathered from all summaries.
pub(crate) struct Outlook {
    /// No block grew by more than this after the chunk that allocated it.
    pub widest: u16,
    /// For each chunk, the first and the latest event after which all its blocks that any space has lie in some spans.
    pub left: Vec<Vec<(EventId, Vec<Span>)>>,
}

/// The block events of one chunk.
#[derive(Default)]
pub(crate) struct Turnover {
    /// The blocks that it allocates, as far as it tells of them.
    pub own: Vec<Placement>,
    /// Those of them that `realloc` made, each with the block that it was made from.
    pub resizes: Vec<(BlockId, BlockId)>,
    /// Its events about other blocks or copies.
    pub others: Vec<(BlockEvent, SpaceId)>,
}

impl Turnover {
    pub fn weight(&self) -> usize {
        size_of_val(&*self.own) + size_of_val(&*self.resizes) + size_of_val(&*self.others)
    }
}
