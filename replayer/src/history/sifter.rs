//! Tells one search which chunks it can pass by. It asks a run's summary before it reads any footprint of its chunks.

use std::ops::Range;

use hunt_traces::{Span, Topic};

use super::chunks::{History, Touch};

/// It remembers its verdict on a run, so the spans that it is asked about may only shrink.
#[derive(Default)]
pub(crate) struct Sifter {
    chunks: Range<usize>,
    is_touched: bool,
}

impl Sifter {
    /// Whether the chunk may touch any of the spans.
    pub fn may_touch<I: Iterator<Item = Span>>(
        &mut self,
        history: &History,
        (number, touch): (usize, Touch),
        spans: impl Fn() -> I,
    ) -> bool {
        let topic = if touch == Touch::Bytes { Topic::Written } else { Topic::Blocks };
        self.run_may_have(history, (number, topic), &spans)
            && match (touch == Touch::Bytes).then(|| history.window(spans())).flatten() {
                Some(window) => history.may_write(number, window, spans()),
                None => history.may_touch(number, touch, spans()),
            }
    }

    /// Whether the chunk may free or widen a block that an earlier one allocated, and whose id is in any of the spans.
    /// `None` where no summary says.
    pub fn may_change(&mut self, history: &History, number: usize, ids: &[Span]) -> Option<bool> {
        if !self.run_may_have(history, (number, Topic::Changed), || ids.iter().copied()) {
            return Some(false);
        }
        let by_chunk = history.summary(history.run_of(number)?, Topic::ChangedByChunk);
        let own = Option::as_ref(&by_chunk)?.get(number - self.chunks.start)?;
        Some(ids.iter().any(|ids| own.overlaps(*ids)))
    }

    fn run_may_have<I: Iterator<Item = Span>>(
        &mut self,
        history: &History,
        (number, topic): (usize, Topic),
        spans: impl Fn() -> I,
    ) -> bool {
        if !self.chunks.contains(&number) {
            let Some(run) = history.run_of(number) else { return true };
            let summary = history.summary(run, topic);
            self.chunks = history.trace.runs()[run].clone();
            self.is_touched =
                Option::as_ref(&summary).is_none_or(|all| all.iter().any(|it| spans().any(|span| it.overlaps(span))));
        }
        self.is_touched
    }
}
