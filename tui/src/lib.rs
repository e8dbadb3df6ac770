//! The terminal interface of `hunt replay`.
//!
//! [`run`] takes over the terminal. hunt's own tests and benchmarks drive the same `App` without one; it has the types
//! of ratatui and crossterm in its interface, and may change in any release.
//!
//! `input` turns keys into commands and applies them to the `model`, and `draw` only reads it. Both take their text
//! from `format`. Whatever needs the trace's events runs as one of the model's tasks, so that drawing never waits.
//!
//! This crate is a part of hunt, and promises no interface.

#![doc(hidden)]
#![deny(unsafe_code)]
#![warn(missing_docs)]

mod app;
mod draw;
mod format;
mod input;
mod model;
mod terminal;

pub use app::Options;
#[doc(hidden)]
pub use app::{App, NoEvents};
#[doc(hidden)]
pub use crossterm::event::{Event as Input, KeyCode};
pub use terminal::{has_terminal, run};
