//! Picks one frame out of each of very many stacks, without resolving them whole.

use hunt_traces::StackId;

use crate::stacks::ranking::{Best, HIGHEST_RANK, Ranking};
use crate::{Recording, StackFrame};

/// Remembers its answer for each instruction and each chain of callers.
pub struct Locator<'a> {
    recording: &'a Recording,
    rank: Box<dyn Fn(&StackFrame) -> u8 + Send + 'a>,
    ranking: Ranking,
}

impl Recording {
    /// Finds the frame that [`Stack::lead`](crate::Stack::lead) gives, many times as fast.
    pub fn locator(&self) -> Locator<'_> {
        Locator::new(self, |frame| self.stacks.rank(&self.history.trace, frame))
    }

    /// Looks for the frames that pass a test.
    pub fn finder<'a>(&'a self, test: impl Fn(&StackFrame) -> bool + Send + 'a) -> Locator<'a> {
        Locator::new(self, move |frame| if test(frame) { HIGHEST_RANK } else { 0 })
    }
}

impl<'a> Locator<'a> {
    /// A frame of rank 0 is never chosen.
    pub(crate) fn new(recording: &'a Recording, rank: impl Fn(&StackFrame) -> u8 + Send + 'a) -> Locator<'a> {
        Locator { recording, rank: Box::new(rank), ranking: Ranking::default() }
    }

    /// The user's frame, else the innermost.
    pub fn lead(&mut self, stack: StackId) -> StackFrame<'a> {
        let tables = self.recording.tables();
        let best = self.best(stack).and_then(|best| best.resolve(tables));
        best.or_else(|| StackFrame::all_at(tables, stack.frame).next()).unwrap_or_default()
    }

    /// Whether any frame of the stack is one that it looks for.
    pub fn has_ranked_frame(&mut self, stack: StackId) -> bool {
        self.best(stack).is_some()
    }

    fn best(&mut self, stack: StackId) -> Option<Best> {
        let (stacks, trace) = (&self.recording.stacks, &self.recording.history.trace);
        self.ranking.best(trace.tables(), stack, |path| stacks.path(trace, path), &self.rank)
    }
}
