//! The loop that takes nearly all records: stamps, calls, returns, and stores that are plainly legal.

use hunt_heap::{Probe, Prober};
use hunt_traces::Address;
use hunt_traces::write::Batch;

use super::ledger::MARGIN;
use super::merge::Window;
use super::paths::UNNAMED;
use super::sites::{Hot, RecentPaths};
use super::stack::{self, Level};
use super::state::{Step, Strand};
use crate::log::layout::Ring;
use crate::log::record::{self, Record};

/// No record that makes an event is shorter.
const SHORTEST_STORE: usize = 12;

/// What it only reads.
#[derive(Clone, Copy)]
struct Given<'a> {
    ring: &'a Ring,
    end: usize,
    window: Window,
    heap: Prober<'a>,
    paths: &'a RecentPaths,
}

impl Step<'_> {
    /// Reads on from `thread.at` until `end`, or until a record that needs more thought.
    #[inline]
    pub fn run_fast(&mut self, ring: &Ring, end: usize, window: Window) {
        let Step { ledger, space, thread } = self;
        let end = end.min(thread.at + ledger.batch.room().saturating_sub(MARGIN) * SHORTEST_STORE);
        let run = match (thread.stack.is_inside_allocator(), ledger.all_writes) {
            (false, false) => fast_loop::<false, false>,
            (true, false) => fast_loop::<true, false>,
            (false, true) => fast_loop::<false, true>,
            (true, true) => fast_loop::<true, true>,
        };
        loop {
            let given = Given { ring, end, window, heap: space.heap.prober(), paths: &space.sites.recent_paths };
            if !run(thread, &given, &mut space.sites.hot, &mut ledger.batch) {
                break;
            }
            thread.stack.path(&mut space.sites, ledger);
        }
    }
}

/// Says whether it stopped for lack of a path. What it changes comes as separate arguments, so that the compiler
/// knows them to be apart and keeps them in registers.
#[inline(never)]
fn fast_loop<const INSIDE: bool, const ALL_WRITES: bool>(
    thread: &mut Strand,
    &Given { ring, end, window, heap, paths }: &Given,
    sites: &mut [Hot],
    batch: &mut Batch,
) -> bool {
    let (mut at, mut lacks_path, levels) = (thread.at, false, &mut thread.stack.levels);
    let mut path = levels.last().map_or(UNNAMED, |top| top.path);
    while at < end {
        let mut record = Record::in_ring(ring, at);
        let mut header = record.half_word(0);
        if header & record::KIND_MASK == record::STAMP {
            if !window.admits(header) {
                break;
            }
            // A stamp is published with its record.
            (thread.key, at) = (header, at + 4);
            record = Record::in_ring(ring, at);
            header = record.half_word(0);
        }
        if header & record::KIND_MASK == record::STORE {
            let Some(hot) = sites.get_mut(record::site_of(header)).filter(|hot| hot.header == header) else { break };
            let address = Address(record.word(4)) + record.word(12).wrapping_mul(hot.scale.into()) + hot.displacement;
            let (size, value_at) = (hot.size, usize::from(hot.value_at));
            let keep = match INSIDE {
                true => ALL_WRITES || heap.holds(address),
                false => match heap.probe(address, size.into(), &mut hot.hint) {
                    Probe::Legal => true,
                    Probe::Outside => ALL_WRITES,
                    Probe::Doubtful => break,
                },
            };
            if keep {
                let (site, value) = (hot.ids[usize::from(INSIDE)], record.word(value_at) & hot.mask | hot.constant);
                if path == UNNAMED {
                    path = stack::name_from(paths, levels);
                }
                if (site.0 == 0) | (path == UNNAMED) {
                    lacks_path = path == UNNAMED;
                    break;
                }
                hot.last = address;
                match size {
                    ..=8 => batch.scalar(site, path, address, size, value),
                    16 => batch.pair(site, path, address, [value, record.word(value_at + 8)]),
                    _ => batch.bytes(site, path, address, &record.0[value_at..][..size.into()]),
                }
            }
            at += record::len_of(header);
        } else if header & record::KIND_MASK == record::CALL {
            let slot = record.word(4).wrapping_sub(8);
            if ALL_WRITES || levels.last().is_none_or(|top| slot >= top.slot) {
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
        } else if header & record::KIND_MASK == record::RETURN {
            let [.., caller, top] = levels.as_slice() else { break };
            if (top.slot != record.word(4)) | top.special | (record::len_of(header) < record::RETURN_LEN) {
                break;
            }
            path = caller.path;
            levels.pop();
            at += record::len_of(header);
        } else {
            break;
        }
    }
    thread.at = at;
    lacks_path
}
