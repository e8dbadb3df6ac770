//! The loop that takes nearly all records: stamps, calls, returns, and stores that are plainly legal.

use hunt_heap::Probe;
use hunt_traces::Address;

use super::ledger::MARGIN;
use super::merge::Window;
use super::paths::UNNAMED;
use super::stack::Level;
use super::state::Step;
use crate::log::record::{self, Record};

/// No record that makes an event is shorter.
const SHORTEST_STORE: usize = 12;

impl Step<'_> {
    /// Reads on from `thread.at` until `end`, or until a record that needs more thought.
    #[inline]
    pub fn run_fast(&mut self, ring: &[u8], end: usize, window: Window) {
        if self.thread.stack.is_inside_allocator() {
            self.fast_loop::<true>(ring, end, window);
        } else {
            self.fast_loop::<false>(ring, end, window);
        }
    }

    fn fast_loop<const INSIDE: bool>(&mut self, ring: &[u8], end: usize, window: Window) {
        let Step { ledger, space, thread } = self;
        let mut at = thread.at;
        let end = end.min(at + ledger.batch.room().saturating_sub(MARGIN) * SHORTEST_STORE);
        let (mut key, mut serial, all_writes) = (thread.key, thread.serial, ledger.all_writes);
        while at < end {
            let Some(record) = Record::at(ring, at) else { break };
            let header = record.half_word(0);
            let kind = header & record::KIND_MASK;
            if kind == record::STORE || kind == record::WIDE {
                let Some(hot) = space.sites.hot.get_mut(record::site_of(header)).filter(|hot| hot.header == header)
                else {
                    break;
                };
                let address =
                    Address(record.word(4)) + record.word(12).wrapping_mul(hot.scale.into()) + hot.displacement;
                let (size, value_at) = (hot.size, usize::from(hot.value_at));
                let keep = match INSIDE {
                    true => space.heap.holds(address) || all_writes,
                    false => match space.heap.probe(address, size.into()) {
                        Probe::Legal => true,
                        Probe::Outside => all_writes,
                        Probe::Doubtful => break,
                    },
                };
                if keep {
                    let (site, value) = (hot.ids[usize::from(INSIDE)], record.word(value_at) & hot.mask | hot.constant);
                    if site.0 == 0 {
                        break;
                    }
                    hot.last = address;
                    let mut path = thread.stack.top().path;
                    if path == UNNAMED {
                        path = thread.stack.path(&mut space.sites, ledger);
                    }
                    match size {
                        ..=8 => ledger.batch.scalar(site, path, address, size, value),
                        16 => ledger.batch.pair(site, path, address, [value, record.word(value_at + 8)]),
                        _ => ledger.batch.bytes(site, path, address, &record.0[value_at..][..size.into()]),
                    }
                }
                at += record::len_of(header);
            } else if kind == record::CALL {
                let slot = record.word(4).wrapping_sub(8);
                if (slot >= thread.stack.top().slot) | all_writes {
                    break;
                }
                serial = serial.wrapping_add(1);
                let site = record::site_of(header) as u32;
                thread.stack.levels.push(Level { slot, site, path: UNNAMED, serial, special: false });
                at += record::CALL_LEN;
            } else if kind == record::RETURN {
                let top = thread.stack.top();
                if (top.slot != record.word(4)) | top.special {
                    break;
                }
                thread.stack.levels.pop();
                at += record::len_of(header);
            } else if kind == record::STAMP && window.admits(header) {
                key = header;
                at += 4;
            } else {
                break;
            }
        }
        (thread.at, thread.key, thread.serial) = (at, key, serial);
    }
}
