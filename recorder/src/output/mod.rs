//! Gets a recording into its file, on threads of its own: packing events, and looking up symbols and sources.

mod describe;
mod destination;
mod files;
mod limit;
mod packers;
mod rescue;
mod sink;
mod snapshots;
mod store;

pub use describe::{Need, Wanted};
pub use destination::Destination;
pub use limit::MaxSize;
pub use rescue::Rescue;
pub use sink::Sink;
pub use snapshots::Snapshots;
