//! What the end-to-end tests share: building a program, running it with and without hunt, and reading the report.

// These two stay beside the crates whose own tests use them, since this crate depends on those crates.
#[path = "../../../traces/tests/forge/mod.rs"]
pub mod forge;
#[path = "../../../replayer/tests/sketch/mod.rs"]
#[allow(clippy::new_without_default, reason = "a sketch starts as a whole program, not as an empty value")]
pub mod sketch;

pub mod questions;

mod case;
mod editor;
mod process;
mod program;
mod terminal;
mod toolchain;

pub use case::{Case, FirstFinding, Tier};
pub use editor::{Editor, framed};
pub use process::{Run, TIME_LIMIT, run, run_within};
pub use program::{Program, Recording, hunt, hunt_in, json_report, traces_in};
pub use terminal::Terminal;
pub use toolchain::{Need, can_unshare, first_missing, lacks, skip};
