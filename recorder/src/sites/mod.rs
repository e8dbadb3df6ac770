//! What the sites in the records stand for. It is a fact about code, the same for every thread of a space.

mod caller;
#[cfg(test)]
pub mod dummy;
mod table;

pub use caller::Caller;
pub use table::{Hot, Kind, SiteTable, shape_of};
