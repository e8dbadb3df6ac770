//! An open trace, and the requests about it. Each file adds some to [`Session`].

mod breakpoints;
mod client;
mod console;
mod expression;
mod handles;
mod memory;
mod moment;
mod motion;
mod sources;
mod stacks;
mod state;
mod variables;

pub use breakpoints::Breakpoints;
pub use client::Client;
pub use state::{Motion, Session};
