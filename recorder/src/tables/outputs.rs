//! What each system call writes into the program's memory. Sizes are those of the kernel's structures, not libc's.

use libc::*;

/// Numbers from here on are unknown to this table.
pub const KNOWN: c_long = 470;

/// Something that a successful call writes. Arguments count from 0, and a null pointer means nothing was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// A structure of this size.
    Fixed {
        pointer: u8,
        size: u32,
    },
    /// A part of a structure.
    Field {
        pointer: u8,
        offset: u32,
        size: u32,
    },
    /// As many elements as the result says, but no more than an argument does.
    Counted {
        pointer: u8,
        each: u32,
        at_most: u8,
    },
    /// As many elements as the result says.
    Returned {
        pointer: u8,
        each: u32,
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
    /// An address, and the `socklen_t` that holds the room for it before and its length after.
    WithLength {
        pointer: u8,
        length: u8,
    },
    /// What is left of a sleep that a signal cut short.
    Remaining {
        pointer: u8,
    },
    /// What the call writes when it fails with this error.
    OnError(c_int, &'static Output),
    /// What the row of the command in this argument says. A command without a row writes nothing.
    ByCommand(u8, &'static [Command]),
    /// Anything that its arguments lead to.
    Unknown,
    Special(Special),
}

/// Some commands, and what each of them writes.
pub type Command = (&'static [u32], Output);

/// Outputs that are laid out in a way of their own, or that a failure writes too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    Message,
    Messages,
    SentMessages,
    SocketOption,
    Poll,
    Select,
    Ioctl,
    Futex,
    Wait,
    Waitid,
    Mincore,
    MessageQueue,
    Capabilities,
    FileHandle,
    MemoryPolicy,
    RegisterSet,
}

const fn fixed(pointer: u8, size: u32) -> Output {
    Output::Fixed { pointer, size }
}

const fn counted(pointer: u8, each: u32, at_most: u8) -> Output {
    Output::Counted { pointer, each, at_most }
}

const fn sized(pointer: u8, each: u32, count: u8) -> Output {
    Output::Sized { pointer, each, count }
}

const STAT: u32 = 144;
const STATFS: u32 = 120;
pub const RUSAGE: u32 = 144;
const SIGINFO: u32 = 128;
pub const TIMESPEC: u32 = 16;
const ITIMER: u32 = 32;
const EPOLL_EVENT: u32 = 12;

pub const SYS_IO_PGETEVENTS: c_long = 333;
const SYS_CACHESTAT: c_long = 451;
const SYS_STATMOUNT: c_long = 457;
const SYS_LISTMOUNT: c_long = 458;
const SYS_LSM_GET_SELF_ATTR: c_long = 459;
const SYS_LSM_LIST_MODULES: c_long = 461;
const SYS_GETXATTRAT: c_long = 464;
const SYS_LISTXATTRAT: c_long = 465;
const SYS_FILE_GETATTR: c_long = 468;

#[rustfmt::skip]
const FCNTL: &[Command] = &[
    (&[5, 36], fixed(2, 32)),                   // F_GETLK, F_OFD_GETLK
    (&[16, 17, 1035, 1037, 1039], fixed(2, 8)), // F_GETOWN_EX, F_GETOWNER_UIDS, the two write hints, F_GETDELEG
];

#[rustfmt::skip]
const PRCTL: &[Command] = &[
    (&[2, 25, 37], fixed(1, 4)),                           // PR_GET_PDEATHSIG, PR_GET_TSC, PR_GET_CHILD_SUBREAPER
    (&[16], fixed(1, 16)),                                 // PR_GET_NAME
    (&[35], Output::ByCommand(1, &[(&[15], fixed(2, 4))])), // PR_SET_MM with PR_SET_MM_MAP_SIZE
    (&[40], fixed(1, 8)),                                  // PR_GET_TID_ADDRESS
    (&[62], Output::ByCommand(1, &[(&[0], fixed(4, 8))])), // PR_SCHED_CORE with PR_SCHED_CORE_GET
    (&[0x4155_5856], counted(1, 1, 2)),                    // PR_GET_AUXV
];

/// The two bases, the three sets of processor state, the two questions on address tags, and the shadow stack's status.
const ARCH_PRCTL: &[Command] = &[(&[0x1003, 0x1004, 0x1021, 0x1022, 0x1024, 0x4001, 0x4003, 0x5005], fixed(1, 8))];

#[rustfmt::skip]
const SHMCTL: &[Command] = &[
    (&[2, 13, 15], fixed(2, 112)), // IPC_STAT, SHM_STAT, SHM_STAT_ANY
    (&[3], fixed(2, 72)),          // IPC_INFO
    (&[14], fixed(2, 48)),         // SHM_INFO
];

#[rustfmt::skip]
const MSGCTL: &[Command] = &[
    (&[2, 11, 13], fixed(2, 120)), // IPC_STAT, MSG_STAT, MSG_STAT_ANY
    (&[3, 12], fixed(2, 32)),      // IPC_INFO, MSG_INFO
];

#[rustfmt::skip]
const SEMCTL: &[Command] = &[
    (&[2, 18, 20], fixed(3, 104)), // IPC_STAT, SEM_STAT, SEM_STAT_ANY
    (&[3, 19], fixed(3, 40)),      // IPC_INFO, SEM_INFO
    (&[13], Output::Unknown),      // GETALL, whose length only the kernel knows
];

#[rustfmt::skip]
const PTRACE: &[Command] = &[
    (&[1, 2, 3, 0x4201, 0x420a], fixed(3, 8)),                    // the three PEEKs, GETEVENTMSG, GETSIGMASK
    (&[12], fixed(3, 216)),                                       // GETREGS
    (&[14], fixed(3, 512)),                                       // GETFPREGS
    (&[25], fixed(3, 16)),                                        // GET_THREAD_AREA
    (&[0x4202], fixed(3, SIGINFO)),                               // GETSIGINFO
    (&[0x4204, 0x4205], Output::Special(Special::RegisterSet)),   // GETREGSET, SETREGSET
    (&[0x4209], Output::Returned { pointer: 3, each: SIGINFO }),  // PEEKSIGINFO
    (&[0x420c], Output::Returned { pointer: 3, each: 8 }),        // SECCOMP_GET_FILTER
    (&[0x420d, 0x420e, 0x420f], counted(3, 1, 2)),                // GET_METADATA, GET_SYSCALL_INFO, GET_RSEQ_CONFIGURATION
    (&[0x4211], sized(3, 1, 2)),                                  // GET_SYSCALL_USER_DISPATCH_CONFIG
    (&[30], Output::ByCommand(3, &[(&[0x1003, 0x1004], fixed(2, 8))])), // ARCH_PRCTL
];

/// The three ways to read the log.
const SYSLOG: &[Command] = &[(&[2, 3, 4], counted(1, 1, 2))];
/// `SECCOMP_GET_NOTIF_SIZES`
const SECCOMP: &[Command] = &[(&[3], fixed(2, 6))];
/// The advice that drops pages, which a process may give for itself.
const PROCESS_MADVISE: &[Command] = &[(&[4, 8, 9, 18, 24, 102], Output::Unknown)];

/// Whether a call of `int 0x80`, by its own number, is known to leave all memory as it is.
#[rustfmt::skip]
pub fn writes_nothing_in_32_bits(number: u32) -> bool {
    // exit, write, close, lseek, getpid, getuid, kill, getppid, writev, sched_yield, four more ids, gettid, exit_group
    matches!(number, 1 | 4 | 6 | 19 | 20 | 24 | 37 | 64 | 146 | 158 | 199..=202 | 224 | 252)
}

/// What `clone` and `clone3` write is not here: it is logged while the new thread is still stopped.
#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
#[rustfmt::skip]
pub const fn of(number: c_long) -> &'static [Output] {
    use Output::{ByCommand, Field, OnError, Remaining, Unknown, Vector, WithLength};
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
        SYS_getsockopt => special!(SocketOption),
        SYS_stat | SYS_fstat | SYS_lstat => list![fixed(1, STAT)],
        SYS_newfstatat => list![fixed(2, STAT)],
        SYS_statx => list![fixed(4, 256)],
        SYS_statfs | SYS_fstatfs => list![fixed(1, STATFS)],
        SYS_ustat => list![fixed(1, 32)],
        SYS_CACHESTAT => list![fixed(2, 40)],
        SYS_FILE_GETATTR => list![sized(2, 1, 3)],
        SYS_pipe | SYS_pipe2 | SYS_time => list![fixed(0, 8)],
        SYS_rt_sigpending => list![sized(0, 1, 1)],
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
        SYS_move_pages => list![sized(4, 4, 1)],
        SYS_sched_getattr => list![sized(1, 1, 2)],
        SYS_sched_setattr => list![OnError(E2BIG, &fixed(1, 4))],
        SYS_perf_event_open => list![OnError(E2BIG, &Field { pointer: 0, offset: 4, size: 4 })],
        SYS_capset => list![OnError(EINVAL, &fixed(0, 4))],
        SYS_fcntl => list![ByCommand(1, FCNTL)],
        SYS_prctl => list![ByCommand(0, PRCTL)],
        SYS_arch_prctl => list![ByCommand(0, ARCH_PRCTL)],
        SYS_shmctl => list![ByCommand(1, SHMCTL)],
        SYS_msgctl => list![ByCommand(1, MSGCTL)],
        SYS_semctl => list![ByCommand(2, SEMCTL)],
        SYS_ptrace => list![ByCommand(0, PTRACE)],
        SYS_syslog => list![ByCommand(0, SYSLOG)],
        SYS_seccomp => list![ByCommand(0, SECCOMP)],
        SYS_process_madvise => list![ByCommand(3, PROCESS_MADVISE)],
        SYS_recvmsg => special!(Message),
        SYS_recvmmsg => special!(Messages),
        SYS_sendmmsg => special!(SentMessages),
        SYS_poll | SYS_ppoll => special!(Poll),
        SYS_select | SYS_pselect6 => special!(Select),
        SYS_ioctl => special!(Ioctl),
        SYS_futex => special!(Futex),
        SYS_wait4 => special!(Wait),
        SYS_waitid => special!(Waitid),
        SYS_mincore => special!(Mincore),
        SYS_msgrcv => special!(MessageQueue),
        SYS_capget => special!(Capabilities),
        SYS_name_to_handle_at => special!(FileHandle),
        SYS_get_mempolicy => special!(MemoryPolicy),
        SYS_bpf | SYS_keyctl | SYS_quotactl | SYS_quotactl_fd | SYS_vmsplice | SYS_modify_ldt | SYS_sysfs => &[Unknown],
        SYS_STATMOUNT | SYS_LSM_GET_SELF_ATTR | SYS_LSM_LIST_MODULES | SYS_GETXATTRAT => &[Unknown],
        ..0 | KNOWN.. => &[Unknown],
        _ => &[],
    }
}
