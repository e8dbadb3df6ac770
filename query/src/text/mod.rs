//! The report as text. The verdict comes first, and the common case fits one screen.

mod crash;
mod excerpt;
mod finding;
mod names;
mod page;
mod palette;
mod report;
mod summary;
mod verdict;
pub mod wording;
mod words;

pub use palette::Palette;
pub use report::write_text;
pub use verdict::write_verdict;
