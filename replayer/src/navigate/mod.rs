//! Moves through a recording as a person does, for any view that steps.

pub mod chain;
pub mod cursor;
pub mod lines;
pub mod motion;
pub mod stops;
pub mod survey;
pub mod travel;
