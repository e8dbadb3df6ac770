//! Maps an address to the number of the block that lies there, in three dependent loads and no branch.
//!
//! A page that belongs to one block has that number in its directory entry, so a sparse block of many gigabytes costs
//! four bytes a page. Any other heap page has a leaf with a number for each granule.

use std::hint::select_unpredictable;

use hunt_traces::{Address, Span};

pub const GRANULE: u64 = 8;
pub const PAGE: u64 = 4096;
const LEAF_LEN: usize = (PAGE / GRANULE) as usize;
/// A directory covers 256 MiB.
const DIRECTORY_LEN: usize = 1 << 16;
const DIRECTORY_SHIFT: u32 = 28;
/// Addresses beyond the usual 47 bits are never heap.
pub const TOP: Address = Address(1 << 47);

/// Page entries. `OUTSIDE` and `VACANT` double as leaves that stay empty.
const OUTSIDE: u32 = 0;
const VACANT: u32 = 1;
const WHOLE: u32 = 1 << 31;

pub struct Shadow {
    /// Directory numbers; directory 0 stays empty.
    top: Vec<u16>,
    /// Where `top` is not 0, so that a fork need not copy the rest.
    used: Vec<usize>,
    pages: Vec<u32>,
    leaves: Vec<u32>,
    spare_leaves: Vec<u32>,
}

impl Default for Shadow {
    fn default() -> Shadow {
        Shadow {
            top: vec![0; (TOP.0 >> DIRECTORY_SHIFT) as usize],
            used: Vec::new(),
            pages: vec![OUTSIDE; DIRECTORY_LEN],
            leaves: vec![0; 2 * LEAF_LEN],
            spare_leaves: Vec::new(),
        }
    }
}

impl Clone for Shadow {
    fn clone(&self) -> Shadow {
        let mut top = vec![0; self.top.len()];
        self.used.iter().for_each(|&index| top[index] = self.top[index]);
        let (used, pages) = (self.used.clone(), self.pages.clone());
        Shadow { top, used, pages, leaves: self.leaves.clone(), spare_leaves: self.spare_leaves.clone() }
    }
}

/// Tests many numbers at a time, since most are 0.
#[inline]
fn first_nonzero(numbers: &[u32]) -> Option<usize> {
    let is_empty = |group: &&[u32; 16]| group.iter().fold(0, |any, number| any | number) == 0;
    let skipped = 16 * numbers.as_chunks().0.iter().take_while(is_empty).count();
    numbers[skipped..].iter().position(|number| *number != 0).map(|index| skipped + index)
}

#[inline]
fn granule_in_page(address: Address) -> usize {
    (address.0 % PAGE / GRANULE) as usize
}

/// A shadow that is only read, with its tables at hand.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    top: &'a [u16],
    pages: &'a [u32],
    leaves: &'a [u32],
}

impl Reader<'_> {
    #[inline(always)]
    fn page_index(&self, address: Address) -> usize {
        let directory = self.top.get((address.0 >> DIRECTORY_SHIFT) as usize).copied().unwrap_or(0);
        usize::from(directory) * DIRECTORY_LEN + (address.0 / PAGE) as usize % DIRECTORY_LEN
    }

    #[inline(always)]
    pub fn is_marked(&self, address: Address) -> bool {
        self.pages[self.page_index(address)] != OUTSIDE
    }

    /// Whether the page is marked, and the number at `address` (0 for none).
    #[inline(always)]
    pub fn get(&self, address: Address) -> (bool, u32) {
        let entry = self.pages[self.page_index(address)];
        let whole = entry & WHOLE != 0;
        let leaf = select_unpredictable(whole, 0, entry as usize);
        (
            entry != OUTSIDE,
            select_unpredictable(whole, entry & !WHOLE, self.leaves[leaf * LEAF_LEN + granule_in_page(address)]),
        )
    }
}

