//! Reads the usual records into a stretch.

use std::sync::Arc;

use hunt_heap::{Claim, Pages};
use hunt_traces::write::{Label, RowWriter, Rows};
use hunt_traces::{Address, PathId};

use super::calls::Outermost;
use super::commonest::Machine;
use super::levels::{Levels, ROOM};
use super::stretch::{Change, Edition, Locked, Mark, Next, Place, Stretch};
use crate::log::layout::{Ring, SEGMENT_LEN};
use crate::log::record::{self, Record, SCALAR_LEN};
use crate::log::site::Store;
use crate::output::PathSet;
use crate::sites::{Hot, Kind, SiteTable};
use crate::threads::{Level, RecentPaths, Stack, UNNAMED};

/// The first byte of the header of a scalar with an index.
const WIDEST_COMMON: u8 = record::header(record::STORE, SCALAR_LEN + 8, 0) as u8;
const RETURN: u32 = record::header(record::RETURN, record::RETURN_LEN, 0);
pub(super) const STAMPED_RETURN: u32 = record::header(record::RETURN, record::RETURN_LEN + 4, 0);

/// A stretch ends once it has this many rows or changes, so that its events fit the smallest chunk.
const ENOUGH_ROWS: usize = Rows::CAPACITY - 128;
const ENOUGH_CHANGES: usize = 2048;
/// No store takes fewer bytes of the log.
pub(super) const LEAST_PER_ROW: usize = 8;
/// It is read again if something in it is wrong.
const LONGEST: usize = SEGMENT_LEN;

/// What is known of an address space, and stays as it is while its logs are read ahead.
#[derive(Clone, Copy)]
pub struct Tables<'a> {
    pub sites: &'a SiteTable,
    pub paths: &'a RecentPaths,
    pub pages: Pages<'a>,
    /// The callers whose allocations have been found to need nothing special.
    pub plain_allocations: &'a PathSet,
    pub has_arenas: bool,
    pub all_writes: bool,
    /// The model of the heap misses the cache.
    pub is_large: bool,
}

impl Tables<'_> {
    pub fn edition(&self) -> Edition {
        (self.pages.edition, self.has_arenas)
    }
}

/// A thread where its log has been read to. All of its calls must have their paths.
#[derive(Clone, Copy)]
pub struct Start<'a> {
    pub ring: &'a Ring,
    pub at: usize,
    pub until: usize,
    pub stack: &'a Stack,
    pub serial: u32,
    pub key: u32,
}

/// Reads one stretch after another.
pub struct Reader {
    levels: Box<Levels>,
    /// The commonest records go the quicker way. Tests hold that against the other.
    pub(super) is_quick: bool,
}

/// A stretch while it is read.
pub(super) struct Reading<'a> {
    pub tables: Tables<'a>,
    /// Only its offset moves on.
    pub thread: Start<'a>,
    pub levels: &'a mut Levels,
    pub machine: Machine,
    is_quick: bool,
    /// Writes are the allocator's own.
    pub inside: bool,
    pub outermost: Option<Outermost>,
    pub row: usize,
    pub rows: RowWriter<'a>,
    pub claims: &'a mut [Claim; Rows::CAPACITY],
    pub marks: &'a mut Vec<Mark>,
    pub changes: &'a mut Vec<Change>,
    pub locked: &'a mut Vec<Locked>,
}

impl Reader {
    pub fn new() -> Reader {
        Reader { levels: Box::new(Levels::new()), is_quick: true }
    }

