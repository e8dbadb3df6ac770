//! Maps an address to the block that lies there, in a few dependent loads and no branch.
//!
//! Each granule has the *number* of its block, and its *room*: how many bytes from its start a write may fill without
//! further thought. Rooms are what every write needs, and lie apart so that they fill few cache lines.
//!
//! A page that belongs to one block has that number in its directory, and shares its leaf with all such pages. So a
//! sparse block of many gigabytes costs eight bytes a page. Any other heap page has a leaf of its own.

use hunt_traces::{Address, Span};

use crate::paged::Paged;
use crate::prefetch::prefetch;

pub const GRANULE: u64 = 8;
pub const PAGE: u64 = 4096;
const WHOLE_PAGE: Span = Span { start: Address(0), end: Address(PAGE) };
const LEAF_LEN: usize = (PAGE / GRANULE) as usize;
/// A forked child copies this many leaves when it first changes one.
const PIECE_LEN: usize = 32 * LEAF_LEN;
/// A claim has 16 bits for its place in a piece of rooms.
const ROOMS_PIECE_LEN: usize = 1 << 16;
/// A directory covers 256 MiB.
const DIRECTORY_LEN: usize = 1 << 16;
const DIRECTORY_SHIFT: u32 = 28;
/// Addresses beyond the usual 47 bits are never heap.
pub const TOP: Address = Address(1 << 47);
const DIRECTORIES: usize = (TOP.0 >> DIRECTORY_SHIFT) as usize;

/// The shared leaves, which hold no numbers. `CLOSED` has no room, and `OUTSIDE` has room for any store.
const OUTSIDE: u32 = 0;
const CLOSED: u32 = 1;
const OPEN: u32 = 2;

/// Pages of smaller blocks keep a leaf that they have. They soon need it again, and giving it up voids all claims.
const SMALLEST_SHARING: u64 = 16 * PAGE;

/// More than the widest store needs. Room also ends with its page.
const MOST_ROOM: usize = 128;
/// The rooms of the granules before an end, by how many bytes the last one lacks.
static ROOMS: [[u8; LEAF_LEN + FEW]; GRANULE as usize] = {
    let (mut table, mut index) = ([[0; LEAF_LEN + FEW]; GRANULE as usize], 0);
    while index < PAGE as usize {
        let room = PAGE as usize - index;
        table[index % GRANULE as usize][index / GRANULE as usize] =
            if room < MOST_ROOM { room } else { MOST_ROOM } as u8;
        index += 1;
    }
    table
};

/// Up to this many granules are changed without a branch on their number.
const FEW: usize = 16;
/// From `FEW - count` on, it starts with `count` full bytes.
const MASKS: [u8; 2 * FEW] = {
    let (mut table, mut index) = ([0; 2 * FEW], 0);
    while index < FEW {
        (table[index], index) = (u8::MAX, index + 1);
    }
    table
};

pub struct Shadow {
    /// Where each directory starts. The first stays empty.
    top: Box<[u32; DIRECTORIES]>,
    /// Where `top` is not 0, so that a fork need not copy the rest.
    used: Vec<usize>,
    /// By page: its leaf, and the number of the block that has all of it.
    leaves: Vec<u32>,
    wholes: Vec<u32>,
    /// By leaf and granule.
    numbers: Paged<u32, PIECE_LEN>,
    rooms: Paged<u8, ROOMS_PIECE_LEN>,
    leaves_made: u32,
    spare_leaves: Vec<u32>,
    /// Counts the changes to which pages are heap, and those that make a page's leaf another's or nobody's.
    edition: u64,
    claims_edition: u64,
}

fn empty_top() -> Box<[u32; DIRECTORIES]> {
    vec![0; DIRECTORIES].into_boxed_slice().try_into().expect("it was made with this length")
}

impl Default for Shadow {
    fn default() -> Shadow {
        let (mut numbers, mut rooms) = (Paged::new(), Paged::new());
        numbers.reach(1);
        rooms.reach(1);
        rooms.part_mut(granules(OUTSIDE, WHOLE_PAGE)).fill(u8::MAX);
        rooms.part_mut(granules(OPEN, WHOLE_PAGE)).copy_from_slice(&ROOMS[0][..LEAF_LEN]);
        Shadow {
            top: empty_top(),
            used: Vec::new(),
            leaves: vec![OUTSIDE; DIRECTORY_LEN],
            wholes: vec![0; DIRECTORY_LEN],
            numbers,
            rooms,
            leaves_made: OPEN + 1,
            spare_leaves: Vec::new(),
            edition: 0,
            claims_edition: 0,
        }
    }
}

