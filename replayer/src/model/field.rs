//! The allocator's own words between and inside blocks.

use hunt_heap::glibc::{self, Link, SizeField};
use hunt_traces::Address;

/// A word that glibc keeps for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Field {
    /// The size and flags of the chunk that follows.
    Size,
    /// The link from a freed block to the next of its list.
    Link,
    /// A freed block's link to the one before it, or the thread cache's mark against double frees.
    BackLink,
}

impl Field {
    /// Its name for a person.
    pub fn name(self) -> &'static str {
        match self {
            Field::Size => "size field",
            Field::Link => "free-list link",
            Field::BackLink => "back link",
        }
    }

    /// What the word at `place` means.
    pub fn describe(self, place: Address, value: u64) -> String {
        let size = SizeField(value);
        match self {
            Field::Size if !size.is_plausible() => "no valid size".to_owned(),
            Field::Size => {
                let flags = [
                    (!size.is_previous_in_use() && !size.is_mapped(), ", previous free"),
                    (size.is_mapped(), ", mapped"),
                    (size.is_in_thread_arena(), ", thread arena"),
                ];
                format!(
                    "size {}{}",
                    size.size(),
                    flags.iter().filter(|flag| flag.0).map(|flag| flag.1).collect::<String>()
                )
            }
            Field::Link => match Link::decode(place, value) {
                Link::End => "end of list".to_owned(),
                Link::To(next) => format!("next {next}"),
                Link::Broken => "no valid link".to_owned(),
            },
            Field::BackLink if value.is_multiple_of(glibc::ALIGNMENT) && (1 << 16..1 << 47).contains(&value) => {
                format!("back {value:#x}")
            }
            Field::BackLink => "cache key or old data".to_owned(),
        }
    }
}
