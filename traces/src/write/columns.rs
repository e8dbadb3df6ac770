//! Turns a batch's writes into columns, one at a time. `wide` does the same many at a time, where it can.

use std::ops::Range;

use super::batch::Batch;
use super::loops::{Part, parts};
use super::rows::{Row, Rows};
use crate::footprint::FootprintBuilder;
use crate::format::{LONG_SITE, LOOP, MAX_CHUNK_EVENTS, NEW_CALLERS};
use crate::predict::{Predictor, Residual};
use crate::{Address, SiteId};

/// What may be written past a column's end.
const SPILL: usize = 512 + 8;

/// The size of a column that takes at most so many bytes for each event. That must be a power of two, so that a mask
/// proves an index to be in range.
pub(super) const fn room(for_each_event: usize) -> usize {
    for_each_event * MAX_CHUNK_EVENTS + SPILL
}

/// Takes a whole word at each step, and keeps as much of it as it is told. Pages that it never reaches cost only
/// address space.
pub(super) struct Column<const SIZE: usize = { room(8) }> {
    bytes: Box<[u8; SIZE]>,
    pub len: usize,
}

impl<const SIZE: usize> Column<SIZE> {
    pub fn new() -> Self {
        let bytes = vec![0; SIZE].into_boxed_slice().try_into().expect("it was made with this length");
        Column { bytes, len: 0 }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// The bytes after the end.
    #[inline(always)]
    pub fn spare(&mut self) -> &mut [u8; SPILL] {
        self.bytes[self.len % (SIZE - SPILL)..].first_chunk_mut().expect("they were made to be there")
    }

    #[inline(always)]
    pub fn put(&mut self, word: u64, len: usize) {
        self.spare()[..8].copy_from_slice(&word.to_le_bytes());
        self.len += len;
    }

    /// Has no branch on the length of a number below 2^28.
    #[inline(always)]
    pub fn put_varint(&mut self, mut number: u64) {
        while number >= 1 << 28 {
            self.put(number | 0x80, 1);
            number >>= 7;
        }
        let len = ((number | 1).ilog2() * 37 / 256 + 1) as usize;
        let halves = number & 0x3fff | (number >> 14) << 16;
        let septets = halves + (halves & 0x3f80_3f80);
        self.put(septets | 0x80_8080 >> (32 - 8 * len), len);
    }
}

pub(super) struct Columns {
    pub tokens: Column,
    pub callers: Column,
    pub controls: Column,
    pub addresses: Column,
    pub values: Column,
    seconds: Column<{ room(16) }>,
    /// The bytes of long writes: those that come in whole words, and the rest.
    pub data: [Vec<u8>; 2],
    pub predictor: Predictor,
}

impl Columns {
    pub fn new() -> Columns {
        let [tokens, callers, controls, addresses, values] = std::array::from_fn(|_| Column::new());
        let (seconds, predictor, data) = (Column::new(), Predictor::new(), Default::default());
        Columns { tokens, callers, controls, addresses, values, seconds, data, predictor }
    }

    /// In the order of their sections.
    pub fn sections(&self) -> [&[u8]; 8] {
        let Columns { tokens, callers, controls, addresses, values, seconds, data: [words, odd], .. } = self;
        let [tokens, callers, controls, addresses, values] =
            [tokens, callers, controls, addresses, values].map(Column::bytes);
        [tokens, callers, controls, addresses, values, seconds.bytes(), odd, words]
    }

    pub fn clear(&mut self) {
        let Columns { tokens, callers, controls, addresses, values, seconds, data, predictor } = self;
        [tokens, callers, controls, addresses, values].into_iter().for_each(|column| column.len = 0);
        seconds.len = 0;
        data.iter_mut().for_each(Vec::clear);
        predictor.clear();
    }

