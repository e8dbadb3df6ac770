//! Reads a hunt trace. Every view of a trace asks this crate, so that no two of them can disagree.
//!
//! ```no_run
//! use hunt_replayer::{OwnCode, Recording};
//!
//! let recording = Recording::open("app.4711.hunt".as_ref(), OwnCode::default())?;
//! for finding in recording.findings() {
//!     let stack = recording.stack(finding.stack);
//!     println!("{} at line {:?}", finding.kind.name(), stack.lead().and_then(|frame| frame.line));
//! }
//! # Ok::<(), hunt_replayer::Error>(())
//! ```
//!
//! A damaged trace gives less, never a panic. All text in a trace is untrusted: escape it before a terminal sees it.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod cache;
mod cause;
mod finding;
mod frame;
mod locate;
mod own_code;
mod recording;
mod stack;

pub use cause::{Cause, Evidence};
pub use finding::Finding;
pub use frame::StackFrame;
pub use hunt_traces::read::{Error, Tables};
pub use hunt_traces::{
    Address, Allocator, Blame, Block, BlockId, Call, Crash, Ending, EventId, FindingKind, FindingPart, Gap, Module,
    PartId, Process, ProcessId, Registers, RoutineId, Run, Source, Span, StackId, Thread, ThreadId, Totals,
};
pub use locate::newest_trace;
pub use own_code::OwnCode;
pub use recording::{NO_ALLOCATOR, Recording};
pub use stack::Stack;
