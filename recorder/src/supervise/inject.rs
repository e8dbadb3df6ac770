//! Has a stopped thread make system calls for the recorder.

use std::collections::VecDeque;
use std::io;

use hunt_traces::Address;

use super::ptrace::{self, Machine, Stop};
use crate::log::shared::Shared;
use crate::tables::syscalls::ARGUMENT_REGISTERS;

const SHM_EXEC: i32 = 0o100_000;

/// While it lives, the thread's signals are blocked. Its registers are the caller's to set afterwards.
pub struct Injector<'a> {
    tid: i32,
    machine: Machine,
    /// A `syscall` instruction.
    instruction: Address,
    mask: u64,
    /// SIGSTOP cannot be blocked, so it is sent again afterwards.
    was_stopped: bool,
    /// Its process was stopped meanwhile, and it must take part in that afterwards.
    left_group_stop: bool,
    /// Where the thread's death goes, if it comes meanwhile.
    backlog: &'a mut VecDeque<(i32, Stop)>,
}

impl<'a> Injector<'a> {
    pub fn new(tid: i32, instruction: Address, backlog: &'a mut VecDeque<(i32, Stop)>) -> io::Result<Injector<'a>> {
        let (machine, mask) = (Machine::of(tid)?, ptrace::signal_mask(tid)?);
        ptrace::set_signal_mask(tid, u64::MAX)?;
        Ok(Injector { tid, machine, instruction, mask, was_stopped: false, left_group_stop: false, backlog })
    }

    pub fn tid(&self) -> i32 {
        self.tid
    }

    /// Runs to the next entry to a system call or exit from one.
    pub fn step(&mut self) -> io::Result<()> {
        loop {
            ptrace::run_to_syscall(self.tid)?;
            match ptrace::wait_for(self.tid)? {
                Stop::Syscall => return Ok(()),
                Stop::Interrupted => {}
                Stop::Group(_) => self.left_group_stop = true,
                Stop::Signal(libc::SIGSTOP) => self.was_stopped = true,
                Stop::Signal(signal) => return Err(io::Error::other(format!("it answered with signal {signal}"))),
                other => {
                    self.backlog.push_back((self.tid, other));
                    return Err(ptrace::gone());
                }
            }
        }
    }

    pub fn call(&mut self, number: libc::c_long, arguments: &[u64]) -> io::Result<u64> {
        let mut registers = self.machine.registers();
        (registers.rip, registers.general[0]) = (self.instruction.0, number as u64);
        ARGUMENT_REGISTERS
            .iter()
            .zip(arguments)
            .for_each(|(register, value)| registers.general[usize::from(*register)] = *value);
        self.machine.with(&registers, false).store(self.tid)?;
        self.step()?;
        self.step()?;
        match Machine::of(self.tid)?.0.rax as i64 {
            error @ -4095..0 => Err(io::Error::from_raw_os_error(-error as i32)),
            result => Ok(result as u64),
        }
    }

    /// Maps a segment for reading and writing, or as code; with `replace`, over what is there.
    pub fn attach(&mut self, segment: &Shared, address: Address, code: bool, replace: bool) -> io::Result<()> {
        let flags = if code { libc::SHM_RDONLY | SHM_EXEC } else { 0 } | if replace { libc::SHM_REMAP } else { 0 };
        self.call(libc::SYS_shmat, &[segment.id() as u64, address.0, flags as u64]).map(drop)
    }
}

impl Drop for Injector<'_> {
    fn drop(&mut self) {
        // These fail only for a thread that is dead.
        let _ = ptrace::set_signal_mask(self.tid, self.mask);
        if self.left_group_stop {
            let _ = ptrace::interrupt(self.tid);
        }
        if self.was_stopped {
            super::ptrace::send(self.tid, libc::SIGSTOP);
        }
    }
}
