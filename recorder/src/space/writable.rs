//! The pages that the kernel can write to for the program.
//!
//! A call that faults after it has got anywhere returns a short count, and may have written beyond that. Short counts
//! are too common for a round trip each, so the runtime looks their buffers up in a cache of writable ranges.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hunt_traces::{Address, Span, SpanSet};

use crate::log::layout::writable::{COUNT_BITS, MOST_PAGES, SLOT_SHIFT, SLOTS};
use crate::log::layout::{PAGE, control};
use crate::log::shared::Shared;
use crate::maps::{Maps, lines};

const PAGE_LEN: u64 = PAGE as u64;
/// No call writes further.
const FURTHEST: u64 = 1 << 31;

pub struct Writable {
    data: Arc<Shared>,
    /// It may lack some.
    known: SpanSet,
    /// The slots in use, and what each holds.
    published: Vec<(usize, Span)>,
}

impl Writable {
    pub fn new(data: Arc<Shared>) -> Writable {
        Writable { data, known: SpanSet::default(), published: Vec::new() }
    }

    fn slot(&self, index: usize) -> &AtomicU64 {
        self.data.word(control::WRITABLE + 8 * index)
    }

    pub fn add(&mut self, span: Span) {
        self.known.insert(span);
    }

    pub fn forget(&mut self, span: Span) {
        self.known.remove(span);
        let stale: Vec<_> = self.published.extract_if(.., |(_, range)| range.overlaps(span)).collect();
        stale.into_iter().for_each(|(index, _)| self.slot(index).store(0, Ordering::Release));
    }

    fn known_start_of(&self, span: Span) -> Span {
        let part = self.known.within(span).find(|part| part.start == span.start);
        part.unwrap_or(Span::at(span.start, 0))
    }

    /// The part of `span` before its first page that cannot be written.
    pub fn start_of(&mut self, span: Span, tid: i32, maps: &Maps) -> Span {
        if self.known_start_of(span) != span {
            lines(&maps.read(tid)).filter(|line| line.permissions[1] == b'w').for_each(|line| self.add(line.span));
        }
        self.known_start_of(span)
    }

    /// Spares later calls with this buffer the round trip.
    pub fn publish(&mut self, buffer: Address) {
        let around = Span { start: buffer.align_down(1 << SLOT_SHIFT), end: buffer + FURTHEST };
        let Some(range) = self.known.within(around).find(|range| range.contains(buffer)) else { return };
        let index = (buffer.0 >> SLOT_SHIFT) as usize % SLOTS;
        let word = (range.start.0 / PAGE_LEN) << COUNT_BITS | (range.len() / PAGE_LEN).min(MOST_PAGES);
        self.slot(index).store(word, Ordering::Release);
        self.published.retain(|(other, _)| *other != index);
        self.published.push((index, range));
    }
}
