//! Decides in which order the records of a space's threads become events. It sees stamps and spans, and no records.

mod races;
mod round;
#[cfg(test)]
mod tests;

pub use races::{Races, Writes};
pub use round::{Round, Ties, Window};
