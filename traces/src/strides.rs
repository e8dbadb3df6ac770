//! Packs words that a general compressor cannot shrink, such as arrays of floats.
//!
//! Such data is still copied, scaled by a power of two, or of one magnitude. So each stride of words is stored as an
//! earlier one plus a constant, however far back that lies, or else without the high bytes that its words share.

use crate::varint::{put_varint, take_array, take_varint};

const STRIDE: usize = 64;
/// The first byte of a stride that repeats an earlier one is this plus its [`Order`]. A lower one gives how many bytes
/// each word has.
const REPEAT: u8 = 8;
/// Each stride's first word is remembered. Every word is looked up in one of this many, since a copy is long.
const SEARCH_EVERY: usize = 8;
const TABLE_BITS: u32 = 15;

type Word = [u8; 8];

/// A float's exponent is left out.
fn hash(word: Word) -> usize {
    ((u64::from_le_bytes(word) << 16).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - TABLE_BITS)) as usize
}

/// The order in which a copy took its words. `memcpy` runs backward, a vector at a time, where its buffers' addresses
/// suit that. Such an order is the number of words in a vector, plus the place in its vector of the stride's first.
#[derive(Clone, Copy, PartialEq)]
struct Order(u8);

impl Order {
    const FORWARD: Order = Order(1);
    const LAST: Order = Order(15);

    /// How much further back than the stride's first word this one has its source.
    fn lag(self, index: usize) -> usize {
        let vector = 1 << self.0.ilog2();
        if self == Order::FORWARD { 0 } else { 2 * ((index + usize::from(self.0) - vector) & !(vector - 1)) }
    }
}

/// What the words from `start` on have more than their sources, if that is the same for all.
fn offset_from(words: &[Word], start: usize, len: usize, (distance, order): (usize, Order)) -> Option<u64> {
    let (own, source) = (&words[start..][..len], start.checked_sub(distance).filter(|_| distance > 0)?);
    let difference =
        |(own, earlier): (&Word, &Word)| u64::from_le_bytes(*own).wrapping_sub(u64::from_le_bytes(*earlier));
    let at = |index: usize| Some(difference((&own[index], &words[(source + index).checked_sub(order.lag(index))?])));
    let first = at(0).filter(|first| at(len - 1) == Some(*first))?;
    let is_even = match order {
        Order::FORWARD => own.iter().zip(&words[source..][..len]).fold(0, |odd, it| odd | difference(it) ^ first) == 0,
        _ => (0..len).all(|index| at(index) == Some(first)),
    };
    is_even.then_some(first)
}

/// Appends the packed form of `bytes`, which are whole words.
pub(crate) fn pack(bytes: &[u8], out: &mut Vec<u8>) {
    let words = bytes.as_chunks::<8>().0;
    let (mut table, mut copy) = (vec![0u32; 1 << TABLE_BITS], (0, Order::FORWARD));
    out.reserve(bytes.len() + bytes.len() / 32 + 32);
    for (number, stride) in words.chunks(STRIDE).enumerate() {
        let start = number * STRIDE;
        let repeats = |copy: (usize, Order)| Some((copy, offset_from(words, start, stride.len(), copy)?));
        let search = |(at, word): (usize, &Word)| {
            let earlier = table[hash(*word)] as usize;
            let in_order = |order: Order| repeats(((at - earlier).checked_sub(order.lag(at - start))?, order));
            (words[earlier][..6] == word[..6])
                .then(|| (Order::FORWARD.0..=Order::LAST.0).map(Order).find_map(in_order))?
        };
        let searched = if number.is_multiple_of(SEARCH_EVERY) { stride } else { &[] };
        if let Some(((distance, order), offset)) = repeats(copy).or_else(|| (start..).zip(searched).find_map(search)) {
            copy = (distance + order.lag(STRIDE), order);
            out.push(REPEAT + order.0);
            put_varint(out, distance as u64);
            put_varint(out, offset.swap_bytes());
        } else {
            put_narrowed(stride, out);
        }
        table[hash(stride[0])] = start as u32;
    }
}

fn put_narrowed(stride: &[Word], out: &mut Vec<u8>) {
    let first = u64::from_le_bytes(stride[0]);
    let varying = stride.iter().fold(0, |bits, word| bits | u64::from_le_bytes(*word) ^ first);
    let width = (u64::BITS - varying.leading_zeros()).div_ceil(8) as usize;
    let mut narrow = [0; 8 * STRIDE + 8];
    for (index, word) in stride.iter().enumerate() {
        narrow[index * width % (8 * STRIDE)..][..8].copy_from_slice(word);
    }
    out.push(width as u8);
    out.extend_from_slice(&stride[0][width..]);
    out.extend_from_slice(&narrow[..width * stride.len()]);
}

