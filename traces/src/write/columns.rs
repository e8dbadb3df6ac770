//! Turns a batch's writes into columns. Recording spends more time here than anywhere but in the consumer's loop.
//!
//! Each column has a pass of its own over a few writes at a time, so that every loop keeps its state in registers.

use super::batch::{Batch, RawWrite, class};
use crate::footprint::FootprintBuilder;
use crate::format::{LONG_SITE, MAX_CHUNK_EVENTS, NEW_CALLERS};
use crate::predict::{Predictor, Residual};
use crate::{PathId, SiteId};

/// This many writes stay in the first-level cache from one pass to the next.
const STRIDE: usize = 256;
/// More than any column of a chunk needs, and a power of two, so that a mask proves an index to be in range.
const ROOM: usize = 32 * MAX_CHUNK_EVENTS;

/// Takes a whole word at each step, and keeps as much of it as it is told. Pages that it never reaches cost nothing.
struct Column {
    bytes: Box<[u8; ROOM + 8]>,
    len: usize,
}

struct Cursor<'a> {
    bytes: &'a mut [u8; ROOM + 8],
    len: usize,
}

impl Column {
    fn new() -> Column {
        let bytes = vec![0; ROOM + 8].into_boxed_slice().try_into().expect("it was made with this length");
        Column { bytes, len: 0 }
    }

    #[inline(always)]
    fn cursor(&mut self) -> Cursor<'_> {
        Cursor { bytes: &mut self.bytes, len: self.len }
    }
}

impl Cursor<'_> {
    #[inline(always)]
    fn put(&mut self, word: u64, len: usize) {
        self.bytes[self.len % ROOM..][..8].copy_from_slice(&word.to_le_bytes());
        self.len += len;
    }
}

pub(super) struct Columns {
    tokens: Column,
    callers: Column,
    controls: Column,
    addresses: Column,
    values: Column,
}

impl RawWrite {
    #[inline(always)]
    fn site(&self) -> SiteId {
        SiteId(self.site_and_class >> class::BITS)
    }

    #[inline(always)]
    fn class(&self) -> u32 {
        self.site_and_class % (1 << class::BITS)
    }
}

/// What runs on from one write to the next.
struct Carried<'a> {
    predictor: Predictor,
    /// Of the addresses and of the values.
    misses: [Misses; 2],
    callers: PathId,
    address: u64,
    /// The rest of the batch's data, and where that of long writes goes.
    data: &'a [u8],
    long_data: &'a mut Vec<u8>,
}

impl Columns {
    pub fn new() -> Columns {
        let [tokens, callers, controls, addresses, values] = std::array::from_fn(|_| Column::new());
        Columns { tokens, callers, controls, addresses, values }
    }

    /// In the order of their sections.
    pub fn sections(&self) -> [&[u8]; 5] {
        [&self.tokens, &self.callers, &self.controls, &self.addresses, &self.values]
            .map(|column| &column.bytes[..column.len])
    }

