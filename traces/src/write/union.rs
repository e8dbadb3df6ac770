//! Joins footprints into few and small ones.

use rustc_hash::FxHashMap;

use crate::footprint::COARSEST_SHIFT;
use crate::{Footprint, Span, SpanSet};

/// A reader goes through a footprint's long spans one by one.
const MOST_SPANS: usize = 256;
/// Most words have neighbours, so this many share a look-up.
const PAGE: usize = 16;

/// Each size of granule is kept apart, so that one scattered chunk does not blur the others.
#[derive(Default)]
pub(super) struct Union {
    layers: [FxHashMap<u64, [u64; PAGE]>; COARSEST_SHIFT as usize + 1],
    spans: SpanSet,
}

impl Union {
    pub fn add(&mut self, footprint: &Footprint) {
        let layer = &mut self.layers[footprint.shift as usize];
        let mut words = footprint.words.iter().peekable();
        while let Some(number) = words.peek().map(|word| word.0 / PAGE as u64) {
            let page = layer.entry(number).or_default();
            while let Some(&(index, bits)) = words.next_if(|word| word.0 / PAGE as u64 == number) {
                page[index as usize % PAGE] |= bits;
            }
        }
        footprint.spans.iter().for_each(|span| self.spans.insert(*span));
    }

    /// Writes a footprint for each size of granule, and starts the next union.
    pub fn finish(&mut self, most_words: usize, out: &mut Vec<u8>) {
        for (shift, layer) in (0..).zip(&mut self.layers).filter(|(_, layer)| !layer.is_empty()) {
            let mut pages = Vec::from_iter(layer.iter());
            pages.sort_unstable_by_key(|page| *page.0);
            let words = pages.into_iter().flat_map(|(number, page)| (number * PAGE as u64..).zip(*page));
            let words = words.filter(|word| word.1 != 0).collect();
            layer.clear();
            coarsened(Footprint { shift, words, spans: Vec::new() }, 0, most_words).put(out);
        }
        let spans = fewer(std::mem::take(&mut self.spans).iter().collect(), MOST_SPANS);
        if !spans.is_empty() {
            Footprint { spans, ..Footprint::default() }.put(out);
        }
    }
}

/// Closes the narrowest gaps between spans, which are ordered by their starts.
pub(super) fn fewer(mut spans: Vec<Span>, most: usize) -> Vec<Span> {
    let mut gap = 0u64;
    loop {
        spans.dedup_by(|later, kept| {
            let is_near = later.start.0.saturating_sub(kept.end.0) <= gap;
            kept.end = if is_near { later.end.max(kept.end) } else { kept.end };
            is_near
        });
        if spans.len() <= most {
            return spans;
        }
        gap = gap.saturating_mul(2).max(1 << COARSEST_SHIFT);
    }
}

/// Doubles the granule until it has `least_shift` and the words are few, as far as the format allows.
pub(super) fn coarsened(mut footprint: Footprint, least_shift: u32, most_words: usize) -> Footprint {
    while footprint.shift < least_shift || (footprint.words.len() > most_words && footprint.shift < COARSEST_SHIFT) {
        footprint.shift += 1;
        footprint.words.iter_mut().for_each(|word| *word = (word.0 / 2, halved(word.1) << (word.0 % 2 * 32)));
        footprint.join_repeats();
    }
    footprint
}

/// A bit for each pair of bits, set if either is.
fn halved(bits: u64) -> u64 {
    const MASKS: [u64; 5] =
        [0x3333_3333_3333_3333, 0x0f0f_0f0f_0f0f_0f0f, 0x00ff_00ff_00ff_00ff, 0x0000_ffff_0000_ffff, 0xffff_ffff];
    let pairs = (bits | bits >> 1) & 0x5555_5555_5555_5555;
    (0..).zip(MASKS).fold(pairs, |bits, (step, mask)| (bits | bits >> (1 << step)) & mask)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Address;
    use crate::summary::parse_footprints;

    #[test]
    fn a_union_covers_its_parts_however_small_it_must_be() {
        let short = Vec::from_iter((0..3000).map(|it| Span::at(Address(it * 8 * 77), 8)));
        let long = Vec::from_iter((1..1000).map(|it| Span::at(Address((1 << 40) + it * it * 50_000), 9000)));
        for most_words in [1, 100, 10_000] {
            let (mut union, mut bytes) = (Union::default(), Vec::new());
            for granule in short.iter().map(|span| span.start.0 / 8) {
                union.add(&Footprint { shift: 3, words: vec![(granule / 64, 1 << (granule % 64))], spans: Vec::new() });
            }
            union.add(&Footprint { spans: long.clone(), ..Footprint::default() });
            union.finish(most_words, &mut bytes);
            let layers = parse_footprints(&bytes).unwrap();
            let has = |span: &Span| layers.iter().any(|layer| layer.overlaps(*span));
            assert!(short.iter().chain(&long).all(has));
            assert!(layers.iter().all(|it| it.spans.len() <= MOST_SPANS && it.words.len() <= most_words.max(8)));
            assert_eq!(has(&Span::at(Address(8), 8)), most_words < 3000);
        }
    }
}
