//! Sums lost blocks up by where they were allocated, and by what they hang from.

use std::cmp::Reverse;

use hunt_traces::{Block, LeakPart, StackId, Through};
use rustc_hash::FxHashMap;

use super::graph::Lost;

/// The replayer looks for the last pointer to each, and one that it finds will do.
const MOST_SAMPLES: usize = 4;

#[derive(Default)]
pub struct Parts(FxHashMap<(StackId, Option<Through>), LeakPart>);

impl Parts {
    pub fn add<'a>(&mut self, lost: Lost, block: impl Fn(u32) -> &'a Block) {
        let stack_of = |number| block(number).allocated.stack;
        let through = lost.through.map(|(root, holder)| Through { root: stack_of(root), holder: stack_of(holder) });
        let (stack, block) = (stack_of(lost.block), block(lost.block));
        let empty = || LeakPart { stack, through, blocks: 0, bytes: 0, samples: Vec::new() };
        let part = self.0.entry((stack, through)).or_insert_with(empty);
        part.blocks += 1;
        part.bytes += block.span.len();
        part.samples.insert(part.samples.partition_point(|it| it.id > block.id), *block);
        part.samples.truncate(if through.is_none() { MOST_SAMPLES } else { 1 });
    }

    /// Directly lost ones first, and then by size.
    pub fn finish(self) -> Vec<LeakPart> {
        let mut parts = Vec::from_iter(self.0.into_values());
        parts.sort_unstable_by_key(|part| (part.through.is_some(), Reverse(part.bytes), part.samples[0].id));
        parts
    }
}
