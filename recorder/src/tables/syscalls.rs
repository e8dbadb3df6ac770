//! What each system call writes into the program's memory, and which calls the recorder must hear of.
//!
//! A call with one plain output is logged by the runtime from a compact copy of this table, with no round trip.

use libc::*;

/// Numbers from here on are unknown to this table, and share its last row.
pub const ROWS: usize = 471;

/// Something that a successful call writes. Arguments count from 0, and a null pointer means nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// A structure of this size.
    Fixed {
        pointer: u8,
        size: u32,
    },
    /// As many elements as the result says, but no more than an argument does.
    Counted {
        pointer: u8,
        each: u32,
        at_most: u8,
    },
    /// As many elements as an argument says.
    Sized {
        pointer: u8,
        each: u32,
        count: u8,
    },
    /// As many bytes as the result says, spread over an array of `iovec`.
    Vector {
        pointer: u8,
        count: u8,
    },
    /// An address or option, and the `socklen_t` that holds the room for it before and its length after.
    WithLength {
        pointer: u8,
        length: u8,
    },
    /// What is left of a sleep that a signal cut short.
    Remaining {
        pointer: u8,
    },
    Special(Special),
}

/// Outputs that depend on a command, or are laid out in a way of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    Message,
    Messages,
    SentMessages,
    Poll,
    Select,
    Ioctl,
    Fcntl,
    Prctl,
    ArchPrctl,
    Futex,
    Wait,
    Waitid,
    Mincore,
    MessageQueue,
    IpcControl,
    Capabilities,
    FileHandle,
    SchedAttributes,
    MemoryPolicy,
    Clone,
    Syslog,
}

