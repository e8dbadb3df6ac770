//! Which allocation stack filled the heap of a process that ran out of memory.

use hunt_heap::Heap;
use hunt_traces::{Block, EventId, Growth, Pool, ProcessId, StackId};
use rustc_hash::FxHashMap;

/// A stack with less than this, or than this share of the live bytes, is not why memory ran out.
const FEWEST_BYTES: u64 = 1 << 20;
const SMALLEST_SHARE: u64 = 4;
/// A program that does more than this after a failed allocation, and its freeing of what it holds, has coped with it.
const MOST_EVENTS_AFTER: u64 = 10_000;
const EVENTS_FOR_A_FREE: u64 = 16;

/// The live blocks of the allocation stack that has the most bytes.
#[derive(Clone, Copy)]
struct Pile {
    newest: Block,
    blocks: u64,
    bytes: u64,
    heap_bytes: u64,
}

/// An address space's want of memory.
#[derive(Default)]
pub struct Shortage {
    /// The last failed allocation, and its size.
    failure: Option<(EventId, u64)>,
    /// As it was at a failure: unwinding frees blocks before the process dies.
    pile: Option<Pile>,
    /// Before this event the heap cannot have changed by much, so that many failures cost no more than the run.
    stale_at: EventId,
}

impl Shortage {
    pub fn on_failure(&mut self, heap: &Heap, pool: Pool, event: EventId, size: u64) {
        self.failure = Some((event, size));
        if event >= self.stale_at {
            (self.pile, self.stale_at) = (largest_pile(heap, pool), EventId(event.0 + heap.slots() as u64 / 4));
        }
    }

    /// What grew, if the process, which has failed at `event`, did so for lack of memory. With `was_culled`, the kernel
    /// may have killed it for that.
    pub fn growth(&self, heap: &Heap, process: ProcessId, event: EventId, was_culled: bool) -> Option<Growth> {
        let patience = || MOST_EVENTS_AFTER + EVENTS_FOR_A_FREE * (heap.slots() - heap.live().count()) as u64;
        let (failure, pile) = match self.failure.filter(|(at, _)| event.0 - at.0 <= patience()) {
            // A request for more than the pile is itself the trouble.
            Some((at, size)) => (Some(at), self.pile.filter(|pile| size < pile.bytes)?),
            None if was_culled => (None, largest_pile(heap, Pool::Malloc)?),
            None => return None,
        };
        let Pile { newest, blocks, bytes, heap_bytes } = pile;
        Some(Growth { process, failure, newest, blocks, bytes, heap_bytes })
    }
}

fn largest_pile(heap: &Heap, pool: Pool) -> Option<Pile> {
    let (mut piles, mut heap_bytes) = (FxHashMap::<StackId, Pile>::default(), 0);
    for block in heap.live().filter(|entry| entry.pool == pool).map(|entry| entry.block) {
        let pile =
            piles.entry(block.allocated.stack).or_insert(Pile { newest: block, blocks: 0, bytes: 0, heap_bytes });
        (pile.blocks, pile.bytes) = (pile.blocks + 1, pile.bytes + block.span.len());
        pile.newest = std::cmp::max_by_key(pile.newest, block, |it| it.id);
        heap_bytes += block.span.len();
    }
    let largest = piles.into_values().filter(|pile| pile.blocks > 1).max_by_key(|pile| (pile.bytes, pile.newest.id))?;
    (largest.bytes >= FEWEST_BYTES.max(heap_bytes / SMALLEST_SHARE)).then_some(Pile { heap_bytes, ..largest })
}
