//! What a run of chunks does, in brief, so that a question about a long trace can pass whole runs by.
//!
//! A summary says nothing that its chunks do not, so a reader can do without any of them.

use crate::varint::{put_varint, take_varint};
use crate::{Address, EventId, Footprint, Span};

/// A summary covers at most this many chunks.
pub(crate) const MOST_SUMMARISED: usize = 64;
/// What is left of a chunk's blocks is given as at most this many spans.
pub(crate) const MOST_LEFT: usize = 256;

/// The sections of a summary, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// Footprints that together cover the chunks' footprints of bytes,
    Written,
    /// and of blocks.
    Blocks,
    /// One footprint of the ids of the blocks that a chunk frees or widens and an earlier chunk allocated.
    Changed,
    /// The same, with a footprint for each chunk.
    ChangedByChunk,
}

/// The section that follows those of the topics.
pub(crate) const REMAINS: usize = Topic::ChangedByChunk as usize + 1;

/// What is known of blocks at the end of a run.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Remains {
    /// No block grew by more than this in the run, but in the chunk that allocated it.
    pub widest: u16,
    /// Chunks of this run or an earlier one, by their first event, with spans that cover their blocks that nobody has freed.
    pub left: Vec<(EventId, Vec<Span>)>,
}

impl Remains {
    pub(crate) fn put(&self, out: &mut Vec<u8>) {
        put_varint(out, self.widest.into());
        for (first, spans) in &self.left {
            put_varint(out, first.0);
            put_varint(out, spans.len() as u64);
            let mut previous = 0;
            for span in spans {
                put_varint(out, span.start.0.wrapping_sub(std::mem::replace(&mut previous, span.start.0)));
                put_varint(out, span.len());
            }
        }
    }

    pub(crate) fn parse(mut input: &[u8]) -> Option<Remains> {
        let input = &mut input;
        let mut remains = Remains { widest: take_varint(input)?.try_into().ok()?, left: Vec::new() };
        while !input.is_empty() {
            let (first, mut start) = (EventId(take_varint(input)?), 0u64);
            let count = take_varint(input).filter(|count| *count <= MOST_LEFT as u64)?;
            let take = |_| {
                start = start.wrapping_add(take_varint(input)?);
                Some(Span::at(Address(start), take_varint(input)?))
            };
            remains.left.push((first, (0..count).map(take).collect::<Option<_>>()?));
        }
        Some(remains)
    }
}

/// The footprints of a topic's section, which follow each other.
pub(crate) fn parse_footprints(mut input: &[u8]) -> Option<Vec<Footprint>> {
    let mut footprints = Vec::new();
    while !input.is_empty() && footprints.len() < MOST_SUMMARISED {
        footprints.push(Footprint::take(&mut input)?);
    }
    input.is_empty().then_some(footprints)
}