/// Appends `len` bytes to `out`, which is empty. Gives `None` for input that [`pack`] would not write.
pub(crate) fn unpack(mut input: &[u8], len: usize, out: &mut Vec<u8>) -> Option<()> {
    let input = &mut input;
    while out.len() + 8 <= len {
        let count = STRIDE.min((len - out.len()) / 8);
        match take_array(input)? {
            [first] if first > REPEAT => {
                let order = Some(Order(first - REPEAT)).filter(|order| order.0 <= Order::LAST.0)?;
                let distance = usize::try_from(take_varint(input)?).ok().filter(|it| (1..len).contains(it))?;
                let offset = take_varint(input)?.swap_bytes();
                for index in 0..count {
                    let back = 8 * (distance + order.lag(index));
                    let earlier = u64::from_le_bytes(*out[out.len().checked_sub(back)?..].first_chunk()?);
                    out.extend(earlier.wrapping_add(offset).to_le_bytes());
                }
            }
            [width] => {
                let (width, mut word) = (usize::from(width), [0; 8]);
                let shared = input.split_off(..8usize.checked_sub(width)?)?;
                word[width..].copy_from_slice(shared);
                for _ in 0..count {
                    word[..width].copy_from_slice(input.split_off(..width)?);
                    out.extend(word);
                }
            }
        }
    }
    (input.is_empty() && out.len() == len).then_some(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Gives the packed length.
    fn round_trip(words: &[u64]) -> usize {
        let (bytes, mut packed, mut back) = (bytemuck::cast_slice(words), Vec::new(), Vec::new());
        pack(bytes, &mut packed);
        assert_eq!((unpack(&packed, bytes.len(), &mut back), back.as_slice()), (Some(()), bytes));
        packed.len()
    }

    #[test]
    fn floats_lose_their_first_byte_and_copies_of_them_nearly_all() {
        let floats = Vec::from_iter((1..50_001).map(|number| (f64::from(number).sin() + 3.0) / 4.0));
        let scaled = |by: f64| floats.iter().map(move |float| (float * by).to_bits());
        let alone = round_trip(&Vec::from_iter(scaled(1.0)));
        assert!(alone < floats.len() * 71 / 10, "{alone}");
        let thrice = round_trip(&Vec::from_iter(scaled(1.0).chain(scaled(1.0).skip(5)).chain(scaled(0.25))));
        assert!(thrice < alone * 11 / 10, "{thrice} against {alone}");
    }

    #[test]
    fn a_copy_that_ran_backward_costs_as_little() {
        let floats = Vec::from_iter((1..50_001).map(|number| ((f64::from(number).sin() + 3.0) / 4.0).to_bits()));
        for (vector, skipped) in [(2, 1), (4, 0), (4, 3), (8, 5)] {
            let backward = floats.chunks(vector).rev().flatten().skip(skipped);
            let twice = round_trip(&Vec::from_iter(floats.iter().chain(backward).copied()));
            assert!(twice < round_trip(&floats) * 11 / 10, "{twice} with {vector} words in a vector");
        }
    }

    #[test]
    fn the_bytes_are_those_of_the_format() {
        let (lows, mut unpacked) = (Vec::from_iter(100..164u8), Vec::new());
        let first = lows.iter().map(|low| 0xaa00_0000_0000_bb00 | u64::from(*low));
        let words = Vec::from_iter(first.clone().chain(first.map(|word| word + (1 << 56))));
        let stored = [&[1, 0xbb, 0, 0, 0, 0, 0, 0xaa], lows.as_slice(), &[9, 64, 1]].concat();
        assert_eq!(unpack(&stored, 8 * words.len(), &mut unpacked), Some(()));
        assert_eq!(unpacked, bytemuck::cast_slice::<u64, u8>(&words));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(100) })]

        #[test]
        fn any_words_come_back(runs in prop::collection::vec((any::<u64>(), 0..64u32, 0..700usize, 0..900usize), 0..8)) {
            let mut words: Vec<u64> = Vec::new();
            for (seed, shift, len, back) in runs {
                for index in 0..len as u64 {
                    let earlier = words.len().checked_sub(back).and_then(|at| words.get(at));
                    words.push(earlier.map_or(seed ^ seed.wrapping_mul(index) >> shift, |word| word.wrapping_add(seed)));
                }
            }
            round_trip(&words);
        }

        #[test]
        fn any_bytes_unpack_within_their_length_or_fail(input in prop::collection::vec(0..25u8, 0..200), len in 0..2000usize) {
            let mut out = Vec::new();
            prop_assert!(unpack(&input, len, &mut out).is_none_or(|()| out.len() == len) && out.len() <= len);
        }
    }
}
