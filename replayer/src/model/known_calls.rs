//! Remembers the calls that were found.

use std::sync::Mutex;

use hunt_traces::{Address, EventId, StackId, ThreadId};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy)]
pub(crate) struct CallMade {
    pub event: EventId,
    /// Where the return address went; `None` if a signal made the frame.
    pub slot: Option<Address>,
}

/// The last answer for each caller, and the event up to which it holds. The call of `main` can lie a whole trace back,
/// which neither each finding nor each step should pay for.
#[derive(Default)]
pub(crate) struct KnownCalls(pub(crate) Mutex<FxHashMap<(ThreadId, StackId), (CallMade, EventId)>>);
