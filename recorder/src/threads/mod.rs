//! The first stage: where a thread is. It keeps a shadow of each stack, and what the sites in the records stand for.

mod caller;
mod flow;
mod recent_paths;
mod sites;
mod stack;
#[cfg(test)]
pub mod tests;
mod written;

pub use caller::Caller;
pub use flow::Landing;
pub use recent_paths::RecentPaths;
pub use sites::{DetailId, Entrance, Hot, Kind, NO_HEADER, SiteTable, shape_of};
pub use stack::{Ground, Host, Level, OpenCall, Parked, Stack, Use, name_from};
pub use written::Written;

/// A function may use this much below the stack pointer.
pub const RED_ZONE: u64 = 128;
