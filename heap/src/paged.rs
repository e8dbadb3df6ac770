//! An array that a forked child shares with its parent, piece by piece, until one of them writes there.

use std::cell::Cell;
use std::ops::{Index, IndexMut, Range};
use std::rc::Rc;

/// It grows by `PIECE` items at a time, and never moves them.
#[derive(Clone)]
pub struct Paged<T, const PIECE: usize>(Vec<Piece<[T; PIECE]>>);

struct Piece<T> {
    items: Rc<T>,
    /// Nobody else has it. The `Rc` knows that too, but on a cache line that nothing else needs.
    is_own: Cell<bool>,
}

impl<T> Clone for Piece<T> {
    fn clone(&self) -> Self {
        self.is_own.set(false);
        Piece { items: self.items.clone(), is_own: Cell::new(false) }
    }
}

impl<T: Clone> Piece<T> {
    #[inline(always)]
    fn own(&mut self) -> &mut T {
        if !self.is_own.get() {
            self.take_over();
        }
        #[allow(unsafe_code, reason = "`Rc::get_mut_unchecked` is not stable")]
        // SAFETY: the flag is set only on the one holder, and cleared when the `Rc` is cloned.
        unsafe {
            &mut *Rc::as_ptr(&self.items).cast_mut()
        }
    }

    #[cold]
    fn take_over(&mut self) {
        Rc::make_mut(&mut self.items);
        self.is_own.set(true);
    }
}

impl<T: Copy + Default, const PIECE: usize> Paged<T, PIECE> {
    pub fn new() -> Self {
        Paged(Vec::new())
    }

    /// Afterwards it has at least `len` items.
    #[inline]
    pub fn reach(&mut self, len: usize) {
        while self.0.len() * PIECE < len {
            let items: Rc<[T]> = std::iter::repeat_n(T::default(), PIECE).collect();
            self.0.extend(items.try_into().map(|items| Piece { items, is_own: Cell::new(true) }));
        }
    }

    #[inline(always)]
    pub fn piece(&self, number: usize) -> &[T; PIECE] {
        &self.0[number].items
    }

    /// The items from `start` to the end of its piece.
    #[inline(always)]
    pub fn rest_mut(&mut self, start: usize) -> &mut [T] {
        &mut self.0[start / PIECE].own()[start % PIECE..]
    }

    /// `range` must lie in one piece.
    #[inline(always)]
    pub fn part(&self, range: Range<usize>) -> &[T] {
        &self.piece(range.start / PIECE)[range.start % PIECE..][..range.len()]
    }

    #[inline(always)]
    pub fn part_mut(&mut self, range: Range<usize>) -> &mut [T] {
        &mut self.rest_mut(range.start)[..range.len()]
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flat_map(|piece| piece.items.iter())
    }
}

impl<T, const PIECE: usize> Index<usize> for Paged<T, PIECE> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        &self.0[index / PIECE].items[index % PIECE]
    }
}

impl<T: Copy + Default, const PIECE: usize> IndexMut<usize> for Paged<T, PIECE> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.0[index / PIECE].own()[index % PIECE]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_shares_the_pieces_that_neither_writes() {
        let mut parent = Paged::<u8, 4>::new();
        parent.reach(9);
        parent[5] = 1;
        let mut child = parent.clone();
        child.part_mut(6..8).fill(2);
        assert_eq!((parent.part(4..8), child.part(4..8)), (&[0, 1, 0, 0][..], &[0, 1, 2, 2][..]));
        parent[9] = 3;
        assert_eq!((parent[9], child[9]), (3, 0));
        let shared = std::iter::zip(&parent.0, &child.0).map(|(own, other)| Rc::ptr_eq(&own.items, &other.items));
        assert_eq!(Vec::from_iter(shared), [true, false, false]);
    }
}
