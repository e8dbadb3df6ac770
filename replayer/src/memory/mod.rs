//! The bytes of the heap at any event, and what each belongs to.

pub mod bytes;
pub mod verify;
pub mod view;
