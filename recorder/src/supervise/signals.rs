//! Delivers signals.
//!
//! The kernel builds the handler's frame from the program's own registers, which are put in place first. An
//! interruption that is asked for beforehand stops the thread again at the handler's first instruction, or where it
//! was if there is none, and from there it goes back into the cache.

use std::io;

use hunt_traces::{Address, Gap, GapKind, Registers};
use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGTSTP};

use super::ptrace::{self, Machine, SignalInfo};
use super::{Supervisor, TracedThread, locking, relay};
use crate::log::layout::field;
use crate::log::notice::{Notice, Signal};
use crate::memory::Memory;
use crate::procfs;
use crate::space::{Recovered, SYSCALL_LEN, State};

/// The processor sets this flag when an instruction faults.
const RESUME: u64 = 1 << 16;
/// `int 3`
const LONG_BREAKPOINT: [u8; 2] = [0xcd, 3];
/// An address at which no program has code.
const NOWHERE: u64 = 0xffff_8000_0000_0000;
const ALIGNMENT_CHECK: u64 = 1 << 18;
/// More than most functions move the stack by.
const STACK_STEP: u64 = 1 << 20;

/// Sets a stopped thread to go on, in the cache, as the program in this state.
pub fn go_on(state: &mut State, tid: i32, machine: Machine, recovered: Recovered) -> io::Result<()> {
    go_on_after(state, tid, machine, recovered, false)
}

fn go_on_after(
    state: &mut State,
    tid: i32,
    machine: Machine,
    recovered: Recovered,
    group_stop: bool,
) -> io::Result<()> {
    let Recovered { mut registers, in_syscall, .. } = recovered;
    let interrupted = in_syscall.zip(machine.syscall());
    if let Some(number) = interrupted.and_then(|call| state.restart(tid, call, &mut registers, group_stop)) {
        let mut machine = machine.with(&registers, true);
        machine.0.orig_rax = number as u64;
        return machine.store(tid);
    }
    let Some((registers, gs_base)) = state.enter(tid, registers) else { return Ok(()) };
    let mut machine = machine.with(&registers, false);
    machine.0.gs_base = gs_base;
    machine.store(tid)
}

/// As [`State::recover`]. A thread between two legs of a system call counts as at the end of the earlier one.
fn recover(state: &mut State, tid: i32, machine: &mut Machine) -> Recovered {
    if let Some(result) = state.before_leg(tid, Address(machine.0.rip)) {
        (machine.0.orig_rax, machine.0.rax) = (machine.0.rax, result as u64);
        machine.0.rip += SYSCALL_LEN;
    }
    let recovered = state.recover(tid, machine.registers(), &|| ptrace::masks(tid));
    let is_in_own_call = recovered.in_syscall == Some(Address(machine.0.rip)) && machine.syscall().is_some();
    machine.0.orig_rax = recovered.suspect_call.filter(|_| !is_in_own_call).unwrap_or(machine.0.orig_rax);
    recovered
}

/// Where a thread that is now at `rip` gets this fault once more. `flags` are those that it stopped with.
fn recurs_at(info: &SignalInfo, rip: u64, flags: u64, memory: &Memory) -> u64 {
    match (info.number, info.code) {
        (SIGSYS, _) => rip - SYSCALL_LEN,
        (SIGTRAP, libc::SI_KERNEL) if memory.bytes(Address(rip) - 2, 2) == LONG_BREAKPOINT => rip - 2,
        (SIGTRAP, libc::SI_KERNEL | libc::TRAP_BRKPT) => rip - 1,
        // No instruction faulted: the kernel could not write or read a signal's frame.
        (SIGSEGV, libc::SI_KERNEL) if flags & RESUME == 0 => NOWHERE,
        _ => rip,
    }
}

/// Whether the thread is in a wait that a pending signal ends even if ignored, and blocks this one outside of that.
fn was_unblocked_by_wait(tid: i32, machine: &Machine, signal: i32) -> bool {
    matches!(machine.syscall(), Some(libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2))
        && ptrace::signal_mask(tid).is_ok_and(|mask| mask >> (signal - 1) & 1 != 0)
}

