//! Writing a trace: events gather in a [`Batch`], an [`Encoder`] packs it into a [`Chunk`], and a [`TraceFile`]
//! stores chunks in any order. The three steps can run on different threads.

mod batch;
mod columns;
mod encode;
mod file;

pub use batch::Batch;
pub use encode::{Chunk, Encoder};
pub use file::TraceFile;
