//! What the program and the recorder share: memory, the layout of a thread's context, and its log.
//!
//! Each thread owns a ring of segments. Translated code appends records and publishes its cursor after each. The
//! supervisor appends too, while the thread is stopped or waiting, so that everything a thread did has one order.

pub mod layout;
pub mod notice;
mod pieces;
pub mod record;
pub mod ring;
pub mod shadow;
pub mod shared;
pub mod site;
