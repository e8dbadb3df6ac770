//! Which system calls the recorder must hear of, and the table by which the runtime decides that.
//!
//! A call with one plain output is logged by the runtime from its row, with no round trip.

use hunt_traces::GapKind;
use libc::*;

use super::outputs::{self, Output, SYS_IO_PGETEVENTS, Special};

/// All unknown numbers share the last row.
pub const ROWS: usize = outputs::KNOWN as usize + 1;

/// A row can name these as registers. They are saved behind the real ones.
pub const ALWAYS_ZERO: u8 = 16;
pub const ALWAYS_LARGE: u8 = 17;

/// What the recorder wants of some system calls for now. Each call's row says which bits concern it.
pub mod watch {
    pub const LEN: usize = 256;

    pub const EVERY_CALL: u8 = 1;
    /// The start is noted of a call that is given a timeout, or that a socket can give one.
    pub const CLOCK: u8 = 2;
    pub const SOCKET_CLOCK: u8 = 4;
    pub const READS: u8 = 8;
    pub const WRITES: u8 = 16;
    /// Standard output and standard error, for the calls that gather from several buffers.
    pub const GATHERS: u8 = 32;
}

/// Why the recorder must hear of a call, beyond its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concern {
    /// It changes the mappings.
    Memory,
    /// It gets an answer other than the kernel's, or writes to a process's memory from outside.
    Emulated,
    /// Its arguments matter later, such as a timer's interval, or the word to clear when the thread ends.
    Noted,
    /// It makes a descriptor that may have to be watched.
    Opens,
    /// The thread may have to be let go first, or makes another.
    Tracing,
    /// It can write what hunt cannot see. The text says what the program uses.
    Gap(GapKind, &'static str),
    /// Tracing can interrupt it, and it is then made again with what is left of this timeout.
    Timeout(Timeout),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    Milliseconds(u8),
    Timespec(u8),
    /// In the extended argument of `io_uring_enter`.
    Ring,
}

#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
#[rustfmt::skip]
pub const fn concern(number: c_long) -> Option<Concern> {
    Some(match number {
        SYS_mmap | SYS_munmap | SYS_mremap | SYS_mprotect | SYS_pkey_mprotect | SYS_brk | SYS_madvise => Concern::Memory,
        SYS_shmat | SYS_shmdt => Concern::Memory,
        SYS_timerfd_settime | SYS_set_tid_address | SYS_munlockall | SYS_setsockopt => Concern::Noted,
        SYS_open | SYS_openat | SYS_openat2 | SYS_creat | SYS_open_by_handle_at => Concern::Opens,
        SYS_signalfd | SYS_signalfd4 | SYS_pidfd_getfd => Concern::Opens,
        SYS_rseq | SYS_arch_prctl | SYS_mlockall | SYS_process_vm_writev => Concern::Emulated,
        SYS_ptrace | SYS_execve | SYS_execveat | SYS_prctl | SYS_seccomp => Concern::Tracing,
        _ if spawns(number) => Concern::Tracing,
        SYS_epoll_wait | SYS_epoll_pwait => Concern::Timeout(Timeout::Milliseconds(3)),
        SYS_rt_sigtimedwait => Concern::Timeout(Timeout::Timespec(2)),
        SYS_epoll_pwait2 | SYS_semtimedop => Concern::Timeout(Timeout::Timespec(3)),
        SYS_io_getevents | SYS_IO_PGETEVENTS => Concern::Timeout(Timeout::Timespec(4)),
        SYS_io_uring_enter => Concern::Timeout(Timeout::Ring),
        SYS_io_uring_setup => Concern::Gap(GapKind::IoUring, "io_uring"),
        SYS_io_setup => Concern::Gap(GapKind::AsyncIo, "asynchronous I/O"),
        SYS_userfaultfd => Concern::Gap(GapKind::OutsideWrites, "userfaultfd"),
        _ => return None,
    })
}

/// Whether the call makes a thread or a process.
pub const fn spawns(number: c_long) -> bool {
    number == SYS_clone || number == SYS_clone3 || number == SYS_fork || number == SYS_vfork
}

pub fn is_read(number: c_long) -> bool {
    [SYS_read, SYS_pread64, SYS_readv, SYS_preadv, SYS_preadv2].contains(&number)
}

pub fn is_write(number: c_long) -> bool {
    [SYS_write, SYS_pwrite64, SYS_writev, SYS_pwritev, SYS_pwritev2].contains(&number)
}

/// Whether it is a write from one buffer.
pub fn is_plain_write(number: c_long) -> bool {
    [SYS_write, SYS_pwrite64].contains(&number)
}

/// Whether a call of `int 0x80`, by its own number, changes the mappings.
pub fn maps_in_32_bits(number: u32) -> bool {
    // mmap, munmap, ipc, mprotect, mremap, mmap2, madvise, pkey_mprotect, shmat, shmdt
    matches!(number, 90 | 91 | 117 | 125 | 163 | 192 | 219 | 380 | 397 | 398)
}

