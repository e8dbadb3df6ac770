//! Which block lay where, and when.

mod coverage;
pub mod follow;
pub mod lookup;
mod near;
