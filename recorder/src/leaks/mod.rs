//! Finds the blocks that nothing points to when a process exits, and the ones that piled up when it ran out of memory.
//!
//! Marking is conservative: any aligned word with an address inside a block keeps that block. The process's memory is
//! read once, in order of address, and only the pointers are kept, since following them through `/proc` would cost a
//! system call for each block. A word counts as its block's, as nobody's in the rest of the allocator's memory, and
//! as a root anywhere else.

mod graph;
mod growth;
mod pages;
mod parts;
mod search;
mod stacks;

pub use growth::Shortage;
pub use search::check;
pub use stacks::Stacks;
