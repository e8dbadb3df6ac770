//! What tells the blocks of one type.

use hunt_traces::{Block, RoutineId, StackId};

use super::index::Placement;

/// What a block's type depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Birth {
    /// Where it was allocated.
    pub stack: StackId,
    /// By which routine.
    pub routine: RoutineId,
    /// How large.
    pub size: u64,
}

impl From<&Block> for Birth {
    fn from(block: &Block) -> Birth {
        Birth { stack: block.allocated.stack, routine: block.allocated.routine, size: block.span.len() }
    }
}

impl From<&Placement> for Birth {
    fn from(block: &Placement) -> Birth {
        Birth { stack: block.stack, routine: block.routine, size: block.span.len() }
    }
}
