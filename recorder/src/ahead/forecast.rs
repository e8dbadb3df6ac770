//! Lists where a stretch's changes will touch the model, so that its turn need not wait for memory.

use std::ops::Range;

use hunt_heap::{Heap, Pages, Spot, prefetch};
use hunt_traces::Address;

use super::stretch::{Change, Deed};

/// Memory answers in the time of this many changes. Of more misses at once, some processors drop a part.
const GROUP: usize = 8;

/// The spots of the changes, in groups.
#[derive(Default)]
pub struct Forecast {
    spots: Vec<Spot>,
    /// Where each group ends.
    ends: Vec<u32>,
}

impl Forecast {
    pub fn make(&mut self, changes: &[Change], pages: &Pages) {
        // Many blocks are freed at once, and their address is given out again.
        let (mut seen, mut len) = ([Address(0); 32], 0);
        self.ends.clear();
        self.spots.resize(self.spots.len().max(2 * changes.len()), Spot::default());
        for group in changes.chunks(GROUP) {
            for &Change { deed, address, size, .. } in group {
                let is_new = std::mem::replace(&mut seen[address.0 as usize / 16 % 32], address) != address;
                self.spots[len..len + 2].copy_from_slice(&pages.spots(address, size));
                len += usize::from(is_new) << usize::from(deed == Deed::Allocate);
            }
            self.ends.push(len as u32);
        }
    }

    /// Fetches its own beginning.
    pub fn warm(&self) {
        self.spots.first_chunk::<32>().into_iter().for_each(prefetch);
        self.ends.first().into_iter().for_each(prefetch);
    }

    /// Comes before each change, with its index.
    #[inline(always)]
    pub fn lead(&self, change: usize, heap: &Heap) {
        if change.is_multiple_of(GROUP) && !self.ends.is_empty() {
            let group = change / GROUP;
            if group == 0 {
                heap.expect(&[], self.groups(0..2));
                heap.expect(self.groups(0..1), &[]);
            }
            heap.expect(self.groups(group + 1..group + 2), self.groups(group + 2..group + 3));
        }
    }

    #[inline(always)]
    fn groups(&self, groups: Range<usize>) -> &[Spot] {
        let start = |group: usize| self.ends[..group.min(self.ends.len())].last().map_or(0, |end| *end as usize);
        &self.spots[start(groups.start)..start(groups.end)]
    }
}
