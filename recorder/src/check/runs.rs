//! Follows a loop that has left its block. Its later writes may lie wholly in a neighbour, where they look legal.

use hunt_heap::{Heap, Verdict};
use hunt_traces::{Address, Blame, BlockId, FindingKind, PathId, Span, ThreadId};

/// The other stores of an unrolled loop land within this distance of each other.
const UNROLLED: u64 = 256;

/// The bad writes of one site.
#[derive(Clone, Copy)]
pub struct Run {
    verdict: Verdict,
    pub thread: ThreadId,
    callers: PathId,
    last: Span,
    /// Blocks from this id on are newer than the run, and the writer may be filling them by right.
    newer: BlockId,
    /// The step between its writes, where it walked out of its block.
    pub stride: Option<i64>,
}

/// A thread's last write past the edge of a block.
#[derive(Clone, Copy)]
pub struct Recent {
    verdict: Verdict,
    pub activation: u64,
    newer: BlockId,
    /// A site has gone on writing there.
    is_loop: bool,
}

/// The verdict on further bytes that were meant for the same block.
pub(super) fn extend(verdict: Verdict, span: Span) -> Option<Verdict> {
    let illegal = match (verdict.kind, verdict.block) {
        (FindingKind::Overflow, Some(block)) => Span { start: span.start.max(block.span.end), ..span },
        (FindingKind::Underflow, Some(block)) => Span { end: span.end.min(block.span.start), ..span },
        _ => span,
    };
    (!illegal.is_empty()).then_some(Verdict { illegal, ..verdict })
}

/// Whether the run's block is as it was, and `span` is no block that was allocated since for the writer to fill.
fn is_unchanged(heap: &Heap, verdict: &Verdict, newer: BlockId, span: Span) -> bool {
    match verdict.block {
        _ if heap.at(span.start).is_some_and(|(_, entry)| entry.block.id >= newer) => false,
        Some(block) if block.freed.is_none() => heap.at(block.span.start).is_some_and(|(_, it)| it.block == block),
        _ => heap.at(span.start).is_none_or(|(_, entry)| !entry.is_live()),
    }
}

#[inline]
pub(super) fn keeps_pace(last: Span, next: Span, stride: Option<i64>) -> bool {
    next.start == last.end || next.end == last.start || stride == Some(next.start.offset_from(last.start))
}

impl Run {
    /// Begins with a bad write to `span` by a site that wrote to `previous` before. `newer` is the next block's id.
    pub fn new(verdict: Verdict, span: Span, previous: Address, by: (ThreadId, PathId), newer: BlockId) -> Run {
        let came_from_block = verdict.block.is_some_and(|block| block.span.hull(span).contains(previous));
        let stride = came_from_block.then(|| span.start.offset_from(previous)).filter(|it| *it != 0);
        Run { verdict, thread: by.0, callers: by.1, last: span, newer, stride }
    }

    /// The verdict on the site's next write, if that keeps the pace.
    pub fn go_on(&mut self, span: Span, callers: PathId, heap: &Heap) -> Option<Verdict> {
        let last = std::mem::replace(&mut self.last, span);
        let keeps_pace = keeps_pace(last, span, self.stride);
        extend(self.verdict, span)
            .filter(|_| keeps_pace && callers == self.callers && is_unchanged(heap, &self.verdict, self.newer, span))
    }
}

impl Recent {
    /// What there is to remember after a bad write. With `continued`, that has kept the pace of a run.
    pub fn after(
        last: Option<Recent>,
        verdict: Verdict,
        continued: bool,
        activation: u64,
        newer: BlockId,
    ) -> Option<Recent> {
        let is_loop = continued || last.is_some_and(|last| last.is_loop && last.verdict.block == verdict.block);
        let is_past_edge = matches!(verdict.kind, FindingKind::Overflow | FindingKind::Underflow);
        is_past_edge.then_some(Recent { verdict, activation, newer, is_loop })
    }

    /// Another store of the same loop or the same copy is held against the same block.
    pub fn adopt(self, judged: Verdict, span: Span, heap: &Heap) -> Option<Verdict> {
        let is_near = self.verdict.illegal.start.0.abs_diff(span.start.0) <= self.verdict.illegal.len() + UNROLLED;
        let reached = self.verdict.illegal;
        let adopts = match judged.block.filter(|own| judged.blame >= Blame::Habit || own.span.end == span.start) {
            // It has a block of its own to be held against, unless the loop has run into that block.
            Some(own) if judged.kind == self.verdict.kind => self.is_loop && own.span.overlaps(reached),
            Some(_) if judged.kind == FindingKind::UseAfterFree => self.is_loop || span.start <= reached.end + 32,
            _ => true,
        };
        extend(self.verdict, span).filter(|_| is_near && adopts && is_unchanged(heap, &self.verdict, self.newer, span))
    }
}