    /// Reads the first stretch from `thread` on, of about `most` bytes at most, and moves `thread` to its end.
    pub fn first<'a>(&mut self, tables: Tables<'a>, thread: &mut Start<'a>, most: usize, out: &mut Stretch) {
        self.levels.start(&thread.stack.levels);
        self.read(tables, thread, most, out);
    }

    /// The same for the one that follows. The thread's stack stays the one that it had before the first.
    pub fn next<'a>(&mut self, tables: Tables<'a>, thread: &mut Start<'a>, most: usize, out: &mut Stretch) {
        self.levels.centre();
        self.read(tables, thread, most, out);
    }

    fn read<'a>(&mut self, tables: Tables<'a>, thread: &mut Start<'a>, most: usize, out: &mut Stretch) {
        if Arc::get_mut(&mut out.rows).is_none() {
            out.rows = Arc::default();
        }
        let Stretch { rows, claims, marks, changes, locked, .. } = out;
        let rows = Arc::get_mut(rows).expect("nobody else has them");
        rows.truncate(0);
        marks.clear();
        changes.clear();
        locked.clear();
        let (levels, inside) = (&mut *self.levels, thread.stack.is_inside_allocator());
        let (outermost, writer) = (None, rows.writer());
        let mut reading = Reading {
            tables,
            thread: *thread,
            levels,
            machine: Machine::new(&tables, thread),
            is_quick: self.is_quick,
            inside,
            outermost,
            row: 0,
            rows: writer,
            claims,
            marks,
            changes,
            locked,
        };
        let (len, next) = match tables.all_writes {
            false => reading.records::<false>(most.min(LONGEST)),
            true => reading.records::<true>(most.min(LONGEST)),
        };
        reading.leave_unfinished_call();
        let (end, at, Machine { serial, key, .. }) = (reading.place(), reading.thread.at, reading.machine);
        rows.truncate(end.rows as usize);
        out.forecast.make(if tables.is_large { &out.changes } else { &[] }, &tables.pages);
        out.levels.clear();
        out.levels.extend_from_slice(self.levels.fetched());
        let next = if at == thread.at && next == Next::More { Next::Unusual } else { next };
        (out.start, out.end, out.len, out.next) = (thread.at, end, len, next);
        (out.edition, out.levels_kept, out.serial) = (tables.edition(), self.levels.unfetched, serial);
        (out.done, out.resizing) = (Place { offset: thread.at as u32, ..Place::default() }, None);
        out.claims_edition = tables.pages.claims_edition;
        out.checked = if inside { end.rows } else { 0 };
        (thread.at, thread.serial, thread.key) = (at, serial, key);
    }
}

