//! Follows a loop that has left its block. Its later writes may lie wholly in a neighbour, where they look legal.

use hunt_heap::Verdict;
use hunt_traces::{Blame, BlockId, FindingKind, PathId, Span, ThreadId};

use super::sites::NO_HEADER;
use super::state::Step;
use super::writes::Written;

/// The other stores of an unrolled loop land within this distance of each other.
const UNROLLED: u64 = 256;

/// The bad writes of one site.
#[derive(Clone, Copy)]
pub struct Run {
    verdict: Verdict,
    thread: ThreadId,
    callers: PathId,
    last: Span,
    /// Blocks from this id on are newer than the run, and the writer may be filling them by right.
    newer: BlockId,
    /// The step between its writes, where it walked out of its block.
    stride: Option<i64>,
}

/// A thread's last write past the edge of a block.
#[derive(Clone, Copy)]
pub struct Recent {
    verdict: Verdict,
    activation: u64,
    newer: BlockId,
    /// A site has gone on writing there.
    is_loop: bool,
}

/// The verdict on further bytes that were meant for the same block.
fn extend(verdict: Verdict, span: Span) -> Option<Verdict> {
    let illegal = match (verdict.kind, verdict.block) {
        (FindingKind::Overflow, Some(block)) => Span { start: span.start.max(block.span.end), ..span },
        (FindingKind::Underflow, Some(block)) => Span { end: span.end.min(block.span.start), ..span },
        _ => span,
    };
    (!illegal.is_empty()).then_some(Verdict { illegal, ..verdict })
}

impl Step<'_> {
    /// The verdict on a write that keeps the pace of its site's run. Any other write ends that run.
    #[inline]
    pub fn continue_run(&mut self, written: &Written) -> Option<Verdict> {
        let number = written.number.filter(|_| !self.space.runs.is_empty())?;
        let (run, span) = (*self.space.runs.get(&number)?, written.span);
        if run.thread != self.thread.fact.id {
            return None;
        }
        let step = span.start.offset_from(run.last.start);
        let keeps_pace = span.start == run.last.end || span.end == run.last.start || run.stride == Some(step);
        let verdict =
            extend(run.verdict, span).filter(|_| keeps_pace && self.is_unchanged(&run.verdict, run.newer, span));
        let Some(verdict) = verdict.filter(|_| run.callers == self.path()) else {
            self.space.runs.remove(&number);
            self.space.sites.unwatch(number);
            return None;
        };
        self.space.runs.insert(number, Run { last: span, ..run });
        self.remember(verdict, true);
        Some(verdict)
    }

    /// Whether the run's block is as it was, and `span` is no block that was allocated since for the writer to fill.
    fn is_unchanged(&self, verdict: &Verdict, newer: BlockId, span: Span) -> bool {
        let heap = &self.space.heap;
        match verdict.block {
            _ if heap.at(span.start).is_some_and(|(_, entry)| entry.block.id >= newer) => false,
            Some(block) if block.freed.is_none() => heap.at(block.span.start).is_some_and(|(_, it)| it.block == block),
            _ => heap.at(span.start).is_none_or(|(_, entry)| !entry.is_live()),
        }
    }

    /// Watches the site of a bad write, and gives its verdict back.
    pub fn start_run(&mut self, written: &Written, verdict: Verdict) -> Verdict {
        let span = written.span;
        if let Some(number) = written.number {
            let hot = &mut self.space.sites.hot[number];
            let came_from = |block: hunt_traces::Block| block.span.hull(span).contains(hot.last);
            let stride =
                verdict.block.is_some_and(came_from).then(|| span.start.offset_from(hot.last)).filter(|it| *it != 0);
            hot.header = NO_HEADER;
            let run = Run {
                verdict,
                thread: self.thread.fact.id,
                callers: self.path(),
                last: span,
                newer: self.ledger.batch.next_block(),
                stride,
            };
            self.space.runs.insert(number, run);
        }
        self.remember(verdict, false);
        verdict
    }

    /// Another store of the same loop or the same copy is held against the same block.
    pub fn adopt(&self, judged: Verdict, span: Span) -> Option<Verdict> {
        let recent = self.thread.recent.filter(|recent| recent.activation == self.activation())?;
        let is_near = recent.verdict.illegal.start.0.abs_diff(span.start.0) <= recent.verdict.illegal.len() + UNROLLED;
        let reached = recent.verdict.illegal;
        let adopts = match judged.block.filter(|own| judged.blame >= Blame::Habit || own.span.end == span.start) {
            // It has a block of its own to be held against, unless the loop has run into that block.
            Some(own) if judged.kind == recent.verdict.kind => recent.is_loop && own.span.overlaps(reached),
            Some(_) if judged.kind == FindingKind::UseAfterFree => recent.is_loop || span.start <= reached.end + 32,
            _ => true,
        };
        extend(recent.verdict, span)
            .filter(|_| is_near && adopts && self.is_unchanged(&recent.verdict, recent.newer, span))
    }

    fn remember(&mut self, verdict: Verdict, continued: bool) {
        let same_loop =
            self.thread.recent.is_some_and(|recent| recent.is_loop && recent.verdict.block == verdict.block);
        let recent = Recent {
            verdict,
            activation: self.activation(),
            newer: self.ledger.batch.next_block(),
            is_loop: continued || same_loop,
        };
        self.thread.recent = matches!(verdict.kind, FindingKind::Overflow | FindingKind::Underflow).then_some(recent);
    }
}
