//! What system calls read, and the table by which the runtime checks that before it makes one.

use libc::*;

use super::syscalls::{ARGUMENT_REGISTERS, ROWS};

/// Arguments count from 0.
#[derive(Clone, Copy)]
enum Input {
    /// Its pointer, the argument that counts its elements, and their size.
    Array(u8, u8, u8),
    /// Its pointer and its size.
    Fixed(u8, u8),
    Text(u8),
    /// A list of texts that ends with a null pointer.
    Texts(u8),
    /// A list of `iovec`s, and the argument that counts them.
    Vectors(u8, u8),
    /// The same, where their buffers are written.
    OutputVectors(u8, u8),
    Message(u8),
}

/// An entry of a row has a kind, the registers of a pointer and of a count, and a size.
pub mod entry {
    pub const LEN: usize = 4;
    pub const ARRAY: u8 = 1;
    pub const FIXED: u8 = 2;
    pub const TEXT: u8 = 3;
    pub const TEXTS: u8 = 4;
    pub const VECTORS: u8 = 5;
    pub const MESSAGE: u8 = 6;
}

/// An entry of kind 0 ends it.
pub const ROW_LEN: usize = 4 * entry::LEN;

macro_rules! rows {
    ($($($number:ident)|+ => $inputs:expr,)*) => { &[$($(($number, stringify!($number), &$inputs),)+)*] };
}

const INPUTS: &[(c_long, &str, &[Input])] = {
    use Input::*;
    rows! {
        SYS_write | SYS_pwrite64 => [Array(1, 2, 1)],
        SYS_connect | SYS_bind => [Array(1, 2, 1)],
        SYS_writev | SYS_pwritev | SYS_pwritev2 | SYS_process_vm_writev => [Vectors(1, 2)],
        SYS_readv | SYS_preadv | SYS_preadv2 | SYS_process_vm_readv => [OutputVectors(1, 2)],
        SYS_sendto => [Array(1, 2, 1), Array(4, 5, 1)],
        SYS_sendmsg | SYS_sendmmsg => [Message(1)],
        SYS_setsockopt => [Array(3, 4, 1)],
        SYS_open | SYS_creat | SYS_stat | SYS_lstat | SYS_statfs | SYS_access | SYS_truncate | SYS_chdir | SYS_chroot
            | SYS_mkdir | SYS_rmdir | SYS_unlink | SYS_readlink | SYS_chmod | SYS_chown | SYS_lchown | SYS_mknod
            | SYS_listxattr | SYS_llistxattr | SYS_umount2 | SYS_memfd_create | SYS_mq_open | SYS_mq_unlink => [Text(0)],
        SYS_openat | SYS_newfstatat | SYS_statx | SYS_faccessat | SYS_faccessat2 | SYS_mkdirat | SYS_mknodat
            | SYS_unlinkat | SYS_readlinkat | SYS_fchmodat | SYS_fchownat | SYS_inotify_add_watch | SYS_fgetxattr
            | SYS_fremovexattr | SYS_name_to_handle_at => [Text(1)],
        SYS_rename | SYS_link | SYS_symlink | SYS_getxattr | SYS_lgetxattr | SYS_removexattr | SYS_lremovexattr
            | SYS_pivot_root => [Text(0), Text(1)],
        SYS_renameat | SYS_renameat2 | SYS_linkat => [Text(1), Text(3)],
        SYS_symlinkat => [Text(0), Text(2)],
        SYS_openat2 => [Text(1), Array(2, 3, 1)],
        SYS_setxattr | SYS_lsetxattr => [Text(0), Text(1), Array(2, 3, 1)],
        SYS_fsetxattr => [Text(1), Array(2, 3, 1)],
        SYS_utime => [Text(0), Fixed(1, 16)],
        SYS_utimes => [Text(0), Fixed(1, 32)],
        SYS_utimensat | SYS_futimesat => [Text(1), Fixed(2, 32)],
        SYS_execve => [Text(0), Texts(1), Texts(2)],
        SYS_execveat => [Text(1), Texts(2), Texts(3)],
        SYS_nanosleep => [Fixed(0, 16)],
        SYS_clock_nanosleep => [Fixed(2, 16)],
        SYS_timerfd_settime | SYS_timer_settime => [Fixed(2, 32)],
        SYS_setitimer => [Fixed(1, 32)],
        SYS_setrlimit => [Fixed(1, 16)],
        SYS_prlimit64 => [Fixed(2, 16)],
        SYS_sigaltstack => [Fixed(0, 24)],
        SYS_sched_setaffinity => [Array(2, 1, 1)],
        SYS_epoll_ctl => [Fixed(3, 12)],
        SYS_setgroups => [Array(1, 0, 4)],
        SYS_semop | SYS_semtimedop => [Array(1, 2, 6)],
        SYS_mq_timedsend => [Array(1, 2, 1)],
        SYS_sethostname | SYS_setdomainname => [Array(0, 1, 1)],
    }
};

/// As the manual pages have it, so that it is not taken for a function.
pub fn name(number: c_long) -> Option<String> {
    INPUTS.iter().find(|row| row.0 == number).map(|row| format!("{}(2)", row.1.trim_start_matches("SYS_")))
}

/// The table as the runtime reads it.
pub fn table() -> Vec<u8> {
    let (mut table, register) = (vec![0; ROWS * ROW_LEN], |argument: u8| ARGUMENT_REGISTERS[usize::from(argument)]);
    for (number, _, inputs) in INPUTS {
        let entries = inputs.iter().flat_map(|input| match *input {
            Input::Array(pointer, count, each) => [entry::ARRAY, register(pointer), register(count), each],
            Input::Fixed(pointer, size) => [entry::FIXED, register(pointer), 0, size],
            Input::Text(pointer) => [entry::TEXT, register(pointer), 0, 0],
            Input::Texts(pointer) => [entry::TEXTS, register(pointer), 0, 0],
            Input::Vectors(pointer, count) => [entry::VECTORS, register(pointer), register(count), 0],
            Input::OutputVectors(pointer, count) => {
                [entry::ARRAY, register(pointer), register(count), size_of::<iovec>() as u8]
            }
            Input::Message(pointer) => [entry::MESSAGE, register(pointer), 0, 0],
        });
        table[*number as usize * ROW_LEN..].iter_mut().zip(entries).for_each(|(to, byte)| *to = byte);
    }
    table
}
