//! Signals that the program takes by a system call, which makes no stop: `sigwaitinfo`, and reading a `signalfd`.

use hunt_traces::{Address, Span};
use libc::*;

use super::State;
use super::call::Call;
use crate::directives::Directive;
use crate::log::layout::scratch;
use crate::log::notice::ThreadLog;

/// Both a `siginfo_t` and a `signalfd_siginfo` are this long, start with the signal, and have its code here.
const INFO_LEN: u64 = 128;
const CODE_AT: u64 = 8;
/// Where each has the sender's process, and behind that its user.
const SENDER_IN_INFO: u64 = 16;
const SENDER_IN_SIGNALFD: u64 = 12;

/// The call, made so that it tells who sent the signal that it takes.
pub fn with_room_for_sender(call: &Call, log: &ThreadLog) -> Call {
    let lacks_room = call.number == SYS_rt_sigtimedwait && call.arguments[1] == 0;
    if lacks_room { call.with(1, log.lend(scratch::STRUCTURE, &[]).0) } else { *call }
}

impl State {
    pub(super) fn note_awaited_signal(&self, made: &Call) {
        self.note_taken(made.tid, made.pointer(1), SENDER_IN_INFO);
    }

    /// A `signalfd` has filled these bytes.
    pub(super) fn note_read_signals(&self, tid: i32, filled: Span) {
        (0..filled.len() / INFO_LEN)
            .for_each(|it| self.note_taken(tid, filled.start + it * INFO_LEN, SENDER_IN_SIGNALFD));
    }

    fn note_taken(&self, tid: i32, info: Address, sender_at: u64) {
        let field = |offset| self.memory.half_word(info + offset).map(|word| word as i32);
        let (Some(signal), Some(code @ (SI_USER | SI_KERNEL)), Some(sender)) =
            (field(0), field(CODE_AT), field(sender_at))
        else {
            return;
        };
        let sender = (code == SI_USER).then_some(sender);
        if let Some(first) = self.tree.first_sender(signal, sender) {
            // The kernel has just written the same bytes.
            let _ = self.memory.write(info + CODE_AT, &first.code.to_le_bytes());
            let _ = self.memory.write(info + sender_at, &first.ids.to_le_bytes());
        } else {
            self.common.directives.give(Directive::Took { tid, signal, sender });
        }
    }
}