impl Shadow {
    #[inline(always)]
    pub fn reader(&self) -> Reader<'_> {
        Reader { top: &self.top, pages: &self.pages, leaves: &self.leaves }
    }

    /// The first address in `span` that has a number, with that number.
    #[inline]
    pub fn first_in(&self, span: Span) -> Option<(Address, u32)> {
        let mut at = span.start.align_down(GRANULE);
        while at < span.end.min(TOP) {
            let end = (at.align_down(PAGE) + PAGE).min(span.end);
            match self.pages[self.reader().page_index(at)] {
                OUTSIDE | VACANT => {}
                entry if entry & WHOLE != 0 => return Some((at, entry & !WHOLE)),
                leaf => {
                    let numbers =
                        &self.leaves[leaf as usize * LEAF_LEN..][granule_in_page(at)..=granule_in_page(end - 1)];
                    if let Some(index) = first_nonzero(numbers) {
                        return Some((at + index as u64 * GRANULE, numbers[index]));
                    }
                }
            }
            at = end;
        }
        None
    }

    /// Gives every granule that `span` touches this number, and marks the pages.
    #[inline]
    pub fn set(&mut self, span: Span, number: u32) {
        let mut at = span.start;
        while at < span.end {
            let end = (at.align_down(PAGE) + PAGE).min(span.end);
            let Some(index) = self.make_page_index(at) else { return };
            if end.0 - at.0 == PAGE {
                self.replace_page(index, if number == 0 { VACANT } else { WHOLE | number });
            } else {
                let leaf = self.make_leaf(index);
                self.leaves[leaf * LEAF_LEN..][granule_in_page(at)..=granule_in_page(end - 1)].fill(number);
            }
            at = end;
        }
    }

    pub fn mark(&mut self, span: Span) {
        for page in pages(span) {
            if let Some(index) = self.make_page_index(page) {
                self.pages[index] = self.pages[index].max(VACANT);
            }
        }
    }

    /// Unmarks the pages that lie wholly in `span` and hold no number.
    pub fn unmark(&mut self, span: Span) {
        for page in pages(span).map(|page| Span::at(page, PAGE)).filter(|page| span.covers(*page)) {
            if self.reader().is_marked(page.start) && self.first_in(page).is_none() {
                self.replace_page(self.reader().page_index(page.start), OUTSIDE);
            }
        }
    }

    #[inline]
    fn make_page_index(&mut self, address: Address) -> Option<usize> {
        let top_index = (address.0 >> DIRECTORY_SHIFT) as usize;
        if *self.top.get(top_index)? == 0 {
            self.top[top_index] = u16::try_from(self.pages.len() / DIRECTORY_LEN).ok()?;
            self.used.push(top_index);
            self.pages.resize(self.pages.len() + DIRECTORY_LEN, OUTSIDE);
        }
        Some(self.reader().page_index(address))
    }

    fn replace_page(&mut self, index: usize, entry: u32) {
        let old = std::mem::replace(&mut self.pages[index], entry);
        if (VACANT + 1..WHOLE).contains(&old) {
            self.spare_leaves.push(old);
        }
    }

    #[inline]
    fn make_leaf(&mut self, index: usize) -> usize {
        let entry = self.pages[index];
        if (VACANT + 1..WHOLE).contains(&entry) {
            return entry as usize;
        }
        let leaf = self.spare_leaves.pop().map_or(self.leaves.len() / LEAF_LEN, |leaf| leaf as usize);
        self.leaves.resize(self.leaves.len().max((leaf + 1) * LEAF_LEN), 0);
        self.leaves[leaf * LEAF_LEN..][..LEAF_LEN].fill(if entry & WHOLE != 0 { entry & !WHOLE } else { 0 });
        self.pages[index] = leaf as u32;
        leaf
    }
}

fn pages(span: Span) -> impl Iterator<Item = Address> {
    (span.start.align_down(PAGE).0..span.end.min(TOP).0).step_by(PAGE as usize).map(Address)
}