impl Clone for Shadow {
    fn clone(&self) -> Shadow {
        let mut top = empty_top();
        self.used.iter().for_each(|&index| top[index] = self.top[index]);
        Shadow {
            top,
            used: self.used.clone(),
            leaves: self.leaves.clone(),
            wholes: self.wholes.clone(),
            numbers: self.numbers.clone(),
            rooms: self.rooms.clone(),
            spare_leaves: self.spare_leaves.clone(),
            ..*self
        }
    }
}

/// Tests many numbers at a time, since most are 0.
#[inline]
fn first_nonzero(numbers: &[u32]) -> Option<usize> {
    let is_empty = |group: &&[u32; 16]| group.iter().fold(0, |any, number| any | number) == 0;
    let skipped = 16 * numbers.as_chunks().0.iter().take_while(is_empty).count();
    numbers[skipped..].iter().position(|number| *number != 0).map(|index| skipped + index)
}

#[inline(always)]
fn granule(leaf: u32, address: Address) -> usize {
    leaf as usize * LEAF_LEN + (address.0 % PAGE / GRANULE) as usize
}

/// Those that a span within one page touches.
#[inline(always)]
fn granules(leaf: u32, piece: Span) -> std::ops::Range<usize> {
    granule(leaf, piece.start)..granule(leaf, Address(piece.end.0.wrapping_sub(1))) + 1
}

/// The parts of a span that lie in one page each.
#[inline(always)]
pub fn pieces(mut rest: Span) -> impl Iterator<Item = Span> {
    rest.end = rest.end.min(TOP);
    std::iter::from_fn(move || {
        let start = rest.start;
        rest.start = Address((start.0 | (PAGE - 1)).saturating_add(1).min(rest.end.0));
        (start < rest.end).then_some(Span { start, end: rest.start })
    })
}

/// The quick answer about a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Probe {
    Legal,
    Outside,
    /// Only [`Heap::judge`](crate::Heap::judge) can tell.
    Doubtful,
}

/// Which pages are heap. Other threads can ask it.
#[derive(Clone, Copy)]
pub struct Pages<'a> {
    /// Where each directory starts among the leaves, which hold all of it. A leaf of 0 is no heap.
    pub top: &'a [u32; DIRECTORIES],
    pub leaves: &'a [u32],
    /// The answers are the same for as long as this is.
    pub edition: u64,
    /// Its claims hold for as long as this is the same.
    pub claims_edition: u64,
}

/// The room that a store needs, and where that is kept. As one word, it has the granule's index above the need.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub struct Claim {
    need: u16,
    place: u16,
    piece: u32,
}

/// Where a granule's number was kept when this was made. It is good only for fetching ahead.
#[derive(Clone, Copy, Default)]
pub struct Spot(pub(crate) u32);

#[cold]
fn cold() {}

impl Pages<'_> {
    pub const DIRECTORIES: usize = DIRECTORIES;
    pub const DIRECTORY_LEN: usize = DIRECTORY_LEN;

    #[inline(always)]
    fn page(&self, address: Address) -> usize {
        // No program has addresses beyond the top but by asking for them, so a branch is cheaper than a clamp.
        let directory = self.top.get((address.0 >> DIRECTORY_SHIFT) as usize).copied().unwrap_or_else(|| {
            cold();
            0
        });
        directory as usize + (address.0 / PAGE) as usize % DIRECTORY_LEN
    }

    #[inline(always)]
    pub fn holds(&self, address: Address) -> bool {
        self.leaves[self.page(address)] != OUTSIDE
    }

    /// Those of a span's first granule and, if it is short, of its last.
    #[inline(always)]
    pub fn spots(&self, start: Address, len: u64) -> [Spot; 2] {
        let leaf = self.leaves[self.page(start)];
        let last = Address(start.0.wrapping_add(len % (2 * FEW as u64 * GRANULE)));
        [start, last].map(|address| Spot(granule(leaf, address) as u32))
    }

    /// Says whether the store is to the heap, too.
    #[inline(always)]
    pub fn claim(&self, address: Address, len: u8) -> (Claim, bool) {
        let leaf = self.leaves[self.page(address)];
        let (granule, need) = (granule(leaf, address), (address.0 % GRANULE) as u16 + u16::from(len));
        (Claim { need, place: granule as u16, piece: (granule / ROOMS_PIECE_LEN) as u32 }, leaf != OUTSIDE)
    }
}

/// Replaces the first `count` rooms, of which `new` has [`FEW`] more.
#[inline(always)]
fn put_rooms(rooms: &mut [u8], count: usize, new: &[u8]) {
    match (rooms.first_chunk_mut::<FEW>(), new.first_chunk::<FEW>(), FEW.checked_sub(count)) {
        (Some(rooms), Some(new), Some(kept)) => {
            let mask = MASKS[kept..].first_chunk().expect("they are twice as many");
            let (old, new, mask) = (u128::from_ne_bytes(*rooms), u128::from_ne_bytes(*new), u128::from_ne_bytes(*mask));
            *rooms = (old & !mask | new & mask).to_ne_bytes();
        }
        _ => rooms[..count].copy_from_slice(&new[..count]),
    }
}

