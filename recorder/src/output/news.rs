//! Has the growing trace looked at when it may have a new finding. Only a reader of the trace can tell what that is.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Instant;

/// A look costs more as the trace grows, so it is followed by a rest this many times as long.
const REST: u32 = 3;

/// Calls `look` after news, until their sender is gone.
pub fn follow_news(news: &Receiver<()>, mut look: impl FnMut()) {
    let mut has_news = false;
    while std::mem::take(&mut has_news) || news.recv().is_ok() {
        let start = Instant::now();
        look();
        let rested = Instant::now() + REST * start.elapsed();
        loop {
            match news.recv_timeout(rested.saturating_duration_since(Instant::now())) {
                Ok(()) => has_news = true,
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => return,
            }
        }
    }
}
