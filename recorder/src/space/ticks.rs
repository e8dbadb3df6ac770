//! Keeps GHC's preemption timer from counting the time that hunt spends translating.
//!
//! Code that natively runs within one tick takes many while it is new. The scheduler would switch where it never does
//! natively, and the heap would be laid out otherwise. So the runtime's own thread, when it has read a tick, waits for
//! the translating to pause, as it might wait for a core. No other thread is ever held.

use std::time::{Duration, Instant};

use super::State;
use super::call::Call;
use super::watch_table::Interest;
use crate::procfs;
use crate::tables::syscalls::is_read;

/// What the runtime calls the thread. Unlike its symbols, that survives `strip`.
const THREAD_NAME: &[u8] = b"ghc_ticker";
/// The runtime names the thread once it runs, so it may read its first ticks under another name.
const NAMED_WITHIN: Duration = Duration::from_secs(2);
/// A timer that repeats more slowly than this switches threads too rarely to matter.
const SLOWEST_TICK: Duration = Duration::from_millis(20);
/// Translating has paused when there was none for this long.
pub const QUIET: Duration = Duration::from_millis(20);
const LONGEST_HOLD: Duration = Duration::from_millis(500);

/// The thread that reads the runtime's timer.
#[derive(Default)]
pub struct Ticker {
    held_since: Option<Instant>,
}

impl State {
    /// After a successful `timerfd_settime`.
    pub(super) fn note_timer(&mut self, call: &Call) {
        let Some([seconds, nanoseconds]) = self.memory.words(call.pointer(2)) else { return };
        if seconds == 0 && (1..=SLOWEST_TICK.as_nanos()).contains(&nanoseconds.into()) {
            self.watches.set(call.arguments[0] as i32, Some(Interest::Ticks(Instant::now())));
        }
    }

    /// Whether the thread should not yet come back from this call.
    pub(super) fn holds_tick(&mut self, call: &Call) -> bool {
        let Some(Interest::Ticks(set_at)) = self.watches.get(call.arguments[0]) else { return false };
        let Some(thread) = self.threads.get_mut(&call.tid).filter(|_| is_read(call.number)) else { return false };
        if thread.ticker.is_none() && procfs::thread_name(call.tid) != THREAD_NAME {
            if set_at.elapsed() > NAMED_WITHIN {
                self.watches.set(call.arguments[0] as i32, None);
            }
            return false;
        }
        let ticker = thread.ticker.get_or_insert_default();
        let holds = call.result > 0
            && self.translated_at.elapsed() < QUIET
            && ticker.held_since.get_or_insert_with(Instant::now).elapsed() < LONGEST_HOLD;
        ticker.held_since = ticker.held_since.filter(|_| holds);
        holds
    }
}
