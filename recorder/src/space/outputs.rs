//! Works out which bytes a finished system call wrote, from its row of the table.

use hunt_traces::{Address, Gap, GapKind, Span};
use libc::*;

use super::call::{Call, RESTART_WITH_REST};
use super::message::{self, ENTRY_LEN, LEN_AT};
use crate::log::layout::PAGE;
use crate::memory::Memory;
use crate::procfs;
use crate::tables::ioctls;
use crate::tables::outputs::{self, Output, RUSAGE, Special, TIMESPEC};

/// How far a structure of unknown size is searched for pointers, and how many are followed.
const GUESSED_LEN: u64 = 256;
const MOST_POINTERS: usize = 16;
/// Lower numbers are rather sizes and flags than pointers.
pub const POINTERS: std::ops::Range<u64> = 1 << 22..1 << 47;
/// The smallest table of descriptors.
const FEWEST_DESCRIPTORS: u64 = 64;
/// With this version of its header, `capget` writes one set of capabilities and not two.
const FIRST_CAPABILITIES: u64 = 0x1998_0330;
/// With this flag, `name_to_handle_at` writes a mount id of eight bytes.
const UNIQUE_MOUNT_ID: u64 = 1;

pub enum KernelWrite {
    Bytes(Span),
    /// The likely place of an output that hunt does not know; empty where only its start is known.
    Perhaps(Span),
    Gap(Gap),
    /// These bytes may not have been written, or another thread may since have changed or freed them. So the write
    /// cannot be judged.
    Unknown(Span),
}

impl KernelWrite {
    pub fn bytes(&self) -> Option<Span> {
        if let KernelWrite::Bytes(span) = self { Some(*span) } else { None }
    }
}

/// The `msghdr`s of `recvmmsg` or `sendmmsg`, at most `count`.
fn messages(call: &Call, count: u64) -> impl Iterator<Item = Address> + use<> {
    let first = call.pointer(1);
    (0..count.min(message::MOST)).map(move |index| first + index * ENTRY_LEN)
}

/// Before a call: the room for each address that it may return, which it overwrites with the address's true length.
pub fn room(call: &Call, memory: &Memory) -> Vec<u32> {
    let lengths = outputs::of(call.number).iter().flat_map(|output| match *output {
        Output::WithLength { length, .. } => vec![call.pointer(length)],
        Output::Special(Special::SocketOption) => vec![call.pointer(4)],
        Output::Special(Special::Message) => vec![call.pointer(1) + 8],
        Output::Special(Special::Messages) => messages(call, call.arguments[2]).map(|message| message + 8).collect(),
        _ => Vec::new(),
    });
    lengths.map(|length| memory.half_word(length).unwrap_or(0)).collect()
}

/// What may be pointers in a driver's argument, and in what those lead to. Drivers write through them.
pub fn pointers_from(argument: Span, memory: &Memory) -> Vec<Address> {
    let pointers_in = |start: Address, len: u64| {
        let bytes = memory.bytes(start, len as usize);
        let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        words.filter(|word| POINTERS.contains(word)).take(MOST_POINTERS).map(Address).collect::<Vec<_>>()
    };
    let direct = pointers_in(argument.start, if argument.is_empty() { GUESSED_LEN } else { argument.len() });
    let indirect = direct.iter().flat_map(|pointer| pointers_in(*pointer, GUESSED_LEN));
    indirect.chain(direct.iter().copied()).chain(argument.is_empty().then_some(argument.start)).collect()
}

struct Collector<'a> {
    call: &'a Call,
    memory: &'a Memory,
    room: std::slice::Iter<'a, u32>,
    logged: u64,
    written: Vec<KernelWrite>,
}

/// `logged` is the part of the result that earlier legs of the call have accounted for.
pub fn written(call: &Call, room: &[u32], logged: u64, memory: &Memory) -> Vec<KernelWrite> {
    let mut collector = Collector { call, memory, room: room.iter(), logged, written: Vec::new() };
    outputs::of(call.number).iter().for_each(|output| collector.output(*output));
    collector.written
}

