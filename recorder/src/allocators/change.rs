//! What the entry or the return of an allocator's routine comes to.

use hunt_heap::{Family, Maker, Slot};
use hunt_traces::{Address, Allocator, BlockId, Pool, RoutineId, Span, StackId};

use crate::threads::DetailId;

/// A call as the user made it.
#[derive(Clone, Copy)]
pub struct Request {
    pub entry: DetailId,
    pub routine: RoutineId,
    pub stack: StackId,
    pub pool: Pool,
    pub family: Family,
    pub maker: Maker,
    /// For an object that a reset may free: its arena, or 0.
    pub arena: Option<Address>,
}

/// A call that frees or resizes a block, at its entry.
#[derive(Clone, Copy)]
pub struct Release {
    pub request: Request,
    /// The size that a sized free was given.
    pub told: Option<u64>,
}

/// A call that allocates or resizes, at its return.
#[derive(Clone, Copy)]
pub struct Outcome {
    pub request: Request,
    pub allocator: Allocator,
    pub address: Option<Address>,
    pub size: u64,
    pub error: Option<i32>,
    /// The usable size, if the routine has told it.
    pub usable: Option<u64>,
}

/// What a return means for the blocks.
pub enum Change {
    Nothing,
    Outcome(Outcome),
    /// A replaced `new` has given out a block without another allocator. With `true`, for the first time.
    AllocatedAlone(Span, Request, bool),
    /// A replaced `new` has given out a part of a block.
    CutFromBlock,
    /// The program has been told the usable size of the call's block, or of any block of the call's size.
    Measured(u64, Request),
    Estimated(u64, Request),
    ArenaOpened,
    /// A routine without a row has returned this.
    Unlisted(Address),
}

/// What an entry means for the blocks, other than a [`Release`].
pub enum Intent {
    Nothing,
    /// Those of these objects that are still live are freed.
    Reset(Vec<(Slot, BlockId)>, Request),
    DeviceCopy(Span),
    ShareWithDevice(Span),
    TakeBackFromDevice(Address),
}
