//! What the kernel writes that no call's result accounts for.

use hunt_traces::{Address, Gap, Registers, Span, SpanSet};
use libc::*;

use super::call::{Call, MOST_BYTES};
use super::maps::{Maps, lines};
use super::outputs::{self, POINTERS, Written};
use crate::memory::Memory;
use crate::tables::outputs::writes_nothing_in_32_bits;
use crate::translate::emit::{RBX, RCX, RDI, RDX, RSI};

const FUTEX_LEN: u64 = 4;
/// The kernel follows a robust list no further.
const ROBUST_LIST_LIMIT: usize = 2048;
/// A buffer that reaches beyond this is refused before anything is written.
const END_OF_USER_MEMORY: u64 = 1 << 47;

/// A thread that waits for a priority-inheritance lock has set the waiters' bit all the while.
pub fn before(call: &Call) -> Option<Written> {
    let waits = matches!(call.arguments[1] as c_int & FUTEX_CMD_MASK, FUTEX_LOCK_PI | FUTEX_LOCK_PI2);
    (call.number == SYS_futex && waits).then(|| Written::Unknown(Span::at(call.pointer(0), FUTEX_LEN)))
}

/// All that the call has room for, but for the first `skipped` bytes of its data.
#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
fn room_of(call: &Call, room: &[u32], skipped: u64, memory: &Memory) -> Vec<Span> {
    let [descriptor, first, third, flags, ..] = call.arguments;
    let (number, arguments, most) = match call.number {
        // Had it got any further than the first message, it would have succeeded.
        SYS_recvmmsg => (SYS_recvmsg, [descriptor, first, flags, 0, 0, 0], MOST_BYTES),
        SYS_msgrcv => (call.number, call.arguments, third.min(MOST_BYTES)),
        SYS_sendmmsg | SYS_ptrace => (call.number, call.arguments, 0),
        _ => (call.number, call.arguments, MOST_BYTES),
    };
    let fullest = Call { number, arguments, result: most as i64, ..*call };
    outputs::written(&fullest, room, skipped, memory).iter().filter_map(Written::bytes).collect()
}

/// A device reads whole blocks into the buffer, also where the file ends sooner.
pub fn beyond_count(call: &Call, memory: &Memory) -> Vec<Written> {
    if call.result <= 0 && !call.failed_with(EIO) {
        return Vec::new();
    }
    room_of(call, &[], call.result.max(0) as u64, memory).into_iter().map(Written::Unknown).collect()
}

/// After `EFAULT`. The kernel has filled an output that runs into a page which cannot be written up to that page.
/// Whether it got to the others cannot be told.
pub fn up_to_fault(call: &Call, room: &[u32], memory: &Memory, maps: &Maps) -> Vec<Written> {
    let outputs = room_of(call, room, 0, memory);
    let is_refused = [SYS_read, SYS_pread64].contains(&call.number)
        && call.arguments[1].saturating_add(call.arguments[2]) > END_OF_USER_MEMORY;
    if outputs.is_empty() || is_refused {
        return Vec::new();
    }
    let mut writable = SpanSet::default();
    lines(&maps.read(call.tid)).filter(|line| line.permissions[1] == b'w').for_each(|line| writable.insert(line.span));
    let mut has_faulted = false;
    let reached = |output: Span| {
        let part = writable.within(output).next().filter(|part| part.start == output.start).unwrap_or_default();
        let is_first_fault = part != output && !has_faulted;
        has_faulted |= is_first_fault;
        (!part.is_empty()).then_some(if is_first_fault { Written::Bytes(part) } else { Written::Unknown(part) })
    };
    outputs.into_iter().filter_map(reached).collect()
}

/// The words of the robust mutexes that a thread holds, which the kernel marks when it ends.
pub fn robust_mutexes(tid: i32, memory: &Memory) -> Vec<Span> {
    let (mut head, mut len) = (0u64, 0usize);
    // SAFETY: it writes one word to each.
    unsafe { syscall(SYS_get_robust_list, tid, &raw mut head, &raw mut len) };
    let Some([first, offset, pending]) = memory.words(Address(head)) else { return Vec::new() };
    // The low bit of a link marks a priority-inheritance mutex.
    let links = std::iter::successors(Some(first & !1), |entry| memory.word(Address(*entry)).map(|next| next & !1));
    let entries = links.take(ROBUST_LIST_LIMIT).take_while(|entry| *entry != head).chain([pending & !1]);
    entries.filter(|entry| *entry != 0).map(|entry| Span::at(Address(entry.wrapping_add(offset)), FUTEX_LEN)).collect()
}

/// What the `int 0x80` with these registers may write.
pub fn by_legacy_call(registers: &Registers) -> Vec<Written> {
    let number = registers.general[0] as u32;
    if writes_nothing_in_32_bits(number) {
        return Vec::new();
    }
    let arguments =
        [RBX, RCX, RDX, RSI, RDI].map(|register| u64::from(registers.general[usize::from(register.0)] as u32));
    let pointers = arguments.into_iter().filter(|argument| POINTERS.contains(argument));
    let gap = Gap::new("syscall", format!("what the 32-bit system call {number} writes is not recorded"));
    pointers.map(|pointer| Written::Perhaps(Span::at(Address(pointer), 0))).chain([Written::Gap(gap)]).collect()
}