#[inline(always)]
pub fn put_numbers(numbers: &mut [u32], count: usize, number: u32) {
    let numbers = &mut numbers[..count];
    // Stores that overlap take the place of a loop, whose end would be mispredicted.
    match count {
        1..4 => [0, count / 2, count - 1].into_iter().for_each(|at| numbers[at] = number),
        4..=FEW => [0, 4, 8, 12].into_iter().for_each(|at| numbers[at.min(count - 4)..][..4].fill(number)),
        _ => numbers.fill(number),
    }
}

impl Shadow {
    #[inline(always)]
    pub fn pages(&self) -> Pages<'_> {
        Pages { top: &self.top, leaves: &self.leaves, edition: self.edition, claims_edition: self.claims_edition }
    }

    /// Whether a store is plainly legal, or not to the heap. One that crosses into another page is neither.
    #[inline(always)]
    pub fn has_room(&self, address: Address, len: u8) -> bool {
        self.honours(&self.pages().claim(address, len).0)
    }

    #[inline(always)]
    pub fn honours(&self, claim: &Claim) -> bool {
        claim.need <= self.rooms.piece(claim.piece as usize)[usize::from(claim.place)].into()
    }

    #[inline(always)]
    pub fn probe(&self, address: Address, len: u8) -> Probe {
        match self.pages().holds(address) {
            false => Probe::Outside,
            true if self.has_room(address, len) => Probe::Legal,
            true => Probe::Doubtful,
        }
    }

    /// 0 where there is none.
    #[inline(always)]
    pub fn number_at(&self, address: Address) -> u32 {
        let page = self.pages().page(address);
        match self.leaves[page] {
            ..=OPEN => self.wholes[page],
            leaf => self.numbers[granule(leaf, address)],
        }
    }

    #[inline(always)]
    pub fn fetch(&self, spot: Spot) {
        prefetch(&self.numbers[spot.0 as usize]);
        prefetch(&self.rooms[spot.0 as usize]);
    }

    /// The first number in `span`.
    #[inline(always)]
    pub fn first_in(&self, span: Span) -> Option<u32> {
        match self.within_leaf(span).filter(|granules| granules.len() <= FEW) {
            Some(granules) => self.numbers.part(granules).iter().copied().find(|number| *number != 0),
            None => self.first_in_pages(span),
        }
    }

    #[inline(never)]
    fn first_in_pages(&self, span: Span) -> Option<u32> {
        pieces(span).find_map(|piece| {
            let page = self.pages().page(piece.start);
            match self.leaves[page] {
                ..=OPEN => Some(self.wholes[page]).filter(|number| *number != 0),
                leaf => {
                    let numbers = self.numbers.part(granules(leaf, piece));
                    first_nonzero(numbers).map(|index| numbers[index])
                }
            }
        })
    }

    /// Gives every granule that `span` touches this number, and marks the pages. Open them afterwards.
    #[inline(always)]
    pub fn set(&mut self, span: Span, number: u32) {
        match self.within_leaf(span) {
            Some(granules) => put_numbers(self.numbers.rest_mut(granules.start), granules.len(), number),
            None if span.is_empty() => {}
            None => self.set_pages(span, number),
        }
    }

    #[inline(never)]
    fn set_pages(&mut self, span: Span, number: u32) {
        for piece in pieces(span) {
            let Some(page) = self.make_page(piece.start) else { return };
            if piece.len() == PAGE && (self.leaves[page] <= OPEN || span.len() >= SMALLEST_SHARING) {
                self.share_leaf(page, CLOSED, number);
            } else {
                let leaf = self.own_leaf(page);
                self.numbers.part_mut(granules(leaf, piece)).fill(number);
            }
        }
    }

    /// The index of the granule at `address`, if its page has a leaf of its own.
    #[inline(always)]
    pub fn own_granule(&self, address: Address) -> Option<usize> {
        let leaf = self.leaves[self.pages().page(address)];
        (leaf > OPEN).then(|| granule(leaf, address))
    }

    /// The numbers from a granule on, at least to the end of its leaf.
    #[inline(always)]
    pub fn numbers_from(&mut self, granule: usize) -> &mut [u32] {
        self.numbers.rest_mut(granule)
    }

    #[inline(always)]
    pub fn number_of(&self, granule: usize) -> u32 {
        self.numbers[granule]
    }

    /// The granules of a span that is not empty, if it lies within a page that has a leaf of its own.
    #[inline(always)]
    fn within_leaf(&self, span: Span) -> Option<std::ops::Range<usize>> {
        let leaf = self.leaves[self.pages().page(span.start)];
        (leaf > OPEN && span.start < span.end && span.start.0 ^ (span.end.0 - 1) < PAGE).then(|| granules(leaf, span))
    }

    #[inline(always)]
    pub fn open_granules(&mut self, granules: std::ops::Range<usize>, end: Address) {
        let rooms = &ROOMS[(end.0.wrapping_neg() % GRANULE) as usize][LEAF_LEN - granules.len()..];
        put_rooms(self.rooms.rest_mut(granules.start), granules.len(), rooms);
    }

    #[inline(always)]
    pub fn close_granules(&mut self, granules: std::ops::Range<usize>) {
        put_rooms(self.rooms.rest_mut(granules.start), granules.len(), &[0; LEAF_LEN + FEW]);
    }

    /// Gives room up to the end of `span`, which starts a granule and has been given a number.
    #[inline(always)]
    pub fn open(&mut self, span: Span) {
        match self.within_leaf(span) {
            Some(granules) => self.open_granules(granules, span.end),
            None => self.open_pages(span),
        }
    }

    #[inline(never)]
    fn open_pages(&mut self, span: Span) {
        for piece in pieces(span) {
            let page = self.pages().page(piece.start);
            match self.leaves[page] {
                OUTSIDE => {}
                CLOSED | OPEN if piece.len() == PAGE => self.leaves[page] = OPEN,
                _ => {
                    let granules = granules(self.own_leaf(page), piece);
                    self.open_granules(granules, piece.end);
                }
            }
        }
    }

    /// Takes the room from a span that was opened.
    #[inline(always)]
    pub fn close(&mut self, span: Span) {
        match self.within_leaf(span) {
            Some(granules) => self.close_granules(granules),
            None => self.close_pages(span),
        }
    }

    #[inline(never)]
    fn close_pages(&mut self, span: Span) {
        for piece in pieces(span) {
            let page = self.pages().page(piece.start);
            match self.leaves[page] {
                OUTSIDE | CLOSED => {}
                OPEN => _ = self.set_leaf(page, CLOSED),
                leaf => self.close_granules(granules(leaf, piece)),
            }
        }
    }

    pub fn mark(&mut self, span: Span) {
        for piece in pieces(span) {
            if let Some(page) = self.make_page(piece.start) {
                self.set_leaf(page, self.leaves[page].max(CLOSED));
            }
        }
    }

    /// Unmarks the pages that lie wholly in `span` and hold no number.
    pub fn unmark(&mut self, span: Span) {
        for piece in pieces(span).filter(|piece| piece.len() == PAGE) {
            if self.pages().holds(piece.start) && self.first_in(piece).is_none() {
                self.share_leaf(self.pages().page(piece.start), OUTSIDE, 0);
            }
        }
    }

    #[inline]
    fn make_page(&mut self, address: Address) -> Option<usize> {
        let index = (address.0 >> DIRECTORY_SHIFT) as usize;
        if *self.top.get(index)? == 0 {
            self.make_directory(index)?;
        }
        Some(self.pages().page(address))
    }

    #[cold]
    fn make_directory(&mut self, index: usize) -> Option<()> {
        self.top[index] = u32::try_from(self.leaves.len()).ok()?;
        self.used.push(index);
        self.leaves.resize(self.leaves.len() + DIRECTORY_LEN, OUTSIDE);
        self.wholes.resize(self.leaves.len(), 0);
        Some(())
    }

    /// Gives the leaf that the page had.
    fn set_leaf(&mut self, page: usize, leaf: u32) -> u32 {
        let old = std::mem::replace(&mut self.leaves[page], leaf);
        self.edition += u64::from((old == OUTSIDE) != (leaf == OUTSIDE));
        self.claims_edition += u64::from(old >= OPEN && old != leaf);
        old
    }

    fn share_leaf(&mut self, page: usize, leaf: u32, number: u32) {
        let old = self.set_leaf(page, leaf);
        self.wholes[page] = number;
        if old > OPEN {
            self.spare_leaves.push(old);
        }
    }

    #[inline(always)]
    fn own_leaf(&mut self, page: usize) -> u32 {
        if self.leaves[page] <= OPEN {
            self.make_leaf(page);
        }
        self.leaves[page]
    }

    #[cold]
    fn make_leaf(&mut self, page: usize) {
        let leaf = self.spare_leaves.pop().unwrap_or(self.leaves_made);
        self.leaves_made = self.leaves_made.max(leaf + 1);
        let new = granules(leaf, WHOLE_PAGE);
        self.numbers.reach(new.end);
        self.rooms.reach(new.end);
        let rooms = if self.set_leaf(page, leaf) == OPEN { &ROOMS[0][..LEAF_LEN] } else { &[0; LEAF_LEN] };
        self.rooms.part_mut(new.clone()).copy_from_slice(rooms);
        self.numbers.part_mut(new).fill(std::mem::take(&mut self.wholes[page]));
    }
}
