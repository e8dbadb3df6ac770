//! A few thousand writes, as three arrays of words that vector instructions can take several at a time.

use std::ops::Range;
use std::sync::Mutex;

use crate::{Address, PathId, Shape, SiteId, Span};

/// A little more than a power of two, so that the three arrays do not compete for the same cache sets.
const ARRAY_LEN: usize = Rows::CAPACITY + 168;

/// What dropped rows have left. The newest is the likeliest to be in a cache, and none costs a page fault.
static SPARE: Mutex<Vec<Storage>> = Mutex::new(Vec::new());

pub(super) mod class {
    /// Classes below this are scalars of that many bytes.
    pub const PAIR: u32 = 16;
    pub const BYTES: u32 = 17;
    pub const FILL: u32 = 18;
    pub const BITS: u32 = 5;
}

/// A site with its shape.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Label(u32);

impl Label {
    /// Site ids stay below this.
    pub const MAX_SITES: u32 = 1 << (32 - class::BITS);

    #[inline(always)]
    pub fn new(site: SiteId, shape: Shape) -> Label {
        let class = match shape {
            Shape::Scalar(size) => size.into(),
            Shape::Pair => class::PAIR,
            Shape::Bytes => class::BYTES,
            Shape::Fill => class::FILL,
        };
        Label(site.0 << class::BITS | class)
    }

    #[inline(always)]
    pub fn site(self) -> SiteId {
        SiteId(self.0 >> class::BITS)
    }
}

/// One write.
#[derive(Clone, Copy, Default)]
pub struct Row {
    pub address: u64,
    /// The word of a scalar or a pair; the length of any other write.
    pub(super) value: u64,
    /// The callers, above the label.
    pub(super) tag: u64,
}

impl Row {
    pub(super) fn callers(self) -> PathId {
        PathId((self.tag >> 32) as u32)
    }

    #[inline(always)]
    pub fn site(self) -> SiteId {
        Label(self.tag as u32).site()
    }

    #[inline(always)]
    fn class(self) -> u32 {
        self.tag as u32 % (1 << class::BITS)
    }

    #[inline(always)]
    pub fn size(self) -> u64 {
        if self.class() <= class::PAIR { self.class().into() } else { self.value }
    }

    #[inline(always)]
    pub fn span(self) -> Span {
        Span::at(Address(self.address), self.size())
    }

    /// The value without the bytes that were not written.
    pub(super) fn own_value(self) -> u64 {
        self.value & !u64::MAX.unbounded_shl(8 * self.class())
    }
}

struct Storage {
    words: Box<[u64; 3 * ARRAY_LEN]>,
    /// The row and the second word of each pair.
    seconds: Vec<(usize, u64)>,
    /// The bytes of long writes and the words of fills: those whose length is a multiple of eight, and the others.
    data: [Data; 2],
}

#[derive(Default)]
struct Data {
    bytes: Vec<u8>,
    /// Each row that has some, and where they start.
    starts: Vec<(u32, u32)>,
}

impl Data {
    fn of(&self, rows: &Range<usize>) -> &[u8] {
        let start = |row: usize| self.starts.get(self.starts.partition_point(|it| (it.0 as usize) < row));
        let [start, end] = [rows.start, rows.end].map(|row| start(row).map_or(self.bytes.len(), |it| it.1 as usize));
        &self.bytes[start..end]
    }
}

/// Writes in the order of their events. Who fills it keeps the count.
pub struct Rows(Option<Storage>);

/// The way to set rows.
pub struct RowWriter<'a> {
    words: &'a mut [u64; 3 * ARRAY_LEN],
    seconds: &'a mut Vec<(usize, u64)>,
    data: &'a mut [Data; 2],
}

/// Rows must be set in order.
impl RowWriter<'_> {
    /// Of a scalar's value, only as many low bytes count as it has.
    #[inline(always)]
    pub fn scalar(&mut self, row: usize, label: Label, callers: PathId, address: Address, value: u64) {
        let at = row % Rows::CAPACITY;
        self.words[at] = address.0;
        self.words[at + ARRAY_LEN] = value;
        self.words[at + 2 * ARRAY_LEN] = u64::from(callers.0) << 32 | u64::from(label.0);
    }

    #[inline(always)]
    pub fn pair(&mut self, row: usize, label: Label, callers: PathId, address: Address, words: [u64; 2]) {
        self.scalar(row, label, callers, address, words[0]);
        self.seconds.push((row, words[1]));
    }

    /// `bytes` are the write's, or the word that a fill of `len` bytes repeats.
    #[inline(always)]
    pub fn long(&mut self, row: usize, label: Label, callers: PathId, (address, len): (Address, u64), bytes: &[u8]) {
        self.scalar(row, label, callers, address, len);
        let data = &mut self.data[usize::from(!bytes.len().is_multiple_of(8))];
        data.starts.push((row as u32, data.bytes.len() as u32));
        data.bytes.extend_from_slice(bytes);
    }
}

