//! The report on a recording: [`write_text`] and the short [`write_verdict`] for people, [`write_json`] and
//! [`write_sarif`] for programs.
//!
//! This crate is a part of hunt, and promises no interface.

#![doc(hidden)]
#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod json;
mod sarif;
mod text;
#[doc(hidden)]
pub mod words;

pub use json::write_json;
pub use sarif::write_sarif;
pub use text::{Palette, verdict_lines, write_suppressions, write_text, write_text_with_whole_stacks, write_verdict};
pub use words::escape::printable;