/// The arguments that may be sockets on which the call waits, each with the option that limits the wait.
#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
pub const fn socket_timeouts(number: c_long) -> &'static [(usize, c_int)] {
    match number {
        SYS_read | SYS_readv | SYS_preadv2 | SYS_accept | SYS_accept4 => &[(0, SO_RCVTIMEO)],
        SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg => &[(0, SO_RCVTIMEO)],
        SYS_write | SYS_writev | SYS_pwritev2 | SYS_connect => &[(0, SO_SNDTIMEO)],
        SYS_sendto | SYS_sendmsg | SYS_sendmmsg => &[(0, SO_SNDTIMEO)],
        SYS_sendfile => &[(0, SO_SNDTIMEO), (1, SO_RCVTIMEO)],
        SYS_splice => &[(2, SO_SNDTIMEO), (0, SO_RCVTIMEO)],
        _ => &[],
    }
}

/// The registers of a system call's arguments, by the processor's own numbers.
pub const ARGUMENT_REGISTERS: [u8; 6] = [7, 6, 2, 10, 8, 9];

/// The layout of a row of the compact table. A column that names a register indexes the saved ones.
pub mod row {
    pub const LEN: usize = 32;
    pub const FLAGS: usize = 0;
    /// The recorder is asked only if this register is not 0...
    pub const IF_NONZERO: usize = 1;
    /// ...and this mask has the bit that the low five bits of the register `COMMAND_IN` name.
    pub const IF_COMMAND: usize = 4;
    pub const COMMAND_IN: usize = 24;
    /// It is also asked afterwards if the register `FLAGS_IN` has one of these bits...
    pub const OR_FLAGS: usize = 16;
    pub const FLAGS_IN: usize = 20;
    /// ...or one of these, unless it says that the file is new...
    pub const OR_ACCESS: usize = 25;
    /// ...and before or afterwards if the first argument is watched for one of these.
    pub const WATCH_BEFORE: usize = 21;
    pub const WATCH_AFTER: usize = 22;
    /// The start of the call is noted if it is watched for one of these.
    pub const WATCH_TIME: usize = 23;
    /// Otherwise min(result, `AT_MOST`) × `EACH` + `FIXED` bytes were written at `POINTER`.
    pub const POINTER: usize = 2;
    pub const AT_MOST: usize = 3;
    pub const EACH: usize = 8;
    pub const FIXED: usize = 12;

    pub const ASK_BEFORE: u8 = 1;
    pub const ASK_AFTER: u8 = 2;
    /// It has outputs, which it may have begun to write when it fails with `EFAULT`.
    pub const ASK_AFTER_FAULT: u8 = 4;
    pub const IS_PLAIN_WRITE: u8 = 8;
}

/// The commands of `futex` that write: `FUTEX_WAKE_OP`, and those on a priority-inheritance lock.
const FUTEX_WRITERS: [u32; 7] = [5, 6, 7, 8, 11, 12, 13];

/// The argument that holds the flags which make a call worth a request, and those flags.
#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
const fn telling_flags(number: c_long) -> Option<(u8, c_int)> {
    match number {
        SYS_recvfrom => Some((3, MSG_TRUNC)),
        SYS_open => Some((1, O_DIRECT)),
        SYS_openat | SYS_open_by_handle_at | SYS_fcntl => Some((2, O_DIRECT)),
        // The timeouts with 64-bit times, whose low bits are those of common options.
        SYS_setsockopt => Some((2, 64)),
        _ => None,
    }
}

/// The bits of a descriptor's watch that concern the call: before it, after it, and for its time.
fn watches(number: c_long) -> [u8; 3] {
    let when = |holds: bool, bits: u8| if holds { bits } else { 0 };
    let copies = [SYS_dup, SYS_dup2, SYS_dup3, SYS_fcntl].contains(&number);
    [
        watch::EVERY_CALL | when(is_write(number), watch::WRITES),
        when(is_read(number) || copies, watch::READS)
            | when(is_write(number) || copies, watch::WRITES)
            | when(is_write(number) && !is_plain_write(number), watch::GATHERS),
        when(matches!(concern(number), Some(Concern::Timeout(_))), watch::CLOCK)
            | when(!socket_timeouts(number).is_empty(), watch::SOCKET_CLOCK),
    ]
}

