//! The tables of a trace.

mod blocks;
mod crashes;
mod facts;
mod frames;
mod heap_size;
mod leaks;
pub(super) mod list;
mod output;
mod pointers;
mod reads;
mod writes;

use super::table::Table;

pub(super) const ALL: [&Table; 15] = [
    &writes::WRITES,
    &writes::WRITES_TO,
    &reads::READS,
    &output::OUTPUT,
    &blocks::BLOCKS,
    &facts::FINDINGS,
    &crashes::CRASHES,
    &crashes::CHAIN,
    &pointers::POINTERS_TO,
    &leaks::LEAKS,
    &frames::FRAMES,
    &facts::PROCESSES,
    &facts::THREADS,
    &facts::MODULES,
    &heap_size::HEAP_SIZE,
];
