//! The chunks of events, decoded on demand. One that is damaged reads as missing.

use std::sync::Arc;

use hunt_traces::read::{ChunkRange, Outline, Trace, Writes};
use hunt_traces::{EventId, Footprint, Incident, IncidentKind, Span, Topic};

use super::cache::Cache;

const MIB: usize = 1 << 20;
/// The footprints of this many chunks fit in their cache. Of a longer trace, a search keeps only its own window.
const FEW_CHUNKS: usize = 1024;
const WINDOW: u64 = 1 << 14;

/// Consecutive events, decoded. Going through these is the fastest way to read many.
pub struct Chunk {
    /// The allocations, frees and incidents.
    pub outline: Arc<Outline>,
    /// The writes, or those that were asked for.
    pub writes: Writes,
}

/// The two things that a chunk has a footprint of.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Touch {
    Bytes,
    Blocks,
}

pub(crate) struct History {
    pub trace: Trace,
    outlines: Cache<usize, Option<Arc<Outline>>>,
    whole: Cache<usize, Option<Arc<Chunk>>>,
    /// Only the writes to some bytes: a view asks for the same ones at each step.
    partial: Cache<(usize, Span), Option<Arc<Chunk>>>,
    footprints: Cache<(usize, Touch), Option<Footprint>>,
    windows: Cache<(usize, Span), Option<Footprint>>,
    summaries: Cache<(usize, Topic), Option<Vec<Footprint>>>,
}

fn outline_weight(outline: &Outline) -> usize {
    let printed = |it: &Incident| if let IncidentKind::Output { bytes, .. } = &it.kind { bytes.len() } else { 0 };
    size_of_val(&*outline.blocks)
        + outline.incidents.iter().map(printed).sum::<usize>()
        + size_of_val(&*outline.incidents)
        + size_of_val(&*outline.threads)
        + size_of_val(&*outline.ties)
}

impl History {
    pub fn new(trace: Trace) -> History {
        let weigh = |chunk: &Option<Arc<Chunk>>| {
            chunk.as_ref().map_or(0, |it| it.writes.weight() + outline_weight(&it.outline))
        };
        History {
            trace,
            outlines: Cache::new(32 * MIB, |outline| outline.as_deref().map_or(0, outline_weight)),
            whole: Cache::new(64 * MIB, weigh),
            partial: Cache::new(96 * MIB, weigh),
            footprints: Cache::new(96 * MIB, |footprint| footprint.as_ref().map_or(0, Footprint::weight)),
            windows: Cache::new(32 * MIB, |footprint| footprint.as_ref().map_or(0, Footprint::weight)),
            summaries: Cache::new(96 * MIB, |all| all.iter().flatten().map(Footprint::weight).sum()),
        }
    }

    pub fn ranges(&self) -> &[ChunkRange] {
        self.trace.chunks()
    }

    /// How many chunks start at or before `event`.
    pub fn count_through(&self, event: EventId) -> usize {
        self.ranges().partition_point(|range| range.first <= event)
    }

    pub fn number_of(&self, event: EventId) -> Option<usize> {
        self.count_through(event).checked_sub(1).filter(|number| event <= self.ranges()[*number].last)
    }

    pub fn outline(&self, number: usize) -> Option<Arc<Outline>> {
        Option::clone(&self.outlines.get(number, || self.trace.outline(number).ok().map(Arc::new)))
    }

    pub fn whole(&self, number: usize) -> Option<Arc<Chunk>> {
        let load = || {
            let outline = self.outline(number)?;
            Some(Arc::new(Chunk { writes: self.trace.writes(number, &outline).ok()?, outline }))
        };
        Option::clone(&self.whole.get(number, load))
    }

    /// As [`History::within`], for rebuilding memory: a thread whose fact was lost may have written to any space, so
    /// its chunk reads as missing.
    pub fn around(&self, number: usize, span: Span) -> Option<Arc<Chunk>> {
        let threads = &self.trace.tables().threads;
        let is_placed = |chunk: &Arc<Chunk>| {
            let Outline { range, threads: runs, .. } = &*chunk.outline;
            runs.iter().all(|(first, thread)| *first > range.last || threads.contains_key(thread))
        };
        self.within(number, span).filter(|chunk| self.trace.damage().is_empty() || is_placed(chunk))
    }

    /// The chunk with at least the writes that overlap `span`. Its outline may lack the events of blocks.
    pub fn within(&self, number: usize, span: Span) -> Option<Arc<Chunk>> {
        let span = span.aligned(1024);
        let load = || {
            let outline = self.outline(number)?;
            let writes = self.trace.writes_within(number, &outline, span).ok()?;
            // The copy is made to leave the blocks behind, so it pays only where they are most of the outline.
            if outline.blocks.len() <= outline.incidents.len() + outline.threads.len() {
                return Some(Arc::new(Chunk { outline, writes }));
            }
            let (threads, ties, incidents) = (outline.threads.clone(), outline.ties.clone(), outline.incidents.clone());
            let outline = Arc::new(Outline { range: outline.range, threads, ties, blocks: Vec::new(), incidents });
            Some(Arc::new(Chunk { outline, writes }))
        };
        let known = self.partial.peek((number, span)).or_else(|| self.whole.peek(number));
        Option::clone(&known.unwrap_or_else(|| self.partial.get((number, span), load)))
    }

    /// The number of the run that a chunk is summarised in.
    pub fn run_of(&self, number: usize) -> Option<usize> {
        let runs = self.trace.runs();
        Some(runs.partition_point(|run| run.end <= number))
            .filter(|at| runs.get(*at).is_some_and(|it| it.start <= number))
    }

    /// `None` if it is damaged.
    pub fn summary(&self, run: usize, topic: Topic) -> Arc<Option<Vec<Footprint>>> {
        self.summaries.get((run, topic), || self.trace.summary(run, topic).ok())
    }

    /// The window through which to look at footprints for writes to these spans, if one pays.
    pub fn window(&self, spans: impl Iterator<Item = Span>) -> Option<Span> {
        let hull = (self.ranges().len() > FEW_CHUNKS).then(|| spans.reduce(Span::hull))??;
        (hull.len() <= WINDOW).then(|| hull.aligned(WINDOW).hull(hull))
    }

    /// Whether the chunk's own footprint of bytes has any of the spans, which lie in `window`.
    pub fn may_write(&self, number: usize, window: Span, mut spans: impl Iterator<Item = Span>) -> bool {
        let footprint = self.windows.get((number, window), || self.trace.written_within(number, window).ok());
        Option::as_ref(&footprint).is_none_or(|it| spans.any(|span| it.overlaps(span)))
    }

    /// Whether the chunk's own footprint has any of the spans. A search asks a [`Sifter`](super::sifter::Sifter).
    pub fn may_touch(&self, number: usize, touch: Touch, mut spans: impl Iterator<Item = Span>) -> bool {
        let load =
            || if touch == Touch::Bytes { self.trace.written(number) } else { self.trace.touched_blocks(number) }.ok();
        Option::as_ref(&self.footprints.get((number, touch), load)).is_none_or(|it| spans.any(|span| it.overlaps(span)))
    }
}
