//! Goes through many events or blocks, and passes by the chunks that cannot match.

pub mod blocks;
pub mod join;
pub mod search;
pub mod writes;
