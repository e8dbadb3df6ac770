//! Fills the columns many writes at a time, with AVX2. `columns` says the same more plainly.

use std::arch::x86_64::*;

use bytemuck::{cast, cast_slice};

use super::batch::Batch;
use super::columns::Columns;
use super::loops::parts;
use super::rows::{Row, class};
use crate::footprint::FootprintBuilder;
use crate::format::{LONG_SITE, NEW_CALLERS};
use crate::{Address, SiteId};

/// Each pass takes this many writes, which then are in the first-level cache for the next.
const STRIDE: usize = 64;
/// The place of the write before them. It leaves the others aligned.
const BEFORE: usize = 3;

/// The addresses, values and tags of some writes.
#[repr(align(32))]
struct Stride([[u64; BEFORE + 1 + STRIDE]; 3]);

impl Stride {
    /// Index 0 is the write before.
    #[inline(always)]
    fn row(&self, index: usize) -> Row {
        let [addresses, values, tags] = &self.0;
        Row { address: addresses[BEFORE + index], value: values[BEFORE + index], tag: tags[BEFORE + index] }
    }
}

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

pub fn is_available() -> bool {
    use std::arch::is_x86_feature_detected as has;
    has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt")
}

/// As [`Columns::fill`].
#[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
pub(super) fn fill(columns: &mut Columns, batch: &Batch, footprint: &mut FootprintBuilder) {
    columns.clear();
    let (mut stride, mut len) = (Stride([[0; BEFORE + 1 + STRIDE]; 3]), 0);
    let mut misses =
        Misses { errors: [each(0); STRIDE], zeroes: [0; STRIDE], plans: [each(0); STRIDE / 8], wrong: [0; 2] };
    for part in parts(batch) {
        let (from, mut rows) = (part.from, part.single.clone());
        while !rows.is_empty() {
            let count = rows.len().min(STRIDE - len);
            for (own, words) in stride.0.iter_mut().zip(from.arrays(rows.start..rows.start + count)) {
                match words.first_chunk::<STRIDE>() {
                    Some(whole) => own[BEFORE + 1..].copy_from_slice(whole),
                    None => own[BEFORE + 1 + len..][..count].copy_from_slice(words),
                }
                // Another core has written them.
                for line in (STRIDE..2 * STRIDE).step_by(8) {
                    _mm_prefetch::<_MM_HINT_T0>(words.as_ptr().wrapping_add(line).cast());
                }
            }
            (rows.start, len) = (rows.start + count, (len + count) % STRIDE);
            if len == 0 {
                find_misses(columns, &stride, &mut misses);
                put_tokens(columns, &stride);
                put_controls(columns, &mut misses);
                add_footprints(footprint, &stride);
                put_errors(columns, &misses);
                stride.0.iter_mut().for_each(|words| words[BEFORE] = words[BEFORE + STRIDE]);
            }
        }
        columns.put_wide_values(from, part.single.clone());
        if part.then.is_some() {
            put_singly(columns, &stride, std::mem::take(&mut len), footprint);
        }
        if let Some(Row { address, value, tag }) = columns.put_loop(&part, footprint) {
            std::iter::zip(&mut stride.0, [address, value, tag]).for_each(|(words, word)| words[BEFORE] = word);
        }
    }
    put_singly(columns, &stride, len, footprint);
}

fn put_singly(columns: &mut Columns, stride: &Stride, len: usize, footprint: &mut FootprintBuilder) {
    (0..len).for_each(|index| columns.put_row(stride.row(index), stride.row(index + 1), footprint));
}

/// For each write, the errors of both guesses at its address and of both at its value.
struct Misses {
    errors: [__m256i; STRIDE],
    /// A bit for each of their bytes that is 0.
    zeroes: [u32; STRIDE],
    /// For each address and value: the length of its error, and in the next byte which of `errors` that is.
    plans: [__m256i; STRIDE / 8],
    /// A bit for each address, and for each value, that has an error.
    wrong: [u64; 2],
}

fn groups() -> impl Iterator<Item = usize> {
    (0..STRIDE / 4).map(|group| 4 * group)
}

