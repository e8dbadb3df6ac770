//! Picks the few events of a chunk that bear on some pointers.

use hunt_traces::{Address, Data, EventId, Origin, Span, Write};

use crate::history::chunks::Chunk;

pub(crate) const WORD: u64 = 8;
/// Of a fill with a pointer only the first words are followed: a few bytes of trace can hold terabytes of fills.
const LONGEST_FILL: u64 = 4096;

/// The aligned words that a write stores whole, each with its address.
#[inline]
pub(crate) fn words_of(Write { span, data, .. }: Write) -> impl Iterator<Item = (Address, u64)> {
    let len = if matches!(data, Data::Word(_)) { span.len().min(LONGEST_FILL) } else { span.len() };
    let skipped = span.start.0.wrapping_neg() % WORD;
    (0..len.saturating_sub(skipped) / WORD).map(move |index| {
        let offset = skipped + index * WORD;
        let value = match data {
            Data::Word(word) => word.rotate_right(8 * skipped as u32),
            Data::Bytes(bytes) => bytes[offset as usize..].first_chunk().map_or(0, |it| u64::from_le_bytes(*it)),
        };
        (span.start + offset, value)
    })
}

impl Chunk {
    /// The indices of the program's and the kernel's writes that store a word whose value passes a quick test.
    #[inline]
    pub(crate) fn pick(&self, may_be_wanted: impl Fn(&Write, u64) -> bool) -> Vec<usize> {
        let mut picked = Vec::new();
        for index in 0..self.writes.len() {
            let write = self.writes.get(index);
            let is_wanted = match write.data {
                _ if write.span.len() < WORD => false,
                Data::Word(word) if write.span.start.0.is_multiple_of(WORD) => may_be_wanted(&write, word),
                _ => words_of(write).any(|word| may_be_wanted(&write, word.1)),
            };
            if is_wanted && write.origin != Origin::Allocator {
                picked.push(index);
            }
        }
        picked
    }
}

/// A position among a chunk's writes, which passes by all that neither were picked nor land in a place of interest.
pub(crate) struct Skim<'a> {
    chunk: &'a Chunk,
    picked: &'a [usize],
    next: usize,
    count: usize,
}

impl<'a> Skim<'a> {
    pub fn new(chunk: &'a Chunk, picked: &'a [usize]) -> Skim<'a> {
        Skim { chunk, picked, next: 0, count: chunk.writes.len() }
    }

    /// The next such write before `end`, but for the allocator's.
    #[inline]
    pub fn next_before(&mut self, end: EventId, is_of_interest: impl Fn(Span) -> bool) -> Option<Write<'a>> {
        let writes = &self.chunk.writes;
        while self.next < self.count && writes.event_at(self.next) < end {
            let index = self.next;
            self.next += 1;
            let is_picked = self.picked.first() == Some(&index);
            if is_picked || is_of_interest(writes.span_at(index)) {
                self.picked = &self.picked[usize::from(is_picked)..];
                if let Some(write) = Some(writes.get(index)).filter(|write| write.origin != Origin::Allocator) {
                    return Some(write);
                }
            }
        }
        None
    }
}