    /// Replaces their contents with the batch.
    pub fn fill(&mut self, batch: &Batch, footprint: &mut FootprintBuilder) {
        self.clear();
        let mut previous = Row::default();
        for part in parts(batch) {
            self.put_wide_values(part.from, part.single.clone());
            for row in part.single.clone().map(|row| part.from.get(row)) {
                self.put_row(std::mem::replace(&mut previous, row), row, footprint);
            }
            previous = self.put_loop(&part, footprint).unwrap_or(previous);
        }
    }

    /// Adds the part's loop, and gives its last write.
    #[inline(always)]
    pub fn put_loop(&mut self, part: &Part, footprint: &mut FootprintBuilder) -> Option<Row> {
        let (found, from, rows) = (part.then?, part.from, part.looped());
        self.tokens.put(LOOP.into(), 2);
        found.to_words().into_iter().for_each(|(word, len)| self.callers.put(word, len));
        part.add_loop_to(footprint);
        let (last, values, words) = (from.get(rows.end - 1), from.arrays(rows.clone())[1], &mut self.data[0]);
        match last.size() {
            _ if found.value_step.is_some() => self.put_wide_values(from, rows),
            1 => words.extend(values.iter().map(|value| *value as u8)),
            2 => words.extend(values.iter().flat_map(|value| (*value as u16).to_le_bytes())),
            4 => words.extend(values.iter().flat_map(|value| (*value as u32).to_le_bytes())),
            8 => words.extend(values.iter().flat_map(|value| value.to_le_bytes())),
            _ => {
                let start = words.len();
                words.resize(start + 16 * values.len(), 0);
                let pairs = values.iter().zip(from.pairs(&rows)).map(|(first, pair)| [*first, pair[1]]);
                for (to, pair) in words[start..].as_chunks_mut::<16>().0.iter_mut().zip(pairs) {
                    to.copy_from_slice(pair.map(u64::to_le_bytes).as_flattened());
                }
            }
        }
        Some(last)
    }

    /// Adds all of a write but what [`Columns::put_wide_values`] does.
    pub fn put_row(&mut self, previous: Row, row: Row, footprint: &mut FootprintBuilder) {
        self.put_token(previous, row);
        self.put_residuals(previous, row);
        footprint.add(Address(row.address), row.size());
    }

    /// Adds what these writes have beyond a word.
    #[inline(always)]
    pub fn put_wide_values(&mut self, from: &Rows, rows: Range<usize>) {
        for &[row, second] in from.pairs(&rows) {
            let row = from.get(row as usize);
            self.put_second_word(row.site(), [row.value, second]);
        }
        std::iter::zip(&mut self.data, from.data(&rows)).for_each(|(all, bytes)| all.extend_from_slice(bytes));
    }

    #[inline]
    pub fn put_token(&mut self, previous: Row, row: Row) {
        let mut token = row.site().0;
        if token >= LONG_SITE.into() {
            self.callers.put(token.into(), 4);
            token = LONG_SITE.into();
        }
        let moved = previous.callers() != row.callers();
        self.tokens.put(u64::from(token) | (u64::from(moved) * u64::from(NEW_CALLERS)), 2);
        self.callers.put(row.callers().0.into(), 4 * usize::from(moved));
    }

    fn put_residuals(&mut self, previous: Row, row: Row) {
        let slot = self.predictor.slot(row.site());
        let address = slot.address.encode(row.address, previous.address);
        let value = slot.value.encode(row.own_value(), row.address);
        self.controls.put((address.control | value.control << 4).into(), 1);
        self.addresses.put(address.error, Residual::len(address.control));
        self.values.put(value.error, Residual::len(value.control));
    }

