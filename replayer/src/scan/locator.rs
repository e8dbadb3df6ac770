//! Picks one frame out of each of very many stacks, without resolving them whole.

use hunt_traces::{FrameId, MAX_STACK_DEPTH, PathId, StackId};
use rustc_hash::FxHashMap;

use crate::stacks::stack::HIGHEST_RANK;
use crate::{Recording, StackFrame};

/// Bounds the memory of a walk over a whole trace.
const MOST_REMEMBERED: usize = 3 << 20;

/// The innermost frame of the highest rank so far.
#[derive(Clone, Copy, Default)]
struct Best {
    rank: u8,
    /// Which of the instruction's inlined frames.
    depth: u16,
    frame: FrameId,
}

/// Remembers its answer for each instruction and each chain of callers.
pub struct Locator<'a> {
    recording: &'a Recording,
    rank: Box<dyn Fn(&StackFrame) -> u8 + Send + 'a>,
    frames: FxHashMap<FrameId, Best>,
    paths: FxHashMap<PathId, Best>,
}

impl Recording {
    /// Finds the frame that [`Stack::lead`](crate::Stack::lead) gives, many times as fast.
    pub fn locator(&self) -> Locator<'_> {
        Locator::new(self, |frame| self.stacks.rank(&self.history.trace, frame))
    }
}

impl<'a> Locator<'a> {
    /// A frame of rank 0 is never chosen.
    pub(crate) fn new(recording: &'a Recording, rank: impl Fn(&StackFrame) -> u8 + Send + 'a) -> Locator<'a> {
        Locator { recording, rank: Box::new(rank), frames: FxHashMap::default(), paths: FxHashMap::default() }
    }

    /// The user's frame, else the innermost.
    pub fn lead(&mut self, stack: StackId) -> StackFrame<'a> {
        let Best { frame, depth, .. } = self.best(stack).unwrap_or(Best { frame: stack.frame, ..Best::default() });
        StackFrame::all_at(self.recording.tables(), frame).nth(depth.into()).unwrap_or_default()
    }

    pub(crate) fn has_ranked_frame(&mut self, stack: StackId) -> bool {
        self.best(stack).is_some()
    }

    fn best(&mut self, stack: StackId) -> Option<Best> {
        let own = self.of_frame(stack.frame);
        let callers = if own.rank == HIGHEST_RANK { own } else { self.of_path(stack.callers) };
        Some(if own.rank >= callers.rank { own } else { callers }).filter(|best| best.rank > 0)
    }

    fn of_frame(&mut self, frame: FrameId) -> Best {
        *self.frames.entry(frame).or_insert_with(|| {
            let ranked = (0..=u16::MAX).zip(StackFrame::all_at(self.recording.tables(), frame));
            let ranked = ranked.map(|(depth, it)| Best { rank: (self.rank)(&it), depth, frame });
            ranked.min_by_key(|best| !best.rank).unwrap_or_default()
        })
    }

    fn of_path(&mut self, mut path: PathId) -> Best {
        let (mut inner, mut best) = (Vec::new(), Best::default());
        while best.rank < HIGHEST_RANK && inner.len() < MAX_STACK_DEPTH {
            if let Some(known) = self.paths.get(&path) {
                best = *known;
                break;
            }
            let Some(link) = self.recording.stacks.path(&self.recording.history.trace, path) else { break };
            let own = self.of_frame(link.frame);
            inner.push((path, own));
            (path, best) = (link.callers, if own.rank == HIGHEST_RANK { own } else { best });
        }
        if self.paths.len() > MOST_REMEMBERED {
            self.paths.clear();
        }
        for (path, own) in inner.into_iter().rev() {
            best = if own.rank >= best.rank { own } else { best };
            self.paths.insert(path, best);
        }
        best
    }
}
