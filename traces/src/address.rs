//! Addresses in the recorded program, ranges of them, and sets of ranges.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

/// An address in the recorded program. Arithmetic wraps, as the processor's does.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Address(pub u64);

impl Address {
    /// How far this address lies after `origin`; negative when it lies before.
    #[inline]
    pub fn offset_from(self, origin: Address) -> i64 {
        self.0.wrapping_sub(origin.0) as i64
    }

    /// The nearest multiple of `alignment`, a power of two, at or below this address.
    #[must_use]
    #[inline]
    pub fn align_down(self, alignment: u64) -> Address {
        Address(self.0 & !(alignment - 1))
    }

    /// The nearest multiple of `alignment`, a power of two, at or above this address.
    #[must_use]
    #[inline]
    pub fn align_up(self, alignment: u64) -> Address {
        Address(self.0.saturating_add(alignment - 1)).align_down(alignment)
    }
}

impl Add<u64> for Address {
    type Output = Address;

    #[inline]
    fn add(self, bytes: u64) -> Address {
        Address(self.0.wrapping_add(bytes))
    }
}

impl Sub<u64> for Address {
    type Output = Address;

    #[inline]
    fn sub(self, bytes: u64) -> Address {
        Address(self.0.wrapping_sub(bytes))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{:#x}", self.0))
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The addresses from `start` up to, not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span {
    pub start: Address,
    pub end: Address,
}

impl Span {
    /// Every address.
    pub const ALL: Span = Span { start: Address(0), end: Address(u64::MAX) };

    /// `len` bytes from `start`, cut off at the top of the address space.
    #[inline]
    pub fn at(start: Address, len: u64) -> Span {
        Span { start, end: Address(start.0.saturating_add(len)) }
    }

    #[inline]
    pub fn len(self) -> u64 {
        self.end.0.saturating_sub(self.start.0)
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.end <= self.start
    }

    #[inline]
    pub fn contains(self, address: Address) -> bool {
        self.start <= address && address < self.end
    }

    /// Whether all of `other` lies inside.
    #[inline]
    pub fn covers(self, other: Span) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    #[inline]
    pub fn overlaps(self, other: Span) -> bool {
        !self.intersect(other).is_empty()
    }

    /// The addresses in both; empty if there are none.
    #[must_use]
    #[inline]
    pub fn intersect(self, other: Span) -> Span {
        Span { start: self.start.max(other.start), end: self.end.min(other.end) }
    }

    /// The smallest span that covers both.
    #[must_use]
    #[inline]
    pub fn hull(self, other: Span) -> Span {
        Span { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    /// The span widened to multiples of `alignment`.
    #[must_use]
    #[inline]
    pub fn aligned(self, alignment: u64) -> Span {
        Span { start: self.start.align_down(alignment), end: self.end.align_up(alignment) }
    }
}

/// A set of addresses, kept as spans that neither overlap nor touch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SpanSet {
    ends: BTreeMap<Address, Address>,
}

impl SpanSet {
    pub fn insert(&mut self, mut span: Span) {
        if span.is_empty() {
            return;
        }
        while let Some((&start, &end)) = self.ends.range(..=span.end).next_back().filter(|(_, end)| **end >= span.start)
        {
            self.ends.remove(&start);
            span = span.hull(Span { start, end });
        }
        self.ends.insert(span.start, span.end);
    }

    pub fn remove(&mut self, span: Span) {
        if span.is_empty() {
            return;
        }
        while let Some((&start, &end)) = self.ends.range(..span.end).next_back().filter(|(_, end)| **end > span.start) {
            self.ends.remove(&start);
            if end > span.end {
                self.ends.insert(span.end, end);
            }
            if start < span.start {
                self.ends.insert(start, span.start);
            }
        }
    }

    /// The parts of `span` that are in the set, highest first.
    pub fn within(&self, span: Span) -> impl Iterator<Item = Span> + '_ {
        let below = self.ends.range(..span.end).rev();
        below.map(move |(&start, &end)| Span { start, end }.intersect(span)).take_while(|part| !part.is_empty())
    }

    pub fn overlaps(&self, span: Span) -> bool {
        self.within(span).next().is_some()
    }

    pub fn contains(&self, address: Address) -> bool {
        self.overlaps(Span::at(address, 1))
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// All spans, lowest first.
    pub fn iter(&self) -> impl Iterator<Item = Span> + '_ {
        self.ends.iter().map(|(&start, &end)| Span { start, end })
    }
}

impl From<Span> for SpanSet {
    fn from(span: Span) -> SpanSet {
        let mut set = SpanSet::default();
        set.insert(span);
        set
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_span_set_agrees_with_a_flag_for_each_address(steps in prop::collection::vec((any::<bool>(), 0..48u64, 0..16u64), 0..24)) {
            let (mut set, mut flags) = (SpanSet::default(), [false; 64]);
            for (insert, start, len) in steps {
                let span = Span::at(Address(start), len);
                if insert { set.insert(span) } else { set.remove(span) }
                flags[start as usize..(start + len) as usize].fill(insert);
            }
            for (address, flag) in flags.iter().enumerate() {
                prop_assert_eq!(set.contains(Address(address as u64)), *flag);
            }
            prop_assert_eq!(set.iter().count(), flags.split(|flag| !flag).filter(|run| !run.is_empty()).count());
        }
    }
}