fn compact(number: c_long) -> [u8; row::LEN] {
    let register = |argument: u8| ARGUMENT_REGISTERS[usize::from(argument)];
    let bits = |commands: &[u32]| commands.iter().fold(0u32, |mask, command| mask | 1 << (command % 32));
    let (plain, rest) = match *outputs::of(number) {
        [Output::Fixed { pointer, size }, ref rest @ ..] => ((register(pointer), ALWAYS_LARGE, 0, size), rest),
        [Output::Counted { pointer, each, at_most }, ref rest @ ..] => {
            ((register(pointer), register(at_most), each, 0), rest)
        }
        ref all => ((ALWAYS_ZERO, ALWAYS_LARGE, 0, 0), all),
    };
    let (mut flags, if_nonzero, if_command) = match *rest {
        [] if number == SYS_setsockopt => {
            (0, ALWAYS_LARGE, bits(&[SO_RCVTIMEO, SO_SNDTIMEO, SO_LINGER].map(|it| it as u32)))
        }
        // A limit on memory must wait for the shadow to shrink.
        [] if number == SYS_setrlimit => (row::ASK_BEFORE, register(1), u32::MAX),
        [] if number == SYS_prlimit64 => (row::ASK_BEFORE, register(2), u32::MAX),
        [] | [Output::Remaining { .. }] => (0, ALWAYS_LARGE, u32::MAX),
        [Output::Fixed { pointer, .. }] => (row::ASK_AFTER, register(pointer), u32::MAX),
        [Output::WithLength { pointer, .. }] => (row::ASK_BEFORE | row::ASK_AFTER, register(pointer), u32::MAX),
        [Output::Special(Special::Futex)] => (row::ASK_BEFORE | row::ASK_AFTER, ALWAYS_LARGE, bits(&FUTEX_WRITERS)),
        [Output::ByCommand(1, rows)] => {
            (row::ASK_AFTER, ALWAYS_LARGE, rows.iter().fold(0, |mask, row| mask | bits(row.0)))
        }
        [Output::Special(Special::Message | Special::Messages | Special::SocketOption)] => {
            (row::ASK_BEFORE | row::ASK_AFTER, ALWAYS_LARGE, u32::MAX)
        }
        _ => (row::ASK_AFTER, ALWAYS_LARGE, u32::MAX),
    };
    flags |= match concern(number) {
        None => 0,
        // A signal that the program has taken must not be passed on to it again.
        Some(Concern::Timeout(_)) if number == SYS_rt_sigtimedwait => row::ASK_BEFORE | row::ASK_AFTER,
        Some(Concern::Timeout(_)) => 0,
        Some(Concern::Opens) if telling_flags(number).is_some() => 0,
        Some(Concern::Gap(..) | Concern::Noted | Concern::Opens) => row::ASK_AFTER,
        Some(Concern::Memory | Concern::Emulated | Concern::Tracing) => row::ASK_BEFORE | row::ASK_AFTER,
    };
    if !outputs::of(number).is_empty() {
        flags |= row::ASK_AFTER_FAULT;
    }
    if is_plain_write(number) {
        flags |= row::IS_PLAIN_WRITE;
    }
    let mut bytes = [0; row::LEN];
    (bytes[row::FLAGS], bytes[row::IF_NONZERO], bytes[row::POINTER], bytes[row::AT_MOST]) =
        (flags, if_nonzero, plain.0, plain.1);
    [bytes[row::WATCH_BEFORE], bytes[row::WATCH_AFTER], bytes[row::WATCH_TIME]] = watches(number);
    let (flags_in, or_flags) = telling_flags(number).map_or((ALWAYS_ZERO, 0), |it| (register(it.0), it.1 as u32));
    bytes[row::FLAGS_IN] = flags_in;
    bytes[row::COMMAND_IN] = register(if number == SYS_setsockopt { 2 } else { 1 });
    if concern(number) == Some(Concern::Opens) {
        bytes[row::OR_ACCESS] = (O_WRONLY | O_RDWR) as u8;
    }
    for (column, value) in
        [(row::IF_COMMAND, if_command), (row::OR_FLAGS, or_flags), (row::EACH, plain.2), (row::FIXED, plain.3)]
    {
        bytes[column..][..4].copy_from_slice(&value.to_le_bytes());
    }
    bytes
}

/// The table as the runtime reads it.
pub fn table() -> Vec<u8> {
    (0..ROWS as c_long).flat_map(compact).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_socket_options_that_make_calls_wait_cost_a_round_trip() {
        let bytes = compact(SYS_setsockopt);
        let mask = |column: usize| u32::from_le_bytes(std::array::from_fn(|index| bytes[column + index]));
        let is_asked =
            |option: c_int| (mask(row::IF_COMMAND) >> (option % 32) & 1) | (mask(row::OR_FLAGS) & option as u32) != 0;
        assert_eq!([bytes[row::COMMAND_IN], bytes[row::FLAGS_IN]], [ARGUMENT_REGISTERS[2]; 2]);
        assert!([SO_RCVTIMEO, SO_SNDTIMEO, SO_LINGER, 66, 67].into_iter().all(is_asked));
        assert!(![SO_KEEPALIVE, SO_REUSEADDR, SO_RCVBUF, TCP_NODELAY].into_iter().any(is_asked));
    }
}
