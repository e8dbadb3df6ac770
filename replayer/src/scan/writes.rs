//! Goes through the writes one at a time, and decodes no chunk before its turn.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use hunt_traces::{EventId, Span, ThreadId, Write};

use crate::history::chunks::{Chunk, Touch};
use crate::history::progress::{Progress, Stopped, report};
use crate::history::sifter::Sifter;
use crate::{Direction, Recording};

/// A wider span takes in so many writes that the whole chunk, which other questions share, is the better one to keep.
const NARROW: u64 = 1 << 20;

/// Which writes are wanted.
#[derive(Clone, Debug)]
pub struct WriteFilter {
    /// Those among these events,
    pub events: RangeInclusive<EventId>,
    /// that overlap these bytes,
    pub span: Span,
    /// by these threads, in ascending order, or by any.
    pub threads: Option<Vec<ThreadId>>,
}

impl WriteFilter {
    fn wants(&self, thread: ThreadId) -> bool {
        self.threads.as_ref().is_none_or(|threads| threads.binary_search(&thread).is_ok())
    }
}

/// A position among the writes that pass a filter. It starts before the first.
pub struct WriteScan<'a> {
    recording: &'a Recording,
    filter: WriteFilter,
    direction: Direction,
    chunks: Range<usize>,
    chunk_count: usize,
    sifter: Sifter,
    chunk: Option<Arc<Chunk>>,
    rows: Range<usize>,
    row: usize,
}

impl Direction {
    pub(crate) fn take(self, range: &mut Range<usize>) -> Option<usize> {
        if self == Direction::Forward { range.next() } else { range.next_back() }
    }
}

impl Recording {
    /// The writes that pass `filter`, in the order of their events or against it.
    pub fn scan_writes(&self, filter: WriteFilter, direction: Direction) -> WriteScan<'_> {
        let is_hopeless = filter.span.is_empty() || filter.threads.as_ref().is_some_and(Vec::is_empty);
        let chunks = if is_hopeless { 0..0 } else { self.chunks_of(&filter.events) };
        let chunk_count = chunks.len();
        WriteScan {
            recording: self,
            filter,
            direction,
            chunks,
            chunk_count,
            sifter: Sifter::default(),
            chunk: None,
            rows: 0..0,
            row: 0,
        }
    }

    /// The numbers of the chunks that hold any of the events.
    pub(crate) fn chunks_of(&self, events: &RangeInclusive<EventId>) -> Range<usize> {
        let start = self.chunks().partition_point(|range| range.last < *events.start());
        start..if events.is_empty() { start } else { self.history.count_through(*events.end()) }
    }
}

impl WriteScan<'_> {
    /// Moves to the next write, and says whether there was one.
    #[inline]
    pub fn advance(&mut self, progress: Progress) -> Result<bool, Stopped> {
        loop {
            while let (Some(chunk), Some(row)) = (&self.chunk, self.direction.take(&mut self.rows)) {
                let write = chunk.writes.get(row);
                if write.span.overlaps(self.filter.span) && self.filter.wants(write.thread) {
                    self.row = row;
                    return Ok(true);
                }
            }
            self.chunk = None;
            let Some(number) = self.direction.take(&mut self.chunks) else { return Ok(false) };
            report(progress, self.chunk_count - self.chunks.len() - 1, self.chunk_count)?;
            self.chunk = self.load(number);
            if let Some(Chunk { writes, .. }) = self.chunk.as_deref() {
                let events = &self.filter.events;
                self.rows = writes.count_before(*events.start())..writes.count_before(events.end().next());
            }
        }
    }

    /// The write that the scan stands on.
    #[inline]
    pub fn current(&self) -> Option<Write<'_>> {
        self.chunk.as_ref().map(|chunk| chunk.writes.get(self.row))
    }

    fn load(&mut self, number: usize) -> Option<Arc<Chunk>> {
        let (history, filter) = (&self.recording.history, &self.filter);
        if filter.span != Span::ALL
            && !self.sifter.may_touch(history, (number, Touch::Bytes), || [filter.span].into_iter())
        {
            return None;
        }
        if filter.threads.is_some() && !history.outline(number)?.threads.iter().any(|run| filter.wants(run.1)) {
            return None;
        }
        if filter.span.len() <= NARROW { history.within(number, filter.span) } else { history.whole(number) }
    }
}
