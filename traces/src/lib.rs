//! What an event is, and the file that holds a recording. `docs/trace-format.md` describes the bytes.
//!
//! [`write`] and [`read`] mirror each other; what they must agree on lives in `format`, `varint`, `predict`,
//! `footprint` and `checkpoint`.

#![deny(unsafe_code)]

mod address;
mod checkpoint;
mod event;
mod fact;
mod footprint;
mod format;
mod gap;
mod ids;
mod predict;
pub mod read;
mod scope;
mod snapshot;
mod varint;
pub mod write;

pub use address::{Address, Span, SpanSet};
pub use checkpoint::{Checkpoint, LiveBlock};
pub use event::*;
pub use fact::*;
pub use footprint::Footprint;
pub use format::{MAX_CHUNK_EVENTS, MAX_FORK_DEPTH, MAX_STACK_DEPTH, VERSION, has_magic};
pub use gap::{Gap, GapKind};
pub use ids::*;
pub use scope::*;
pub use snapshot::Snapshot;
