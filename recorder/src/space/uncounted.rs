//! What the kernel writes that no call's result accounts for.

use hunt_traces::{Address, Gap, GapKind, Registers, Span, SpanSet};
use libc::*;

use super::call::{Call, MOST_BYTES};
use super::descriptor::Descriptor;
use super::message;
use super::outputs::{self, KernelWrite, POINTERS};
use super::writable::Writable;
use crate::log::layout::PAGE;
use crate::maps::{Maps, lines};
use crate::memory::Memory;
use crate::tables::outputs::{self as table, Output, Special, writes_nothing_in_32_bits};
use crate::translate::emit::{RBX, RCX, RDI, RDX, RSI};

/// The most that a socket copies as one piece.
const LARGEST_PACKET: u64 = 1 << 20;
const FUTEX_LEN: u64 = 4;
/// The kernel follows a robust list no further.
const ROBUST_LIST_LIMIT: usize = 2048;
/// A buffer that reaches beyond this is refused before anything is written.
const END_OF_USER_MEMORY: u64 = 1 << 47;

/// A thread that waits for a priority-inheritance lock has set the waiters' bit all the while.
pub fn before(call: &Call) -> Option<KernelWrite> {
    let waits = matches!(call.arguments[1] as c_int & FUTEX_CMD_MASK, FUTEX_LOCK_PI | FUTEX_LOCK_PI2);
    (call.number == SYS_futex && waits).then(|| KernelWrite::Unknown(Span::at(call.pointer(0), FUTEX_LEN)))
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
    outputs::written(&fullest, room, skipped, memory).iter().filter_map(KernelWrite::bytes).collect()
}

/// A device reads whole blocks into the buffer, also where the file ends sooner.
pub fn beyond_count(call: &Call, memory: &Memory) -> Vec<KernelWrite> {
    if call.result <= 0 && !call.failed_with(EIO) {
        return Vec::new();
    }
    room_of(call, &[], call.result.max(0) as u64, memory).into_iter().map(KernelWrite::Unknown).collect()
}

/// After `EFAULT`. The kernel has filled an output that runs into a page which cannot be written up to that page.
/// Whether it got to the others cannot be told.
pub fn up_to_fault(call: &Call, room: &[u32], memory: &Memory, maps: &Maps) -> Vec<KernelWrite> {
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
        let part = writable.within(output).find(|part| part.start == output.start).unwrap_or_default();
        let is_first_fault = part != output && !has_faulted;
        has_faulted |= is_first_fault;
        (!part.is_empty()).then_some(if is_first_fault { KernelWrite::Bytes(part) } else { KernelWrite::Unknown(part) })
    };
    outputs.into_iter().filter_map(reached).collect()
}

/// After a short count. The kernel copies a piece at a time, and does not count one in which it met a fault.
pub fn beyond_short_count(call: &Call, memory: &Memory, writable: &mut Writable, maps: &Maps) -> Vec<KernelWrite> {
    let done = call.result as u64;
    let rest = match table::of(call.number) {
        [Output::Counted { pointer, each, at_most }, ..] => {
            let (buffer, each) = (call.pointer(*pointer), u64::from(*each));
            let left = call.arguments[usize::from(*at_most)].min(MOST_BYTES).saturating_sub(done);
            vec![Span::at(buffer + done * each, left * each)]
        }
        [Output::Vector { pointer, count }] => {
            without_first(done, message::buffers(call.pointer(*pointer), call.arguments[usize::from(*count)], memory))
        }
        [Output::Special(Special::Message)] => data_of_message(call.pointer(1), done, memory),
        [Output::Special(Special::Messages)] if done < u64::from(call.arguments[2] as u32) => {
            data_of_message(call.pointer(1) + done * message::ENTRY_LEN, 0, memory)
        }
        _ => return Vec::new(),
    };
    let mut reached = Vec::new();
    for output in rest.into_iter().filter(|output| !output.is_empty()) {
        reached.push(writable.start_of(output, call.tid, maps));
        if reached.last() != Some(&output) {
            // A fault further on than one piece is not what ended the call.
            let is_socket = Descriptor::of(call.tid, call.arguments[0]).is_none_or(|it| it.is_socket());
            let piece = if is_socket { LARGEST_PACKET } else { PAGE as u64 };
            let is_near = reached.iter().map(|part| part.len()).sum::<u64>() < piece;
            return reached.into_iter().filter(|part| is_near && !part.is_empty()).map(KernelWrite::Unknown).collect();
        }
    }
    if let [Output::Counted { pointer, .. }, ..] = table::of(call.number) {
        writable.publish(call.pointer(*pointer));
    }
    Vec::new()
}

/// The buffers of a `msghdr`, but for their first `skipped` bytes.
fn data_of_message(header: Address, skipped: u64, memory: &Memory) -> Vec<Span> {
    let header = message::Header::at(header, memory);
    without_first(skipped, header.map(|it| message::buffers(it.vectors, it.count, memory)).unwrap_or_default())
}

fn without_first(mut skipped: u64, mut buffers: Vec<Span>) -> Vec<Span> {
    for buffer in &mut buffers {
        let len = skipped.min(buffer.len());
        (buffer.start, skipped) = (buffer.start + len, skipped - len);
    }
    buffers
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
pub fn by_legacy_call(registers: &Registers) -> Vec<KernelWrite> {
    let number = registers.general[0] as u32;
    if writes_nothing_in_32_bits(number) {
        return Vec::new();
    }
    let arguments =
        [RBX, RCX, RDX, RSI, RDI].map(|register| u64::from(registers.general[usize::from(register.0)] as u32));
    let pointers = arguments.into_iter().filter(|argument| POINTERS.contains(argument));
    let gap = Gap::new(GapKind::Syscall, format!("what the 32-bit system call {number} writes is not recorded"));
    pointers.map(|pointer| KernelWrite::Perhaps(Span::at(Address(pointer), 0))).chain([KernelWrite::Gap(gap)]).collect()
}
