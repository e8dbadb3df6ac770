//! Picks one frame out of each of very many stacks. Stacks share their callers, so each chain is looked at once.

use hunt_traces::read::Tables;
use hunt_traces::{FrameId, MAX_STACK_DEPTH, PathId, StackId};
use rustc_hash::FxHashMap;

use super::frame::StackFrame;

/// No frame further out can have a better claim.
pub(crate) const HIGHEST_RANK: u8 = 3;
/// Bounds the memory of a walk over a whole trace.
const MOST_REMEMBERED: usize = 3 << 20;

/// The innermost frame of the highest rank so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Best {
    rank: u8,
    /// Which of the instruction's inlined frames.
    depth: u16,
    frame: FrameId,
}

impl Best {
    pub fn resolve(self, tables: &Tables) -> Option<StackFrame<'_>> {
        StackFrame::all_at(tables, self.frame).nth(self.depth.into())
    }
}

/// Remembers its answer for each instruction and each chain of callers, so it must always be given the same ranks.
#[derive(Default)]
pub(crate) struct Ranking {
    frames: FxHashMap<FrameId, Best>,
    paths: FxHashMap<PathId, Best>,
}

impl Ranking {
    /// A frame of rank 0 is never chosen. `link` gives a path's innermost call.
    pub fn best(
        &mut self,
        tables: &Tables,
        stack: StackId,
        link: impl Fn(PathId) -> Option<StackId>,
        rank: impl Fn(&StackFrame) -> u8,
    ) -> Option<Best> {
        let Ranking { frames, paths } = self;
        let mut of_frame = |frame| {
            *frames.entry(frame).or_insert_with(|| {
                let ranked = (0..=u16::MAX).zip(StackFrame::all_at(tables, frame));
                let ranked = ranked.map(|(depth, it)| Best { rank: rank(&it), depth, frame });
                ranked.min_by_key(|best| !best.rank).unwrap_or_default()
            })
        };
        let own = of_frame(stack.frame);
        let (mut path, mut inner, mut best) = (stack.callers, Vec::new(), Best::default());
        while own.rank.max(best.rank) < HIGHEST_RANK && inner.len() < MAX_STACK_DEPTH {
            if let Some(known) = paths.get(&path) {
                best = *known;
                break;
            }
            let Some(call) = link(path) else { break };
            let own = of_frame(call.frame);
            inner.push((path, own));
            (path, best) = (call.callers, if own.rank == HIGHEST_RANK { own } else { best });
        }
        if paths.len() > MOST_REMEMBERED {
            paths.clear();
        }
        for (path, own) in inner.into_iter().rev() {
            best = if own.rank >= best.rank { own } else { best };
            paths.insert(path, best);
        }
        Some(if own.rank >= best.rank { own } else { best }).filter(|best| best.rank > 0)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn the_stacks_of_a_recursion_are_walked_once_in_all() {
        let (mut ranking, tables, links) = (Ranking::default(), Tables::default(), Cell::new(0));
        let call = |depth: u32| StackId { frame: FrameId(1), callers: PathId(depth) };
        let link = |path: PathId| {
            links.set(links.get() + 1);
            path.0.checked_sub(1).map(call)
        };
        assert!((1..=10_000).all(|depth| ranking.best(&tables, call(depth), link, |_| 0).is_none()));
        assert_eq!(links.get(), 10_001);
    }
}
