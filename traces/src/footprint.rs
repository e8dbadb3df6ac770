//! Which addresses a chunk touches, so that a search can pass it by without unpacking its events.
//!
//! A footprint may say yes wrongly, never no. It is a sparse bitmap of granules, plus a list of long spans.

use crate::varint::{put_varint, take_array, take_varint};
use crate::{Address, Span};

/// Eight-byte granules tell one field of an object from the next.
const FINEST_SHIFT: u32 = 3;
pub(crate) const COARSEST_SHIFT: u32 = 12;
const RECENT_WORDS: usize = 2048;

/// The addresses that one chunk touches.
#[derive(Debug, Default)]
pub struct Footprint {
    pub(crate) shift: u32,
    /// Sorted: the index of a run of 64 granules, and a bit for each.
    pub(crate) words: Vec<(u64, u64)>,
    pub(crate) spans: Vec<Span>,
}

/// The bits from `first` to `last`, both included.
#[inline(always)]
fn bits_between(first: u64, last: u64) -> u64 {
    (u64::MAX << (first % 64)) & (u64::MAX >> (63 - last % 64))
}

impl Footprint {
    pub fn overlaps(&self, span: Span) -> bool {
        if span.is_empty() {
            return false;
        }
        let (first, last) = (span.start.0 >> self.shift, (span.end.0 - 1) >> self.shift);
        let from = self.words.partition_point(|&(index, _)| index < first / 64);
        let mut words = self.words[from..].iter().take_while(|&&(index, _)| index <= last / 64);
        words.any(|&(index, bits)| bits & bits_between(first.max(index * 64), last.min(index * 64 + 63)) != 0)
            || self.spans.iter().any(|long| long.overlaps(span))
    }

    /// Roughly the memory that it takes.
    pub fn weight(&self) -> usize {
        16 * (self.words.len() + self.spans.len()) + 64
    }

    /// Makes one of the words with the same index, which must be sorted.
    pub(crate) fn join_repeats(&mut self) {
        self.words.dedup_by(|later, kept| {
            kept.1 |= if later.0 == kept.0 { later.1 } else { 0 };
            later.0 == kept.0
        });
    }

    pub(crate) fn put(&self, out: &mut Vec<u8>) {
        put_varint(out, u64::from(self.shift));
        put_varint(out, self.spans.len() as u64);
        for span in &self.spans {
            put_varint(out, span.start.0);
            put_varint(out, span.len());
        }
        put_varint(out, self.words.len() as u64);
        let mut previous = 0;
        for &(index, _) in &self.words {
            put_varint(out, index - std::mem::replace(&mut previous, index));
        }
        out.extend(self.words.iter().flat_map(|word| word.1.to_le_bytes()));
    }

    pub(crate) fn parse(mut input: &[u8]) -> Option<Footprint> {
        Footprint::take(&mut input)
    }

    /// The shift and the long spans.
    fn take_head(input: &mut &[u8]) -> Option<Footprint> {
        let shift = u32::try_from(take_varint(input)?).ok().filter(|shift| *shift <= COARSEST_SHIFT)?;
        let mut footprint = Footprint { shift, ..Footprint::default() };
        for _ in 0..take_varint(input)? {
            footprint.spans.push(Span::at(Address(take_varint(input)?), take_varint(input)?));
        }
        Some(footprint)
    }

    /// As much of a section's footprint as it takes to answer for `window`.
    pub(crate) fn parse_within(mut input: &[u8], window: Span) -> Option<Footprint> {
        let input = &mut input;
        let mut footprint = Footprint::take_head(input)?;
        footprint.spans.retain(|span| span.overlaps(window));
        footprint.spans.shrink_to_fit();
        let len = usize::try_from(take_varint(input)?).ok()?.checked_mul(8)?;
        let (mut steps, words) = input.split_at(input.len().checked_sub(len)?);
        let [first, last] = [window.start.0, window.end.0].map(|address| (address >> footprint.shift) / 64);
        let mut index = 0u64;
        for word in words.as_chunks().0 {
            index = index.checked_add(take_varint(&mut steps)?)?;
            if index > last {
                break;
            } else if index >= first {
                footprint.words.push((index, u64::from_le_bytes(*word)));
            }
        }
        Some(footprint)
    }