#[inline(always)]
fn load(words: &[u64; BEFORE + 1 + STRIDE], at: usize) -> __m256i {
    cast::<[u64; 4], _>(words[BEFORE + at..][..4].try_into().expect("they are four"))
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
fn put_tokens(columns: &mut Columns, stride: &Stride) {
    for at in groups() {
        let (previous, tags) = (load(&stride.0[2], at), load(&stride.0[2], at + 1));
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
fn find_misses(columns: &mut Columns, stride: &Stride, misses: &mut Misses) {
    for at in groups() {
        let (addresses, tags) = (load(&stride.0[0], at + 1), load(&stride.0[2], at + 1));
        let bits = _mm256_slli_epi64::<3>(_mm256_and_si256(tags, each(CLASS)));
        let values = _mm256_andnot_si256(_mm256_sllv_epi64(each(u64::MAX), bits), load(&stride.0[1], at + 1));
        let steps = _mm256_sub_epi64(addresses, load(&stride.0[0], at));
        let slots = transpose([addresses, steps, values, _mm256_sub_epi64(values, addresses)]);
        for (row, new) in (at..).zip(slots) {
            let slot = columns.predictor.slot(SiteId(stride.0[2][BEFORE + row + 1] as u32 >> class::BITS));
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
fn put_controls(columns: &mut Columns, misses: &mut Misses) {
    misses.wrong = [0; 2];
    for (index, (zeroes, plan)) in misses.zeroes.as_chunks::<8>().0.iter().zip(&mut misses.plans).enumerate() {
        let controls = controls(cast(*zeroes));
        let codes = _mm256_and_si256(controls, _mm256_set1_epi16(7));
        let lens = _mm256_sub_epi16(codes, _mm256_cmpeq_epi16(codes, _mm256_set1_epi16(7)));
        let plain = cast(std::array::from_fn::<u16, 16, _>(|at| ((32 * index + 2 * at) << 8) as u16));
        let guess = _mm256_slli_epi16::<5>(_mm256_and_si256(controls, _mm256_set1_epi16(8)));
        *plan = _mm256_or_si256(_mm256_or_si256(plain, guess), lens);
        let is_wrong = _mm256_cmpgt_epi16(codes, each(0));
        for (wrong, signs) in misses.wrong.iter_mut().zip([_mm256_slli_epi32::<16>(is_wrong), is_wrong]) {
            *wrong |= (_mm256_movemask_ps(cast(signs)) as u64) << (8 * index);
        }
        let both = _mm256_or_si256(controls, _mm256_srli_epi32::<12>(controls));
        // The first byte of each write, side by side.
        let picks = cast::<[u64; 4], _>([0xffff_ffff_0c08_0400, u64::MAX, 0x0c08_0400_ffff_ffff, u64::MAX]);
        let [first, _, second, _] = cast::<_, [u64; 4]>(_mm256_shuffle_epi8(both, picks));
        columns.controls.put(first | second, 8);
    }
}

/// Stores that overlap are slow, so only those are made that have a byte.
#[target_feature(enable = "bmi1")]
#[inline(never)]
fn put_errors(columns: &mut Columns, misses: &Misses) {
    let errors: &[u64; 4 * STRIDE] = bytemuck::cast_ref(&misses.errors);
    let plans: &[[[u8; 2]; 2]] = cast_slice(&misses.plans);
    for (which, column) in [&mut columns.addresses, &mut columns.values].into_iter().enumerate() {
        let (spare, mut end, mut left) = (column.spare(), 0, misses.wrong[which]);
        while left != 0 {
            let [len, error] = plans[left.trailing_zeros() as usize % STRIDE][which];
            spare[end % (8 * STRIDE)..][..8].copy_from_slice(&errors[usize::from(error)].to_le_bytes());
            (end, left) = (end + usize::from(len), left & (left - 1));
        }
        column.len += end;
    }
}

#[target_feature(enable = "bmi1,bmi2")]
#[inline(never)]
fn add_footprints(footprint: &mut FootprintBuilder, stride: &Stride) {
    let shift = footprint.shift();
    for index in 1..STRIDE + 1 {
        let row = stride.row(index);
        footprint.add_at(shift, Address(row.address), row.size());
    }
}
