//! The loop that takes 100 million records a second.

use std::sync::Arc;

use hunt_heap::{Claim, Pages};
use hunt_traces::write::{Label, RowWriter, Rows};
use hunt_traces::{Address, PathId};

use super::calls::Outermost;
use super::levels::{Levels, ROOM};
use super::stretch::{Change, Edition, Locked, Mark, Next, Place, Stretch};
use crate::log::layout::{Ring, SEGMENT_LEN, SEGMENTS};
use crate::log::record::{self, Record};
use crate::output::PathSet;
use crate::sites::{Kind, SiteTable};
use crate::threads::{Level, RecentPaths, RecentView, Stack, UNNAMED};

/// The headers are told apart by tests, since a jump table predicts worse. A test also spares the wait for the length.
const SCALAR: u8 = record::header(record::STORE, SCALAR_LEN, 0) as u8;
const SCALAR_LEN: usize = 20;
const CALL: u8 = record::header(record::CALL, record::CALL_LEN, 0) as u8;
const RETURN: u32 = record::header(record::RETURN, record::RETURN_LEN, 0);
pub(super) const STAMPED_RETURN: u32 = record::header(record::RETURN, record::RETURN_LEN + 4, 0);

/// A stretch ends once it has this many rows or changes, so that its events fit the smallest chunk.
const ENOUGH_ROWS: usize = Rows::CAPACITY - 128;
const ENOUGH_CHANGES: usize = 2048;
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
pub struct Reader(Box<Levels>);

/// A stretch while it is read.
pub(super) struct Reading<'a> {
    pub tables: Tables<'a>,
    /// Its offset, serial and stamp move on.
    pub thread: Start<'a>,
    pub levels: &'a mut Levels,
    floor: u64,
    paths: RecentView<'a>,
    /// Writes are the allocator's own.
    pub inside: bool,
    pub outermost: Option<Outermost>,
    pub row: usize,
    rows: RowWriter<'a>,
    claims: &'a mut [Claim; Rows::CAPACITY],
    pub marks: &'a mut Vec<Mark>,
    pub changes: &'a mut Vec<Change>,
    pub locked: &'a mut Vec<Locked>,
}

impl Reader {
    pub fn new() -> Reader {
        Reader(Box::new(Levels::new()))
    }

