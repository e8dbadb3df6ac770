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
//! A [`Cursor`] walks through the events and shows the memory at each:
//!
//! ```no_run
//! use hunt_replayer::{Direction, OwnCode, PATIENT, Recording, Search, Span, Subject};
//!
//! let recording = Recording::open("app.4711.hunt".as_ref(), OwnCode::default())?;
//! let opening = recording.opening();
//! if let (Some(mut cursor), Some(damaged)) = (recording.cursor(opening.event), opening.focus) {
//!     let word = Span::at(damaged, 8);
//!     while cursor.seek(&Search::of(Subject::Bytes(cursor.space(), word)), Direction::Backward, PATIENT)? {
//!         println!("event {}: {:02x?}", cursor.event().id, cursor.memory(word));
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Recording`] can be shared between threads. A damaged trace gives less, never a panic. All text in a trace is
//! untrusted: escape it before a terminal sees it.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod blocks;
mod explain;
mod findings;
mod history;
mod memory;
mod navigate;
mod recording;
mod scan;
mod stacks;
mod variables;

pub use blocks::index::Placement;
pub use blocks::lookup::Life;
pub use explain::{Cause, Damage, Evidence, Hit, Lead, Reason, Target, Tie};
pub use findings::finding::Finding;
pub use findings::suppress::{BadRule, Suppressions};
pub use history::chunks::Chunk;
pub use history::event::{Action, Event};
pub use history::newest::newest_trace;
pub use history::progress::{PATIENT, Progress, Stopped};
pub use hunt_traces::read::{ChunkRange, Error, Outline, Tables, Writes};
pub use hunt_traces::{
    Address, Allocator, Blame, Block, BlockChange, BlockEvent, BlockId, Call, Contents, Crash, Data, Ending, EventId,
    FindingKind, FindingPart, Gap, Incident, IncidentKind, Mapping, Module, ModuleId, Origin, PartId, Pool, Process,
    ProcessId, Registers, RoutineId, Run, Source, SourceId, SpaceId, Span, StackId, Thread, ThreadId, Totals, Write,
};
pub use memory::field::Field;
pub use memory::verify::Comparison;
pub use memory::view::{Role, View};
pub use navigate::cursor::{Cursor, Opening};
#[doc(hidden)]
pub use navigate::motion::{Arrival, DeadEnd, Motion, Remark, Sought};
#[doc(hidden)]
pub use navigate::travel::Traveller;
pub use recording::{NO_ALLOCATOR, Recording};
pub use scan::blocks::{BlockFilter, BlockReader, BlockScan};
pub use scan::join::BlockJoin;
pub use scan::search::{Direction, Search, Subject};
pub use scan::writes::{WriteFilter, WriteScan};
#[doc(hidden)]
pub use stacks::frame::source_lines;
pub use stacks::frame::{Code, StackFrame};
pub use stacks::locator::Locator;
pub use stacks::own_code::OwnCode;
pub use stacks::stack::Stack;
pub use variables::{Value, Variable};
