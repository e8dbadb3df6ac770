//! Takes bytes near a space's end from what the recorder saw there, where nothing has changed them since.

use hunt_traces::{EventId, IncidentKind, SpaceId, Span, SpanSet};

use crate::Recording;
use crate::scan::event::Seen;

/// Each chunk between the question and the glimpse is decoded.
const MOST_CHUNKS: usize = 4;

impl Recording {
    /// The parts of `span` that a glimpse tells as they were just after `at`, in order, each with its bytes.
    pub(super) fn glimpsed(&self, space: SpaceId, at: EventId, span: Span) -> Option<Vec<(Span, &[u8])>> {
        let tables = self.tables();
        let glimpse = tables.glimpses.range(..(space, span.end)).next_back()?.1;
        // Nothing changes in a space that has ended.
        let at = at.min(glimpse.at);
        let known = Span::at(glimpse.start, glimpse.bytes.len() as u64).intersect(span);
        let chunks = self.history.number_of(at)?..self.history.number_of(glimpse.at)? + 1;
        let ranges = self.chunks().get(chunks.clone()).filter(|ranges| ranges.len() <= MOST_CHUNKS)?;
        let is_whole = ranges.windows(2).all(|pair| pair[0].last.next() == pair[1].first) && !tables.lacks_opaque;
        if glimpse.space != space || known.is_empty() || !is_whole {
            return None;
        }
        let mut same = SpanSet::from(known);
        tables.opaque.values().filter(|it| it.space == space).for_each(|opaque| same.remove(opaque.span));
        for number in chunks {
            let chunk = self.history.around(number, known)?;
            for seen in chunk.changes(glimpse.at, known).take_while(|seen| seen.header().0 > at) {
                match seen {
                    Seen::Write(write) => same.remove(write.span),
                    Seen::Incident(hunt_traces::Incident { kind: IncidentKind::Memory { span, .. }, .. }) => {
                        same.remove(*span)
                    }
                    _ => {}
                }
            }
        }
        let bytes_of = |part: Span| &glimpse.bytes[(part.start.0 - glimpse.start.0) as usize..][..part.len() as usize];
        Some(same.iter().map(|part| (part, bytes_of(part))).collect())
    }
}
