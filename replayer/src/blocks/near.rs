//! Finds the live blocks around an address.

use hunt_traces::{Address, EventId, SpaceId, Span};

use crate::Recording;
use crate::history::progress::{Progress, Stopped};
use crate::model::index::Placement;

const FIRST_REACH: u64 = 1 << 12;
/// One widening at most doubles the chunks that are read and adds this many, unless it is as small as the first.
const MOST_ADDED: usize = 24;

impl Recording {
    /// The live blocks within some distance of an address: at least `count`, or all that there are. Oldest first.
    ///
    /// A heap can have millions of blocks and lie terabytes away, so the search widens by what it would have to read.
    pub fn live_near(
        &self,
        (space, at): (SpaceId, EventId),
        around: Address,
        count: usize,
        progress: Progress,
    ) -> Result<Vec<Placement>, Stopped> {
        let span_of = |reach| Span { start: Address(around.0.saturating_sub(reach)), end: Span::at(around, reach).end };
        let chunks_for = |reach, most| match self.full_index(progress)? {
            Some(_) => Ok(0),
            None => Ok(self.chunks_around(&[span_of(reach)], (at, at), progress)?.take(most).count()),
        };
        let (mut reach, mut too_far) = (FIRST_REACH, u64::MAX);
        loop {
            let blocks = self.live_in(space, at, span_of(reach), progress)?;
            if blocks.len() >= count || reach == u64::MAX {
                return Ok(blocks);
            }
            let (most, searched) = (2 * chunks_for(reach, usize::MAX)? + MOST_ADDED, reach);
            too_far = if too_far > searched { too_far } else { u64::MAX };
            reach = searched.saturating_mul(4).min(too_far);
            while reach - searched > FIRST_REACH && chunks_for(reach, most + 1)? > most {
                (too_far, reach) = (reach, searched + (reach - searched) / 2);
            }
        }
    }
}
