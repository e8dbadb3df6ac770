//! Works out which bytes a finished system call wrote, from its row of the table.

use hunt_traces::{Address, Gap, Span};
use libc::*;

use crate::memory::Memory;
use crate::tables::ioctls;
use crate::tables::syscalls::{Output, Special, describe};

/// The kernel takes no more `iovec`s or messages than this.
const MOST_VECTORS: u64 = 1024;
const MESSAGE_LEN: u64 = 64;
/// How far a structure of unknown size is searched for pointers, and how many are followed.
const GUESSED_LEN: u64 = 256;
const MOST_POINTERS: usize = 16;
const RUSAGE: u64 = 144;
/// What a sleep returns when a handler is about to run; the program sees `EINTR`.
const RESTART_WITH_REST: i64 = -516;
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;

pub struct Call {
    pub number: c_long,
    pub arguments: [u64; 6],
    pub result: i64,
}

pub enum Written {
    Bytes(Span),
    /// An output that hunt does not know: its likely place, and the gap to report.
    Perhaps(Span, Gap),
    /// The call woke a thread that may since have changed or freed these bytes, so the write cannot be judged.
    HandedOver(Span),
}

impl Call {
    fn pointer(&self, index: u8) -> Address {
        Address(self.arguments[usize::from(index)])
    }

    /// The `msghdr`s of `recvmsg` or `recvmmsg`, at most `count`.
    fn messages(&self, count: u64) -> impl Iterator<Item = Address> {
        let first = self.pointer(1);
        (0..count.min(MOST_VECTORS)).map(move |index| first + index * MESSAGE_LEN)
    }
}

/// Before a call: the room for each address that it may return, which it overwrites with the address's true length.
pub fn room(call: &Call, memory: &Memory) -> Vec<u32> {
    let lengths = describe(call.number).outputs.iter().flat_map(|output| match *output {
        Output::WithLength { length, .. } => vec![call.pointer(length)],
        Output::Special(Special::Message) => vec![call.pointer(1) + 8],
        Output::Special(Special::Messages) => call.messages(call.arguments[2]).map(|message| message + 8).collect(),
        _ => Vec::new(),
    });
    lengths.map(|length| memory.half_word(length).unwrap_or(0)).collect()
}

/// What may be pointers in a driver's argument, and in what those lead to. Drivers write through them.
pub fn pointers_from(argument: Span, memory: &Memory) -> Vec<Address> {
    let pointers_in = |start: Address, len: u64| {
        let bytes = memory.bytes(start, len as usize);
        let words = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        words.filter(|word| (1 << 22..1 << 47).contains(word)).take(MOST_POINTERS).map(Address).collect::<Vec<_>>()
    };
    let direct = pointers_in(argument.start, if argument.is_empty() { GUESSED_LEN } else { argument.len() });
    let indirect = direct.iter().flat_map(|pointer| pointers_in(*pointer, GUESSED_LEN));
    indirect.chain(direct.iter().copied()).chain(argument.is_empty().then_some(argument.start)).collect()
}

struct Collector<'a> {
    call: &'a Call,
    memory: &'a Memory,
    room: std::slice::Iter<'a, u32>,
    written: Vec<Written>,
}

pub fn written(call: &Call, room: &[u32], memory: &Memory) -> Vec<Written> {
    let mut collector = Collector { call, memory, room: room.iter(), written: Vec::new() };
    describe(call.number).outputs.iter().for_each(|output| collector.output(*output));
    collector.written
}

