//! SplitMix64. It is the test's own, so that a seed means the same program after any upgrade.

use std::ops::Range;

pub struct Random(pub u64);

impl Random {
    pub fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn within(&mut self, range: Range<usize>) -> usize {
        range.start + self.word() as usize % range.len()
    }

    /// From `-most` to `most`.
    pub fn signed(&mut self, most: usize) -> i64 {
        self.within(0..2 * most + 1) as i64 - most as i64
    }

    pub fn one_in(&mut self, times: usize) -> bool {
        self.within(0..times) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.within(0..choices.len())]
    }

    /// One of the words of `text`.
    pub fn choose(&mut self, text: &'static str) -> &'static str {
        self.pick(&text.split_whitespace().collect::<Vec<_>>())
    }
}