    #[inline(always)]
    fn put_second_word(&mut self, site: SiteId, [first, second]: [u64; 2]) {
        let Residual { control, error } = self.predictor.second_word(site).encode(second, first);
        self.seconds.put(control.into(), 1);
        self.seconds.put(error, Residual::len(control));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{PathId, Span, varint};

    /// Of any length in bits, and of either sign.
    fn number() -> impl Strategy<Value = u64> {
        (any::<i64>(), 0..64).prop_map(|(bits, shift)| (bits >> shift) as u64)
    }

    fn fill_wide(columns: &mut Columns, batch: &Batch, footprint: &mut FootprintBuilder) {
        #[cfg(target_arch = "x86_64")]
        if super::super::wide::is_available() {
            #[allow(unsafe_code, reason = "safe code, compiled for a newer processor")]
            // SAFETY: the processor has just been found to have these instructions.
            return unsafe { super::super::wide::fill(columns, batch, footprint) };
        }
        columns.fill(batch, footprint);
    }

    #[test]
    fn a_full_batch_of_noise_fits() {
        let (mut batch, mut columns) = (Batch::default(), Columns::new());
        for index in 0..MAX_CHUNK_EVENTS as u32 {
            let noise = |salt: u64| (u64::from(index) ^ salt).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_pow(3);
            batch.pair(SiteId(LONG_SITE.into()), PathId(index + 1), Address(noise(1) >> 1), [noise(2), noise(3)]);
        }
        fill_wide(&mut columns, &batch, &mut FootprintBuilder::new());
        let lens = columns.sections().map(|section| section.len().div_ceil(MAX_CHUNK_EVENTS));
        assert_eq!(lens, [2, 8, 1, 8, 8, 9, 0, 0]);
        assert_eq!(columns.callers.bytes()[..4], u32::from(LONG_SITE).to_le_bytes(), "its end ran into its start");
    }

    #[test]
    fn a_loop_takes_one_token_and_no_values_if_it_counts() {
        let (mut batch, mut columns) = (Batch::default(), Columns::new());
        (0..4001).for_each(|index| batch.scalar(SiteId(1), PathId(2), Address(4096 + 4 * index), 4, 9 * index));
        fill_wide(&mut columns, &batch, &mut FootprintBuilder::new());
        assert_eq!(columns.sections().map(<[u8]>::len), [4, 24, 1, 2, 0, 0, 0, 0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(60) })]

        #[test]
        fn vector_and_plain_code_give_the_same_bytes(
            writes in prop::collection::vec((prop_oneof![20 => 1..9u32, 1 => 0x7ffd..0x8002u32], 0..2u32, number(), number()), 0..400)
        ) {
            let mut batch = Batch::default();
            for (site, callers, address, value) in writes {
                let (id, callers, address) = (SiteId(site), PathId(callers), Address(address >> 1));
                match site % 7 {
                    0 => batch.pair(id, callers, address, [value, !value]),
                    3 => batch.bytes(id, callers, address, &[7; 99][value as usize % 99..]),
                    5 => batch.fill(id, callers, Span::at(address, 1 + value % 20_000), value),
                    size => batch.scalar(id, callers, address, if size == 6 { 8 } else { size as u8 }, value),
                }
            }
            let [mut wide, mut plain] = [(); 2].map(|()| (Columns::new(), FootprintBuilder::new(), Vec::new()));
            fill_wide(&mut wide.0, &batch, &mut wide.1);
            plain.0.fill(&batch, &mut plain.1);
            prop_assert_eq!(wide.0.sections(), plain.0.sections());
            wide.1.finish(0, &mut wide.2);
            plain.1.finish(0, &mut plain.2);
            let [wide, plain] = [wide.2, plain.2].map(|bytes| crate::Footprint::parse(&bytes).unwrap());
            for written in batch.rows_since(0).map(Row::span) {
                for offset in [0, written.len() - 1, written.len() + 8] {
                    let byte = Span::at(written.start + offset, 1);
                    prop_assert!(offset >= written.len() || wide.overlaps(byte));
                    prop_assert_eq!(wide.overlaps(byte), plain.overlaps(byte));
                }
            }
        }

        #[test]
        fn a_column_writes_the_usual_varints(numbers in prop::collection::vec(number(), 0..200)) {
            let (mut column, mut expected) = (<Column>::new(), Vec::new());
            for number in numbers {
                column.put_varint(number);
                varint::put_varint(&mut expected, number);
            }
            prop_assert_eq!(column.bytes(), expected);
        }
    }
}
