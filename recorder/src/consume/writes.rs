//! Has the writes that no stretch has judged, and keeps them.

use hunt_heap::Probe;
use hunt_traces::write::{Batch, Label};
use hunt_traces::{Address, Data, Origin, Shape, SiteId, Span};

use super::state::Turn;
use crate::allocators::calls::{copied_with, watch_store, watches_stores};
use crate::check::Ruling;
use crate::log::layout::PAGE;
use crate::output::Need;
use crate::threads::Written;

impl Turn<'_> {
    pub fn is_doubtful(&self, span: Span) -> bool {
        !self.thread.stack.is_inside_allocator()
            && self.space.model.heap.probe(span.start, span.len()) == Probe::Doubtful
    }

    /// As [`Turn::write`], in pieces that a trace can hold.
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
        let (span, heap) = (written.span, &self.space.model.heap);
        if watches_stores(&self.thread.stack) {
            watch_store(&mut self.thread.stack, written);
            if heap.holds(span.start) {
                self.thread.copied = copied_with(self.thread.copied, span);
            }
        }
        let in_heap = heap.holds(span.start)
            || heap.holds(span.end - 1)
            || (span.len() > PAGE as u64 && !heap.held(span).is_empty());
        let ruling = self.rule_on(written, in_heap);
        if !in_heap && !matches!(ruling, Ruling::Bad(_)) && !self.ledger.all_writes {
            return;
        }
        let event = self.ledger.batch.next_event();
        let site = self.keep(written, ruling == Ruling::Allocators);
        if let Ruling::Bad(verdict) = ruling {
            let stack = self.stack_at(written.site);
            let (is_known, may_be_copy) = self.check(|check| {
                let offence = check.offence(verdict, event, stack, span);
                let is_repeat = check.ledger.findings.as_repeat(&offence).is_some();
                check.ledger.findings.add(&offence);
                check.ledger.want(check.caller.sites.detail(written.site).site(), Need::Scope);
                let stride = written.number.and_then(|number| check.model.runs.get(&number)?.stride);
                (
                    check.model.repeats.note(site, &offence, is_repeat, stride, &check.model.heap),
                    check.may_be_copy(written),
                )
            });
            if let Some(number) = written.number.filter(|_| is_known) {
                self.space.model.runs.remove(&number);
                self.space.sites.unwatch(number);
            }
            if may_be_copy {
                let slot = self.thread.stack.top().slot;
                self.thread.stack.expect_return(slot);
                self.thread.bad_copy = Some((slot, self.thread.stack.activation()));
            }
        }
        if ruling == Ruling::Programs && self.space.sites.detail(written.site).copies_text {
            let stack = self.stack_at(written.site);
            self.check(|check| check.note_text(span, stack, event));
        }
        self.check(|check| check.cover_beyond_heap(span));
    }

    /// A site's writes must not be read ahead for as long as it has a run.
    #[inline]
    fn rule_on(&mut self, written: &Written, in_heap: bool) -> Ruling {
        let has_run =
            |turn: &Self, number| !turn.space.model.runs.is_empty() && turn.space.model.runs.contains_key(&number);
        let had_run = written.number.is_some_and(|number| has_run(self, number));
        if in_heap || had_run {
            self.path();
        }
        let mut recent = self.thread.recent;
        let ruling = self.check(|check| check.rule_on(written, in_heap, &mut recent));
        self.thread.recent = recent;
        match written.number {
            Some(number) if has_run(self, number) => self.space.sites.watch(number),
            Some(number) if had_run => self.space.sites.unwatch(number),
            _ => {}
        }
        ruling
    }

    fn trace_site(&mut self, written: &Written, inside: bool) -> SiteId {
        let origin = match (written.kernel, inside) {
            (true, _) => Origin::Kernel,
            (false, true) => Origin::Allocator,
            (false, false) => Origin::Program,
        };
        let sites = &mut self.space.sites;
        let Some(number) = written.number else { return sites.id(written.site, origin, written.shape, self.ledger) };
        if sites.hot[number].labels[usize::from(inside)] == Label::default() {
            let id = sites.id(written.site, origin, written.shape, self.ledger);
            sites.hot[number].labels[usize::from(inside)] = Label::new(id, written.shape);
        }
        sites.hot[number].labels[usize::from(inside)].site()
    }

    pub fn keep(&mut self, written: &Written, inside: bool) -> SiteId {
        let (site, callers, span) = (self.trace_site(written, inside), self.path(), written.span);
        let word = |offset: u64| written.data.word_at(offset, span.len());
        let batch = &mut self.ledger.batch;
        match (written.shape, written.data) {
            (Shape::Scalar(size), _) => batch.scalar(site, callers, span.start, size, word(0)),
            (Shape::Pair, _) => batch.pair(site, callers, span.start, [word(0), word(8)]),
            (_, Data::Bytes(bytes)) => batch.bytes(site, callers, span.start, bytes),
            (_, Data::Word(word)) => batch.fill(site, callers, span, word),
        }
        site
    }
}