impl Reading<'_> {
    #[inline(always)]
    pub fn place(&self) -> Place {
        let (changes, marks, locked) = (self.changes.len() as u32, self.marks.len() as u32, self.locked.len() as u32);
        Place { offset: self.thread.at as u32, rows: self.row as u32, changes, marks, locked }
    }

    #[inline(always)]
    pub fn note_stamp(&mut self, stamp: u32) {
        if std::mem::replace(&mut self.machine.key, stamp) != stamp {
            let (rows, changes, locked) = (self.row as u16, self.changes.len() as u16, self.locked.len() as u16);
            self.marks.push(Mark { stamp, offset: self.thread.at as u32, rows, changes, locked });
        }
    }

    /// Gives about how many bytes it has read.
    #[inline(never)]
    fn records<const ALL_WRITES: bool>(&mut self, most: usize) -> (usize, Next) {
        let (mut len, until) = (0, self.thread.until);
        loop {
            let start = self.thread.at;
            let segment_end = (start / SEGMENT_LEN + 1) * SEGMENT_LEN;
            let last = if (start..segment_end).contains(&until) { until } else { segment_end };
            if start == until || len >= most || self.row >= ENOUGH_ROWS || self.changes.len() >= ENOUGH_CHANGES {
                return (len, Next::More);
            }
            let room = Rows::CAPACITY - record::MOST_FIELDS - self.row;
            let end = last.min(start + (most - len).min(room * LEAST_PER_ROW));
            let is_usual = self.usual_records::<ALL_WRITES>(end);
            len += self.thread.at - start;
            if self.thread.at > last || self.thread.at == segment_end {
                return (len, Next::Garbage);
            }
            if !is_usual {
                let header = Record::in_ring(self.thread.ring, self.thread.at).half_word(0);
                match record::after_end(header, self.thread.at).filter(|_| last == segment_end) {
                    Some(next) => (self.thread.at, len) = (next, len + 4),
                    None => return (len, Next::Unusual),
                }
            }
        }
    }

    /// Says whether it got to `end`.
    #[inline(always)]
    fn usual_records<const ALL_WRITES: bool>(&mut self, end: usize) -> bool {
        // A bit for each kind that the quicker way may take.
        const COMMON: u32 = 1 << record::STORE | 1 << record::FIELDS | 1 << record::CALL | 1 << record::RETURN;
        while self.thread.at < end && self.changes.len() < ENOUGH_CHANGES {
            let header = Record::in_ring(self.thread.ring, self.thread.at).half_word(0);
            let is_awaited = (header & record::KIND_MASK == record::RETURN) & self.levels.top().special;
            let is_wide = (header & record::KIND_MASK == record::STORE) & (header as u8 > WIDEST_COMMON);
            if (COMMON >> (header & record::KIND_MASK) & 1 != 0) & !is_awaited & !is_wide & self.is_quick {
                match self.inside {
                    false => self.commonest_records::<ALL_WRITES, false>(end),
                    true => self.commonest_records::<ALL_WRITES, true>(end),
                }
                if self.thread.at >= end {
                    break;
                }
            }
            match self.record(Record::in_ring(self.thread.ring, self.thread.at)) {
                Some(len) => self.thread.at += len,
                None => return false,
            }
        }
        true
    }

    /// Gives how far to go on, unless the record is unusual.
    #[inline(always)]
    fn record(&mut self, record: Record) -> Option<usize> {
        let header = record.half_word(0);
        // A jump table would predict worse.
        if header & record::KIND_MASK == record::HOOK {
            self.hook(record)
        } else if header == RETURN || header == STAMPED_RETURN {
            self.ret(record)
        } else if header & record::KIND_MASK == record::STAMP {
            self.note_stamp(header);
            Some(4)
        } else if header & record::KIND_MASK == record::STORE {
            self.store(record)
        } else if header & record::KIND_MASK == record::SPECIAL {
            self.exchange(record)
        } else if header & record::KIND_MASK == record::CALL {
            self.call(record)
        } else if header & record::KIND_MASK == record::FIELDS {
            self.fields(record)
        } else {
            (header == record::FENCE).then_some(4)
        }
    }

    #[inline(always)]
    fn ret(&mut self, record: Record) -> Option<usize> {
        let (header, level) = (record.half_word(0), *self.levels.top());
        if self.levels.top <= self.levels.guard {
            return self.levels.fetch(&self.thread.stack.levels).then_some(0);
        } else if level.slot != record.word(4) {
            return None;
        } else if level.special {
            self.awaited_return(record)?;
        } else {
            self.machine.expect_returns_like(header);
        }
        self.levels.top -= 1;
        Some(record::len_of(header))
    }

    #[inline(never)]
    fn call(&mut self, record: Record) -> Option<usize> {
        let (slot, number, caller) =
            (record.word(4).wrapping_sub(8), record::site_of(record.half_word(0)), *self.levels.top());
        if !(self.thread.stack.ground.floor..caller.slot).contains(&slot) || self.levels.top >= ROOM - 1 {
            return None;
        }
        if self.tables.all_writes {
            let Kind::Call { return_to, .. } = self.tables.sites.known(number)?.1.kind else { return None };
            let (label, path) = self.claim(&self.tables.sites.hot[number], Address(slot), 8)??;
            self.rows.scalar(self.row, label, path, Address(slot), return_to.0);
            self.row += 1;
        }
        let (path, site) = self.tables.paths.get(number as u32, caller.path).unwrap_or((UNNAMED, number as u32));
        (self.levels.top, self.machine.serial) = (self.levels.top + 1, self.machine.serial.wrapping_add(1));
        *self.levels.top() = Level { slot, site, path, serial: self.machine.serial, special: false };
        Some(record::CALL_LEN)
    }

    /// Makes the next row's claim. Gives its label and its callers if the write is to be kept, unless they are unknown.
    #[inline(always)]
    fn claim(&mut self, site: &Hot, address: Address, len: u8) -> Option<Option<(Label, PathId)>> {
        let (claim, is_heap) = self.tables.pages.claim(address, len);
        if !(is_heap || self.tables.all_writes) {
            return Some(None);
        }
        self.claims[self.row % Rows::CAPACITY] = claim;
        let (label, path) = (site.labels[usize::from(self.inside)], self.levels.top().path);
        (label != Label::default() && path != UNNAMED).then_some(Some((label, path)))
    }

    #[inline(always)]
    fn store(&mut self, record: Record) -> Option<usize> {
        let header = record.half_word(0);
        let site = self.tables.sites.hot.get(record::site_of(header)).filter(|it| it.takes == header as u8)?;
        let offset = record.word(12).wrapping_mul(site.scale.into()).wrapping_add(site.displacement as u64);
        let (address, len) = (Address(record.word(4).wrapping_add(offset)), record::len_of(header));
        if let Some((label, path)) = self.claim(site, address, site.size)? {
            // The value ends the record.
            let (row, value) = (self.row, |size: usize| len.wrapping_sub(size));
            match site.size {
                32 => self.rows.long(row, label, path, (address, 32), record.bytes::<32>(value(32))),
                ..=8 => self.rows.scalar(row, label, path, address, record.word(value(8))),
                16 => self.rows.pair(row, label, path, address, [record.word(value(16)), record.word(value(8))]),
                _ => self.rows.long(row, label, path, (address, 64), record.bytes::<64>(value(64))),
            }
            self.row += 1;
        }
        Some(len)
    }

    /// Takes all of its stores or none.
    #[inline(never)]
    fn fields(&mut self, record: Record) -> Option<usize> {
        let (count, first_row) = (record.field_count()?, self.row);
        if (0..count).all(|index| self.store(Record(&record.field(index))).is_some()) {
            return Some(record::fields_len(count));
        }
        self.row = first_row;
        None
    }

    /// With AVX-512, `memset` and its kin write their ends so.
    #[inline(never)]
    fn masked(&mut self, site: &Hot, store: &Store, record: Record) -> Option<usize> {
        let piece = store.sole_piece(record)?;
        let (address, len) = (store.address(record) + piece.start as u64, piece.len());
        if len > 0
            && let Some((label, path)) = self.claim(site, address, len as u8)?
        {
            self.rows.long(self.row, label, path, (address, len as u64), &record.0[store.value_at()..][piece]);
            self.row += 1;
        }
        Some(store.record_len())
    }

    /// A locked instruction, or one whose value takes more than a load.
    #[inline(always)]
    fn exchange(&mut self, record: Record) -> Option<usize> {
        let (number, sites) = (record::site_of(record.half_word(0)), self.tables.sites);
        let site = sites.hot.get(number).filter(|it| it.takes == record.half_word(0) as u8)?;
        let Kind::Store(store) = &sites.known(number)?.1.kind else { return None };
        if store.is_masked() {
            return self.masked(site, store, record);
        }
        let (address, len) = (store.address(record), store.record_len());
        let Some(value) = store.word(record) else { return Some(len) };
        if let Some((label, path)) = self.claim(site, address, store.size)? {
            self.rows.scalar(self.row, label, path, address, value);
            self.row += 1;
            if let Some(after) = store.aftermath(record) {
                let (offset, locked) = ((self.thread.at + len) as u32, self.locked.len() as u32 + 1);
                self.locked.push(Locked { end: Place { offset, locked, ..self.place() }, value, after });
            }
        }
        Some(len)
    }
}
