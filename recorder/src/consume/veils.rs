//! Keeps track of the memory that changes unseen: stacks in blocks, shared pages, what a device can write.

use std::collections::BTreeMap;

use hunt_traces::{Address, Contents, Fact, IncidentKind, Opaque, SpaceId, Span, SpanSet};

use super::ledger::Ledger;

pub struct Veils {
    space: SpaceId,
    /// By start; they do not overlap.
    open: BTreeMap<Address, Opaque>,
    /// The mappings that other processes can write to. Whatever the heap has of them stays covered.
    shared: SpanSet,
    /// Some of them have been part of the heap.
    pub has_shared_heap: bool,
}

impl Veils {
    pub fn new(space: SpaceId) -> Veils {
        Veils { space, open: BTreeMap::new(), shared: SpanSet::default(), has_shared_heap: false }
    }

    pub fn fork(&self, space: SpaceId, ledger: &mut Ledger) -> Veils {
        let mut copy = Veils { shared: self.shared.clone(), ..Veils::new(space) };
        self.open.values().for_each(|veil| copy.add(veil.span, ledger));
        copy
    }

    fn overlapping(&self, span: Span) -> Vec<Opaque> {
        self.open.range(..span.end).rev().map(|it| it.1).take_while(|veil| veil.span.overlaps(span)).cloned().collect()
    }

    fn add(&mut self, span: Span, ledger: &mut Ledger) {
        if !span.is_empty() {
            let veil = Opaque { space: self.space, span, from: ledger.batch.next_event(), until: None };
            ledger.note(Fact::Opaque(veil.clone()));
            self.open.insert(span.start, veil);
        }
    }

    pub fn starting_at(&self, start: Address) -> Option<Span> {
        self.open.get(&start).map(|veil| veil.span)
    }

    /// From the next event on, these bytes are unknown.
    pub fn cover(&mut self, span: Span, ledger: &mut Ledger) {
        let mut bare = SpanSet::from(span);
        self.overlapping(span).iter().for_each(|veil| bare.remove(veil.span));
        bare.iter().for_each(|part| self.add(part, ledger));
    }

    pub fn set_shared(&mut self, span: Span, is_shared: bool) {
        if is_shared { self.shared.insert(span) } else { self.shared.remove(span) }
    }

    /// What is written to these bytes from now on is known again, unless they are shared.
    pub fn uncover(&mut self, span: Span, ledger: &mut Ledger) {
        for veil in self.overlapping(span) {
            self.open.remove(&veil.span.start);
            let until = ledger.incident(None, IncidentKind::Memory { span: veil.span, contents: Contents::Unknown });
            ledger.note(Fact::Opaque(Opaque { until: Some(until), ..veil }));
            self.add(Span { end: span.start, ..veil.span }, ledger);
            self.add(Span { start: span.end, ..veil.span }, ledger);
        }
        for part in self.shared.within(span).collect::<Vec<_>>() {
            self.has_shared_heap = true;
            self.add(part, ledger);
        }
    }
}
