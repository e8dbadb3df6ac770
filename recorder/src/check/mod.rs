//! Keeps the model of each address space's memory, and judges writes, frees and faults against it.

mod blocks;
mod changes;
mod copies;
mod crash;
mod devices;
mod doubts;
mod frees;
mod mappings;
mod model;
mod modules;
mod opaque;
mod overrun;
mod runs;
mod sizes;
#[cfg(test)]
mod tests;
mod trust;
mod writes;

pub use crash::{Candidate, FATAL};
pub use mappings::Remap;
pub use model::{Check, Model};
pub use runs::Recent;
pub use writes::Ruling;
