//! The sentences and names that all forms of the report share with hunt's other views. All of it is escaped.
//!
//! This is for hunt's own crates, and may change in any release.

pub(crate) mod code;
pub(crate) mod error_codes;
pub(crate) mod escape;
pub(crate) mod events;
pub(crate) mod explain;
pub(crate) mod grammar;
pub(crate) mod leaks;
pub(crate) mod names;
pub(crate) mod reads;
pub(crate) mod signal;
pub(crate) mod story;
pub(crate) mod summary;
pub(crate) mod titles;
pub(crate) mod types;
pub(crate) mod values;

pub use code::{Instruction, disassemble};
pub use escape::{SafeJson, push_printable, shell_word};
pub use events::{Detail, block, event, short_place};
pub use explain::{evidence, failure, hit, lead};
pub use grammar::{counted, grouped};
pub use leaks::{last_pointer, title as leak_title, total as leak_total};
pub use names::{function, module, place, place_and_function, program, routine};
pub use reads::sight;
pub use signal::name as signal;
pub use story::{cut_short, headline, lead_kind, rival, step, step_kind};
pub use summary::{ending, finding_line, outcome};
pub use titles::{crash as crash_title, extent as finding_extent, finding as finding_title};
pub use types::{member, member_at, of_block as type_of};
pub use values::{sort_by_relevance, value, variable, within as value_within};
