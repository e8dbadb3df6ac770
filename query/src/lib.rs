//! The report on a recording: [`write_json`] for scripts, [`write_text`] for people, and the short [`write_verdict`].
//! [`sql`] answers questions of the user's own.

#![deny(unsafe_code)]
#![warn(missing_docs)]

mod errors;
mod escape;
mod json;
mod json_variables;
mod sarif;
mod signal;
pub mod sql;
mod text;

pub use escape::printable;
pub use json::write_json;
pub use sarif::write_sarif;
pub use text::{Palette, wording, write_suppressions, write_text, write_verdict};
