//! Which block lay where, and when.

mod coverage;
pub mod dropped;
pub mod index;
pub mod lookup;
