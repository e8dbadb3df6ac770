//! Notes how far `strcpy` and its kin have written into blocks.
//!
//! A string that outgrows a member stays inside its block, and only the block's type shows the fault. Types are known
//! too late to judge by here. So the longest string of each kind goes into the trace, and the replayer judges that.

use hunt_traces::{Address, PathId, StackId, TextCopy};
use rustc_hash::FxHashMap;

use crate::output::Ledger;

const MOST_KINDS: usize = 1 << 14;
/// Further into a block, a string is in a buffer and not in a member.
const LARGEST_OFFSET: u64 = 1 << 16;

#[derive(Clone, Default)]
pub struct Texts {
    /// The call under way.
    current: Option<(u64, TextCopy)>,
    /// By the call, the allocation and the offset: the fact's id and its length.
    longest: FxHashMap<(PathId, StackId, u64), (u32, u64)>,
}

impl Texts {
    /// Takes one store, as a copy of its own, of the call that has this activation.
    pub fn note(&mut self, activation: u64, new: TextCopy, ledger: &mut Ledger) {
        let TextCopy { thread, stack, last: event, span, block, .. } = new;
        let is_same = |it: &(u64, TextCopy)| (it.0, it.1.thread, it.1.block.id) == (activation, thread, block.id);
        let (_, begun) = self.current.take().filter(is_same).unwrap_or((activation, new));
        let (_, copy) =
            self.current.insert((activation, TextCopy { last: event, span: begun.span.hull(span), ..begun }));
        let Address(offset) = copy.span.start - block.span.start.0;
        let key = (stack.callers, block.allocated.stack, offset);
        if offset >= LARGEST_OFFSET || (self.longest.len() >= MOST_KINDS && !self.longest.contains_key(&key)) {
            return;
        }
        let count = &mut ledger.counts.text_copies;
        let (id, len) = self.longest.entry(key).or_insert_with(|| {
            *count += 1;
            (*count, 0)
        });
        if copy.span.len() > *len && copy.span.len() <= LARGEST_OFFSET {
            *len = copy.span.len();
            ledger.text_copies.insert(*id, TextCopy { id: *id, ..copy.clone() });
        }
    }
}
