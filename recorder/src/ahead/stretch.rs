//! What is read of a log ahead of its turn.

use std::ops::Range;
use std::sync::Arc;

use hunt_heap::{Claim, Family, Slot, prefetch};
use hunt_traces::write::Rows;
use hunt_traces::{Address, BlockId, RoutineId, StackId};

use super::forecast::Forecast;
use crate::log::site::Aftermath;
use crate::threads::Level;

/// A point between two records: its offset in the ring, and how many of each thing the stretch has before it.
#[derive(Clone, Copy, Default, Debug, PartialEq, Eq)]
pub struct Place {
    pub offset: u32,
    pub rows: u32,
    pub changes: u32,
    pub marks: u32,
    pub locked: u32,
}

impl Place {
    /// In the place of an offset: just before the record of the next row.
    pub const AT_ROW: u32 = u32::MAX;
}

/// From this place on, records have another stamp.
#[derive(Clone, Copy)]
pub struct Mark {
    pub stamp: u32,
    pub offset: u32,
    pub rows: u16,
    pub changes: u16,
    pub locked: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    Allocate,
    Free,
    /// A `realloc` is entered. An allocation follows, which takes its block's place.
    Release,
}

/// The entry or the return of an allocator's routine, under the name that the user called.
#[derive(Clone)]
pub struct Change {
    pub deed: Deed,
    pub family: Family,
    pub routine: RoutineId,
    pub stack: StackId,
    pub address: Address,
    /// For a free, the size that it was told, or 0.
    pub size: u64,
    /// Of its record.
    pub offset: u32,
    /// The allocator's own writes: an allocation follows them, and the others come before.
    pub own_rows: Range<u32>,
}

/// A locked instruction's write, which is the last before `end`.
#[derive(Clone, Copy)]
pub struct Locked {
    pub end: Place,
    pub value: u64,
    pub after: Aftermath,
}

/// What a stretch takes for granted: which pages are heap, and whether `malloc` has arenas.
pub type Edition = (u64, bool);

/// What follows a stretch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Another, or nothing yet.
    More,
    Unusual,
    /// Its last record ran past the cursor or its segment.
    Garbage,
}

pub struct Stretch {
    pub start: usize,
    pub end: Place,
    /// Its records' bytes.
    pub len: usize,
    pub next: Next,
    pub edition: Edition,
    pub rows: Arc<Rows>,
    /// Those of the rows that are the program's own, and for how long they hold.
    pub claims: Box<[Claim; Rows::CAPACITY]>,
    pub claims_edition: u64,
    pub marks: Vec<Mark>,
    pub changes: Vec<Change>,
    pub forecast: Forecast,
    pub locked: Vec<Locked>,
    /// At its end, the thread has these levels above as many of those that it had, and this serial.
    pub levels: Vec<Level>,
    pub levels_kept: usize,
    pub serial: u32,
    /// How far it is committed, and how far its rows need no check.
    pub done: Place,
    pub checked: u32,
    /// The block of the `realloc` that is under way there.
    pub resizing: Option<(Slot, BlockId)>,
}

impl Default for Stretch {
    fn default() -> Stretch {
        let (end, edition, rows, marks, changes, forecast, locked, levels, done) = Default::default();
        let (start, len, levels_kept, serial, checked, claims_edition) = Default::default();
        let claims = Box::new([Claim::default(); Rows::CAPACITY]);
        let (next, resizing) = (Next::More, None);
        Stretch {
            start,
            end,
            len,
            next,
            edition,
            rows,
            claims,
            claims_edition,
            marks,
            changes,
            forecast,
            locked,
            levels,
            levels_kept,
            serial,
            done,
            checked,
            resizing,
        }
    }
}

impl Change {
    /// How many rows come before it.
    #[inline(always)]
    pub fn row(&self) -> u32 {
        if self.deed == Deed::Allocate { self.own_rows.end } else { self.own_rows.start }
    }
}

impl Stretch {
    /// How many changes are fetched before their time.
    pub const WARMED: usize = 32;

    /// Fetches what its turn begins with.
    pub fn warm(&self) {
        self.changes.iter().take(Stretch::WARMED).for_each(|change| prefetch(&change.address));
        self.marks.first().into_iter().chain(self.marks.last()).for_each(prefetch);
        self.forecast.warm();
    }

    /// Where the mark with this index is, or else the end.
    #[inline]
    pub fn place_of(&self, mark: usize) -> Place {
        let Some(&Mark { offset, rows, changes, locked, .. }) = self.marks.get(mark) else { return self.end };
        Place { offset, rows: rows.into(), changes: changes.into(), marks: mark as u32, locked: locked.into() }
    }
}
