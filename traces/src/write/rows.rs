//! A few thousand writes, as three arrays of words that vector instructions can take several at a time.

use std::ops::Range;
use std::sync::Mutex;

use bytemuck::Zeroable;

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
#[repr(transparent)]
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
    pub fn callers(self) -> PathId {
        PathId((self.tag >> 32) as u32)
    }

    #[inline(always)]
    pub fn site(self) -> SiteId {
        Label(self.tag as u32).site()
    }

    #[inline(always)]
    pub(super) fn class(self) -> u32 {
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

    /// Whether the same instruction has written the same place for the same callers.
    #[inline(always)]
    pub fn is_like(self, other: Row) -> bool {
        (self.address, self.tag, self.size()) == (other.address, other.tag, other.size())
    }

    /// The value without the bytes that were not written.
    pub(super) fn own_value(self) -> u64 {
        self.value & !u64::MAX.unbounded_shl(8 * self.class())
    }
}

/// The rows without their long data. A [`Row`] says what the first three hold.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Words {
    pub addresses: [u64; ARRAY_LEN],
    pub values: [u64; ARRAY_LEN],
    pub tags: [u64; ARRAY_LEN],
    pub pair_count: usize,
    /// The row and the second word of each pair.
    pub pairs: [[u64; 2]; Rows::CAPACITY],
}

impl Words {
    /// Which of the pairs are among some rows.
    fn pairs_in(&self, rows: &Range<usize>) -> Range<usize> {
        let before = |row: usize| self.pairs[..self.pair_count].partition_point(|pair| (pair[0] as usize) < row);
        before(rows.start)..before(rows.end)
    }

    #[inline(always)]
    fn add_pair(&mut self, row: usize, second: u64) {
        self.pairs[self.pair_count] = [row as u64, second];
        self.pair_count += 1;
    }
}

struct Storage {
    words: Box<Words>,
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
    words: &'a mut Words,
    data: &'a mut [Data; 2],
}

/// Rows must be set in order.
impl RowWriter<'_> {
    #[inline(always)]
    pub fn words(&mut self) -> &mut Words {
        self.words
    }

    /// Of a scalar's value, only as many low bytes count as it has.
    #[inline(always)]
    pub fn scalar(&mut self, row: usize, label: Label, callers: PathId, address: Address, value: u64) {
        let at = row % Rows::CAPACITY;
        self.words.addresses[at] = address.0;
        self.words.values[at] = value;
        self.words.tags[at] = u64::from(callers.0) << 32 | u64::from(label.0);
    }

    #[inline(always)]
    pub fn pair(&mut self, row: usize, label: Label, callers: PathId, address: Address, words: [u64; 2]) {
        self.scalar(row, label, callers, address, words[0]);
        self.words.add_pair(row, words[1]);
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
        Rows(spare.or_else(|| Some(Storage { words: bytemuck::zeroed_box(), data: Default::default() })))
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
        let Storage { words, data } = self.0.as_mut().expect("it goes only when the rows are dropped");
        RowWriter { words, data }
    }

    /// Lets the rows from `len` on be set again.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        let RowWriter { words, data } = self.writer();
        words.pair_count = words.pairs_in(&(0..len)).end;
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
        [&words.addresses[rows.clone()], &words.values[rows.clone()], &words.tags[rows]]
    }

    #[inline(always)]
    pub fn addresses(&self, rows: Range<usize>) -> &[u64] {
        self.arrays(rows)[0]
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Row {
        let (words, at) = (&self.storage().words, row % Rows::CAPACITY);
        Row { address: words.addresses[at], value: words.values[at], tag: words.tags[at] }
    }

    /// Each pair among some rows, with its second word.
    pub(super) fn pairs(&self, rows: &Range<usize>) -> &[[u64; 2]] {
        let words = &self.storage().words;
        &words.pairs[words.pairs_in(rows)]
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
        let Words { addresses, values, tags, .. } = own.words;
        for (own, words) in [addresses, values, tags].into_iter().zip(from.arrays(rows.clone())) {
            own[first..][..words.len()].copy_from_slice(words);
        }
        from.pairs(&rows).iter().for_each(|&[row, second]| own.words.add_pair(moved(row as usize), second));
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
