//! Entries and returns of allocators' routines in; what they mean for the blocks out. It changes no block itself.

mod arenas;
pub mod calls;
mod change;
pub mod cuda;
pub mod glibc;
mod housekeeping;
mod operators;
mod protocol;
#[cfg(test)]
pub mod tests;

pub use change::{Change, Intent, Outcome, Release, Request};
pub use housekeeping::is_housekeeping;
pub use protocol::{Allocators, Entering};
