//! The loop that takes nearly all records: stamps, calls, returns, and stores that are plainly legal.
//!
//! There are 100 million of those a second, too many to hand from stage to stage. So this loop does each stage's usual
//! case itself, and stops at any other. The price is that it must agree with them.

use hunt_heap::{Probe, Prober};
use hunt_traces::write::Batch;
use hunt_traces::{Address, PathId, SiteId};

use super::state::{Thread, Turn};
use crate::allocators::calls::watches_stores;
use crate::log::layout::{Ring, SEGMENT_LEN, SEGMENTS};
use crate::log::record::{self, Record};
use crate::order::Window;
use crate::output::MARGIN;
use crate::sites::Hot;
use crate::threads::{Level, RecentPaths, UNNAMED, name_from};

/// No record that makes an event is shorter.
const SHORTEST_STORE: usize = 20;

/// The headers are told apart by tests that the compiler cannot merge into a jump table, which predicts worse.
const CALL: u8 = record::header(record::CALL, record::CALL_LEN, 0) as u8;
const RETURN: u32 = record::header(record::RETURN, record::RETURN_LEN, 0);
/// The bits by which the header of a return with a stamp differs.
const STAMPED: u32 = record::header(0, record::RETURN_LEN ^ (record::RETURN_LEN + 4), 0);

/// What it only reads.
#[derive(Clone, Copy)]
struct Given<'a> {
    ring: &'a Ring,
    end: usize,
    floor: u64,
    window: Window,
    heap: Prober<'a>,
    paths: &'a RecentPaths,
}

impl Turn<'_> {
    /// Reads on from `thread.at` until `end`, or until a record that needs more thought.
    #[inline(always)]
    pub fn run_fast(&mut self, ring: &Ring, end: usize, window: Window) {
        self.ledger.make_room();
        if watches_stores(&self.thread.stack) {
            return;
        }
        let Turn { ledger, space, thread } = self;
        let end = end.min(thread.at + ledger.batch.room().saturating_sub(MARGIN) * SHORTEST_STORE);
        loop {
            let given = Given {
                ring,
                end,
                floor: thread.stack.ground.floor,
                window,
                heap: space.model.heap.prober(),
                paths: &space.recent_paths,
            };
            let (sites, batch) = (&mut space.sites.hot, &mut ledger.batch);
            let lacks_path = match (ledger.all_writes, thread.stack.is_inside_allocator()) {
                (false, false) => fast_loop::<false, false>(thread, &given, sites, batch),
                (false, true) => fast_loop::<true, false>(thread, &given, sites, batch),
                (true, false) => fast_loop::<false, true>(thread, &given, sites, batch),
                (true, true) => fast_loop::<true, true>(thread, &given, sites, batch),
            };
            if !lacks_path {
                break;
            }
            thread.stack.path(&mut space.recent_paths, &mut space.sites.names(ledger));
        }
    }
}

/// Says whether it stopped for lack of a path. What it changes comes as separate arguments, so that the compiler
/// knows them to be apart and keeps them in registers.
#[inline(never)]
fn fast_loop<const INSIDE: bool, const ALL_WRITES: bool>(
    thread: &mut Thread,
    given: &Given,
    sites: &mut [Hot],
    batch: &mut Batch,
) -> bool {
    let (mut at, mut lacks_path, levels) = (thread.at, false, &mut thread.stack.levels);
    let mut path = levels.last().map_or(UNNAMED, |top| top.path);
    let (Given { ring, window, heap, paths, .. }, end) = (given, given.end.min(SEGMENTS * SEGMENT_LEN));
    while at < end {
        let record = Record::in_ring(ring, at);
        let header = record.half_word(0);
        if header & record::KIND_MASK == record::STORE {
            let Some(hot) = sites.get_mut(record::site_of(header)).filter(|hot| hot.header == header) else { break };
            let offset = record.word(12).wrapping_mul(hot.scale.into()).wrapping_add(hot.displacement as u64);
            let (address, size, len) = (Address(record.word(4).wrapping_add(offset)), hot.size, record::len_of(header));
            let keep = match INSIDE {
                true => ALL_WRITES || heap.holds(address),
                false => match heap.probe(address, size) {
                    Probe::Legal => true,
                    Probe::Outside => ALL_WRITES,
                    Probe::Doubtful => break,
                },
            };
            if keep {
                if path == UNNAMED {
                    path = name_from(paths, levels);
                    if path == UNNAMED {
                        lacks_path = true;
                        break;
                    }
                }
                let site = hot.ids[usize::from(INSIDE)];
                if site.0 == 0 {
                    break;
                }
                hot.move_to(address);
                match size {
                    ..=8 => batch.scalar(site, path, address, size, record.word(len.wrapping_sub(8))),
                    _ => keep_vector(batch, (site, path, address), record, size),
                }
            }
            at += len;
        } else if header as u8 == CALL {
            let slot = record.word(4).wrapping_sub(8);
            let is_in_stack = levels.last().is_some_and(|top| (given.floor..top.slot).contains(&slot));
            if ALL_WRITES || !is_in_stack || levels.len() == levels.capacity() {
                break;
            }
            (thread.serial, path) = (thread.serial.wrapping_add(1), UNNAMED);
            levels.push(Level {
                slot,
                site: record::site_of(header) as u32,
                path,
                serial: thread.serial,
                special: false,
            });
            at += record::CALL_LEN;
        } else if header | STAMPED == RETURN | STAMPED {
            let [.., caller, top] = levels.as_slice() else { break };
            if (top.slot != record.word(4)) | top.special {
                break;
            }
            path = caller.path;
            levels.pop();
            at += record::len_of(header);
        } else if header & record::KIND_MASK == record::STAMP && window.admits(header) {
            (thread.key, at) = (header, at + 4);
        } else {
            break;
        }
    }
    thread.at = at;
    lacks_path
}

/// The value ends the record. This is a function of its own to leave the loop its registers.
#[inline(never)]
fn keep_vector(batch: &mut Batch, (site, path, address): (SiteId, PathId, Address), record: Record, size: u8) {
    let start = record::len_of(record.half_word(0)).wrapping_sub(size.into());
    match size {
        16 => batch.pair(site, path, address, [record.word(start), record.word(start.wrapping_add(8))]),
        32 => batch.bytes(site, path, address, record.bytes::<32>(start)),
        _ => batch.bytes(site, path, address, record.bytes::<64>(start)),
    }
}
