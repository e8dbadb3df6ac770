//! Takes the commonest records in assembly, at half of the instructions that the compiler needs.
//!
//! It does only what [`Reading::record`] would, and may leave any record to that.

use std::arch::asm;
use std::mem::offset_of;

use hunt_heap::Pages;
use hunt_traces::write::{Rows, Words};

use super::levels::ROOM;
use super::read::{LEAST_PER_ROW, Reading, Start, Tables};
use crate::log::layout::{PAGE, SEGMENT_LEN, SEGMENTS};
use crate::log::record::{self, SCALAR_LEN, header};
use crate::sites::Hot;
use crate::threads::{Level, RecentPaths, UNNAMED};

/// What the loop has no registers for. It changes only the serial.
#[repr(C)]
pub struct Machine {
    /// In each lane: 1, the place of `takes` in a site's second word, what a scalar has there, and the bits of an
    /// address that give its granule in a page and its byte in that.
    lanes: [[u64; 4]; 5],
    end: *const u8,
    sites: usize,
    leaves: *const u32,
    buckets: *const u8,
    /// For an offset in bytes.
    bucket_mask: usize,
    multiplier: u64,
    floor: u64,
    guard: *const Level,
    deepest: *const Level,
    /// All returns of a code cache have one header.
    return_len: usize,
    /// The last stamp, and the number of the last call. Side by side they would be loaded at once, which stalls.
    pub key: u32,
    return_header: u32,
    pub serial: u32,
    /// The kind `FIELDS`, or none where the processor lacks AVX2.
    fields: u32,
}

const TAKES_SHIFT: usize = 8 * (offset_of!(Hot, takes) - 8);

const _: () = {
    assert!(offset_of!(Hot, labels) == 0 && offset_of!(Hot, displacement) == 8 && offset_of!(Machine, lanes) == 0);
    assert!(size_of::<Hot>() == 16 && size_of::<Level>() == 24 && offset_of!(Level, special) == 20);
    assert!(offset_of!(Level, slot) == 0 && offset_of!(Level, site) == 8 && offset_of!(Level, path) == 12);
    assert!(offset_of!(Level, serial) == 16 && offset_of!(Words, addresses) == 0 && Pages::DIRECTORY_LEN == 1 << 16);
};

impl Machine {
    pub fn new(tables: &Tables, thread: &Start) -> Machine {
        let (buckets, bucket_mask) = tables.paths.buckets();
        let scalar = header(record::STORE, SCALAR_LEN, 0).into();
        Machine {
            lanes: [1, 0xff << TAKES_SHIFT, u64::wrapping_shl(scalar, TAKES_SHIFT as u32), PAGE as u64 - 8, 7]
                .map(|lane| [lane; 4]),
            fields: if is_x86_feature_detected!("avx2") { record::FIELDS } else { u32::MAX },
            end: std::ptr::null(),
            sites: tables.sites.hot.len(),
            leaves: tables.pages.leaves.as_ptr(),
            buckets,
            bucket_mask,
            multiplier: RecentPaths::MULTIPLIER,
            floor: thread.stack.ground.floor,
            guard: std::ptr::null(),
            deepest: std::ptr::null(),
            return_len: record::RETURN_LEN,
            return_header: header(record::RETURN, record::RETURN_LEN, 0),
            key: thread.key,
            serial: thread.serial,
        }
    }

    /// `header` is that of a return.
    #[inline(always)]
    pub fn expect_returns_like(&mut self, header: u32) {
        (self.return_header, self.return_len) = (header, record::len_of(header));
    }
}