impl Collector<'_> {
    fn bytes(&mut self, start: Address, len: u64) {
        if start.0 != 0 && len != 0 {
            self.written.push(KernelWrite::Bytes(Span::at(start, len)));
        }
    }

    /// Some of the elements that the result counts.
    fn data(&mut self, start: Address, count: u64, each: u64) {
        let skipped = self.logged.min(count);
        self.logged -= skipped;
        if start.0 != 0 {
            self.bytes(start + skipped * each, (count - skipped) * each);
        }
    }

    fn argument(&mut self, pointer: u8, len: u64) {
        self.bytes(self.call.pointer(pointer), len);
    }

    /// Some fields of a structure, as offsets and lengths.
    fn fields(&mut self, start: Address, fields: &[(u64, u64)]) {
        fields.iter().filter(|_| start.0 != 0).for_each(|&(offset, len)| self.bytes(start + offset, len));
    }

    fn word(&self, at: Address) -> u64 {
        self.memory.word(at).unwrap_or(0)
    }

    fn half_word(&self, at: Address) -> u64 {
        self.memory.half_word(at).unwrap_or(0).into()
    }

    fn output(&mut self, output: Output) {
        let Call { arguments, result, .. } = *self.call;
        match output {
            Output::Remaining { pointer } if result == RESTART_WITH_REST => self.argument(pointer, TIMESPEC.into()),
            Output::OnError(error, output) if self.call.failed_with(error) => self.plain(*output),
            Output::ByCommand(argument, rows) => {
                let command = arguments[usize::from(argument)] as u32;
                rows.iter().filter(|row| row.0.contains(&command)).for_each(|row| self.output(row.1));
            }
            // A failure may have written too, as `bpf` does its log.
            Output::Unknown if !self.call.failed_with(ENOSYS) => self.unknown(),
            Output::Special(special) if result >= 0 || self.writes_on_failure(special) => self.special(special),
            _ if result >= 0 => self.plain(output),
            _ => {}
        }
    }

    fn writes_on_failure(&self, special: Special) -> bool {
        let call = self.call;
        match special {
            Special::Poll => call.was_interrupted(),
            Special::Select => call.was_interrupted() || call.failed_with(EBADF),
            Special::Waitid => !call.failed_with(EFAULT),
            // These three tell the caller what to ask for next time.
            Special::SocketOption => call.failed_with(ERANGE),
            Special::FileHandle => call.failed_with(EOVERFLOW),
            Special::Capabilities => call.failed_with(EINVAL),
            Special::Futex => call.failed_with(ETIMEDOUT) || call.failed_with(EAGAIN),
            _ => false,
        }
    }

    fn plain(&mut self, output: Output) {
        let Call { arguments, result, .. } = *self.call;
        match output {
            Output::Remaining { .. } | Output::OnError(..) | Output::ByCommand(..) => {}
            Output::Unknown | Output::Special(_) => {}
            Output::Field { pointer, offset, size } => {
                self.fields(self.call.pointer(pointer), &[(offset.into(), size.into())])
            }
            Output::Returned { pointer, each } => self.argument(pointer, result as u64 * u64::from(each)),
            Output::Fixed { pointer, size } => self.argument(pointer, size.into()),
            Output::Counted { .. } if self.discards_data() => {}
            Output::Counted { pointer, each, at_most } => {
                self.data(
                    self.call.pointer(pointer),
                    (result as u64).min(arguments[usize::from(at_most)]),
                    each.into(),
                );
            }
            Output::Sized { pointer, each, count } => {
                self.argument(pointer, arguments[usize::from(count)].saturating_mul(each.into()))
            }
            Output::Vector { pointer, count } => {
                self.vector(self.call.pointer(pointer), arguments[usize::from(count)], result as u64)
            }
            Output::WithLength { pointer, length } => {
                self.with_length(self.call.pointer(pointer), self.call.pointer(length))
            }
        }
    }

    fn vector(&mut self, vectors: Address, count: u64, mut total: u64) {
        for buffer in message::buffers(vectors, count, self.memory) {
            let len = total.min(buffer.len());
            self.data(buffer.start, len, 1);
            total -= len;
        }
    }

    fn with_length(&mut self, pointer: Address, length: Address) {
        let room = self.room.next().copied().unwrap_or(0);
        if pointer.0 != 0 {
            self.bytes(pointer, self.half_word(length).min(room.into()));
            self.bytes(length, 4);
        }
    }

    /// With `MSG_TRUNC`, TCP counts the bytes that it receives and stores none.
    fn discards_data(&self) -> bool {
        let Call { tid, number, arguments, .. } = *self.call;
        let flags = arguments[if number == SYS_recvmsg { 2 } else { 3 }] as c_int;
        [SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg].contains(&number)
            && flags & (MSG_TRUNC | MSG_ERRQUEUE) == MSG_TRUNC
            && procfs::is_tcp_socket(tid, arguments[0] as c_int)
    }

    fn message(&mut self, header: Address, received: u64) {
        self.with_length(Address(self.word(header)), header + 8);
        self.vector(
            Address(self.word(header + 16)),
            self.word(header + 24),
            if self.discards_data() { 0 } else { received },
        );
        self.bytes(Address(self.word(header + 32)), self.word(header + 40));
        self.fields(header, &[(40, 8), (48, 4)]);
    }

    fn poll(&mut self) {
        let descriptors = self.call.pointer(0);
        (0..self.call.arguments[1] as u32).for_each(|index| self.fields(descriptors, &[(8 * u64::from(index) + 6, 2)]));
        if self.call.number == SYS_ppoll {
            self.argument(2, TIMESPEC.into());
        }
    }

    fn select(&mut self) {
        if self.call.result >= 0 {
            // The kernel goes no further than its table of descriptors, and programs that pass `getdtablesize()` rely on it.
            let asked = u64::from(self.call.arguments[0] as u32);
            let table = (asked > FEWEST_DESCRIPTORS).then(|| procfs::descriptor_slots(self.call.tid)).flatten();
            let set_len = asked.min(table.unwrap_or(FEWEST_DESCRIPTORS)).div_ceil(64) * 8;
            (1..=3).for_each(|set| self.argument(set, set_len));
        }
        self.argument(4, TIMESPEC.into());
    }

    fn socket_option(&mut self) {
        let (length, room) = (self.call.pointer(4), self.room.next().copied().unwrap_or(0));
        let [_, level, name, ..] = self.call.arguments.map(|argument| argument as c_int);
        // This one counts instructions and not bytes.
        let each = if (level, name) == (SOL_SOCKET, SO_GET_FILTER) { 8 } else { 1 };
        if self.call.result >= 0 {
            self.argument(3, self.half_word(length).min(room.into()) * each);
        }
        self.bytes(length, 4);
    }

    fn futex(&mut self) {
        let call = self.call;
        match (call.arguments[1] as c_int & FUTEX_CMD_MASK, call.result >= 0) {
            (FUTEX_WAKE_OP, true) => self.written.push(KernelWrite::Unknown(Span::at(call.pointer(4), 4))),
            (FUTEX_WAIT_REQUEUE_PI | FUTEX_CMP_REQUEUE_PI, true) => self.argument(4, 4),
            (FUTEX_LOCK_PI | FUTEX_TRYLOCK_PI | FUTEX_LOCK_PI2, true) => self.argument(0, 4),
            // A waiter that gives up has set the waiters' bit, and the next owner may free the mutex at once.
            (FUTEX_LOCK_PI | FUTEX_TRYLOCK_PI | FUTEX_LOCK_PI2, false) | (FUTEX_UNLOCK_PI, true) => {
                self.written.push(KernelWrite::Unknown(Span::at(call.pointer(0), 4)))
            }
            _ => {}
        }
    }

    fn special(&mut self, special: Special) {
        let call = self.call;
        let ([first, second, third, _, fifth, _], result) = (call.arguments, call.result as u64);
        let succeeded = call.result >= 0;
        match special {
            Special::Poll => self.poll(),
            Special::Select => self.select(),
            Special::SocketOption => self.socket_option(),
            Special::Futex => self.futex(),
            Special::Ioctl => self.ioctl(second as u32),
            Special::Message => self.message(call.pointer(1), result),
            Special::Messages => {
                let logged = std::mem::take(&mut self.logged) as usize;
                self.room = self.room.as_slice().get(logged..).unwrap_or_default().iter();
                for header in messages(call, result).skip(logged) {
                    self.message(header, self.half_word(header + LEN_AT));
                    self.bytes(header + LEN_AT, 4);
                }
                self.argument(4, TIMESPEC.into());
            }
            Special::SentMessages => {
                messages(call, result).skip(self.logged as usize).for_each(|header| self.bytes(header + LEN_AT, 4))
            }
            Special::Wait if result > 0 => {
                self.argument(1, 4);
                self.argument(3, RUSAGE.into());
            }
            Special::Wait => {}
            Special::Waitid => {
                self.fields(call.pointer(2), &[(0, 12), (16, 12)]);
                if succeeded && (third == 0 || self.half_word(call.pointer(2)) != 0) {
                    self.argument(4, RUSAGE.into());
                }
            }
            Special::Mincore => self.argument(2, second.div_ceil(PAGE as u64)),
            Special::MessageQueue => self.argument(1, 8 + result),
            Special::Capabilities if succeeded && second != 0 => {
                self.argument(1, if self.half_word(call.pointer(0)) == FIRST_CAPABILITIES { 12 } else { 24 })
            }
            // The version that the kernel prefers.
            Special::Capabilities => self.argument(0, 4),
            Special::FileHandle => {
                self.argument(2, 8 + if succeeded { self.half_word(call.pointer(2)) } else { 0 });
                self.argument(3, if fifth & UNIQUE_MOUNT_ID != 0 { 8 } else { 4 });
            }
            Special::MemoryPolicy => {
                self.argument(0, 4);
                self.argument(1, third.saturating_sub(1).div_ceil(64) * 8);
            }
            Special::RegisterSet => {
                if first == PTRACE_GETREGSET as u64 {
                    self.vector(call.pointer(3), 1, u64::MAX);
                }
                self.fields(call.pointer(3), &[(8, 8)]);
            }
        }
    }

    fn ioctl(&mut self, request: u32) {
        let argument = self.call.pointer(2);
        match ioctls::written_by(request) {
            Some(len) => self.bytes(argument, len),
            None if request == SIOCGIFCONF as u32 => {
                self.bytes(Address(self.word(argument + 8)), self.half_word(argument));
                self.bytes(argument, 4);
            }
            None => {
                let detail = format!("what ioctl requests of type {:#04x} write is not recorded", request >> 8 & 0xff);
                let span = Span::at(argument, ioctls::encoded_size(request));
                self.written.extend([KernelWrite::Perhaps(span), KernelWrite::Gap(Gap::new(GapKind::Ioctl, detail))]);
            }
        }
    }

    fn unknown(&mut self) {
        let pointers = self.call.arguments.into_iter().filter(|argument| POINTERS.contains(argument));
        self.written.extend(pointers.map(|pointer| KernelWrite::Perhaps(Span::at(Address(pointer), 0))));
        if self.call.result >= 0 {
            let detail = format!("what system call {} writes is not recorded", self.call.number);
            self.written.push(KernelWrite::Gap(Gap::new(GapKind::Syscall, detail)));
        }
    }
}
