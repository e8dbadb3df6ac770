//! The writes of a batch. Most stay in the rows that they were first put in, on whatever thread that was.

use std::ops::Range;
use std::sync::Arc;

use super::rows::{RowWriter, Rows};

/// Rows with fewer writes than this are copied, since holding them would hold all of their room.
const FEWEST_HELD: usize = Rows::CAPACITY / 4;
/// No more threads than this take turns finely enough for it to matter that their rows are held twice.
const LOOK_BACK: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Own(usize),
    Held(usize),
}

#[derive(Default)]
pub(super) struct Pieces {
    own: Vec<Rows>,
    /// Of the last of those.
    own_len: usize,
    held: Vec<Arc<Rows>>,
    pieces: Vec<(Source, Range<usize>)>,
    pub len: usize,
    /// The bytes of their long writes, or somewhat more.
    pub data_len: usize,
}

impl Pieces {
    pub fn clear(&mut self) {
        self.own.clear();
        self.held.clear();
        self.pieces.clear();
        (self.len, self.data_len) = (0, 0);
    }

    #[inline]
    fn extend(&mut self, source: Source, rows: Range<usize>) {
        self.len += rows.len();
        match self.pieces.last_mut() {
            Some((last, earlier)) if *last == source && earlier.end == rows.start => earlier.end = rows.end,
            _ => self.pieces.push((source, rows)),
        }
    }

    /// Adds `count` writes that are still to be set. Gives their rows, and the first one's place there.
    #[inline]
    fn add_own(&mut self, count: usize) -> (&mut Rows, usize) {
        if self.own.is_empty() || self.own_len + count > Rows::CAPACITY {
            self.own.push(Rows::default());
            self.own_len = 0;
        }
        let (last, first) = (self.own.len() - 1, self.own_len);
        self.own_len += count;
        self.extend(Source::Own(last), first..first + count);
        (&mut self.own[last], first)
    }

    #[inline]
    pub fn add_one(&mut self) -> (RowWriter<'_>, usize) {
        let (rows, place) = self.add_own(1);
        (rows.writer(), place)
    }

    /// Adds some of the `count` writes that `from` has.
    #[inline]
    pub fn add(&mut self, from: &Arc<Rows>, count: usize, rows: Range<usize>) {
        if rows.is_empty() {
            return;
        }
        if count < FEWEST_HELD {
            self.data_len += from.data(&rows).iter().map(|data| data.len()).sum::<usize>();
            let (own, first) = self.add_own(rows.len());
            return own.copy(first, from, rows);
        }
        let back = self.held.iter().rev().take(LOOK_BACK).position(|held| Arc::ptr_eq(held, from));
        if back.is_none() {
            self.data_len += from.data_len();
            self.held.push(from.clone());
        }
        self.extend(Source::Held(self.held.len() - 1 - back.unwrap_or(0)), rows);
    }

    /// In order, without the first `skipped` writes. It costs by what is left.
    #[inline]
    pub fn after(&self, skipped: usize) -> impl Iterator<Item = (&Rows, Range<usize>)> {
        let (mut first, mut before) = (self.pieces.len(), self.len);
        while before > skipped {
            first -= 1;
            before -= self.pieces[first].1.len();
        }
        let mut to_skip = skipped - before;
        self.pieces[first..].iter().map(move |(source, rows)| {
            let from = match *source {
                Source::Own(index) => &self.own[index],
                Source::Held(index) => &*self.held[index],
            };
            (from, rows.start + std::mem::take(&mut to_skip)..rows.end)
        })
    }
}
