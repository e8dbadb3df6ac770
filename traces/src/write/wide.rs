//! Fills the columns four writes at a time, with AVX2. `columns` says the same more plainly.

use super::batch::Batch;
use super::columns::Columns;
use super::rows::Rows;
use crate::footprint::FootprintBuilder;

/// Replaces the columns' contents with the batch. What the vector code cannot take is left to the plain code.
pub(super) fn fill(columns: &mut Columns, batch: &Batch, footprint: &mut FootprintBuilder) {
    columns.clear();
    let done = fill_in_fours(columns, &batch.writes, footprint);
    columns.fill_after(done, batch, footprint);
}

/// Says how many of the writes it has done.
fn fill_in_fours(columns: &mut Columns, rows: &Rows, footprint: &mut FootprintBuilder) -> usize {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("popcnt") {
        #[allow(unsafe_code, reason = "safe code, compiled for a newer processor")]
        // SAFETY: the processor has just been found to have these instructions.
        return unsafe { avx2::fill(columns, rows, footprint) };
    }
    0
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::super::columns::{Column, Columns};
    use super::super::rows::{Rows, Stretch, class};
    use crate::footprint::FootprintBuilder;
    use crate::format::{LONG_SITE, MAX_CHUNK_EVENTS, NEW_CALLERS};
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
    pub fn fill(columns: &mut Columns, rows: &Rows, footprint: &mut FootprintBuilder) -> usize {
        let end = rows.len().min(MAX_CHUNK_EVENTS) / STRIDE * STRIDE;
        for start in (0..end).step_by(STRIDE) {
            let stretch = rows.stretch(start, STRIDE);
            let [addresses, values, tags] =
                [stretch.addresses, stretch.values, stretch.tags].map(|it| it.try_into().expect("a whole stride"));
            let stride = Stride { addresses, values, tags };
            put_residuals(columns, stride);
            put_tokens(columns, stride);
            add_footprints(footprint, stride);
        }
        end
    }

    /// A [`Stretch`] whose length the compiler knows.
    #[derive(Clone, Copy)]
    struct Stride<'a> {
        addresses: &'a [u64; STRIDE + 1],
        values: &'a [u64; STRIDE + 1],
        tags: &'a [u64; STRIDE + 1],
    }

    impl<'a> Stride<'a> {
        /// The four writes after the one at `before`.
        fn four(self, before: usize) -> Stretch<'a> {
            let four = |words: &'a [u64; STRIDE + 1]| &words[before..][..5];
            Stretch { addresses: four(self.addresses), values: four(self.values), tags: four(self.tags) }
        }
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
                stride.four(at).neighbours().for_each(|[previous, row]| columns.put_token(previous, row));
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

    /// The errors and controls of the better guesses.
    #[target_feature(enable = "avx2")]
    fn residuals(plain: __m256i, anchored: __m256i) -> [__m256i; 2] {
        let zigzag = |miss| _mm256_xor_si256(_mm256_add_epi64(miss, miss), _mm256_cmpgt_epi64(each(0), miss));
        let (plain, anchored) = (zigzag(plain), zigzag(anchored));
        // Where only one has its top bit set, that is the larger. Else the difference cannot overflow.
        let is_anchored = select(_mm256_xor_si256(plain, anchored), plain, _mm256_sub_epi64(anchored, plain));
        let error = select(is_anchored, anchored, plain);
        let mut len = _mm256_andnot_si256(_mm256_cmpeq_epi8(error, each(0)), each(0x0707_0605_0403_0201));
        len = _mm256_max_epu8(len, _mm256_srli_epi64::<32>(len));
        len = _mm256_max_epu8(len, _mm256_srli_epi64::<16>(len));
        len = _mm256_max_epu8(len, _mm256_srli_epi64::<8>(len));
        [error, select(is_anchored, _mm256_or_si256(len, each(8)), len)]
    }

    /// `controls` has a byte for each lane.
    #[inline(always)]
    fn put_errors(column: &mut Column, errors: __m256i, controls: u32) {
        let codes = controls & 0x0707_0707;
        let lens = codes + ((codes + 0x0101_0101) >> 3 & 0x0101_0101);
        let [a, b, c, end] = lens.wrapping_mul(0x0101_0101).to_le_bytes();
        let spare = column.spare();
        for (start, error) in [0, a, b, c].into_iter().zip(cast::<_, [[u8; 8]; 4]>(errors)) {
            spare[start.into()..][..8].copy_from_slice(&error);
        }
        column.len += usize::from(end);
    }

    #[target_feature(enable = "avx2,bmi2")]
    #[inline(never)]
    fn put_residuals(columns: &mut Columns, stride: Stride) {
        for at in groups() {
            let (addresses, tags) = (load(stride.addresses, at + 1), load(stride.tags, at + 1));
            let bits = _mm256_slli_epi64::<3>(_mm256_and_si256(tags, each(CLASS)));
            let values = _mm256_andnot_si256(_mm256_sllv_epi64(each(u64::MAX), bits), load(stride.values, at + 1));
            let steps = _mm256_sub_epi64(addresses, load(stride.addresses, at));
            let mut slots = transpose([addresses, steps, values, _mm256_sub_epi64(values, addresses)]);
            for (lane, new) in slots.iter_mut().enumerate() {
                let slot = columns.predictor.slot(SiteId(stride.tags[at + 1 + lane] as u32 >> class::BITS));
                let old = std::mem::replace(bytemuck::cast_mut(slot), *new);
                *new = _mm256_sub_epi64(*new, old);
            }
            let misses = transpose(slots);
            let [addresses, low] = residuals(misses[0], misses[1]);
            let [values, high] = residuals(misses[2], misses[3]);
            let both = _mm256_or_si256(low, _mm256_slli_epi64::<4>(high));
            // The first byte of each lane, side by side.
            let picks = cast::<[u64; 4], _>([0xffff_0800, u64::MAX, 0x0800_ffff, u64::MAX]);
            let [first, second] = cast::<_, [__m128i; 2]>(_mm256_shuffle_epi8(both, picks));
            let controls = _mm_cvtsi128_si32(_mm_or_si128(first, second)) as u32;
            columns.controls.put(controls.into(), 4);
            put_errors(&mut columns.addresses, addresses, controls);
            put_errors(&mut columns.values, values, controls >> 4);
        }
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
        for (index, bits) in bytemuck::cast_slice::<_, u64>(&indices).iter().zip(bytemuck::cast_slice(&bits)) {
            footprint.set(*index, *bits);
        }
        while crossing != 0 {
            let row =
                stride.four(crossing.trailing_zeros() as usize / 4 * 4).row(crossing.trailing_zeros() as usize % 4 + 1);
            footprint.add(Address(row.address), row.len());
            crossing &= crossing - 1;
        }
    }
}