impl Supervisor<'_> {
    pub(super) fn on_signal(&mut self, tid: i32, signal: i32) -> io::Result<()> {
        let Some(traced) = self.traced_threads.get_mut(&tid) else { return Ok(()) };
        let (mut machine, mut info) = (Machine::of(tid)?, SignalInfo::of(tid)?);
        let mut state = traced.space.lock();
        let is_fault = info.code > 0 && matches!(signal, SIGSEGV | SIGBUS | SIGILL | SIGFPE | SIGTRAP | SIGSYS);
        let is_trapped_call = is_fault && signal == SIGSYS && info.subject == machine.0.rip;
        if is_trapped_call {
            state.note_trapped_call(tid);
        }
        let mut recovered = recover(&mut state, tid, &mut machine);
        recovered.in_syscall = recovered.in_syscall.filter(|_| !is_trapped_call);
        let registers = recovered.registers;
        if signal == SIGBUS && info.code == libc::BUS_ADRALN && registers.flags & ALIGNMENT_CHECK != 0 {
            // hunt's own stores are not aligned. Programs set this flag for a moment, to tell one processor from another.
            let registers = Registers { flags: registers.flags & !ALIGNMENT_CHECK, ..registers };
            if state.is_misaligned(&registers) {
                let gap =
                    Gap::new(GapKind::Refused, "the processor's alignment check was switched off at its first fault");
                state.threads.get(&tid).inspect(|thread| thread.log.notice(Notice::Gap(gap)));
            }
            go_on(&mut state, tid, machine, Recovered { registers, ..recovered })?;
            drop(state);
            return self.resume_in_syscall(tid);
        }
        if is_fault && recovered.in_own_read && matches!(signal, SIGSEGV | SIGBUS) {
            // Another thread has unmapped the bytes, or a routine or a system call was given a bad pointer.
            state.threads.get(&tid).inspect(|thread| thread.log.set(field::FAULTED, 1));
            go_on(&mut state, tid, machine, recovered)?;
            drop(state);
            return self.resume_in_syscall(tid);
        }
        if is_fault && signal == SIGSEGV && info.subject.abs_diff(registers.rsp().0) < STACK_STEP {
            state.note_shortage(tid, STACK_STEP);
        }
        if is_fault && info.subject == machine.0.rip && registers.rip != machine.0.rip {
            info.subject = registers.rip;
            info.store(tid)?;
        }
        if let (Some(site), Some(thread)) = (state.interrupted_at(tid, Address(registers.rip)), state.threads.get(&tid))
        {
            // A general protection fault has no address.
            let has_address = is_fault && matches!(signal, SIGSEGV | SIGBUS) && info.code != libc::SI_KERNEL;
            let address = has_address.then_some(Address(info.subject));
            thread.log.notice(Notice::Signal(Box::new(Signal {
                number: signal,
                code: info.code,
                address,
                registers,
                vectors: if is_fault { ptrace::vectors(tid) } else { Vec::new() },
                site,
                awaited: thread.log.get(field::AWAITED),
            })));
        }
        machine.with(&registers, recovered.in_syscall.is_some()).store(tid)?;
        (traced.delivering, traced.last_signal) = (Some(recovered), signal);
        traced.fault_at = is_fault.then(|| recurs_at(&info, registers.rip, machine.0.eflags, &traced.space.memory));
        if traced.pid == self.common.root {
            if let Some(first) = self.tree.first_sender(signal, info.sender().filter(|_| info.code == libc::SI_USER)) {
                (info.code, info.subject) = (first.code, first.ids);
                info.store(tid)?;
            } else if relay::is_for_the_program(&info) && info.code != libc::SI_QUEUE {
                self.relay.delivered(signal, info.sender());
            }
            // A program that handles Ctrl-Z itself ends by raising the signal.
            if signal == SIGTSTP && info.sender() == Some(traced.pid) {
                self.suspension.ask(signal);
            }
        }
        // Untraced, the first process of a PID namespace is stopped only from outside, where senders have no id.
        let is_spared = signal == libc::SIGSTOP && info.sender().is_some_and(|it| it != 0) && procfs::is_init(tid);
        ptrace::interrupt(tid)?;
        ptrace::resume(tid, if is_spared { 0 } else { signal })
    }

    /// `group` is the signal that stops the whole process, if that is why the thread stopped.
    pub(super) fn on_interrupted(&mut self, tid: i32, group: Option<i32>) -> io::Result<()> {
        let Some(traced) = self.traced_threads.get_mut(&tid) else { return Ok(()) };
        traced.stopped_by = group;
        let is_wanted = traced.is_wanted();
        let (space, must_leave) = (traced.space.clone(), std::mem::take(&mut traced.must_leave));
        let (errands, fault_at) = (std::mem::take(&mut traced.errands), traced.fault_at.take());
        let mut machine = Machine::of(tid)?;
        // Any stop interrupts a system call, which may have written how far it got.
        if traced.delivering.is_some() || group.is_some() || is_wanted || machine.syscall().is_some() {
            let (now, mut state) = (machine.registers(), space.lock());
            let (mut recovered, mut was_ignored) = (Recovered::at(now), false);
            match traced.delivering.take() {
                Some(before) if (before.registers.rip, before.registers.rsp()) == (now.rip, now.rsp()) => {
                    (recovered, was_ignored) = (before, true)
                }
                Some(before) => state.note_handler(tid, now.rsp(), before.registers.rsp()),
                None => recovered = recover(&mut state, tid, &mut machine),
            }
            errands.log(&state, tid);
            if was_ignored && was_unblocked_by_wait(tid, &machine, traced.last_signal) {
                let detail = "epoll_pwait unblocked a signal that the program ignores, and went on waiting; \
                              if that was pending before, the call would have failed with EINTR";
                state
                    .threads
                    .get(&tid)
                    .inspect(|thread| thread.log.notice(Notice::Gap(Gap::new(GapKind::CutShort, detail))));
            }
            state.suspect_others(tid, was_ignored);
            let mut native = machine.with(&recovered.registers, recovered.in_syscall.is_some());
            native.0.gs_base = state.threads.get(&tid).map_or(0, |thread| thread.log.get(field::GS_BASE));
            if let Some(gap) = traced.release.take() {
                drop(state);
                return self.let_go(tid, native, gap);
            }
            if let Some(at) = fault_at.filter(|_| was_ignored && procfs::is_init(tid)) {
                let signal = traced.last_signal;
                (native.0.rip, traced.must_leave) = (at, must_leave);
                drop(state);
                return self.let_die(tid, native, signal);
            }
            if let Some(next) = errands.lock_all.filter(|_| group.is_none()) {
                locking::lock_all(tid, next, &mut recovered.registers, &mut state, &mut self.backlog)?;
            }
            go_on_after(&mut state, tid, machine, recovered, group.is_some())?;
        }
        if must_leave {
            self.finish_flush(&space, tid);
        }
        if group.is_some() { ptrace::listen(tid) } else { self.resume_unless_held(tid, &space) }
    }

    /// Goes on from a stop inside a system call. Such a stop uses up an interruption, so one that is due is asked for again.
    pub(super) fn resume_in_syscall(&self, tid: i32) -> io::Result<()> {
        if self.traced_threads.get(&tid).is_some_and(TracedThread::is_wanted) {
            ptrace::interrupt(tid)?;
        }
        ptrace::resume(tid, 0)
    }
}
