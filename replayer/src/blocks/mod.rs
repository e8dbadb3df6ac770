//! Which block lay where, and when.

pub mod dropped;
pub mod index;
pub mod lookup;
