//! Notes how far `strcpy` and its kin have written into blocks.
//!
//! A string that outgrows a member stays inside its block, and only the block's type shows the fault. Types are known
//! too late to judge by here. So the longest string of each kind goes into the trace, and the replayer judges that.

use hunt_traces::{Address, EventId, PathId, Span, StackId, TextCopy};
use rustc_hash::FxHashMap;

use super::model::Check;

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

impl Check<'_> {
    /// A lawful store of a routine that copies a string.
    pub fn note_text(&mut self, span: Span, stack: StackId, event: EventId) {
        let Some(block) = self.model.heap.at(span.start).filter(|it| it.1.is_live()).map(|it| it.1.block) else {
            return;
        };
        let (texts, thread, activation) = (&mut self.model.texts, self.caller.thread, self.caller.stack.activation());
        let is_same = |it: &(u64, TextCopy)| (it.0, it.1.thread, it.1.block.id) == (activation, thread, block.id);
        let new = TextCopy { id: 0, thread, stack, first: event, last: event, span, block };
        let (_, begun) = texts.current.take().filter(is_same).unwrap_or((activation, new));
        let (_, copy) =
            texts.current.insert((activation, TextCopy { last: event, span: begun.span.hull(span), ..begun }));
        let Address(offset) = copy.span.start - block.span.start.0;
        let key = (stack.callers, block.allocated.stack, offset);
        if offset >= LARGEST_OFFSET || (texts.longest.len() >= MOST_KINDS && !texts.longest.contains_key(&key)) {
            return;
        }
        let count = &mut self.ledger.counts.text_copies;
        let (id, len) = texts.longest.entry(key).or_insert_with(|| {
            *count += 1;
            (*count, 0)
        });
        if copy.span.len() > *len && copy.span.len() <= LARGEST_OFFSET {
            *len = copy.span.len();
            self.ledger.text_copies.insert(*id, TextCopy { id: *id, ..copy.clone() });
        }
    }
}
