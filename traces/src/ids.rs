//! A type for each kind of number that names something in a trace. All count from 1.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident($inner:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub $inner);

        impl $name {
            /// The id after this one.
            #[inline]
            #[must_use]
            pub fn next(self) -> Self {
                Self(self.0.saturating_add(1))
            }

            /// The id before this one, or 0.
            #[inline]
            #[must_use]
            pub fn previous(self) -> Self {
                Self(self.0.saturating_sub(1))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    )*};
}

ids! {
    /// A position in the trace's one order.
    EventId(u64);
    /// One allocation. A `realloc` gives a new id even where the address stays.
    BlockId(u64);
    /// A process. It keeps its id across `exec`.
    ProcessId(u32);
    /// A thread within one address space: `exec` starts a new one.
    ThreadId(u32);
    /// An address space. `exec` and `fork` make a new one, `vfork` shares its parent's.
    SpaceId(u32);
    /// An instruction that writes, with what is the same for all its writes.
    SiteId(u32);
    /// A code address in a running program.
    FrameId(u32);
    /// A code address in a file, which frames of many processes can share.
    PlaceId(u32);
    /// A chain of calls: a frame, and the chain that led to it.
    PathId(u32);
    /// An executable or a shared library.
    ModuleId(u32);
    /// A source file.
    SourceId(u32);
    /// A type of the recorded program's variables.
    TypeId(u32);
    /// An allocator's entry point, such as `malloc` or `delete[]`.
    RoutineId(u16);
    /// One instruction's share of a finding.
    PartId(u32);
}

impl PathId {
    /// The empty chain at the start of a thread.
    pub const ROOT: PathId = PathId(0);
    /// Stands for callers that are not known.
    pub const TRUNCATED: PathId = PathId(1);
    /// The first id that a trace defines.
    pub const FIRST: PathId = PathId(2);
}

/// A whole call stack. The innermost frame is kept apart so that a write needs no chain of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct StackId {
    pub frame: FrameId,
    pub callers: PathId,
}

impl StackId {
    /// The stack as one number, as SQL shows it.
    pub fn to_bits(self) -> u64 {
        u64::from(self.frame.0) << 32 | u64::from(self.callers.0)
    }

    /// The inverse of [`StackId::to_bits`].
    pub fn from_bits(bits: u64) -> StackId {
        StackId { frame: FrameId((bits >> 32) as u32), callers: PathId(bits as u32) }
    }
}
