//! The events of a trace, decoded on demand, and what every long question about them needs.

pub mod cache;
pub mod chunks;
pub mod effort;
pub mod lineage;
pub mod newest;
pub mod progress;
pub mod sifter;
pub mod sweep;
