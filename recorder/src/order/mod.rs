//! Decides in which order the records of a space's threads become events. It sees stamps, spans and the stacks
//! that threads leave to each other, and no records.

mod parked;
mod races;
mod round;
#[cfg(test)]
mod tests;

pub use parked::Parked;
pub use races::{Fill, Races, Writes};
pub use round::{Round, Ties, Window};
