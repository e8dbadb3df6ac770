//! What an event is, and the file that holds a recording. `docs/trace-format.md` describes the bytes.
//!
//! `write` and `read` mirror each other; what they must agree on lives in `format`, `varint`, `predict`,
//! `footprint`, `checkpoint` and `summary`.

#![deny(unsafe_code)]

mod address;
mod amend;
mod checkpoint;
mod event;
mod fact;
mod footprint;
mod format;
mod gap;
mod ids;
mod leak;
mod owner;
mod predict;
#[doc(hidden)]
pub mod read;
mod scope;
mod snapshot;
mod strides;
mod summary;
mod typing;
mod varint;
#[doc(hidden)]
pub mod write;

pub use address::{Address, Span};
pub use fact::FindingKind;
pub use ids::{EventId, SpaceId, StackId};

// The other crates of hunt need these, and nothing is promised of them.
#[doc(hidden)]
pub use {
    address::SpanSet,
    amend::amend,
    checkpoint::{Checkpoint, LiveBlock},
    event::*,
    fact::*,
    footprint::Footprint,
    format::{MAX_CHUNK_EVENTS, MAX_FORK_DEPTH, MAX_STACK_DEPTH, VERSION, has_magic},
    gap::{Gap, GapKind},
    ids::*,
    leak::*,
    owner::Owner,
    scope::*,
    snapshot::Snapshot,
    summary::{Remains, Topic},
    typing::*,
};
