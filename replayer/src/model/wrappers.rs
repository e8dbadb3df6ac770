//! What is known of the functions that allocate.

use hunt_traces::{ModuleId, SourceId};
use rustc_hash::{FxHashMap, FxHashSet};

/// A call, the same in each inlined copy.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Spot {
    Line(SourceId, u32),
    Code(Option<ModuleId>, Option<u64>),
}

/// What the function of one allocating call was seen to do.
#[derive(Default)]
pub(crate) struct Conduct {
    pub callers: FxHashSet<Spot>,
    pub sizes: FxHashSet<u64>,
    pub samples: u32,
    /// The samples in which it filled the block, kept it or allocated more.
    pub worked: u32,
}

/// By the call that leads to the allocator.
#[derive(Default)]
pub(crate) struct Wrappers(pub FxHashMap<Spot, Conduct>);
