//! Logs what the program has written to standard output or standard error, where the runtime has not.

use hunt_traces::{Address, Span};

use super::call::Call;
use super::message;
use crate::log::layout::field;
use crate::log::notice::ThreadLog;
use crate::log::record::{MOST_OUTPUT, PIECE};
use crate::memory::Memory;
use crate::tables::syscalls::{is_plain_write, is_write};

/// The first `logged` bytes were those of the call's earlier legs.
pub(super) fn log(call: &Call, logged: u64, log: &ThreadLog, memory: &Memory) {
    let descriptor = u64::from(call.arguments[0] as u32);
    if !is_write(call.number) || !(1..=2).contains(&descriptor) || call.result <= 0 {
        return;
    }
    let buffers = match is_plain_write(call.number) {
        true => vec![Span::at(call.pointer(1), call.arguments[2])],
        false => message::buffers(call.pointer(1), call.arguments[2], memory),
    };
    let (mut bytes, mut passed, total) = (Vec::new(), 0, MOST_OUTPUT.min(call.result as u64));
    for buffer in buffers {
        let len = buffer.len().min(total - passed);
        let start = (buffer.start + logged.saturating_sub(passed)).max(Address(log.get(field::LOGGED_TO)));
        bytes.extend(memory.bytes(start, Span { start, end: buffer.start + len }.len() as usize));
        passed += len;
    }
    for piece in bytes.chunks(PIECE) {
        log.bytes(log.get(field::SITE) as u32, Address(descriptor.wrapping_neg()), Address(0), piece);
    }
}
