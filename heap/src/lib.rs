//! The model of one address space's heap: which blocks there are, and whether a write or a free is legal.
//!
//! It does no I/O. *Heap* is what the kernel gave during an allocator call, and any block returned from elsewhere.
//!
//! This crate is a part of hunt, and promises no interface.

#![doc(hidden)]
#![deny(unsafe_code)]

pub mod glibc;
mod judge;
mod model;
mod paged;
mod plain;
mod prefetch;
mod shadow;

pub use judge::{Access, FreeVerdict, Judgement, Verdict};
pub use model::{Entry, Family, Heap, LARGEST_OWNED, Maker, Slot};
pub use prefetch::prefetch;
pub use shadow::{Claim, Pages, Probe, Spot};