impl Reading<'_> {
    /// Goes on until `end`, or until a record that it declines.
    #[inline(always)]
    pub fn commonest_records<const ALL_WRITES: bool, const INSIDE: bool>(&mut self, end: usize) {
        let (ring, levels, words) = (self.thread.ring.as_ptr(), self.levels.items.as_mut_ptr(), self.rows.words());
        let room = (Rows::CAPACITY - record::MOST_FIELDS).saturating_sub(self.row.max(words.pair_count));
        let end = end.min(SEGMENTS * SEGMENT_LEN).min(self.thread.at + room * LEAST_PER_ROW);
        if self.thread.at >= end {
            return;
        }
        let machine = &mut self.machine;
        (machine.end, machine.guard) = (ring.wrapping_add(end), levels.wrapping_add(self.levels.guard % ROOM));
        machine.deepest = levels.wrapping_add(ROOM - 1);
        let (mut record, mut level) = (ring.wrapping_add(self.thread.at), levels.wrapping_add(self.levels.top % ROOM));
        // SAFETY: a record starts before `end`, and a page follows the ring. Each word of it is loaded once where it
        // picks an address, and checked: a site against their number, a directory against the table, whose entries all
        // lie within the leaves, and a bucket by the mask. `end` leaves room for a row, a claim and a pair for each
        // store, and for a whole vector of them at the last. `level` stays between the guard and the deepest, and whole levels are stored.
        unsafe {
            asm!(
                include_str!("commonest.s"),
                in("rdi") &raw mut *machine,
                inout("r8") record,
                inout("r9") self.row,
                inout("r10") level,
                in("r12") self.tables.sites.hot.as_ptr(),
                in("r13") self.tables.pages.top.as_ptr(),
                in("r14") &raw mut *words,
                in("r15") self.claims.as_mut_ptr(),
                out("rax") _, out("rcx") _, out("rdx") _, out("rsi") _, out("r11") _,
                out("xmm0") _, out("xmm1") _, out("xmm2") _, out("xmm3") _, out("xmm4") _, out("xmm5") _,
                ALL_WRITES = const ALL_WRITES as u8,
                INSIDE = const INSIDE as u8,
                SCALAR = const header(record::STORE, SCALAR_LEN, 0),
                CALL = const header(record::CALL, record::CALL_LEN, 0),
                SITE_SHIFT = const record::SITE_SHIFT,
                PAGE_SHIFT = const PAGE.ilog2(),
                DIRECTORY_SHIFT = const (PAGE * Pages::DIRECTORY_LEN).ilog2(),
                DIRECTORIES = const Pages::DIRECTORIES,
                HASH_SHIFT = const RecentPaths::HASH_SHIFT,
                UNNAMED = const UNNAMED.0,
                END = const offset_of!(Machine, end),
                SITES = const offset_of!(Machine, sites),
                LEAVES = const offset_of!(Machine, leaves),
                BUCKETS = const offset_of!(Machine, buckets),
                BUCKET_MASK = const offset_of!(Machine, bucket_mask),
                MULTIPLIER = const offset_of!(Machine, multiplier),
                FLOOR = const offset_of!(Machine, floor),
                GUARD = const offset_of!(Machine, guard),
                DEEPEST = const offset_of!(Machine, deepest),
                RETURN = const offset_of!(Machine, return_header),
                RETURN_LEN = const offset_of!(Machine, return_len),
                FIELDS = const offset_of!(Machine, fields),
                KIND_MASK = const record::KIND_MASK,
                KEY = const offset_of!(Machine, key),
                SERIAL = const offset_of!(Machine, serial),
                TAKES = const offset_of!(Hot, takes),
                SIZE = const offset_of!(Hot, size),
                SCALE = const offset_of!(Hot, scale),
                DISPLACEMENT = const offset_of!(Hot, displacement),
                LABELS = const offset_of!(Hot, labels),
                LEVEL_LEN = const size_of::<Level>(),
                PATH = const offset_of!(Level, path),
                SPECIAL = const offset_of!(Level, special),
                VALUES = const offset_of!(Words, values),
                TAGS = const offset_of!(Words, tags),
                PAIRS = const offset_of!(Words, pairs),
                PAIR_COUNT = const offset_of!(Words, pair_count),
                options(nostack),
            );
        }
        self.thread.at = record.addr() - ring.addr();
        self.levels.top = (level.addr() - levels.addr()) / size_of::<Level>();
    }
}
