//! Keeps track of the memory that changes unseen: stacks in blocks, shared pages, what a device can write.

use std::collections::BTreeMap;

use hunt_traces::{Address, Contents, Fact, IncidentKind, Opaque, SpaceId, Span, SpanSet};

use crate::output::Ledger;

pub struct OpaqueSpans {
    space: SpaceId,
    /// By start; they do not overlap.
    open: BTreeMap<Address, Opaque>,
    /// The mappings that other processes can write to. Whatever the heap has of them stays covered.
    shared: SpanSet,
    /// Some of them have been part of the heap.
    pub has_shared_heap: bool,
}

impl OpaqueSpans {
    pub fn new(space: SpaceId) -> OpaqueSpans {
        OpaqueSpans { space, open: BTreeMap::new(), shared: SpanSet::default(), has_shared_heap: false }
    }

    pub fn fork(&self, space: SpaceId, ledger: &mut Ledger) -> OpaqueSpans {
        let mut copy = OpaqueSpans { shared: self.shared.clone(), ..OpaqueSpans::new(space) };
        self.open.values().for_each(|part| copy.add(part.span, ledger));
        copy
    }

    fn overlapping(&self, span: Span) -> Vec<Opaque> {
        self.open.range(..span.end).rev().map(|it| it.1).take_while(|part| part.span.overlaps(span)).cloned().collect()
    }

    fn add(&mut self, span: Span, ledger: &mut Ledger) {
        if !span.is_empty() {
            let part = Opaque { space: self.space, span, from: ledger.batch.next_event(), until: None };
            ledger.note(Fact::Opaque(part.clone()));
            self.open.insert(span.start, part);
        }
    }

    pub fn starting_at(&self, start: Address) -> Option<Span> {
        self.open.get(&start).map(|part| part.span)
    }

    /// From the next event on, these bytes are unknown.
    pub fn cover(&mut self, span: Span, ledger: &mut Ledger) {
        let mut bare = SpanSet::from(span);
        self.overlapping(span).iter().for_each(|part| bare.remove(part.span));
        bare.iter().for_each(|part| self.add(part, ledger));
    }

    pub fn set_shared(&mut self, span: Span, is_shared: bool) {
        if is_shared { self.shared.insert(span) } else { self.shared.remove(span) }
    }

    /// What is written to these bytes from now on is known again, unless they are shared.
    pub fn uncover(&mut self, span: Span, ledger: &mut Ledger) {
        for part in self.overlapping(span) {
            self.open.remove(&part.span.start);
            let until = ledger.incident(None, IncidentKind::Memory { span: part.span, contents: Contents::Unknown });
            ledger.note(Fact::Opaque(Opaque { until: Some(until), ..part }));
            self.add(Span { end: span.start, ..part.span }, ledger);
            self.add(Span { start: span.end, ..part.span }, ledger);
        }
        for part in self.shared.within(span).collect::<Vec<_>>() {
            self.has_shared_heap = true;
            self.add(part, ledger);
        }
    }
}
