//! Pages come, go and move.

use hunt_traces::{Contents, Fact, IncidentKind, Mapping, Span, SpanSet};

use super::state::Step;
use crate::log::layout::PAGE;
use crate::log::notice::{Backing, MemoryChange};

impl Step<'_> {
    pub fn on_memory(&mut self, change: MemoryChange) {
        match change {
            MemoryChange::Mapped { span, backing } => {
                self.unmap(span);
                self.space.heap.remapped(span);
                let is_heap = backing != Backing::PrivateFile && self.give_to_allocator(span, true);
                self.set(span, if backing == Backing::Zeroes { Contents::Zero } else { Contents::Unknown });
                if backing == Backing::Shared {
                    self.space.veils.set_shared(span, true);
                    self.space.veils.has_shared_heap |= is_heap;
                    self.kept(span).iter().for_each(|part| self.space.veils.cover(part, self.ledger));
                }
            }
            MemoryChange::Grew(span) => {
                let pages = Span { start: span.start.align_up(PAGE as u64), end: span.end.align_up(PAGE as u64) };
                self.space.heap.remapped(span);
                self.space.veils.uncover(pages, self.ledger);
                self.give_to_allocator(span, false);
                self.set(pages, Contents::Zero);
            }
            MemoryChange::Unmapping(span) => self.unmap(span),
            MemoryChange::Moving(span) => {
                self.thread.taken_meanwhile.clear();
                self.thread.moving = Some((span, self.ledger.last_event(), !self.space.heap.held(span).is_empty()));
            }
            MemoryChange::Moved { to, keeps_source } => self.moved(to, keeps_source),
            MemoryChange::Discarded { span, lazily } => {
                // A file's pages come back from the file. Only the allocator's are known to be anonymous.
                let contents = if !lazily && self.space.heap.owns(span) { Contents::Zero } else { Contents::Unknown };
                self.set(span, contents);
            }
            MemoryChange::Withheld(span) => self.space.withheld.insert(span),
            MemoryChange::Unknown(span) => self.set(span, Contents::Unknown),
            MemoryChange::PointedTo(pointers) => {
                let mut reached = SpanSet::default();
                for start in pointers {
                    let block = self.space.heap.at(start).map(|found| found.1).filter(|entry| entry.is_live());
                    block.into_iter().for_each(|entry| reached.insert(Span { start, end: entry.extent().end }));
                }
                reached.iter().for_each(|span| self.set(span, Contents::Unknown));
            }
        }
    }

    /// The first thread of a forked space has started.
    pub fn on_forked(&mut self) {
        self.space.withheld.clone().iter().for_each(|span| self.set(span, Contents::Unknown));
    }

    /// The parts of the span's pages whose writes are kept.
    fn kept(&self, span: Span) -> SpanSet {
        if self.ledger.all_writes { span.into() } else { self.space.heap.held(span.aligned(PAGE as u64)) }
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

    fn unmap(&mut self, span: Span) {
        self.space.veils.set_shared(span, false);
        self.space.veils.uncover(span, self.ledger);
        self.set(span, Contents::Unknown);
        self.space.heap.unmap(span);
        self.space.parked.forget(span);
        self.space.withheld.remove(span);
        for (mapping, _) in self.space.mappings.extract_if(.., |(mapping, _)| span.covers(mapping.span)) {
            self.ledger.note(Fact::Mapping(Mapping { unloaded_at: Some(self.ledger.last_event()), ..mapping }));
        }
    }

    fn moved(&mut self, to: Option<Span>, keeps_source: bool) {
        let (Some((from, as_of, was_heap)), Some(to)) = (self.thread.moving.take(), to) else { return };
        let kept = Span::at(to.start, from.len().min(to.len()));
        let added = Span { start: kept.end, ..to };
        let fresh = if to.start == from.start { added } else { to };
        self.unmap(fresh);
        self.space.heap.remapped(fresh);
        if self.space.withheld.within(from).next().is_some() {
            self.space.withheld.insert(to);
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
        self.thread.taken_meanwhile.drain(..).chain([to]).for_each(|taken| gone.remove(taken));
        gone.iter().for_each(|part| self.unmap(part));
    }
}
