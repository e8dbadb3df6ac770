//! Lists the live blocks of every space, so that the history of their allocations can be dropped.

use hunt_traces::LiveBlock;

use super::merge::Group;

pub fn live_blocks(groups: &[Group]) -> impl Iterator<Item = LiveBlock> {
    groups.iter().flat_map(|group| {
        group.space.heap.live().map(|entry| LiveBlock {
            space: group.space.fact.id,
            id: entry.block.id,
            span: entry.block.span,
            allocated: entry.block.allocated,
            widened_by: entry.extent().len().saturating_sub(entry.block.span.len()).try_into().unwrap_or(u16::MAX),
        })
    })
}