impl Default for Rows {
    fn default() -> Rows {
        let spare = SPARE.lock().ok().and_then(|mut spare| spare.pop());
        Rows(spare.or_else(|| {
            let words = vec![0; 3 * ARRAY_LEN].into_boxed_slice().try_into().ok()?;
            Some(Storage { words, seconds: Vec::new(), data: Default::default() })
        }))
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.truncate(0);
        // One that has held a few vast writes would keep their room for good.
        let is_usual = |it: &Storage| it.data.iter().all(|data| data.bytes.capacity() <= 64 * Rows::CAPACITY);
        if let Ok(mut spare) = SPARE.lock() {
            spare.extend(self.0.take().filter(is_usual));
        }
    }
}

impl Rows {
    pub const CAPACITY: usize = 1 << 12;

    #[inline(always)]
    fn storage(&self) -> &Storage {
        self.0.as_ref().expect("it goes only when the rows are dropped")
    }

    #[inline(always)]
    pub fn writer(&mut self) -> RowWriter<'_> {
        let Storage { words, seconds, data } = self.0.as_mut().expect("it goes only when the rows are dropped");
        RowWriter { words, seconds, data }
    }

    /// Lets the rows from `len` on be set again.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        let RowWriter { seconds, data, .. } = self.writer();
        seconds.truncate(seconds.partition_point(|it| it.0 < len));
        for Data { bytes, starts } in data {
            let kept = starts.partition_point(|it| (it.0 as usize) < len);
            bytes.truncate(starts.get(kept).map_or(bytes.len(), |it| it.1 as usize));
            starts.truncate(kept);
        }
    }

    /// The addresses, the values and the tags of some rows.
    #[inline(always)]
    pub(super) fn arrays(&self, rows: Range<usize>) -> [&[u64]; 3] {
        let words = &self.storage().words;
        [0, 1, 2].map(|array| &words[array * ARRAY_LEN..][..Rows::CAPACITY][rows.clone()])
    }

    #[inline(always)]
    pub fn addresses(&self, rows: Range<usize>) -> &[u64] {
        self.arrays(rows)[0]
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Row {
        let (words, at) = (&self.storage().words, row % Rows::CAPACITY);
        Row { address: words[at], value: words[at + ARRAY_LEN], tag: words[at + 2 * ARRAY_LEN] }
    }

    /// Each pair among some rows, with its second word.
    pub(super) fn seconds(&self, rows: &Range<usize>) -> &[(usize, u64)] {
        let seconds = &self.storage().seconds;
        let [start, end] = [rows.start, rows.end].map(|row| seconds.partition_point(|it| it.0 < row));
        &seconds[start..end]
    }

    /// The long data of some rows: in whole words, and the rest.
    pub(super) fn data(&self, rows: &Range<usize>) -> [&[u8]; 2] {
        self.storage().data.each_ref().map(|data| data.of(rows))
    }

    #[inline]
    pub(super) fn data_len(&self) -> usize {
        self.storage().data.iter().map(|data| data.bytes.len()).sum()
    }

    /// Sets the rows from `first` on to some of another's.
    pub(super) fn copy(&mut self, first: usize, from: &Rows, rows: Range<usize>) {
        let (own, moved) = (self.writer(), |row: usize| row - rows.start + first);
        for (array, words) in from.arrays(rows.clone()).into_iter().enumerate() {
            own.words[array * ARRAY_LEN + first..][..words.len()].copy_from_slice(words);
        }
        own.seconds.extend(from.seconds(&rows).iter().map(|&(row, word)| (moved(row), word)));
        for (own, other) in std::iter::zip(own.data, &from.storage().data).filter(|it| !it.1.starts.is_empty()) {
            let [start, end] =
                [rows.start, rows.end].map(|row| other.starts.partition_point(|it| (it.0 as usize) < row));
            let shift = other.starts.get(start).map_or(0, |first| (own.bytes.len() as u32).wrapping_sub(first.1));
            let starts = other.starts[start..end].iter();
            own.starts.extend(starts.map(|&(row, at)| (moved(row as usize) as u32, at.wrapping_add(shift))));
            own.bytes.extend_from_slice(other.of(&rows));
        }
    }
}
