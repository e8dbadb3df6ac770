//! The facts about blocks that were lost, or that piled up. As in `fact`, the order of the fields is the file format.

use serde::{Deserialize, Serialize};

use crate::{Block, EventId, ProcessId, SpaceId, Span, StackId};

/// The search of an address space for lost blocks, made as its process exited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeakCheck {
    pub space: SpaceId,
    pub process: ProcessId,
    /// The last event before it.
    pub at: EventId,
    pub parts: Vec<LeakPart>,
    /// Where writes to stacks are kept too: the heap's pages and the globals, so that they can be told apart.
    pub lasting: Vec<Span>,
}

/// The lost blocks of one allocation stack that were lost in the same way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LeakPart {
    pub stack: StackId,
    /// `None` for blocks that are lost directly.
    pub through: Option<Through>,
    pub blocks: u64,
    pub bytes: u64,
    /// The newest few, newest first.
    pub samples: Vec<Block>,
}

/// What indirectly lost blocks hang from, by allocation stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Through {
    /// The directly lost block at the top.
    pub root: StackId,
    /// The block that points to them.
    pub holder: StackId,
}

/// The allocation stack that held most of the heap when a process ran out of memory, and then failed.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Growth {
    pub process: ProcessId,
    /// The last allocation that failed; `None` where the kernel killed the process.
    pub failure: Option<EventId>,
    pub newest: Block,
    pub blocks: u64,
    pub bytes: u64,
    /// The bytes of all live blocks of the pool.
    pub heap_bytes: u64,
}
