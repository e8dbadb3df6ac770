//! The calls of allocators' routines that a stack keeps open.

use hunt_heap::{Family, Slot};
use hunt_traces::{Address, BlockId, EventId, Pool, RoutineId, StackId};

use super::names::DetailId;
use crate::log::site::HOOK_LEN;
use crate::tables::hooks::Role;

/// What each call of an allocator's routine needs of its hook, small enough to travel with the call.
#[derive(Clone, Copy)]
pub struct Entrance {
    pub routine: RoutineId,
    pub role: Role,
    pub pool: Pool,
    pub family: Family,
    pub labels_only: bool,
    pub is_replacement: bool,
    /// Writes are the allocator's own while it runs.
    pub works: bool,
    /// Its result is a block of just the size that was asked for, or null.
    pub is_plain: bool,
    /// The same for a routine that resizes.
    pub is_plain_resize: bool,
    pub can_be_reset: bool,
    /// Its result must be taken from its stores.
    pub watches: bool,
    /// It is among the user's own code, and would be taken for the user's frame.
    pub is_linked_in: bool,
    pub record_len: u8,
}

impl Entrance {
    pub fn has_further_words(self) -> bool {
        usize::from(self.record_len) > HOOK_LEN
    }
}

/// A call of an allocator's routine that has not returned.
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub slot: u64,
    pub entry: DetailId,
    pub of: Entrance,
    /// The block that it frees or resizes, or where it stores its result.
    pub pointer: Address,
    pub size: u64,
    /// It is part of another call of the same allocator, which alone counts.
    pub hidden: bool,
    /// It was given a pointer that starts no live block.
    pub is_doubted: bool,
    /// Writes are the allocator's own while it runs.
    pub inside: bool,
    /// It or a call around it takes its result from its stores.
    pub watches: bool,
    pub stack: StackId,
    pub entered_at: EventId,
    pub resizing: Option<(Slot, BlockId)>,
    /// What it has stored through `pointer`.
    pub stored: Option<Address>,
    /// The arena that it was given, or where it stores a size: that of a row, or the usable one.
    pub further: Address,
    /// What it has stored there.
    pub told: Option<u64>,
}
