//! What is remembered of a thread's system calls.

use hunt_traces::Address;

use super::call::Call;

/// The range holds the calls that go through, or those that do not.
pub const EXCLUSIVE: u64 = 1;
pub const INCLUSIVE: u64 = 2;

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

/// What is carried from before a thread's system call to after it.
#[derive(Default)]
pub(super) struct Pending {
    /// The call was replaced by a harmless one, and this is its result.
    pub result: Option<i64>,
    /// The room that the call was given for addresses and options.
    pub room: Vec<u32>,
    /// The room that a `recvmsg` was given for control messages.
    pub control_room: u64,
}
