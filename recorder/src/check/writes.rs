//! Judges the writes that are not plainly legal.

use hunt_heap::{Access, Judgement, Probe, Verdict};
use hunt_traces::{Address, EventId, Span, SpanSet, StackId, TextCopy};

use super::model::Check;
use super::runs::{Recent, Run};
use crate::allocators::{cuda, is_housekeeping};
use crate::log::layout::PAGE;
use crate::threads::Written;

/// An unrolled loop's last store is among this many writes.
const LATEST: u64 = 16;

/// What a write is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ruling {
    /// Nothing can be said against it.
    Programs,
    Allocators,
    Bad(Verdict),
}

impl Check<'_> {
    /// A lawful store of a routine that copies a string.
    pub fn note_text(&mut self, span: Span, stack: StackId, event: EventId) {
        let Some((_, entry)) = self.model.heap.at(span.start).filter(|it| it.1.is_live()) else { return };
        let (thread, block) = (self.caller.thread, entry.block);
        let store = TextCopy { id: 0, thread, stack, first: event, last: event, span, block };
        self.model.texts.note(self.caller.stack.activation(), store, self.ledger);
    }

    /// `recent` is the thread's. Afterwards the write's site may have a run, or have none any more.
    pub fn rule_on(&mut self, written: &Written, in_heap: bool, recent: &mut Option<Recent>) -> Ruling {
        let span = written.span;
        if self.caller.stack.is_inside_allocator() {
            return Ruling::Allocators;
        } else if !self.can_judge(span.start) {
            return Ruling::Programs;
        } else if let Some(verdict) = self.judge_by_destination(span).or_else(|| self.continue_run(written, recent)) {
            return Ruling::Bad(verdict);
        }
        let Some(judged) = in_heap.then(|| self.judge(written)).flatten() else { return Ruling::Programs };
        if is_housekeeping(self.caller, written.site)
            || cuda::is_drivers_own(self.caller, written.site, judged.block, &self.model.heap)
        {
            return Ruling::Allocators;
        } else if self.widen_to_estimate(span) {
            return Ruling::Programs;
        }
        let of_this_call = recent.filter(|recent| recent.activation == self.caller.stack.activation());
        let adopted = self.judge_by_stack(span).or_else(|| of_this_call?.adopt(judged, span, &self.model.heap));
        let adopted =
            adopted.or_else(|| self.continue_repeats(written)).or_else(|| self.adopt_by_repeats(judged, span));
        if self.doubt_write(written, &judged, adopted.is_some()) {
            return Ruling::Programs;
        }
        let verdict = adopted.unwrap_or(judged);
        if let Some(number) = written.number {
            let previous = self.habit(written)[0].unwrap_or_default();
            let by = (self.caller.thread, self.caller.stack.top().path);
            self.model.runs.insert(number, Run::new(verdict, span, previous, by, self.ledger.batch.next_block()));
        }
        self.remember(recent, verdict, false);
        Ruling::Bad(verdict)
    }

    /// The verdict on a write that keeps the pace of its site's run. Any other write ends that run.
    #[inline]
    fn continue_run(&mut self, written: &Written, recent: &mut Option<Recent>) -> Option<Verdict> {
        let number = written.number.filter(|_| !self.model.runs.is_empty())?;
        let run = self.model.runs.get_mut(&number).filter(|run| run.thread == self.caller.thread)?;
        let verdict = run.go_on(written.span, self.caller.stack.top().path, &self.model.heap);
        match verdict {
            Some(verdict) => self.remember(recent, verdict, true),
            None => _ = self.model.runs.remove(&number),
        }
        verdict
    }

    /// Writes that were only counted have left no run, so it is made up from the site's last one.
    fn continue_repeats(&mut self, written: &Written) -> Option<Verdict> {
        let [previous, before_previous] = self.habit(written);
        let (last, callers) = (Span::at(previous?, written.span.len()), self.caller.stack.top().path);
        let (site, heap) = (self.caller.sites.programs_id(written.number)?, &self.model.heap);
        let verdict = self.model.repeats.recall((site, callers), last, heap, &self.ledger.findings)?;
        let (by, newer) = ((self.caller.thread, callers), self.ledger.batch.next_block());
        Run::new(verdict, last, before_previous.unwrap_or_default(), by, newer).go_on(written.span, callers, heap)
    }

    /// Nor are they the thread's recent ones, from which the next store of an unrolled loop runs into the neighbour.
    fn adopt_by_repeats(&self, judged: Verdict, span: Span) -> Option<Verdict> {
        let (batch, heap, stack) = (&self.ledger.batch, &self.model.heap, &self.caller.stack);
        let latest = batch.rows_since(batch.totals().writes.saturating_sub(LATEST));
        let last = latest.filter(|row| row.callers() == stack.top().path).last()?;
        let verdict =
            self.model.repeats.recall((last.site(), last.callers()), last.span(), heap, &self.ledger.findings);
        let verdict = verdict.filter(|verdict| verdict.kind != judged.kind)?;
        Recent::after(None, verdict, false, stack.activation(), batch.next_block())?.adopt(judged, span, heap)
    }

    fn remember(&self, recent: &mut Option<Recent>, verdict: Verdict, continued: bool) {
        let (activation, newer) = (self.caller.stack.activation(), self.ledger.batch.next_block());
        *recent = Recent::after(*recent, verdict, continued, activation, newer);
    }

    fn habit(&mut self, written: &Written) -> [Option<Address>; 2] {
        self.ledger.habits.of(self.caller.sites.programs_id(written.number), &self.ledger.batch)
    }

    fn judge(&mut self, written: &Written) -> Option<Verdict> {
        let span = written.span;
        if self.model.heap.probe(span.start, span.len()) == Probe::Legal {
            return None;
        }
        let [previous, before_previous] = self.habit(written);
        match self.model.heap.judge(&Access { span, pointers: written.pointers, previous, before_previous }) {
            Judgement::Bad(verdict) => Some(verdict),
            Judgement::Legal | Judgement::NotHeap => None,
        }
    }

    /// A write has been kept. Later ones beyond the heap are not, so its bytes there would go stale.
    pub fn cover_beyond_heap(&mut self, span: Span) {
        let heap = &self.model.heap;
        if !(self.ledger.all_writes || (heap.holds(span.start) && heap.holds(span.end - 1))) {
            let pages = span.aligned(PAGE as u64);
            let mut beyond = SpanSet::from(pages);
            heap.held(pages).iter().for_each(|part| beyond.remove(part.aligned(PAGE as u64)));
            beyond.iter().for_each(|part| self.model.opaque.cover(part, self.ledger));
        }
    }
}
