//! Moves through a recording as a person does, for any view that steps.

pub mod cursor;
pub mod motion;
pub mod travel;