#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
impl Collector<'_> {
    fn bytes(&mut self, start: Address, len: u64) {
        if start.0 != 0 && len != 0 {
            self.written.push(Written::Bytes(Span::at(start, len)));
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
        let interrupted = RESTARTS.contains(&result) || result == i64::from(-EINTR);
        match output {
            Output::Remaining { pointer } if result == RESTART_WITH_REST => self.argument(pointer, 16),
            Output::Special(Special::Poll) if result >= 0 || interrupted => self.poll(),
            Output::Special(Special::Select) if result >= 0 || interrupted => self.select(),
            _ if result < 0 => {}
            Output::Remaining { .. } => {}
            Output::Fixed { pointer, size } => self.argument(pointer, size.into()),
            Output::Counted { pointer, each, at_most } => {
                self.argument(pointer, (result as u64).min(arguments[usize::from(at_most)]) * u64::from(each));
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
            Output::Special(special) => self.special(special),
        }
    }

    fn vector(&mut self, vectors: Address, count: u64, mut total: u64) {
        for vector in self.memory.bytes(vectors, 16 * count.min(MOST_VECTORS) as usize).as_chunks::<16>().0 {
            let vector = u128::from_le_bytes(*vector);
            let len = total.min((vector >> 64) as u64);
            self.bytes(Address(vector as u64), len);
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

    fn message(&mut self, header: Address, received: u64) {
        self.with_length(Address(self.word(header)), header + 8);
        self.vector(Address(self.word(header + 16)), self.word(header + 24), received);
        self.bytes(Address(self.word(header + 32)), self.word(header + 40));
        self.fields(header, &[(40, 8), (48, 4)]);
    }

    fn poll(&mut self) {
        let descriptors = self.call.pointer(0);
        (0..self.call.arguments[1] as u32).for_each(|index| self.fields(descriptors, &[(8 * u64::from(index) + 6, 2)]));
        if self.call.number == SYS_ppoll {
            self.argument(2, 16);
        }
    }

    fn select(&mut self) {
        let set_len = if self.call.result >= 0 { u64::from(self.call.arguments[0] as u32).div_ceil(64) * 8 } else { 0 };
        (1..=3).for_each(|set| self.argument(set, set_len));
        self.argument(4, 16);
    }

    fn special(&mut self, special: Special) {
        let call = self.call;
        let ([first, second, third, ..], result) = (call.arguments, call.result as u64);
        match special {
            Special::Poll | Special::Select => {}
            Special::Message => self.message(call.pointer(1), result),
            Special::Messages => {
                for header in call.messages(result) {
                    self.message(header, self.half_word(header + 56));
                    self.bytes(header + 56, 4);
                }
                self.argument(4, 16);
            }
            Special::SentMessages => call.messages(result).for_each(|header| self.bytes(header + 56, 4)),
            Special::Ioctl => self.ioctl(second as u32),
            Special::Fcntl => match second as c_int {
                F_GETLK | F_OFD_GETLK => self.argument(2, 32),
                // F_GETOWN_EX, F_GET_RW_HINT, F_GET_FILE_RW_HINT
                16 | 1035 | 1037 => self.argument(2, 8),
                _ => {}
            },
            Special::Prctl => match first as c_int {
                PR_GET_NAME => self.argument(1, 16),
                PR_GET_PDEATHSIG | PR_GET_CHILD_SUBREAPER | PR_GET_TSC => self.argument(1, 4),
                PR_GET_TID_ADDRESS => self.argument(1, 8),
                // PR_GET_AUXV
                0x4155_5856 => self.argument(1, result.min(third)),
                _ => {}
            },
            // The two bases, the three sets of processor state, and the shadow stack's status.
            Special::ArchPrctl if matches!(first, 0x1003 | 0x1004 | 0x1021 | 0x1022 | 0x1024 | 0x5005) => {
                self.argument(1, 8)
            }
            Special::ArchPrctl => {}
            Special::Futex => match second as c_int & FUTEX_CMD_MASK {
                FUTEX_WAKE_OP => self.written.push(Written::HandedOver(Span::at(call.pointer(4), 4))),
                FUTEX_WAIT_REQUEUE_PI | FUTEX_CMP_REQUEUE_PI => self.argument(4, 4),
                // The next owner logs what FUTEX_UNLOCK_PI wrote, and may free the mutex before that call returns.
                FUTEX_LOCK_PI | FUTEX_TRYLOCK_PI | FUTEX_LOCK_PI2 => self.argument(0, 4),
                _ => {}
            },
            Special::Wait if result > 0 => {
                self.argument(1, 4);
                self.argument(3, RUSAGE);
            }
            Special::Wait => {}
            Special::Waitid => {
                self.fields(call.pointer(2), &[(0, 12), (16, 12)]);
                self.argument(4, RUSAGE);
            }
            Special::Mincore => self.argument(2, second.div_ceil(4096)),
            Special::MessageQueue => self.argument(1, 8 + result),
            Special::IpcControl => match (call.number, if call.number == SYS_semctl { third } else { second } as c_int)
            {
                (SYS_shmctl, IPC_STAT) => self.argument(2, 112),
                (SYS_msgctl, IPC_STAT) => self.argument(2, 120),
                (SYS_semctl, IPC_STAT) => self.argument(3, 104),
                // Removing, setting, locking, and the questions whose answer is the result.
                (_, IPC_RMID | IPC_SET) | (SYS_shmctl, 11 | 12) | (SYS_semctl, 11 | 12 | 14..=17) => {}
                (_, command) => self.unknown(Span::default(), "syscall", format!("what IPC command {command} writes")),
            },
            Special::Capabilities => {
                self.argument(1, if self.half_word(call.pointer(0)) == 0x1998_0330 { 12 } else { 24 })
            }
            Special::FileHandle => {
                self.argument(2, 8 + self.half_word(call.pointer(2)));
                self.argument(3, 4);
            }
            Special::SchedAttributes => self.argument(1, self.half_word(call.pointer(1)).min(third)),
            Special::MemoryPolicy => {
                self.argument(0, 4);
                self.argument(1, third.saturating_sub(1).div_ceil(64) * 8);
            }
            Special::Clone if result > 0 => self.new_ids(),
            Special::Clone => {}
            Special::Syslog if matches!(first, 2..=4) => self.argument(1, result),
            Special::Syslog => {}
        }
    }

    /// The thread id and the descriptor that `clone` or `clone3` stores for the parent.
    fn new_ids(&mut self) {
        let arguments = self.call.pointer(0);
        let (flags, descriptor, id) = match self.call.number {
            SYS_clone => (arguments.0, self.call.pointer(2), self.call.pointer(2)),
            _ => (self.word(arguments), Address(self.word(arguments + 8)), Address(self.word(arguments + 24))),
        };
        for (flag, at) in [(CLONE_PIDFD, descriptor), (CLONE_PARENT_SETTID, id)] {
            self.bytes(at, if flags & flag as u64 != 0 { 4 } else { 0 });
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
                let family = format!("what ioctl requests of type {:#04x} write", request >> 8 & 0xff);
                self.unknown(Span::at(argument, ioctls::encoded_size(request)), "ioctl", family);
            }
        }
    }

    fn unknown(&mut self, span: Span, kind: &str, what: String) {
        self.written.push(Written::Perhaps(span, Gap::new(kind, format!("{what} is not recorded"))));
    }
}
