//! Gives the busy threads longer rings. All of a ring is touched in time, so most threads keep a short one.

use super::state::LiveSpace;
use crate::log::layout::{FIRST_SEGMENTS, SEGMENT_LEN, SEGMENTS, field};

/// What all threads together may have beyond their first segments.
const MOST_ADDED: usize = (64 << 20) / SEGMENT_LEN;

/// Doubles the ring of each thread that waits for room.
pub fn enlarge(spaces: &mut [LiveSpace]) {
    let threads = spaces.iter().flat_map(|live| &live.threads);
    let mut left = MOST_ADDED.saturating_sub(threads.map(|thread| thread.segments - FIRST_SEGMENTS).sum());
    for thread in spaces.iter_mut().flat_map(|live| &mut live.threads) {
        if thread.segments < SEGMENTS && thread.segments <= left && thread.log.get(field::WAITING) != 0 {
            left -= thread.segments;
            thread.segments *= 2;
            thread.log.set(field::RING_SEGMENTS, thread.segments as u64);
            thread.log.wake_writer();
        }
    }
}
