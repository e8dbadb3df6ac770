//! `PR_SET_SYSCALL_USER_DISPATCH`, by which a thread has the calls from some of its code turned into SIGSYS.
//!
//! The kernel goes by the address of the instruction, and all calls are made by the runtime. So the kernel is told to
//! dispatch one instruction of the runtime's, and the recorder sends there the calls that would be dispatched natively.

use hunt_traces::Address;

use super::State;
use super::call::Call;
use crate::log::layout::field;

pub const PR_SET_SYSCALL_USER_DISPATCH: i32 = 59;
/// The range holds the calls that go through, or those that do not.
const EXCLUSIVE: u64 = 1;
const INCLUSIVE: u64 = 2;
const SELECTOR_ALLOWS: u8 = 0;

/// What the program has asked for.
#[derive(Clone, Copy)]
pub struct Dispatch {
    pub selector: Address,
    /// The calls that end in this range go through. It may wrap around.
    pub start: u64,
    pub len: u64,
}

impl Dispatch {
    /// `None` where the call switches it off, or is refused.
    pub fn set_by(call: &Call) -> Option<Dispatch> {
        let [_, mode, start, len, selector, _] = call.arguments;
        let (end, selector) = (start.wrapping_add(len), Address(selector));
        match mode {
            EXCLUSIVE if start == 0 || end > start => Some(Dispatch { selector, start, len }),
            INCLUSIVE if end > start => Some(Dispatch { selector, start: end, len: len.wrapping_neg() }),
            _ => None,
        }
    }
}

impl State {
    /// The `prctl` with the runtime's range in the place of the program's.
    pub(super) fn with_own_range(&self, call: &Call) -> Call {
        let dispatched = self.cache.address(self.cache.runtime.dispatched).0;
        match call.arguments[1] {
            _ if Dispatch::set_by(call).is_none() => *call,
            EXCLUSIVE => call.with(2, 0).with(3, dispatched),
            _ => call.with(2, dispatched).with(3, 1),
        }
    }

    /// Whether the call that the thread is about to make must become a signal.
    pub(super) fn is_dispatched(&self, tid: i32) -> bool {
        self.threads.get(&tid).is_some_and(|thread| {
            thread.dispatch.is_some_and(|Dispatch { selector, start, len }| {
                thread.log.get(field::TARGET).wrapping_sub(start) >= len
                    && self.memory.bytes(selector, 1) != [SELECTOR_ALLOWS]
            })
        })
    }
}
