//! Reads a thread's log ahead of its turn, as far as nothing in it is unusual.
//!
//! Nearly all records are stamps, calls, returns, stores, and whole calls of `malloc` and its kin. They become a
//! [`Stretch`] of rows with their stacks. This changes nothing and knows of no other thread, so any core can do it.
//! Whether the writes and frees were lawful is seen when the stretch is committed.

mod calls;
mod commonest;
mod forecast;
mod levels;
mod read;
mod stretch;
#[cfg(test)]
mod tests;
mod workers;

pub use calls::is_plain_entrance;
pub use read::{Start, Tables};
pub use stretch::{Change, Deed, Locked, Mark, Next, Place, Stretch};
pub use workers::{Job, Workers};
