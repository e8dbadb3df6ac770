//! Messages in and out. Nothing here knows of traces.

pub mod inbox;
pub mod job;
pub mod outbox;
pub mod request;
pub mod wire;
