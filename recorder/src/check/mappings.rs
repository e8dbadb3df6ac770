//! Pages come, go and move.

use hunt_traces::{Contents, EventId, Fact, IncidentKind, Mapping, Span, SpanSet};

use super::model::Check;
use crate::log::layout::PAGE;
use crate::log::notice::{Backing, MemoryChange};

/// An `mremap` under way.
pub struct Remap {
    from: Span,
    /// The event before it.
    as_of: EventId,
    was_heap: bool,
    /// What other threads have mapped since.
    pub taken_meanwhile: Vec<Span>,
}

impl Check<'_> {
    /// `remap` is the thread's.
    pub fn on_memory(&mut self, change: MemoryChange, remap: &mut Option<Remap>) {
        match change {
            MemoryChange::Mapped { span, backing } => {
                self.unmap(span);
                self.remapped(span);
                self.model.stacks.on_mapped(span);
                let is_heap = backing != Backing::PrivateFile && self.give_to_allocator(span, true);
                self.set(span, if backing == Backing::Zeroes { Contents::Zero } else { Contents::Unknown });
                if backing == Backing::Shared {
                    self.model.opaque.set_shared(span, true);
                    self.model.opaque.has_shared_heap |= is_heap;
                    self.kept(span).iter().for_each(|part| self.model.opaque.cover(part, self.ledger));
                }
            }
            MemoryChange::Grew(span) => {
                let pages = Span { start: span.start.align_up(PAGE as u64), end: span.end.align_up(PAGE as u64) };
                self.remapped(span);
                self.model.opaque.uncover(pages, self.ledger);
                self.give_to_allocator(span, false);
                self.set(pages, Contents::Zero);
            }
            MemoryChange::Unmapping(span) => self.unmap(span),
            MemoryChange::Moving(span) => {
                let (as_of, was_heap) = (self.ledger.last_event(), !self.model.heap.held(span).is_empty());
                *remap = Some(Remap { from: span, as_of, was_heap, taken_meanwhile: Vec::new() });
            }
            MemoryChange::Moved { to, keeps_source } => self.moved(remap.take(), to, keeps_source),
            MemoryChange::Discarded { span, lazily } => {
                // A file's pages come back from the file. Only the allocator's are known to be anonymous.
                let contents = if !lazily && self.model.heap.owns(span) { Contents::Zero } else { Contents::Unknown };
                self.set(span, contents);
            }
            MemoryChange::Withheld(span) => self.model.withheld.insert(span),
            MemoryChange::Unknown(span) => self.set(span, Contents::Unknown),
            MemoryChange::PointedTo(pointers) => {
                let mut reached = SpanSet::default();
                for start in pointers {
                    let block = self.model.heap.at(start).map(|found| found.1).filter(|entry| entry.is_live());
                    block.into_iter().for_each(|entry| reached.insert(Span { start, end: entry.extent().end }));
                }
                reached.iter().for_each(|span| self.set(span, Contents::Unknown));
            }
        }
    }

    /// The first thread of a forked space has started.
    pub fn on_forked(&mut self) {
        self.model.withheld.clone().iter().for_each(|span| self.set(span, Contents::Unknown));
    }

    /// The parts of the span's pages whose writes are kept.
    fn kept(&self, span: Span) -> SpanSet {
        if self.ledger.all_writes { span.into() } else { self.model.heap.held(span.aligned(PAGE as u64)) }
    }

    /// Notes what the bytes hold, as far as their writes are kept.
    fn set(&mut self, span: Span, contents: Contents) {
        for part in
            self.kept(span).iter().map(|part| part.aligned(PAGE as u64).intersect(span)).filter(|part| !part.is_empty())
        {
            let contents = match contents {
                Contents::Moved { from, as_of } => {
                    Contents::Moved { from: from + (part.start.0 - span.start.0), as_of }
                }
                other => other,
            };
            self.ledger.incident(None, IncidentKind::Memory { span: part, contents });
        }
    }

    fn remapped(&mut self, span: Span) {
        self.model.heap.remapped(span);
        self.model.trust.libcs.remove(span);
    }

    fn unmap(&mut self, span: Span) {
        self.model.opaque.set_shared(span, false);
        self.model.opaque.uncover(span, self.ledger);
        self.set(span, Contents::Unknown);
        self.model.heap.unmap(span);
        self.model.vacated.push(span);
        self.model.stacks.on_unmapped(span);
        self.model.withheld.remove(span);
        for (mapping, _) in self.model.mappings.extract_if(.., |(mapping, _)| span.covers(mapping.span)) {
            self.ledger.note(Fact::Mapping(Mapping { unloaded_at: Some(self.ledger.last_event()), ..mapping }));
        }
    }

    fn moved(&mut self, remap: Option<Remap>, to: Option<Span>, keeps_source: bool) {
        let (Some(Remap { from, as_of, was_heap, taken_meanwhile }), Some(to)) = (remap, to) else { return };
        let kept = Span::at(to.start, from.len().min(to.len()));
        let added = Span { start: kept.end, ..to };
        let fresh = if to.start == from.start { added } else { to };
        self.unmap(fresh);
        self.remapped(fresh);
        if self.model.withheld.within(from).next().is_some() {
            self.model.withheld.insert(to);
        }
        let is_heap = was_heap && self.give_to_allocator(to, true);
        if to.start != from.start {
            self.set(kept, Contents::Moved { from: from.start, as_of });
        }
        self.set(added, if is_heap { Contents::Zero } else { Contents::Unknown });
        let left = if to.start == from.start { Span { start: kept.end, ..from } } else { from };
        if keeps_source {
            return self.set(left, Contents::Unknown);
        }
        // Another thread may have mapped some of the old addresses before this one got to log the move.
        let mut gone = SpanSet::from(left);
        taken_meanwhile.into_iter().chain([to]).for_each(|taken| gone.remove(taken));
        gone.iter().for_each(|part| self.unmap(part));
    }
}
