//! Turns keys and typed text into commands, and applies them to the model.

pub mod control;
pub mod keys;
pub mod prompt;
