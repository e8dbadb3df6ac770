//! Fills the columns many writes at a time, with AVX2. `columns` says the same more plainly.

use std::ops::Range;

use super::batch::Batch;
use super::columns::Columns;
use super::rows::Rows;
use crate::footprint::FootprintBuilder;

/// Replaces the columns' contents with the batch. What the vector code cannot take is left to the plain code.
pub(super) fn fill(columns: &mut Columns, batch: &Batch, footprint: &mut FootprintBuilder) {
    columns.clear();
    for (from, rows) in batch.writes.after(0) {
        // The vector code finds each write's predecessor in the row before.
        columns.put_rows(from, rows.start..rows.start + 1, footprint);
        let done = fill_in_strides(columns, from, rows.start + 1..rows.end, footprint);
        columns.previous = from.get(done - 1);
        columns.put_rows(from, done..rows.end, footprint);
        columns.put_wide_values(from, rows);
    }
}

/// Gives the first row that it has left.
fn fill_in_strides(columns: &mut Columns, from: &Rows, rows: Range<usize>, footprint: &mut FootprintBuilder) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("popcnt") {
        #[allow(unsafe_code, reason = "safe code, compiled for a newer processor")]
        // SAFETY: the processor has just been found to have these instructions.
        return unsafe { avx2::fill(columns, from, rows, footprint) };
    }
    rows.start
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;
    use std::ops::Range;

    use bytemuck::{cast, cast_slice};

    use super::super::columns::Columns;
    use super::super::rows::{Row, Rows, class};
    use crate::footprint::FootprintBuilder;
    use crate::format::{LONG_SITE, NEW_CALLERS};
    use crate::{Address, SiteId};

    /// Each pass takes this many writes, which then are in the first-level cache for the next.
    const STRIDE: usize = 64;
    const CLASS: u64 = (1 << class::BITS) - 1;

    /// For each set of four lanes: the 32-bit words that are their upper halves.
    const UPPER_HALVES: [[u32; 8]; 16] = {
        let (mut table, mut set) = ([[0; 8]; 16], 0);
        while set < 16 {
            let (mut left, mut at) = (set as u32, 0);
            while left != 0 {
                table[set][at] = 2 * left.trailing_zeros() + 1;
                (left, at) = (left & (left - 1), at + 1);
            }
            set += 1;
        }
        table
    };

    #[target_feature(enable = "avx2,bmi2,popcnt")]
    pub fn fill(columns: &mut Columns, from: &Rows, rows: Range<usize>, footprint: &mut FootprintBuilder) -> usize {
        let end = rows.end - rows.len() % STRIDE;
        if end > rows.start {
            let mut misses = Misses { errors: [each(0); STRIDE], zeroes: [0; STRIDE] };
            for start in (rows.start..end).step_by(STRIDE) {
                let arrays = from.arrays(start - 1..start + STRIDE);
                let [addresses, values, tags] = arrays.map(|it| it.try_into().expect("a whole stride"));
                let stride = Stride { addresses, values, tags };
                find_misses(columns, stride, &mut misses);
                put_tokens(columns, stride);
                put_residuals(columns, &misses);
                add_footprints(footprint, stride);
            }
        }
        end
    }

    /// Each array starts with the word of the write before.
    #[derive(Clone, Copy)]
    struct Stride<'a> {
        addresses: &'a [u64; STRIDE + 1],
        values: &'a [u64; STRIDE + 1],
        tags: &'a [u64; STRIDE + 1],
    }

    impl Stride<'_> {
        fn row(self, index: usize) -> Row {
            Row { address: self.addresses[index], value: self.values[index], tag: self.tags[index] }
        }
    }

    /// For each write, the errors of both guesses at its address and of both at its value.
    struct Misses {
        errors: [__m256i; STRIDE],
        /// A bit for each of their bytes that is 0.
        zeroes: [u32; STRIDE],
    }

    fn groups() -> impl Iterator<Item = usize> {
        (0..STRIDE / 4).map(|group| 4 * group)
    }

    #[inline(always)]
    fn load(words: &[u64; STRIDE + 1], at: usize) -> __m256i {
        cast::<[u64; 4], _>(words[at..][..4].try_into().expect("they are four"))
    }

    #[inline(always)]
    fn each(word: u64) -> __m256i {
        cast([word; 4])
    }

    /// A bit for each lane whose top bit is set.
    #[target_feature(enable = "avx2")]
    fn lanes(mask: __m256i) -> usize {
        _mm256_movemask_pd(cast(mask)) as usize
    }

    #[target_feature(enable = "avx2")]
    fn select(mask: __m256i, yes: __m256i, no: __m256i) -> __m256i {
        cast(_mm256_blendv_pd(cast(no), cast(yes), cast(mask)))
    }

    #[target_feature(enable = "avx2")]
    fn transpose([a, b, c, d]: [__m256i; 4]) -> [__m256i; 4] {
        let [ab_even, ab_odd] = [_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)];
        let [cd_even, cd_odd] = [_mm256_unpacklo_epi64(c, d), _mm256_unpackhi_epi64(c, d)];
        [
            _mm256_permute2x128_si256::<0x20>(ab_even, cd_even),
            _mm256_permute2x128_si256::<0x20>(ab_odd, cd_odd),
            _mm256_permute2x128_si256::<0x31>(ab_even, cd_even),
            _mm256_permute2x128_si256::<0x31>(ab_odd, cd_odd),
        ]
    }

    /// The low 16 bits of each lane.
    #[target_feature(enable = "avx2")]
    fn narrow(words: __m256i) -> u64 {
        let halves = _mm256_permutevar8x32_epi32(words, cast(UPPER_HALVES[15].map(|upper| upper & !1)));
        let halves = _mm256_castsi256_si128(halves);
        _mm_cvtsi128_si64(_mm_packus_epi32(halves, halves)) as u64
    }

    #[target_feature(enable = "avx2,popcnt")]
    fn put_tokens(columns: &mut Columns, stride: Stride) {
        for at in groups() {
            let (previous, tags) = (load(stride.tags, at), load(stride.tags, at + 1));
            let sites = _mm256_and_si256(_mm256_srli_epi32::<{ class::BITS as i32 }>(tags), each(u32::MAX.into()));
            if lanes(_mm256_cmpgt_epi64(sites, each(u64::from(LONG_SITE) - 1))) != 0 {
                (at..at + 4).for_each(|at| columns.put_token(stride.row(at), stride.row(at + 1)));
                continue;
            }
            let stayed = _mm256_cmpeq_epi32(previous, tags);
            columns.tokens.put(narrow(select(stayed, sites, _mm256_or_si256(sites, each(NEW_CALLERS.into())))), 8);
            let moved = !lanes(stayed) % 16;
            let callers = _mm256_castsi256_si128(_mm256_permutevar8x32_epi32(tags, cast(UPPER_HALVES[moved])));
            columns.callers.spare()[..16].copy_from_slice(&cast::<_, [u8; 16]>(callers));
            columns.callers.len += 4 * moved.count_ones() as usize;
        }
    }

    #[target_feature(enable = "avx2,bmi2")]
    #[inline(never)]
    fn find_misses(columns: &mut Columns, stride: Stride, misses: &mut Misses) {
        for at in groups() {
            let (addresses, tags) = (load(stride.addresses, at + 1), load(stride.tags, at + 1));
            let bits = _mm256_slli_epi64::<3>(_mm256_and_si256(tags, each(CLASS)));
            let values = _mm256_andnot_si256(_mm256_sllv_epi64(each(u64::MAX), bits), load(stride.values, at + 1));
            let steps = _mm256_sub_epi64(addresses, load(stride.addresses, at));
            let slots = transpose([addresses, steps, values, _mm256_sub_epi64(values, addresses)]);
            for (row, new) in (at..).zip(slots) {
                let slot = columns.predictor.slot(SiteId(stride.tags[row + 1] as u32 >> class::BITS));
                let miss = _mm256_sub_epi64(new, std::mem::replace(bytemuck::cast_mut(slot), new));
                let zigzag = _mm256_xor_si256(_mm256_add_epi64(miss, miss), _mm256_cmpgt_epi64(each(0), miss));
                misses.errors[row] = zigzag;
                misses.zeroes[row] = _mm256_movemask_epi8(_mm256_cmpeq_epi8(zigzag, each(0))) as u32;
            }
        }
    }

    /// Gives a 16-bit control for each address and each value of eight writes.
    #[target_feature(enable = "avx2")]
    fn controls(zeroes: __m256i) -> __m256i {
        let (nibble, byte) = (_mm256_set1_epi8(15), _mm256_set1_epi16(255));
        // By the zero bytes in a half of an error: its length code, or 0 if all four are.
        let table = |base: u8| {
            cast(std::array::from_fn::<u8, 32, _>(|at| match !at as u8 % 16 {
                0 => 0,
                used => (base + used.ilog2() as u8).min(7),
            }))
        };
        let low = _mm256_shuffle_epi8(table(1), _mm256_and_si256(zeroes, nibble));
        let high = _mm256_shuffle_epi8(table(5), _mm256_and_si256(_mm256_srli_epi16::<4>(zeroes), nibble));
        let codes = _mm256_max_epu8(low, high);
        let (plain, anchored) = (_mm256_and_si256(codes, byte), _mm256_srli_epi16::<8>(codes));
        let is_anchored = _mm256_and_si256(_mm256_cmpgt_epi16(plain, anchored), _mm256_set1_epi16(8));
        _mm256_or_si256(_mm256_min_epi16(plain, anchored), is_anchored)
    }

    #[target_feature(enable = "avx2,bmi2")]
    #[inline(never)]
    fn put_residuals(columns: &mut Columns, misses: &Misses) {
        // For each address and value: the length of its error, and in the next byte which of the stride's that is.
        let mut plans = [each(0); STRIDE / 8];
        for (index, (zeroes, plan)) in misses.zeroes.as_chunks::<8>().0.iter().zip(&mut plans).enumerate() {
            let controls = controls(cast(*zeroes));
            let codes = _mm256_and_si256(controls, _mm256_set1_epi16(7));
            let lens = _mm256_sub_epi16(codes, _mm256_cmpeq_epi16(codes, _mm256_set1_epi16(7)));
            let plain = cast(std::array::from_fn::<u16, 16, _>(|at| ((32 * index + 2 * at) << 8) as u16));
            let guess = _mm256_slli_epi16::<5>(_mm256_and_si256(controls, _mm256_set1_epi16(8)));
            *plan = _mm256_or_si256(_mm256_or_si256(plain, guess), lens);
            let both = _mm256_or_si256(controls, _mm256_srli_epi32::<12>(controls));
            // The first byte of each write, side by side.
            let picks = cast::<[u64; 4], _>([0xffff_ffff_0c08_0400, u64::MAX, 0x0c08_0400_ffff_ffff, u64::MAX]);
            let [first, _, second, _] = cast::<_, [u64; 4]>(_mm256_shuffle_epi8(both, picks));
            columns.controls.put(first | second, 8);
        }
        let errors: &[u64; 4 * STRIDE] = bytemuck::cast_ref(&misses.errors);
        let (addresses, values) = (columns.addresses.spare(), columns.values.spare());
        let (mut address_at, mut value_at) = (0, 0);
        for &[address_len, address, value_len, value] in cast_slice::<_, [u8; 4]>(&plans) {
            addresses[address_at % (8 * STRIDE)..][..8].copy_from_slice(&errors[usize::from(address)].to_le_bytes());
            values[value_at % (8 * STRIDE)..][..8].copy_from_slice(&errors[usize::from(value)].to_le_bytes());
            (address_at, value_at) = (address_at + usize::from(address_len), value_at + usize::from(value_len));
        }
        columns.addresses.len += address_at;
        columns.values.len += value_at;
    }

    #[target_feature(enable = "avx2,bmi2")]
    #[inline(never)]
    fn add_footprints(footprint: &mut FootprintBuilder, stride: Stride) {
        let shift = each(footprint.shift().into());
        let (mut indices, mut bits, mut crossing) = ([each(0); STRIDE / 4], [each(0); STRIDE / 4], 0u64);
        for at in groups() {
            let (starts, classes) =
                (load(stride.addresses, at + 1), _mm256_and_si256(load(stride.tags, at + 1), each(CLASS)));
            let is_long = _mm256_cmpgt_epi64(classes, each(class::PAIR.into()));
            let lens = select(is_long, load(stride.values, at + 1), classes);
            let first = _mm256_srlv_epi64(starts, shift);
            let last = _mm256_srlv_epi64(_mm256_add_epi64(starts, _mm256_sub_epi64(lens, each(1))), shift);
            let index = _mm256_srli_epi64::<6>(first);
            // For a write that runs on into the next word of the bitmap, these are some of its bits or none.
            let from_first = _mm256_sllv_epi64(each(u64::MAX), _mm256_and_si256(first, each(63)));
            let to_last = _mm256_srlv_epi64(each(u64::MAX), _mm256_andnot_si256(last, each(63)));
            (indices[at / 4], bits[at / 4]) = (index, _mm256_and_si256(from_first, to_last));
            crossing |= (lanes(_mm256_cmpeq_epi64(index, _mm256_srli_epi64::<6>(last))) as u64 ^ 15) << at;
        }
        for (index, bits) in cast_slice::<_, u64>(&indices).iter().zip(cast_slice(&bits)) {
            footprint.set(*index, *bits);
        }
        while crossing != 0 {
            let row = stride.row(crossing.trailing_zeros() as usize + 1);
            footprint.add(Address(row.address), row.size());
            crossing &= crossing - 1;
        }
    }
}
