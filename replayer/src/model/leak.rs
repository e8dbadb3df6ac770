//! Leaks, and how they came about.

use hunt_traces::{Address, Block, EventId, ProcessId, SpaceId, StackId, ThreadId};

/// The blocks of one allocation stack that no pointer led to when their process exited.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Leak {
    /// Who lost them.
    pub process: ProcessId,
    /// Where they lay.
    pub space: SpaceId,
    /// Where they were allocated.
    pub stack: StackId,
    /// How many there are.
    pub blocks: u64,
    /// The sum of their requested sizes.
    pub bytes: u64,
    /// How many are lost directly: no other lost block holds them, or they stand for a cycle.
    pub direct_blocks: u64,
    /// The sum of those blocks' sizes.
    pub direct_bytes: u64,
    /// One of them, a directly lost one if there is any.
    pub sample: Block,
    /// The directly lost blocks to look for the last pointer to: its own, else those that its blocks hang from.
    pub(crate) heads: Vec<Block>,
}

impl Leak {
    /// Whether any of its blocks is lost directly.
    pub fn is_direct(&self) -> bool {
        self.direct_blocks > 0
    }
}

/// How a leak's blocks were lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// The trace has the event.
    Dropped(LastPointer),
    /// The last pointer was in a register, or in memory whose writes are not kept.
    Unseen,
    /// The history since the allocation is too long, or not all there.
    NotSearched,
}

/// The write or free that dropped the last pointer to a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LastPointer {
    /// When.
    pub event: EventId,
    /// Who.
    pub thread: ThreadId,
    /// Where.
    pub stack: StackId,
    /// The word that had the pointer.
    pub address: Address,
    /// The word's block was freed; else the word was overwritten.
    pub was_freed: bool,
    /// The directly lost block that it pointed into.
    pub block: Block,
}

impl Loss {
    /// The event, where it is known.
    pub fn last_pointer(&self) -> Option<&LastPointer> {
        if let Loss::Dropped(last) = self { Some(last) } else { None }
    }
}

/// Those that are reported, and how many are suppressed.
pub(crate) type Leaks = (Vec<Leak>, usize);
