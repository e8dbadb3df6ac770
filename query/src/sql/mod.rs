//! SQL over a recording. Nothing is imported: SQLite's virtual tables ask the replayer as a query runs.

mod error;
mod format;
mod functions;
mod plan;
mod sandbox;
mod script;
mod session;
mod source;
mod table;
mod tables;
mod tally;
mod vtab;

pub use error::{Error, Mistake};
pub use format::Format;
pub use script::{decode, is_complete};
pub use session::{Options, Session};
pub use source::Watch;
