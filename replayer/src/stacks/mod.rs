//! Call stacks: their frames, and which of those are the user's.

pub mod frame;
pub mod own_code;
pub mod ranking;
pub mod stack;
pub mod wrappers;
