//! Keeps the model of each address space's memory, and judges writes, reads, frees and faults against it.

mod alarms;
mod blocks;
mod changes;
mod copies;
mod crash;
mod crash_code;
mod devices;
mod doubts;
mod faults;
mod frees;
mod glimpses;
mod mappings;
mod model;
mod modules;
mod opaque;
mod overrun;
mod plain;
mod reads;
mod repeats;
mod runs;
mod sizes;
#[cfg(test)]
mod tests;
mod texts;
mod trust;
mod writes;

pub use alarms::Alarms;
pub use crash::{Candidate, FATAL};
pub use mappings::Remap;
pub use model::{Check, Model};
pub use reads::{Read, Walks};
pub use runs::Recent;
pub use writes::Ruling;
