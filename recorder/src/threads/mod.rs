//! The first stage: where a thread is. It keeps a shadow of the stack that the thread is on.
//!
//! It knows nothing of other threads, so that each could be followed on a thread of the recorder's. A stack that is
//! left or taken up passes as a value, and the numbers of frames and paths come from [`Names`].

mod call;
mod flow;
mod names;
mod recent_paths;
mod stack;
#[cfg(test)]
mod tests;
mod written;

pub use call::{Entrance, OpenCall};
pub use flow::Landing;
pub use names::{DetailId, Names, UNNAMED};
pub use recent_paths::RecentPaths;
pub use stack::{Ground, Host, Level, Stack, Use};
pub use written::Written;

/// A function may use this much below the stack pointer.
pub const RED_ZONE: u64 = 128;
