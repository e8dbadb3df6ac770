//! A quick test of whether an address can be among some.

use hunt_traces::{Address, Span};

const GRANULE_SHIFT: u32 = 6;
const SIEVE_BITS: u64 = 1 << 22;
/// A longer span is not gone through.
const LONGEST: u64 = 4096;

/// The addresses that may be in a watched block or word. Nearly all events end at this test.
#[derive(Clone)]
pub struct Sieve(Vec<u64>);

impl Default for Sieve {
    fn default() -> Sieve {
        Sieve(vec![0; SIEVE_BITS as usize / 64])
    }
}

fn bits(span: Span) -> impl Iterator<Item = (usize, u64)> {
    let granules = span.start.0 >> GRANULE_SHIFT..(span.end.0.saturating_sub(1) >> GRANULE_SHIFT) + 1;
    granules.take(SIEVE_BITS as usize).map(|it| ((it % SIEVE_BITS / 64) as usize, 1 << (it % 64)))
}

impl Sieve {
    pub fn add(&mut self, span: Span) {
        bits(span).for_each(|(index, bit)| self.0[index] |= bit);
    }

    #[inline(always)]
    pub fn may_hold(&self, address: Address) -> bool {
        let granule = address.0 >> GRANULE_SHIFT;
        self.0[(granule % SIEVE_BITS / 64) as usize] >> (granule % 64) & 1 != 0
    }

    #[inline(always)]
    pub fn may_have(&self, span: Span) -> bool {
        let is_in_one = (span.start.0 ^ span.end.0.wrapping_sub(1)) >> GRANULE_SHIFT == 0;
        if is_in_one { self.may_hold(span.start) } else { self.may_have_long(span) }
    }

    fn may_have_long(&self, span: Span) -> bool {
        span.len() > LONGEST || bits(span).any(|(index, bit)| self.0[index] & bit != 0)
    }
}
