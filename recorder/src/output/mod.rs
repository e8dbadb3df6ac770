//! The last stage: gathers events, facts and findings, and gets them into the file. Packing, and looking up symbols
//! and sources, have threads of their own.

mod describe;
mod destination;
mod files;
mod findings;
mod habits;
mod ledger;
mod limit;
mod news;
mod packers;
mod paths;
mod rescue;
mod sink;
mod snapshots;
mod store;
#[cfg(test)]
mod tests;

pub use describe::Need;
pub use destination::Destination;
pub use findings::{Findings, Offence, Repeat, Standing};
pub use ledger::{Ledger, MARGIN};
pub use limit::MaxSize;
pub use news::follow_news;
pub use paths::PathSet;
pub use rescue::Rescue;
pub use sink::Sink;
pub use snapshots::Snapshots;
