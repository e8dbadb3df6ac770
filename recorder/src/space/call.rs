//! A system call of the program's, as its registers give it.

use hunt_traces::{Address, Registers};
use libc::{EINTR, c_int, c_long};

use crate::log::layout::field;
use crate::log::notice::ThreadLog;
use crate::tables::syscalls::ARGUMENT_REGISTERS;

pub const SYSCALL_LEN: u64 = 2;
/// No call moves more.
pub const MOST_BYTES: u64 = 0x7fff_f000;

/// The kernel's own result for "make the call again, unless a handler without `SA_RESTART` runs".
pub const RESTART_IF_ASKED: i64 = -512;
/// Its result for "make the call again in any case".
pub const RESTART_ALWAYS: i64 = -513;
/// Its result for "make the call again, unless a handler runs".
pub const RESTART_UNLESS_HANDLED: i64 = -514;
/// The same for a sleep, which goes on with what is left.
pub const RESTART_WITH_REST: i64 = -516;
/// All such results. The program never sees them.
const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;

#[derive(Clone, Copy)]
pub struct Call {
    pub tid: i32,
    pub number: c_long,
    pub arguments: [u64; 6],
    pub result: i64,
}

impl Call {
    /// The call that the thread is making or has just made.
    pub fn of(tid: i32, log: &ThreadLog, registers: &Registers) -> Call {
        let arguments = ARGUMENT_REGISTERS.map(|register| registers.general[usize::from(register)]);
        Call { tid, number: log.get(field::SYSCALL) as i32 as c_long, arguments, result: registers.general[0] as i64 }
    }

    pub fn with(mut self, index: u8, argument: u64) -> Call {
        self.arguments[usize::from(index)] = argument;
        self
    }

    pub fn put_arguments(&self, registers: &mut Registers) {
        for (register, argument) in ARGUMENT_REGISTERS.into_iter().zip(self.arguments) {
            registers.general[usize::from(register)] = argument;
        }
    }

    pub fn pointer(&self, index: u8) -> Address {
        Address(self.arguments[usize::from(index)])
    }

    pub fn failed_with(&self, error: c_int) -> bool {
        self.result == i64::from(-error)
    }

    pub fn will_restart(&self) -> bool {
        RESTARTS.contains(&self.result)
    }

    pub fn was_interrupted(&self) -> bool {
        self.will_restart() || self.failed_with(EINTR)
    }
}
