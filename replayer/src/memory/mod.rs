//! The bytes of the heap at any event, and what each belongs to.

pub mod bytes;
mod glimpses;
pub mod verify;
pub mod view;
