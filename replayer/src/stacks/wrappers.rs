//! Finds allocation wrappers such as `xmalloc` by what they do, since their names say nothing.
//!
//! A wrapper gets blocks of different sizes for different callers, and returns each with no more done to it than a
//! header or zeros. The price of judging by behaviour is that one with a single caller is not found.

use hunt_traces::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::stack::NEAR;
use crate::history::chunks::Chunk;
use crate::model::wrappers::{Conduct, Spot, Wrappers};
use crate::scan::event::Seen;
use crate::{Action, Event, Recording, Stack, StackFrame};

/// Spread over the trace.
const MOST_CHUNKS: usize = 8;
const MOST_SAMPLES: usize = 1 << 13;
/// Frames further from the allocator are never taken for wrappers.
const DEEPEST: usize = NEAR;
/// A wrapper has returned within this many events.
const MOST_EVENTS: u64 = 64;
const LONGEST_HEADER: u64 = 16;

/// A frame, with its callers and, unless what it calls is inlined, the very instruction.
type Step = (Spot, PathId, Option<FrameId>);

impl Spot {
    fn of(frame: &StackFrame) -> Spot {
        match (frame.source, frame.line) {
            (Some(source), Some(line)) => Spot::Line(source.id, line),
            _ => Spot::Code(frame.module.map(|it| it.id), frame.offset.or(frame.pc.map(|it| it.0))),
        }
    }
}

impl Recording {
    /// The stack of an allocation, in which the user's frame is the one that asked a wrapper for the block.
    pub fn allocation_stack(&self, id: StackId) -> Stack<'_> {
        self.beyond_wrappers(self.stack(id))
    }

    /// An event's stack, which for an allocation is [`Recording::allocation_stack`].
    pub fn stack_of_event(&self, event: &Event) -> Option<Stack<'_>> {
        let is_allocation = matches!(event.action, Action::Block { change: BlockChange::Allocated { .. }, .. });
        event.stack.map(|id| if is_allocation { self.allocation_stack(id) } else { self.stack(id) })
    }

    /// [`Recording::allocation_stack`], as brief as [`Recording::brief_stack`].
    pub fn brief_allocation_stack(&self, id: StackId) -> Stack<'_> {
        self.beyond_wrappers(self.brief_stack(id))
    }

    /// The frame that [`Recording::allocation_stack`] leads with.
    pub fn allocation_site(&self, id: StackId) -> StackFrame<'_> {
        self.brief_allocation_stack(id).lead().copied().unwrap_or_default()
    }

    fn beyond_wrappers<'a>(&self, mut stack: Stack<'a>) -> Stack<'a> {
        let Some(first) = stack.user else { return stack.beyond_allocator() };
        let wrappers = self.wrappers.get_or_init(|| self.find_wrappers());
        let rank = |frame: &StackFrame| self.stacks.rank(&self.history.trace, frame);
        for (index, frame) in stack.frames.iter().enumerate().take(DEEPEST - 1).skip(first) {
            // A wrapper that runs a collector now and then is still one.
            let only_passes = |it: &&Conduct| it.sizes.len() > 1 && it.worked * 8 <= it.samples;
            let Some(conduct) = wrappers.0.get(&Spot::of(frame)).filter(only_passes) else { break };
            // A library's allocations are shown at the user's call of it, whoever's allocator it was given.
            let is_own = |at: &usize| rank(&stack.frames[*at]) >= rank(&stack.frames[first]);
            let caller = (index + 1..stack.frames.len()).find(is_own);
            stack.user = caller.filter(|_| conduct.callers.len() > 1).or(stack.user);
        }
        stack
    }

    fn spots(&self, stack: StackId, most: usize) -> Vec<Step> {
        let of_call = |call: StackId| {
            let frames = StackFrame::all_at(self.tables(), call.frame).enumerate();
            frames.map(move |(index, it)| (Spot::of(&it), call.callers, (index == 0).then_some(call.frame)))
        };
        self.stacks.calls(&self.history.trace, stack).flat_map(of_call).take(most).collect()
    }

    fn find_wrappers(&self) -> Wrappers {
        let (mut wrappers, mut sizes, mut left) = (Wrappers::default(), FxHashMap::default(), MOST_SAMPLES);
        let (count, mut seen) = (self.chunks().len(), FxHashSet::default());
        for chunk in (0..count).step_by(count.div_ceil(MOST_CHUNKS).max(1)).filter_map(|it| self.history.whole(it)) {
            for event in &chunk.outline.blocks {
                let BlockChange::Allocated { span, .. } = event.change else { continue };
                if left == 0 || !seen.insert((event.stack, span.len())) {
                    continue;
                }
                let spots = self.spots(event.stack, DEEPEST);
                let near = Vec::from_iter(spots.iter().take(DEEPEST * 2 / 3).map(|it| it.0));
                let known: &mut FxHashSet<u64> = sizes.entry(near).or_default();
                if known.len() < 2 && known.insert(span.len()) {
                    left -= 1;
                    let idle = self.idle_frames(&chunk, event, span, &spots);
                    for (index, pair) in spots.windows(2).enumerate() {
                        let conduct = wrappers.0.entry(pair[0].0).or_default();
                        conduct.callers.insert(pair[1].0);
                        conduct.sizes.insert(span.len());
                        conduct.samples += 1;
                        conduct.worked += u32::from(index >= idle);
                    }
                }
            }
        }
        wrappers
    }

    /// How many of the innermost frames returned before any work was done with the block.
    fn idle_frames(&self, chunk: &Chunk, birth: &BlockEvent, block: Span, spots: &[Step]) -> usize {
        let last = EventId(birth.event.0.saturating_add(MOST_EVENTS)).min(chunk.outline.range.last);
        let (mut returned, mut has_header) = (0, false);
        for seen in chunk.events(birth.event.next(), last, false) {
            let (_, thread, stack) = seen.header();
            let Some(stack) = stack.filter(|_| thread == birth.thread) else { continue };
            if stack == birth.stack && matches!(seen, Seen::Block(_)) {
                return spots.len();
            }
            // A frame is still running while the call of it is among the callers.
            let now = self.spots(stack, 2 * DEEPEST);
            let is_running = |index: &usize| now.iter().skip(1).any(|it| *it == spots[index + 1]);
            let Some(running) = (returned..spots.len().saturating_sub(1)).find(is_running) else { return spots.len() };
            returned = running;
            let is_work = match seen {
                Seen::Write(write) if write.origin == Origin::Allocator => false,
                Seen::Write(write) if write.span.overlaps(block) => {
                    let is_header = write.span.end <= block.start + LONGEST_HEADER && now[0].1 == spots[running].1;
                    has_header |= is_header;
                    !is_header && write.data.word_at(0, write.span.len().min(8)) != 0
                }
                // A wrapper with a header may keep its blocks in a list.
                Seen::Write(write) => {
                    !has_header && write.span.len() == 8 && block.contains(Address(write.data.word_at(0, 8)))
                }
                Seen::Block(it) => matches!(it.change, BlockChange::Allocated { .. }),
                Seen::Incident(_) => false,
            };
            if is_work {
                return returned;
            }
        }
        if last == chunk.outline.range.last { spots.len() } else { returned }
    }
}
