//! What a trace that reached its size limit has dropped, and the checkpoint that stands in for it.

use std::ops::RangeInclusive;

use super::stored::Stored;
use super::{ChunkRange, Trace};
use crate::{Checkpoint, EventId, checkpoint};

#[derive(Default)]
pub(super) struct Dropped {
    stretches: Vec<RangeInclusive<EventId>>,
    /// The pieces of the checkpoint.
    checkpoint: Vec<Stored>,
}

impl Dropped {
    /// `pieces` are those of all checkpoints, ordered by their events.
    pub fn find(horizon: EventId, pieces: &[Stored], ranges: &[ChunkRange]) -> Dropped {
        let (mut stretches, mut expected) = (Vec::new(), EventId(1));
        for (first, last) in ranges.iter().map(|it| (it.first, it.last)).chain([(horizon.next(), horizon)]) {
            let hole = expected..=first.previous().min(horizon);
            stretches.extend((!hole.is_empty()).then_some(hole));
            expected = last.next();
        }
        let Some(end) = stretches.last().map(|stretch| stretch.end().0) else { return Dropped::default() };
        let is_whole = |pieces: &&[Stored]| {
            pieces.iter().any(|it| it.header.ends_checkpoint() && it.header.count as usize + 1 == pieces.len())
        };
        let whole: Vec<_> = pieces.chunk_by(|a, b| a.header.first == b.header.first).filter(is_whole).collect();
        let best = whole.iter().find(|pieces| pieces[0].header.first >= end).or(whole.last());
        Dropped { stretches, checkpoint: best.map(|pieces| pieces.to_vec()).unwrap_or_default() }
    }
}

impl Trace {
    /// The events that were dropped to keep the file within its limit, in order.
    pub fn dropped(&self) -> &[RangeInclusive<EventId>] {
        &self.dropped.stretches
    }

    /// The event of [`Trace::checkpoint`], or 0.
    pub fn checkpoint_event(&self) -> EventId {
        EventId(self.dropped.checkpoint.first().map_or(0, |piece| piece.header.first))
    }

    /// The checkpoint nearest to the end of what was dropped, less any damaged piece. Empty if there is none.
    pub fn checkpoint(&self) -> Checkpoint {
        let pieces =
            self.dropped.checkpoint.iter().filter_map(|piece| piece.parse(&self.file, 0, checkpoint::decode).ok());
        Checkpoint { at: self.checkpoint_event(), blocks: pieces.flatten().collect() }
    }
}