    pub(crate) fn take(input: &mut &[u8]) -> Option<Footprint> {
        let mut footprint = Footprint::take_head(input)?;
        let (mut index, count) = (0u64, take_varint(input).filter(|count| *count <= input.len() as u64 / 8)?);
        footprint.words.reserve_exact(count as usize);
        for _ in 0..count {
            index = index.checked_add(take_varint(input)?).filter(|index| *index <= u64::MAX / 64)?;
            footprint.words.push((index, 0));
        }
        for word in &mut footprint.words {
            word.1 = u64::from_le_bytes(take_array(input)?);
        }
        Some(footprint)
    }
}

/// Builds the footprints of one chunk after another.
pub(crate) struct FootprintBuilder {
    footprint: Footprint,
    /// A direct-mapped cache in front of `footprint.words`, which holds repeats until it is sorted.
    recent: [(u64, u64); RECENT_WORDS],
}

impl FootprintBuilder {
    pub fn new() -> FootprintBuilder {
        let footprint = Footprint { shift: FINEST_SHIFT, ..Footprint::default() };
        FootprintBuilder { footprint, recent: [(0, 0); RECENT_WORDS] }
    }

    /// A granule has two to the power of this many bytes.
    pub fn shift(&self) -> u32 {
        self.footprint.shift
    }

    /// An empty range counts as its first byte.
    #[inline]
    pub fn add(&mut self, start: Address, len: u64) {
        self.add_at(self.shift(), start, len.max(1));
    }

    /// The same for a range that is not empty, and a caller that keeps the [shift](FootprintBuilder::shift) at hand.
    #[inline(always)]
    pub fn add_at(&mut self, shift: u32, start: Address, len: u64) {
        let (first, last) = (start.0 >> shift, start.0.wrapping_add(len.wrapping_sub(1)) >> shift);
        if first ^ last < 64 {
            self.set(first / 64, (2u64 << (last % 64)).wrapping_sub(1 << (first % 64)));
        } else {
            self.add_long(Span::at(start, len));
        }
    }

    #[cold]
    fn add_long(&mut self, span: Span) {
        let (first, last) = (span.start.0 >> self.shift(), span.start.max(span.end - 1).0 >> self.shift());
        if last / 64 - first / 64 <= 16 {
            for index in first / 64..=last / 64 {
                self.set(index, bits_between(first.max(index * 64), last.min(index * 64 + 63)));
            }
        } else if let Some(previous) = self.footprint.spans.last_mut().filter(|previous| previous.end == span.start) {
            previous.end = span.end;
        } else {
            self.footprint.spans.push(span);
        }
    }

    /// Adds some of the 64 granules with this index.
    #[inline(always)]
    fn set(&mut self, index: u64, bits: u64) {
        let entry = &mut self.recent[index as usize % RECENT_WORDS];
        if entry.0 != index {
            self.footprint.words.push(*entry);
            *entry = (index, 0);
        }
        entry.1 |= bits;
    }

    /// Writes the footprint of a chunk of `events` events, and starts the next.
    pub fn finish(&mut self, events: usize, out: &mut Vec<u8>) {
        let words = &mut self.footprint.words;
        words.extend(self.recent.iter_mut().map(std::mem::take));
        words.retain(|word| word.1 != 0);
        let evictions = words.len();
        words.sort_unstable_by_key(|word| word.0);
        self.footprint.join_repeats();
        self.footprint.put(out);
        let Footprint { shift, words, spans } = &mut self.footprint;
        words.clear();
        spans.clear();

        // Scattered writes would make a fine footprint as large as the chunk, so the next one is coarser.
        if evictions > RECENT_WORDS.max(events / 16) {
            *shift = (*shift + 1).min(COARSEST_SHIFT);
        } else if evictions < events / 64 {
            *shift = (*shift - 1).max(FINEST_SHIFT);
        }
    }
}
