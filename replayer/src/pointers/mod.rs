//! Which words of the heap pointed to which block, and for how long.

mod atlas;
mod census;
mod holders;
mod sieve;
pub mod stores;

pub(crate) use census::{Census, Held, Sought};
pub(crate) use sieve::Sieve;
