//! Writing a trace: events gather in a [`Batch`], an [`Encoder`] packs it into a [`Chunk`], and a [`TraceFile`]
//! stores chunks in any order. The three steps can run on different threads.

mod batch;
mod checkpoint;
mod columns;
mod encode;
mod extents;
mod file;
mod loops;
mod pack;
mod pieces;
mod ring;
mod rows;
mod summariser;
mod union;
#[cfg(target_arch = "x86_64")]
mod wide;

pub use batch::Batch;
pub use checkpoint::pack_checkpoint;
pub use encode::Encoder;
pub use file::TraceFile;
pub use pack::Chunk;
pub use rows::{Label, Row, RowWriter, Rows, Words};
