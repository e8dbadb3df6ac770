//! The report as text. The verdict comes first, and the common case fits one screen.

mod advice;
mod crash;
mod excerpt;
mod explain;
mod finding;
mod names;
mod page;
mod palette;
mod report;
mod summary;
mod suppressions;
mod titles;
mod variables;
mod verdict;
pub mod wording;
mod words;

pub(crate) use explain::evidence_without_values;
pub use palette::Palette;
pub use report::write_text;
pub use suppressions::write_suppressions;
pub use verdict::write_verdict;
