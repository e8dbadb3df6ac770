//! An array that a forked child shares with its parent, piece by piece, until one of them writes there.

use std::ops::{Index, IndexMut, Range};
use std::rc::Rc;

/// It grows by `PIECE` items at a time, and never moves them.
#[derive(Clone)]
pub struct Paged<T, const PIECE: usize>(Vec<Rc<[T; PIECE]>>);

impl<T: Copy + Default, const PIECE: usize> Paged<T, PIECE> {
    pub fn new() -> Self {
        Paged(Vec::new())
    }

    /// Afterwards it has at least `len` items.
    #[inline]
    pub fn reach(&mut self, len: usize) {
        while self.0.len() * PIECE < len {
            let piece: Rc<[T]> = std::iter::repeat_n(T::default(), PIECE).collect();
            self.0.extend(piece.try_into().ok());
        }
    }

    /// `Rc::make_mut` alone is not inlined.
    #[inline(always)]
    fn own(&mut self, piece: usize) -> &mut [T; PIECE] {
        let piece = &mut self.0[piece];
        if Rc::get_mut(piece).is_none() {
            return Rc::make_mut(piece);
        }
        Rc::get_mut(piece).expect("nobody else has it")
    }

    /// The items from `start` to the end of its piece.
    #[inline(always)]
    pub fn rest_mut(&mut self, start: usize) -> &mut [T] {
        &mut self.own(start / PIECE)[start % PIECE..]
    }

    /// `range` must lie in one piece.
    #[inline(always)]
    pub fn part(&self, range: Range<usize>) -> &[T] {
        &self.0[range.start / PIECE][range.start % PIECE..][..range.len()]
    }

    #[inline(always)]
    pub fn part_mut(&mut self, range: Range<usize>) -> &mut [T] {
        &mut self.rest_mut(range.start)[..range.len()]
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flat_map(|piece| piece.iter())
    }
}

impl<T, const PIECE: usize> Index<usize> for Paged<T, PIECE> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        &self.0[index / PIECE][index % PIECE]
    }
}

impl<T: Copy + Default, const PIECE: usize> IndexMut<usize> for Paged<T, PIECE> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        &mut self.own(index / PIECE)[index % PIECE]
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
        let shared = std::iter::zip(&parent.0, &child.0).map(|(own, other)| Rc::ptr_eq(own, other));
        assert_eq!(Vec::from_iter(shared), [true, false, true]);
    }
}
