//! Guesses a write's address and value from the same site's last write, so that only the error is stored.
//!
//! Each number has two guesses. An address is near the site's last one (a loop) or as far from the previous write as
//! it was last time (the fields of one object). A value is near the site's last one (a counter) or as far from its
//! own address as it was last time (a link to a neighbour).

use std::hint::select_unpredictable;

use bytemuck::{Pod, Zeroable};

use crate::SiteId;
use crate::varint::{unzigzag, zigzag};

/// Sites share these by their low bits. A collision costs only compression, and the table stays in the cache.
const SLOTS: usize = 4096;

/// The error of the better guess.
#[derive(Clone, Copy)]
pub(crate) struct Residual {
    /// Bit 3 picks the guess. Bits 0 to 2 give the error's length in bytes, where 7 stands for 8.
    pub control: u8,
    pub error: u64,
}

impl Residual {
    #[inline(always)]
    pub fn len(control: u8) -> usize {
        let code = control & 7;
        (code + u8::from(code == 7)).into()
    }
}

/// The two guesses at one number of one site.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Guess {
    last: u64,
    distance: u64,
}

impl Guess {
    #[inline(always)]
    pub fn encode(&mut self, number: u64, anchor: u64) -> Residual {
        let distance = number.wrapping_sub(anchor);
        let old = std::mem::replace(self, Guess { last: number, distance });
        let (plain, anchored) = (zigzag(number.wrapping_sub(old.last)), zigzag(distance.wrapping_sub(old.distance)));
        let [plain_len, anchored_len] = [plain, anchored].map(|error| ((71 - error.leading_zeros() as u8) / 8).min(7));
        let [plain, anchored] = [(plain_len, plain), (anchored_len | 8, anchored)];
        let (control, error) = select_unpredictable(anchored_len < plain_len, anchored, plain);
        Residual { control, error }
    }

    #[inline(always)]
    pub fn decode(&mut self, residual: Residual, anchor: u64) -> u64 {
        let guess = select_unpredictable(residual.control & 8 == 0, self.last, anchor.wrapping_add(self.distance));
        let number = guess.wrapping_add(unzigzag(residual.error));
        *self = Guess { last: number, distance: number.wrapping_sub(anchor) };
        number
    }
}

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(32))]
pub(crate) struct Slot {
    pub address: Guess,
    pub value: Guess,
}

/// The state starts anew in each chunk, so that any chunk can be read alone.
pub(crate) struct Predictor {
    slots: Box<[Slot; SLOTS]>,
    second_words: Box<[Guess; SLOTS]>,
}

impl Predictor {
    pub fn new() -> Predictor {
        Predictor { slots: Box::new([Slot::default(); SLOTS]), second_words: Box::new([Guess::default(); SLOTS]) }
    }

    pub fn clear(&mut self) {
        self.slots.fill(Slot::default());
        self.second_words.fill(Guess::default());
    }

    #[inline(always)]
    pub fn slot(&mut self, site: SiteId) -> &mut Slot {
        &mut self.slots[site.0 as usize % SLOTS]
    }

    /// The guess at the second word of a pair.
    #[inline(always)]
    pub fn second_word(&mut self, site: SiteId) -> &mut Guess {
        &mut self.second_words[site.0 as usize % SLOTS]
    }
}
