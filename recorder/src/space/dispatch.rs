//! `PR_SET_SYSCALL_USER_DISPATCH`, by which a thread has the calls from some of its code turned into SIGSYS.
//!
//! The kernel goes by the address of the instruction, and all calls are made by the runtime. So the kernel is told to
//! dispatch one instruction of the runtime's, and the recorder sends there the calls that would be dispatched natively.

use super::State;
use super::call::Call;
use super::pending::{Dispatch, EXCLUSIVE};
use crate::log::layout::field;

pub const PR_SET_SYSCALL_USER_DISPATCH: i32 = 59;
const SELECTOR_ALLOWS: u8 = 0;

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
