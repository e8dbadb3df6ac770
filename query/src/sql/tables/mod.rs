//! The tables of a trace.

mod blocks;
mod facts;
mod frames;
mod heap_size;
mod leaks;
mod reads;
mod writes;

use super::table::Table;

pub(super) const ALL: [&Table; 11] = [
    &writes::WRITES,
    &writes::WRITES_TO,
    &reads::READS,
    &blocks::BLOCKS,
    &facts::FINDINGS,
    &leaks::LEAKS,
    &frames::FRAMES,
    &facts::PROCESSES,
    &facts::THREADS,
    &facts::MODULES,
    &heap_size::HEAP_SIZE,
];
