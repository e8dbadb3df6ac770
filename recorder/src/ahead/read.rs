//! The loop that takes 100 million records a second.

use std::sync::Arc;

use hunt_heap::Pages;
use hunt_traces::write::{Label, RowWriter, Rows};
use hunt_traces::{Address, PathId};

use super::calls::Outermost;
use super::levels::{Levels, ROOM};
use super::stretch::{Change, Edition, Locked, Mark, Next, Place, Stretch};
use crate::log::layout::{Ring, SEGMENT_LEN, SEGMENTS};
use crate::log::record::{self, Record};
use crate::output::PathSet;
use crate::sites::{Kind, SiteTable};
use crate::threads::{Level, RecentPaths, Stack, UNNAMED};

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
    /// Writes are the allocator's own.
    pub inside: bool,
    pub outermost: Option<Outermost>,
    pub row: usize,
    rows: RowWriter<'a>,
    offsets: &'a mut [u32; Rows::CAPACITY],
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
        let Stretch { rows, offsets, marks, changes, locked, .. } = out;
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
            inside,
            outermost,
            row: 0,
            rows: writer,
            offsets,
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
        out.checked = if inside { end.rows } else { 0 };
        (thread.at, thread.serial, thread.key) = (at, serial, key);
    }
}

impl Reading<'_> {
    #[inline(always)]
    pub fn place(&self) -> Place {
        let (changes, marks) = (self.changes.len() as u32, self.marks.len() as u32);
        Place { offset: self.thread.at as u32, rows: self.row as u32, changes, marks }
    }

    #[inline(always)]
    pub fn note_stamp(&mut self, stamp: u32, offset: usize, row: usize) {
        if stamp != self.thread.key {
            self.thread.key = stamp;
            self.marks.push(Mark {
                stamp,
                offset: offset as u32,
                rows: row as u32,
                changes: self.changes.len() as u32,
            });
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
            let is_usual = self.usual_records::<ALL_WRITES>(end.min(SEGMENTS * SEGMENT_LEN));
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
        let Tables { sites, paths, pages, .. } = self.tables;
        let (ring, hot, floor) = (self.thread.ring, sites.hot.as_slice(), self.thread.stack.ground.floor);
        let (mut at, mut row, mut top) = (self.thread.at, self.row, self.levels.top);
        let mut path = self.levels.top().path;
        let is_usual = loop {
            if at >= end {
                break true;
            }
            let record = Record::in_ring(ring, at);
            let header = record.half_word(0);
            if header as u8 == SCALAR {
                let Some(site) = hot.get(record::site_of(header)).filter(|it| it.takes == SCALAR) else { break false };
                let address = Address(record.word(4).wrapping_add(site.displacement as u64));
                if ALL_WRITES || pages.holds(address) {
                    let label = site.labels[usize::from(self.inside)];
                    if label == Label::default() || path == UNNAMED {
                        break false;
                    }
                    self.rows.scalar(row, label, path, address, record.word(12));
                    self.offsets[row % Rows::CAPACITY] = at as u32;
                    row += 1;
                }
                at += SCALAR_LEN;
                continue;
            }
            if header & record::KIND_MASK == record::STAMP {
                self.note_stamp(header, at, row);
                at += 4;
                continue;
            }
            if header as u8 == CALL {
                let (slot, site) = (record.word(4).wrapping_sub(8), record::site_of(header) as u32);
                if !(floor..self.levels.items[top % ROOM].slot).contains(&slot) || top == ROOM - 1 {
                    break false;
                }
                if ALL_WRITES {
                    if !self.return_address(row, at, (site as usize, path), Address(slot)) {
                        break false;
                    }
                    row += 1;
                }
                let (callee, site) = paths.get(site, path).unwrap_or((UNNAMED, site));
                (top, path, self.thread.serial) = (top + 1, callee, self.thread.serial.wrapping_add(1));
                self.levels.items[top % ROOM] = Level { slot, site, path, serial: self.thread.serial, special: false };
                at += record::CALL_LEN;
                continue;
            }
            if header == RETURN || header == STAMPED_RETURN {
                let level = &self.levels.items[top % ROOM];
                if (level.slot == record.word(4)) & !level.special & (top > self.levels.guard()) {
                    top -= 1;
                    path = self.levels.items[top % ROOM].path;
                    at += record::len_of(header);
                    continue;
                }
            } else if header & record::KIND_MASK == record::STORE {
                let Some(site) = hot.get(record::site_of(header)).filter(|it| it.takes == header as u8) else {
                    break false;
                };
                let offset = record.word(12).wrapping_mul(site.scale.into()).wrapping_add(site.displacement as u64);
                let (address, len) = (Address(record.word(4).wrapping_add(offset)), record::len_of(header));
                if ALL_WRITES || pages.holds(address) {
                    let label = site.labels[usize::from(self.inside)];
                    if label == Label::default() || path == UNNAMED {
                        break false;
                    }
                    // The value ends the record.
                    let value = len.wrapping_sub(site.size.max(8).into());
                    match site.size {
                        ..=8 => self.rows.scalar(row, label, path, address, record.word(value)),
                        16 => self.rows.pair(
                            row,
                            label,
                            path,
                            address,
                            [record.word(value), record.word(value.wrapping_add(8))],
                        ),
                        32 => self.rows.long(row, label, path, (address, 32), record.bytes::<32>(value)),
                        _ => self.rows.long(row, label, path, (address, 64), record.bytes::<64>(value)),
                    }
                    self.offsets[row % Rows::CAPACITY] = at as u32;
                    row += 1;
                }
                at += len;
                continue;
            }
            (self.thread.at, self.row, self.levels.top) = (at, row, top);
            let Some(len) = self.rarer_record(record) else { break false };
            (at, row, top, path) = (at + len, self.row, self.levels.top, self.levels.top().path);
            if self.changes.len() >= ENOUGH_CHANGES {
                break true;
            }
        };
        (self.thread.at, self.row, self.levels.top) = (at, row, top);
        is_usual
    }

    /// Gives how far to go on, unless the record is unusual.
    #[inline(never)]
    fn rarer_record(&mut self, record: Record) -> Option<usize> {
        let header = record.half_word(0);
        match header & record::KIND_MASK {
            record::HOOK => self.hook(record),
            record::RETURN if header != RETURN && header != STAMPED_RETURN => None,
            record::RETURN if self.levels.top <= self.levels.guard() => {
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
        if let Some(value) = store.word(record).filter(|_| self.tables.all_writes || self.tables.pages.holds(address)) {
            let label =
                Some(site.labels[usize::from(self.inside)]).filter(|it| *it != Label::default() && path != UNNAMED)?;
            self.rows.scalar(self.row, label, path, address, value);
            self.offsets[self.row % Rows::CAPACITY] = self.thread.at as u32;
            self.row += 1;
            let end = Place { offset: (self.thread.at + len) as u32, ..self.place() };
            self.locked.extend(store.aftermath(record).map(|after| Locked { end, value, after }));
        }
        Some(len)
    }

    /// Where all writes are kept, a call is one too.
    fn return_address(&mut self, row: usize, at: usize, (number, path): (usize, PathId), slot: Address) -> bool {
        let sites = self.tables.sites;
        let Some(Kind::Call { return_to, .. }) = sites.known(number).map(|(_, detail)| detail.kind) else {
            return false;
        };
        let label = sites.hot[number].labels[usize::from(self.inside)];
        self.rows.scalar(row, label, path, slot, return_to.0);
        self.offsets[row % Rows::CAPACITY] = at as u32;
        label != Label::default() && path != UNNAMED
    }
}
