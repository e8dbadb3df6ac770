//! The types of blocks, and the members at their offsets.

pub mod layout;
pub mod members;
