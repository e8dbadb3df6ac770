//! Finds events, and goes through many events or blocks. It passes by the chunks that cannot match.

pub mod blocks;
pub mod event;
pub mod function;
pub mod incidents;
pub mod join;
pub mod locator;
pub mod output;
pub mod reads;
pub mod search;
pub mod writes;