/// Why the recorder must hear of a call, beyond its outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concern {
    /// It changes the mappings.
    Memory,
    /// It gets an answer other than the kernel's.
    Emulated,
    /// It may start a runtime's preemption timer.
    Timer,
    /// The thread may have to be let go first.
    Tracing,
    /// It can write what hunt cannot see. The text names the gap.
    Gap(&'static str),
    /// Tracing can interrupt it, and it is then made again with what is left of this timeout.
    Timeout(Timeout),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timeout {
    Milliseconds(u8),
    Timespec(u8),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Syscall {
    pub outputs: &'static [Output],
    pub concern: Option<Concern>,
}

const fn fixed(pointer: u8, size: u32) -> Output {
    Output::Fixed { pointer, size }
}

const fn counted(pointer: u8, each: u32, at_most: u8) -> Output {
    Output::Counted { pointer, each, at_most }
}

const STAT: u32 = 144;
const STATFS: u32 = 120;
const RUSAGE: u32 = 144;
const SIGINFO: u32 = 128;
const TIMESPEC: u32 = 16;
const ITIMER: u32 = 32;
const EPOLL_EVENT: u32 = 12;

const SYS_IO_PGETEVENTS: c_long = 333;
const SYS_CACHESTAT: c_long = 451;
const SYS_STATMOUNT: c_long = 457;
const SYS_LISTMOUNT: c_long = 458;
const SYS_LSM_GET_SELF_ATTR: c_long = 459;
const SYS_LSM_LIST_MODULES: c_long = 461;
const SYS_GETXATTRAT: c_long = 464;
const SYS_LISTXATTRAT: c_long = 465;
const SYS_FILE_GETATTR: c_long = 468;

#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
#[rustfmt::skip]
const fn outputs(number: c_long) -> &'static [Output] {
    use Output::{Remaining, Sized, Vector, WithLength};
    macro_rules! list { ($($output:expr),*) => { const { &[$($output),*] } } }
    macro_rules! special { ($which:ident) => { &[Output::Special(Special::$which)] } }
    match number {
        SYS_read | SYS_pread64 | SYS_getdents | SYS_getdents64 | SYS_readlink => list![counted(1, 1, 2)],
        SYS_listxattr | SYS_llistxattr | SYS_flistxattr => list![counted(1, 1, 2)],
        SYS_getxattr | SYS_lgetxattr | SYS_fgetxattr | SYS_readlinkat => list![counted(2, 1, 3)],
        SYS_LISTXATTRAT => list![counted(3, 1, 4)],
        SYS_getcwd | SYS_getrandom => list![counted(0, 1, 1)],
        SYS_getgroups => list![counted(1, 4, 0)],
        SYS_sched_getaffinity => list![counted(2, 1, 1)],
        SYS_LISTMOUNT => list![counted(1, 8, 2)],
        SYS_epoll_wait | SYS_epoll_pwait | SYS_epoll_pwait2 => list![counted(1, EPOLL_EVENT, 2)],
        SYS_io_getevents | SYS_IO_PGETEVENTS => list![counted(3, 32, 2)],
        SYS_mq_timedreceive => list![counted(1, 1, 2), fixed(3, 4)],
        SYS_recvfrom => list![counted(1, 1, 2), WithLength { pointer: 4, length: 5 }],
        SYS_readv | SYS_preadv | SYS_preadv2 | SYS_process_vm_readv => list![Vector { pointer: 1, count: 2 }],
        SYS_accept | SYS_accept4 | SYS_getsockname | SYS_getpeername => list![WithLength { pointer: 1, length: 2 }],
        SYS_getsockopt => list![WithLength { pointer: 3, length: 4 }],
        SYS_stat | SYS_fstat | SYS_lstat => list![fixed(1, STAT)],
        SYS_newfstatat => list![fixed(2, STAT)],
        SYS_statx => list![fixed(4, 256)],
        SYS_statfs | SYS_fstatfs => list![fixed(1, STATFS)],
        SYS_ustat => list![fixed(1, 32)],
        SYS_CACHESTAT => list![fixed(2, 40)],
        SYS_FILE_GETATTR => list![Sized { pointer: 2, each: 1, count: 3 }],
        SYS_pipe | SYS_pipe2 | SYS_time | SYS_rt_sigpending => list![fixed(0, 8)],
        SYS_socketpair => list![fixed(3, 8)],
        SYS_rt_sigaction => list![fixed(2, 32)],
        SYS_rt_sigprocmask | SYS_sendfile => list![fixed(2, 8)],
        SYS_rt_sigtimedwait => list![fixed(1, SIGINFO)],
        SYS_sigaltstack => list![fixed(1, 24)],
        SYS_splice | SYS_copy_file_range => list![fixed(1, 8), fixed(3, 8)],
        SYS_nanosleep => list![Remaining { pointer: 1 }],
        SYS_clock_nanosleep => list![Remaining { pointer: 3 }],
        SYS_gettimeofday => list![fixed(0, TIMESPEC), fixed(1, 8)],
        SYS_clock_gettime | SYS_clock_getres | SYS_sched_rr_get_interval | SYS_getrlimit => list![fixed(1, TIMESPEC)],
        SYS_getitimer | SYS_timer_gettime | SYS_timerfd_gettime => list![fixed(1, ITIMER)],
        SYS_setitimer => list![fixed(2, ITIMER)],
        SYS_timer_settime | SYS_timerfd_settime => list![fixed(3, ITIMER)],
        SYS_timer_create => list![fixed(2, 4)],
        SYS_times => list![fixed(0, 32)],
        SYS_adjtimex => list![fixed(0, 208)],
        SYS_clock_adjtime => list![fixed(1, 208)],
        SYS_uname => list![fixed(0, 390)],
        SYS_sysinfo => list![fixed(0, 112)],
        SYS_getrusage => list![fixed(1, RUSAGE)],
        SYS_prlimit64 => list![fixed(3, 16)],
        SYS_getresuid | SYS_getresgid => list![fixed(0, 4), fixed(1, 4), fixed(2, 4)],
        SYS_getcpu => list![fixed(0, 4), fixed(1, 4)],
        SYS_sched_getparam => list![fixed(1, 4)],
        SYS_get_robust_list => list![fixed(1, 8), fixed(2, 8)],
        SYS_io_setup => list![fixed(1, 8)],
        SYS_io_uring_setup => list![fixed(1, 120)],
        SYS_mq_getsetattr => list![fixed(2, 64)],
        SYS_move_pages => list![Sized { pointer: 4, each: 4, count: 1 }],
        SYS_recvmsg => special!(Message),
        SYS_recvmmsg => special!(Messages),
        SYS_sendmmsg => special!(SentMessages),
        SYS_poll | SYS_ppoll => special!(Poll),
        SYS_select | SYS_pselect6 => special!(Select),
        SYS_ioctl => special!(Ioctl),
        SYS_fcntl => special!(Fcntl),
        SYS_prctl => special!(Prctl),
        SYS_arch_prctl => special!(ArchPrctl),
        SYS_futex => special!(Futex),
        SYS_wait4 => special!(Wait),
        SYS_waitid => special!(Waitid),
        SYS_mincore => special!(Mincore),
        SYS_msgrcv => special!(MessageQueue),
        SYS_shmctl | SYS_msgctl | SYS_semctl => special!(IpcControl),
        SYS_capget => special!(Capabilities),
        SYS_name_to_handle_at => special!(FileHandle),
        SYS_sched_getattr => special!(SchedAttributes),
        SYS_get_mempolicy => special!(MemoryPolicy),
        SYS_clone | SYS_clone3 => special!(Clone),
        SYS_syslog => special!(Syslog),
        _ => &[],
    }
}

#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
#[rustfmt::skip]
const fn concern(number: c_long) -> Option<Concern> {
    Some(match number {
        SYS_mmap | SYS_munmap | SYS_mremap | SYS_mprotect | SYS_pkey_mprotect | SYS_brk | SYS_madvise => Concern::Memory,
        SYS_shmat | SYS_shmdt => Concern::Memory,
        SYS_timerfd_settime => Concern::Timer,
        SYS_rseq | SYS_arch_prctl => Concern::Emulated,
        SYS_ptrace | SYS_execve | SYS_execveat | SYS_clone | SYS_clone3 => Concern::Tracing,
        SYS_prctl | SYS_seccomp => Concern::Tracing,
        SYS_epoll_wait | SYS_epoll_pwait => Concern::Timeout(Timeout::Milliseconds(3)),
        SYS_rt_sigtimedwait => Concern::Timeout(Timeout::Timespec(2)),
        SYS_epoll_pwait2 | SYS_semtimedop => Concern::Timeout(Timeout::Timespec(3)),
        SYS_io_getevents | SYS_IO_PGETEVENTS => Concern::Timeout(Timeout::Timespec(4)),
        SYS_io_uring_setup => Concern::Gap("io-uring"),
        SYS_io_setup => Concern::Gap("async-io"),
        SYS_process_vm_writev | SYS_userfaultfd => Concern::Gap("outside-writes"),
        SYS_bpf | SYS_keyctl | SYS_quotactl | SYS_quotactl_fd | SYS_vmsplice | SYS_modify_ldt | SYS_sysfs => Concern::Gap("syscall"),
        SYS_STATMOUNT | SYS_LSM_GET_SELF_ATTR | SYS_LSM_LIST_MODULES | SYS_GETXATTRAT => Concern::Gap("syscall"),
        _ if number < 0 || number >= ROWS as c_long - 1 => Concern::Gap("syscall"),
        _ => return None,
    })
}

pub fn describe(number: c_long) -> Syscall {
    Syscall { outputs: outputs(number), concern: concern(number) }
}

/// The registers of a system call's arguments, by the processor's own numbers.
pub const ARGUMENT_REGISTERS: [u8; 6] = [7, 6, 2, 10, 8, 9];

/// The layout of a row of the compact table. A column that names a register indexes the saved ones.
pub mod row {
    pub const LEN: usize = 32;
    pub const FLAGS: usize = 0;
    /// The recorder is asked only if this register is not 0...
    pub const IF_NONZERO: usize = 1;
    /// ...and this mask has the bit that the low five bits of the second argument name.
    pub const IF_COMMAND: usize = 4;
    /// Otherwise min(result, `AT_MOST`) × `EACH` + `FIXED` bytes were written at `POINTER`.
    pub const POINTER: usize = 2;
    pub const AT_MOST: usize = 3;
    pub const EACH: usize = 8;
    pub const FIXED: usize = 12;

    pub const ASK_BEFORE: u8 = 1;
    pub const ASK_AFTER: u8 = 2;
    pub const TIMED: u8 = 4;
}

/// The commands that write, for the two busy calls whose other commands do not.
const FUTEX_WRITERS: [c_int; 6] = [5, 6, 8, 11, 12, 13];
const FCNTL_WRITERS: [c_int; 5] = [F_GETLK, F_OFD_GETLK, 16, 1035, 1037];

fn compact(call: Syscall) -> [u8; row::LEN] {
    use crate::log::layout::field::{ALWAYS_LARGE, ALWAYS_ZERO};
    let register = |argument: u8| ARGUMENT_REGISTERS[usize::from(argument)];
    let bits = |commands: &[c_int]| commands.iter().fold(0u32, |mask, command| mask | 1 << (command % 32));
    let (plain, rest) = match *call.outputs {
        [Output::Fixed { pointer, size }, ref rest @ ..] => ((register(pointer), ALWAYS_LARGE, 0, size), rest),
        [Output::Counted { pointer, each, at_most }, ref rest @ ..] => {
            ((register(pointer), register(at_most), each, 0), rest)
        }
        ref all => ((ALWAYS_ZERO, ALWAYS_LARGE, 0, 0), all),
    };
    let (mut flags, if_nonzero, if_command) = match *rest {
        [] | [Output::Remaining { .. }] => (0, ALWAYS_LARGE, u32::MAX),
        [Output::Fixed { pointer, .. }] => (row::ASK_AFTER, register(pointer), u32::MAX),
        [Output::WithLength { pointer, .. }] => (row::ASK_BEFORE | row::ASK_AFTER, register(pointer), u32::MAX),
        [Output::Special(Special::Futex)] => (row::ASK_AFTER, ALWAYS_LARGE, bits(&FUTEX_WRITERS)),
        [Output::Special(Special::Fcntl)] => (row::ASK_AFTER, ALWAYS_LARGE, bits(&FCNTL_WRITERS)),
        [Output::Special(Special::Message | Special::Messages)] => {
            (row::ASK_BEFORE | row::ASK_AFTER, ALWAYS_LARGE, u32::MAX)
        }
        _ => (row::ASK_AFTER, ALWAYS_LARGE, u32::MAX),
    };
    flags |= match call.concern {
        None => 0,
        Some(Concern::Timeout(_)) => row::TIMED,
        Some(Concern::Gap(_) | Concern::Timer) => row::ASK_AFTER,
        Some(Concern::Memory | Concern::Emulated | Concern::Tracing) => row::ASK_BEFORE | row::ASK_AFTER,
    };
    let mut bytes = [0; row::LEN];
    (bytes[row::FLAGS], bytes[row::IF_NONZERO], bytes[row::POINTER], bytes[row::AT_MOST]) =
        (flags, if_nonzero, plain.0, plain.1);
    for (column, value) in [(row::IF_COMMAND, if_command), (row::EACH, plain.2), (row::FIXED, plain.3)] {
        bytes[column..][..4].copy_from_slice(&value.to_le_bytes());
    }
    bytes
}

/// The table as the runtime reads it.
pub fn table() -> Vec<u8> {
    (0..ROWS as c_long).flat_map(|number| compact(describe(number))).collect()
}
