//! A word of the heap that points into a block.

use hunt_traces::{Address, EventId, StackId, ThreadId};

use super::index::Placement;

/// A pointer, with the write that stored it. `realloc` may have moved the word since.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pointer {
    /// When it was stored.
    pub event: EventId,
    /// By whom.
    pub thread: ThreadId,
    /// Where.
    pub stack: StackId,
    /// The word.
    pub address: Address,
    /// What it holds.
    pub value: u64,
    /// The block that has the word. Only `--all-writes` shows words that are in none.
    pub holder: Option<Placement>,
}