    pub fn fill(&mut self, batch: &Batch, long_data: &mut Vec<u8>, footprint: &mut FootprintBuilder) {
        macro_rules! try_with {
            ($($feature:tt),*) => {
                #[cfg(target_arch = "x86_64")]
                if $(is_x86_feature_detected!($feature))&&* {
                    $(#[target_feature(enable = $feature)])*
                    fn fill(columns: &mut Columns, batch: &Batch, data: &mut Vec<u8>, footprint: &mut FootprintBuilder) {
                        columns.run_passes(batch, data, footprint);
                    }
                    #[allow(unsafe_code, reason = "the same safe code, compiled for a newer processor")]
                    // SAFETY: the processor has just been found to have these instructions.
                    return unsafe { fill(self, batch, long_data, footprint) };
                }
            };
        }
        try_with!("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl", "bmi2", "lzcnt");
        try_with!("avx2", "bmi2", "lzcnt");
        self.run_passes(batch, long_data, footprint);
    }

    #[inline(always)]
    fn run_passes(&mut self, batch: &Batch, long_data: &mut Vec<u8>, footprint: &mut FootprintBuilder) {
        (self.tokens.len, self.callers.len, self.controls.len, self.addresses.len, self.values.len) = (0, 0, 0, 0, 0);
        let mut carried = Carried {
            predictor: Predictor::new(),
            misses: [Misses::NONE; 2],
            callers: PathId::ROOT,
            address: 0,
            data: &batch.data,
            long_data,
        };
        for writes in batch.writes.chunks(STRIDE) {
            self.put_tokens(writes, &mut carried);
            self.put_residuals(writes, &mut carried);
            let len = |write: &RawWrite| if write.class() <= class::PAIR { write.class().into() } else { write.value };
            footprint.add_all(writes.iter().map(|write| (write.address, len(write))));
        }
    }

    #[inline(always)]
    fn put_tokens(&mut self, writes: &[RawWrite], carried: &mut Carried) {
        let (mut tokens, mut callers, mut previous) = (self.tokens.cursor(), self.callers.cursor(), carried.callers);
        for write in writes {
            let mut token = write.site().0;
            if token >= LONG_SITE.into() {
                callers.put(token.into(), 4);
                token = LONG_SITE.into();
            }
            let moved = std::mem::replace(&mut previous, write.callers) != write.callers;
            tokens.put(u64::from(token) | (u64::from(moved) * u64::from(NEW_CALLERS)), 2);
            callers.put(write.callers.0.into(), 4 * usize::from(moved));
        }
        (self.tokens.len, self.callers.len, carried.callers) = (tokens.len, callers.len, previous);
    }

    #[inline(always)]
    fn put_residuals(&mut self, writes: &[RawWrite], carried: &mut Carried) {
        let [addresses, values] = &mut carried.misses;
        let mut previous = carried.address;
        for (index, write) in writes.iter().enumerate().take(STRIDE) {
            let (slot, address) = (carried.predictor.slot(write.site()), write.address.0);
            [addresses.plain[index], addresses.anchored[index]] = slot.address.misses(address, previous);
            [values.plain[index], values.anchored[index]] = slot.value.misses(write.value, address);
            previous = address;
            if write.class() >= class::PAIR {
                let extra;
                (extra, carried.data) =
                    carried.data.split_at(if write.class() == class::BYTES { write.value as usize } else { 8 });
                if let (class::PAIR, Ok(word)) = (write.class(), extra.try_into()) {
                    let second = Residual::of(
                        carried.predictor.second_word(write.site()).misses(u64::from_le_bytes(word), write.value),
                    );
                    let end = carried.long_data.len() + 1 + Residual::len(second.control);
                    carried
                        .long_data
                        .extend_from_slice(&(u128::from(second.error) << 8 | u128::from(second.control)).to_le_bytes());
                    carried.long_data.truncate(end);
                } else {
                    carried.long_data.extend_from_slice(extra);
                }
            }
        }
        carried.address = previous;
        let count = writes.len().min(STRIDE);
        addresses.put(count, &mut self.addresses);
        values.put(count, &mut self.values);
        let controls = self.controls.bytes[self.controls.len..][..count].iter_mut();
        controls
            .zip(addresses.controls.iter().zip(&values.controls))
            .for_each(|(both, (low, high))| *both = low | high << 4);
        self.controls.len += count;
    }
}

/// By how much both guesses missed, for a stride of numbers. As plain arrays, they are compared many at a time.
struct Misses {
    plain: [u64; STRIDE],
    anchored: [u64; STRIDE],
    controls: [u8; STRIDE],
    lens: [u8; STRIDE],
}

impl Misses {
    const NONE: Misses = Misses { plain: [0; STRIDE], anchored: [0; STRIDE], controls: [0; STRIDE], lens: [0; STRIDE] };

    #[inline(always)]
    fn put(&mut self, count: usize, column: &mut Column) {
        for index in 0..STRIDE {
            let Residual { control, error } = Residual::of([self.plain[index], self.anchored[index]]);
            (self.plain[index], self.controls[index], self.lens[index]) =
                (error, control, Residual::len(control) as u8);
        }
        let mut cursor = column.cursor();
        self.plain[..count].iter().zip(&self.lens).for_each(|(error, len)| cursor.put(*error, (*len).into()));
        column.len = cursor.len;
    }
}
