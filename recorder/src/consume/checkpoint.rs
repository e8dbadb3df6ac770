//! Lists the live blocks of every space, so that the history of their allocations can be dropped.

use hunt_traces::LiveBlock;

use super::state::LiveSpace;
use crate::output::Findings;

/// Every checkpoint repeats what ended spaces left, and a test suite can have thousands. So only this many blocks are
/// kept, and more only for a space that the report is about.
const MOST_LEFT: usize = 1 << 15;
const MOST_LEFT_BY_TROUBLED: usize = 1 << 18;

/// The blocks that were live when their spaces ended. Unlisted, they would count as freed in dropped history.
#[derive(Default)]
pub struct Leftovers(Vec<LiveBlock>);

impl Leftovers {
    /// Keeps all blocks of a space that has ended, or none.
    pub fn add(&mut self, ended: &LiveSpace, findings: &Findings) {
        let most =
            if findings.troubled.contains(&ended.space.model.fact.id) { MOST_LEFT_BY_TROUBLED } else { MOST_LEFT };
        if blocks_of(ended).nth(most.saturating_sub(self.0.len())).is_none() {
            self.0.extend(blocks_of(ended));
        }
    }
}

pub fn live_blocks(spaces: &[LiveSpace], leftovers: &Leftovers) -> impl Iterator<Item = LiveBlock> {
    leftovers.0.iter().copied().chain(spaces.iter().flat_map(blocks_of))
}

fn blocks_of(live: &LiveSpace) -> impl Iterator<Item = LiveBlock> {
    live.space.model.heap.live().map(|entry| LiveBlock {
        space: live.space.model.fact.id,
        id: entry.block.id,
        span: entry.block.span,
        allocated: entry.block.allocated,
        widened_by: entry.extent().len().saturating_sub(entry.block.span.len()).try_into().unwrap_or(u16::MAX),
    })
}
