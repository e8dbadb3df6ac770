//! A Debug Adapter Protocol server over the replayer.
//!
//! One thread reads requests and hears `cancel` and `pause` at once. Another answers them, in order.
//!
//! This crate is a part of hunt, and promises no interface.

#![doc(hidden)]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod protocol;
mod server;
mod session;

pub use protocol::job::Job;
pub use protocol::outbox::Console;
pub use server::{Launch, Launcher, serve};