    /// Reads the first stretch from `thread` on, of about `most` bytes at most, and moves `thread` to its end.
    pub fn first<'a>(&mut self, tables: Tables<'a>, thread: &mut Start<'a>, most: usize, out: &mut Stretch) {
        self.0.start(&thread.stack.levels);
        self.read(tables, thread, most, out);
    }

    /// The same for the one that follows. The thread's stack stays the one that it had before the first.
    pub fn next<'a>(&mut self, tables: Tables<'a>, thread: &mut Start<'a>, most: usize, out: &mut Stretch) {
        self.0.centre();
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
        let (levels, inside) = (&mut *self.0, thread.stack.is_inside_allocator());
        let (outermost, writer) = (None, rows.writer());
        let mut reading = Reading {
            tables,
            thread: *thread,
            levels,
            floor: thread.stack.ground.floor,
            paths: tables.paths.view(),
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
        let (end, Start { at, serial, key, .. }) = (reading.place(), reading.thread);
        rows.truncate(end.rows as usize);
        out.levels.clear();
        out.levels.extend_from_slice(self.0.fetched());
        let next = if at == thread.at && next == Next::More { Next::Unusual } else { next };
        (out.start, out.end, out.len, out.next) = (thread.at, end, len, next);
        (out.edition, out.levels_kept, out.serial) = (tables.edition(), self.0.unfetched, serial);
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
    pub fn note_stamp(&mut self, stamp: u32, offset: usize, row: usize) {
        if stamp != self.thread.key {
            self.thread.key = stamp;
            let (rows, changes, locked) = (row as u16, self.changes.len() as u16, self.locked.len() as u16);
            self.marks.push(Mark { stamp, offset: offset as u32, rows, changes, locked });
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
            // No record that makes a row is shorter.
            let shortest = if ALL_WRITES { record::CALL_LEN } else { SCALAR_LEN };
            let end = last.min(start + (most - len).min((Rows::CAPACITY - self.row) * shortest));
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
        while self.changes.len() < ENOUGH_CHANGES {
            match self.inside {
                false => self.commonest_records::<ALL_WRITES, false>(end),
                true => self.commonest_records::<ALL_WRITES, true>(end),
            }
            if self.thread.at >= end {
                break;
            }
            match self.rarer_record(Record::in_ring(self.thread.ring, self.thread.at)) {
                Some(len) => self.thread.at += len,
                None => return false,
            }
        }
        true
    }

    /// Takes stamps, calls, returns and stores, up to any other record or anything odd about them.
    #[inline(never)]
    fn commonest_records<const ALL_WRITES: bool, const INSIDE: bool>(&mut self, end: usize) {
        let (ring, hot, pages) = (self.thread.ring, self.tables.sites.hot.as_slice(), self.tables.pages);
        let (mut at, mut row, end) = (self.thread.at, self.row, end.min(SEGMENTS * SEGMENT_LEN));
        let mut path = self.levels.top().path;
        while at < end {
            let record = Record::in_ring(ring, at);
            let header = record.half_word(0);
            if header as u8 == SCALAR {
                let Some(site) = hot.get(record::site_of(header)).filter(|it| it.takes == SCALAR) else { break };
                let address = Address(record.word(4).wrapping_add(site.displacement as u64));
                let (claim, is_heap) = pages.claim(address, site.size);
                if ALL_WRITES || is_heap {
                    let label = site.labels[usize::from(INSIDE)];
                    if label == Label::default() || path == UNNAMED {
                        break;
                    }
                    self.rows.scalar(row, label, path, address, record.word(12));
                    if !INSIDE {
                        self.claims[row % Rows::CAPACITY] = claim;
                    }
                    row += 1;
                }
                at += SCALAR_LEN;
            } else if header & record::KIND_MASK == record::STAMP {
                self.note_stamp(header, at, row);
                at += 4;
            } else if header as u8 == CALL {
                let (slot, site, top) =
                    (record.word(4).wrapping_sub(8), record::site_of(header) as u32, self.levels.top);
                if !(self.floor..self.levels.top().slot).contains(&slot) || top >= ROOM - 1 {
                    break;
                }
                if ALL_WRITES {
                    if !self.return_address(row, (site as usize, path), Address(slot)) {
                        break;
                    }
                    row += 1;
                }
                let (callee, site) = self.paths.get(site, path).unwrap_or((UNNAMED, site));
                (self.levels.top, path, self.thread.serial) = (top + 1, callee, self.thread.serial.wrapping_add(1));
                self.levels.items[top + 1] = Level { slot, site, path, serial: self.thread.serial, special: false };
                at += record::CALL_LEN;
            } else if header & record::KIND_MASK == record::RETURN {
                let level = self.levels.top();
                if level.slot != record.word(4) || level.special || self.levels.top <= self.levels.guard {
                    break;
                }
                match header {
                    RETURN => at += record::RETURN_LEN,
                    STAMPED_RETURN => at += record::RETURN_LEN + 4,
                    _ => break,
                }
                self.levels.top -= 1;
                path = self.levels.top().path;
            } else if header & record::KIND_MASK == record::STORE {
                let Some(site) = hot.get(record::site_of(header)).filter(|it| it.takes == header as u8) else { break };
                let offset = record.word(12).wrapping_mul(site.scale.into()).wrapping_add(site.displacement as u64);
                let (address, len) = (Address(record.word(4).wrapping_add(offset)), record::len_of(header));
                let (claim, is_heap) = pages.claim(address, site.size);
                if ALL_WRITES || is_heap {
                    let label = site.labels[usize::from(INSIDE)];
                    if label == Label::default() || path == UNNAMED {
                        break;
                    }
                    self.claims[row % Rows::CAPACITY] = claim;
                    // The value ends the record.
                    let value = |size: usize| len.wrapping_sub(size);
                    match site.size {
                        ..=8 => self.rows.scalar(row, label, path, address, record.word(value(8))),
                        16 => {
                            self.rows.pair(row, label, path, address, [record.word(value(16)), record.word(value(8))])
                        }
                        32 => self.rows.long(row, label, path, (address, 32), record.bytes::<32>(value(32))),
                        _ => self.rows.long(row, label, path, (address, 64), record.bytes::<64>(value(64))),
                    }
                    row += 1;
                }
                at += len;
            } else {
                break;
            }
        }
        (self.thread.at, self.row) = (at, row);
    }

    /// Gives how far to go on, unless the record is unusual.
    #[inline(always)]
    fn rarer_record(&mut self, record: Record) -> Option<usize> {
        let header = record.half_word(0);
        match header & record::KIND_MASK {
            record::HOOK => self.hook(record),
            record::RETURN if header != RETURN && header != STAMPED_RETURN => None,
            record::RETURN if self.levels.top <= self.levels.guard => {
                self.levels.fetch(&self.thread.stack.levels).then_some(0)
            }
            record::RETURN => self.awaited_return(record).map(|()| record::len_of(header)),
            record::SPECIAL => self.exchange(record),
            _ => (header == record::FENCE).then_some(4),
        }
    }

    /// A locked instruction, or one whose value takes more than a load.
    #[inline(always)]
    fn exchange(&mut self, record: Record) -> Option<usize> {
        let (number, path) = (record::site_of(record.half_word(0)), self.levels.top().path);
        let site = self.tables.sites.hot.get(number).filter(|it| it.takes == record.half_word(0) as u8)?;
        let Kind::Store(store) = &self.tables.sites.known(number)?.1.kind else { return None };
        let (address, len) = (store.address(record), store.record_len());
        let (claim, is_heap) = self.tables.pages.claim(address, store.size);
        if let Some(value) = store.word(record).filter(|_| is_heap || self.tables.all_writes) {
            let label =
                Some(site.labels[usize::from(self.inside)]).filter(|it| *it != Label::default() && path != UNNAMED)?;
            self.rows.scalar(self.row, label, path, address, value);
            self.claims[self.row % Rows::CAPACITY] = claim;
            self.row += 1;
            let end =
                Place { offset: (self.thread.at + len) as u32, locked: self.locked.len() as u32 + 1, ..self.place() };
            if let Some(after) = store.aftermath(record) {
                self.locked.push(Locked { end, value, after });
            }
        }
        Some(len)
    }

    /// Where all writes are kept, a call is one too.
    fn return_address(&mut self, row: usize, (number, path): (usize, PathId), slot: Address) -> bool {
        let sites = self.tables.sites;
        let Some(Kind::Call { return_to, .. }) = sites.known(number).map(|(_, detail)| detail.kind) else {
            return false;
        };
        let label = sites.hot[number].labels[usize::from(self.inside)];
        self.rows.scalar(row, label, path, slot, return_to.0);
        self.claims[row % Rows::CAPACITY] = self.tables.pages.claim(slot, 8).0;
        label != Label::default() && path != UNNAMED
    }
}
