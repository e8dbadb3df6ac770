//! The report as text. The verdict comes first, and the common case fits one screen.

mod advice;
mod crash;
mod excerpt;
mod finding;
mod leaks;
mod page;
mod palette;
mod report;
mod story;
mod suppressions;
mod variables;
mod verdict;

pub use palette::Palette;
pub use report::{write_text, write_text_with_whole_stacks};
pub use suppressions::write_suppressions;
pub use verdict::{verdict_lines, write_verdict};
