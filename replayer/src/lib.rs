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
mod leaks;
mod memory;
mod model;
mod navigate;
mod pointers;
mod recording;
mod scan;
mod stacks;
mod types;
mod variables;

pub use findings::finding::Finding;
pub use history::progress::{PATIENT, Progress, Stopped};
pub use hunt_traces::read::Error;
pub use hunt_traces::{Address, EventId, FindingKind, SpaceId, Span, StackId};
pub use navigate::cursor::{Cursor, Opening};
pub use recording::Recording;
pub use scan::event::Event;
pub use scan::search::{Direction, Search, Subject};
pub use stacks::frame::StackFrame;
pub use stacks::own_code::OwnCode;
pub use stacks::stack::Stack;

// The other crates of hunt need these, and nothing is promised of them.
#[doc(hidden)]
pub use {
    blocks::lookup::Life,
    explain::{Cause, Damage, Evidence, Hit, Lead, Link, Loaded, Reason, Sight, Target},
    findings::bugs::Bug,
    findings::suppress::{BadRule, Suppressions},
    history::chunks::Chunk,
    history::effort::Effort,
    history::newest::newest_trace,
    hunt_traces::read::{ChunkRange, Outline, Tables, Writes},
    hunt_traces::{
        Allocator, Blame, Block, BlockChange, BlockEvent, BlockId, Call, Contents, Crash, Data, Ending, FindingPart,
        Gap, GapKind, Incident, IncidentKind, Mapping, Module, ModuleId, Origin, PartId, Pool, Process, ProcessId,
        Registers, RoutineId, Run, Source, SourceId, Thread, ThreadId, Totals, Type, Write,
    },
    memory::verify::Comparison,
    memory::view::{Role, View},
    model::birth::Birth,
    model::field::Field,
    model::index::Placement,
    model::leak::{LastPointer, Leak, Loss},
    model::pointer::Pointer,
    model::story::{Rival, Step, StepKind, Story},
    navigate::chain::StepId,
    navigate::lines::{Stand, Stride},
    navigate::motion::{Arrival, DeadEnd, Motion, Remark, Sought},
    navigate::stops::{Halt, Stops},
    navigate::survey::{Referrers, WordHistory},
    navigate::travel::Traveller,
    scan::blocks::{BlockFilter, BlockReader, BlockScan},
    scan::event::Action,
    scan::function::{Function, bare_name},
    scan::incidents::IncidentScan,
    scan::join::BlockJoin,
    scan::locator::Locator,
    scan::output::Output,
    scan::reads::{Charge, Read, ReadJoin},
    scan::writes::{WriteFilter, WriteScan},
    stacks::frame::Code,
    stacks::frame::source_lines,
    types::layout::Layout,
    types::members::{Part, Selector},
    variables::{MemberValue, Object, Value, Variable},
};
