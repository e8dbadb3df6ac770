//! Judges and keeps the writes that the fast loop leaves.

use hunt_heap::{Access, Judgement, Probe, Verdict};
use hunt_traces::write::Batch;
use hunt_traces::{Address, Data, Origin, Shape, SiteId, Span, SpanSet};

use super::sites::DetailId;
use super::state::Step;
use crate::log::layout::PAGE;

/// Bytes that one instruction wrote.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    /// The site's number, unless it is from before the code cache was last emptied.
    pub number: Option<usize>,
    pub site: DetailId,
    pub shape: Shape,
    pub kernel: bool,
    pub span: Span,
    pub data: Data<'a>,
    pub pointers: [Option<Address>; 2],
}

impl Step<'_> {
    pub fn is_doubtful(&self, span: Span) -> bool {
        !self.thread.stack.is_inside_allocator() && self.space.heap.probe(span.start, span.len()) == Probe::Doubtful
    }

    /// As [`Step::write`], in pieces that a trace can hold.
    pub fn write_long(&mut self, whole: &Written) {
        for start in (whole.span.start.0..whole.span.end.0).step_by(Batch::MAX_WRITE_LEN as usize) {
            self.ledger.make_room();
            self.write(&Written {
                span: Span::at(Address(start), Batch::MAX_WRITE_LEN).intersect(whole.span),
                ..*whole
            });
        }
    }

    pub fn write(&mut self, written: &Written) {
        let span = written.span;
        if self.watches_stores() {
            self.watch_store(written);
        }
        let heap = &self.space.heap;
        let in_heap = heap.holds(span.start)
            || heap.holds(span.end - 1)
            || (span.len() > PAGE as u64 && !heap.held(span).is_empty());
        let mut inside = self.thread.stack.is_inside_allocator();
        let mut verdict = None;
        if !inside && self.can_judge(span.start) {
            verdict = self.judge_by_destination(span).or_else(|| self.continue_run(written));
            if verdict.is_none() && in_heap {
                match self.judge(written) {
                    Some(_) if self.is_housekeeping(written.site) => inside = true,
                    Some(judged) if self.is_drivers_own(written.site, &judged) => inside = true,
                    Some(_) if self.widen_to_estimate(span) => {}
                    Some(judged) => {
                        let adopted = self.judge_by_stack(span).or_else(|| self.adopt(judged, span));
                        if !self.doubt_write(written, &judged, adopted.is_some()) {
                            verdict = Some(self.start_run(written, adopted.unwrap_or(judged)));
                        }
                    }
                    None => {}
                }
            }
        }
        if !in_heap && verdict.is_none() && !self.ledger.all_writes {
            return;
        }
        let event = self.ledger.batch.next_event();
        self.keep(written, inside);
        if let Some(verdict) = verdict {
            let stack = self.stack_at(written.site);
            let offence = self.offence(verdict, event, stack, span);
            self.ledger.findings.add(&offence);
            self.await_destination(written);
        }
        let stays_in_heap = self.space.heap.holds(span.start) && self.space.heap.holds(span.end - 1);
        if !stays_in_heap && !self.ledger.all_writes {
            // Later writes beyond the heap are not kept, so these bytes would go stale.
            let mut beyond = SpanSet::from(span.aligned(PAGE as u64));
            self.space
                .heap
                .held(span.aligned(PAGE as u64))
                .iter()
                .for_each(|part| beyond.remove(part.aligned(PAGE as u64)));
            beyond.iter().for_each(|part| self.space.veils.cover(part, self.ledger));
        }
    }

    fn judge(&self, written: &Written) -> Option<Verdict> {
        let (span, heap) = (written.span, &self.space.heap);
        if heap.probe(span.start, span.len()) == Probe::Legal {
            return None;
        }
        let hot = written.number.map(|number| &self.space.sites.hot[number]).filter(|hot| hot.last.0 != 0);
        let access =
            Access { span, pointers: written.pointers, previous: hot.map(|hot| hot.last), before_previous: None };
        let verdict_on = |access| match heap.judge(&access) {
            Judgement::Bad(verdict) => Some(verdict),
            Judgement::Legal | Judgement::NotHeap => None,
        };
        // Every write to a pool's objects comes here. The site's earlier address takes a search, and only decides
        // which block a bad write is held against.
        verdict_on(access)?;
        let before_previous = hot.and_then(|hot| self.ledger.batch.latest_addresses(hot.ids[0]).nth(1));
        verdict_on(Access { before_previous, ..access })
    }

    fn trace_site(&mut self, written: &Written, inside: bool) -> SiteId {
        let origin = match (written.kernel, inside) {
            (true, _) => Origin::Kernel,
            (false, true) => Origin::Allocator,
            (false, false) => Origin::Program,
        };
        let sites = &mut self.space.sites;
        let Some(number) = written.number else { return sites.id(written.site, origin, written.shape, self.ledger) };
        sites.hot[number].last = written.span.start;
        if sites.hot[number].ids[usize::from(inside)].0 == 0 {
            sites.hot[number].ids[usize::from(inside)] = sites.id(written.site, origin, written.shape, self.ledger);
        }
        sites.hot[number].ids[usize::from(inside)]
    }

    pub fn keep(&mut self, written: &Written, inside: bool) {
        let (site, callers, span) = (self.trace_site(written, inside), self.path(), written.span);
        let word = |offset: u64| written.data.word_at(offset, span.len());
        let batch = &mut self.ledger.batch;
        match (written.shape, written.data) {
            (Shape::Scalar(size), _) => batch.scalar(site, callers, span.start, size, word(0)),
            (Shape::Pair, _) => batch.pair(site, callers, span.start, [word(0), word(8)]),
            (_, Data::Bytes(bytes)) => batch.bytes(site, callers, span.start, bytes),
            (_, Data::Word(word)) => batch.fill(site, callers, span, word),
        }
    }
}
