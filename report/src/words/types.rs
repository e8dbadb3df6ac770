//! Blocks' types and their members, by name.

use hunt_replayer::{Birth, Part, Recording};

use super::escape::printable;
use super::grammar::{brief, grouped};

/// `struct session` or `struct point[10]`, if the block has a type.
pub fn of_block(recording: &Recording, block: impl Into<Birth>) -> Option<String> {
    let layout = recording.layout(block)?;
    let count = (layout.count != 1).then(|| format!("[{}]", grouped(layout.count)));
    Some(brief(&layout.of.name) + &count.unwrap_or_default())
}

/// `session->stats.errors` or `point[3].x`
pub fn member(part: &Part) -> String {
    let way = part.element.map_or("->".to_owned(), |index| format!("[{index}]."));
    // The block's type stands beside it in full.
    let owner = part.owner.split_once('<').filter(|it| !it.0.is_empty()).map_or(&*part.owner, |it| it.0);
    format!("{}{way}{}", brief(owner), printable(part.selectors()))
}

/// The member that has an offset of a block.
pub fn member_at(recording: &Recording, block: impl Into<Birth>, offset: i64, len: u64) -> Option<String> {
    recording.part_at(block, offset.try_into().ok()?, len).as_ref().map(member)
}
