//! Carries on with a system call that only tracing interrupted.
//!
//! A signal that is ignored, or hunt's own interruption, would not have woken an untraced thread. The call is then
//! made in several *legs*. Each has arguments of its own, for the data and the time that are left, and after each the
//! program's arguments are put back and the results added up: a handler may come between any two.

use std::time::Instant;

use hunt_traces::{Address, Gap, GapKind, Registers};
use libc::*;

use super::State;
use super::call::{Call, RESTART_ALWAYS, RESTART_IF_ASKED, RESTART_UNLESS_HANDLED, SYSCALL_LEN};
use super::message::CONTROL_LEN_AT;
use super::remainder::{Remainder, is_peek};
use super::senders::with_room_for_sender;
use super::timeouts::{SocketTimeout, shortened, time_stamp};
use crate::directives::Directive;
use crate::log::layout::{Owed, field};
use crate::log::notice::Notice;
use crate::memory::Memory;
use crate::tables::syscalls::{Concern, concern};

/// A leg after the first, which is about to be made or under way.
pub(super) struct Leg {
    /// The end of the instruction that makes it.
    at: Address,
    /// The result by which the kernel was told to make it.
    restart: i64,
    /// What the earlier legs got done.
    pub done: u64,
    deadline: Option<Instant>,
}

impl Leg {
    /// The result of the program's `call` so far. `made` is this leg.
    pub fn total(&self, made: &Call, call: &Call, memory: &Memory) -> i64 {
        if call.number == SYS_recvmsg && made.result > 0 && made.pointer(1) != call.pointer(1) {
            let length_and_flags = memory.bytes(made.pointer(1) + CONTROL_LEN_AT, 12);
            // It fails only if the program has unmapped its header meanwhile.
            let _ = memory.write(call.pointer(1) + CONTROL_LEN_AT, &length_and_flags);
        }
        match made.result {
            _ if call.number == SYS_connect && made.failed_with(EALREADY) => -i64::from(EINPROGRESS),
            result if self.done == 0 => result,
            result if is_peek(call) => result.max(self.done as i64),
            result => self.done as i64 + result.max(0),
        }
    }
}

impl State {
    /// If the thread at `rip` is about to make a leg: the result that the one before left it with. A thread that was
    /// rolled back from there would start the whole call again.
    pub fn before_leg(&self, tid: i32, rip: Address) -> Option<i64> {
        self.threads.get(&tid)?.leg.as_ref().filter(|leg| leg.at - SYSCALL_LEN == rip).map(|leg| leg.restart)
    }

    /// Whether the thread is still in a call whose socket's timeout has run out.
    pub fn is_overdue(&self, tid: i32) -> bool {
        self.threads.get(&tid).and_then(|thread| thread.leg.as_ref()?.deadline).is_some_and(|it| it <= Instant::now())
    }

    /// Puts a recovered thread back at `at`, the end of its system call `number`, if the kernel is to go on with that,
    /// and says which call is to be made.
    /// `is_stopped`: its process has been stopped, which ends some calls also without a tracer.
    pub fn restart(
        &mut self,
        tid: i32,
        (at, number): (Address, c_long),
        registers: &mut Registers,
        is_stopped: bool,
    ) -> Option<c_long> {
        let thread = self.threads.get_mut(&tid)?;
        let (log, memory, call) = (&*thread.log, &*self.memory, Call::of(tid, &thread.log, registers));
        let last = Call { result: thread.last_result, ..call };
        if (is_stopped && !call.will_restart()) || (last.result < 0 && !last.was_interrupted()) {
            return None;
        }
        // It has done nothing, and may need the recorder's answer again, as `clone` does.
        if call.result == RESTART_ALWAYS {
            (registers.rip, registers.general[0]) = (registers.rip - SYSCALL_LEN, call.number as u64);
            return None;
        }
        let (control_room, may_substitute) = (thread.pending.control_room, !self.is_sealed);
        let gap = |detail: &str| {
            log.notice(Notice::Gap(Gap::new(
                GapKind::CutShort,
                format!("a signal that the program ignores may have {detail}"),
            )))
        };
        let vigilance = self.watches.vigilance();
        let mut next = match call.result {
            // Nothing is left by which to tell whether it was this socket, or to wait on.
            0 if call.number == SYS_close && vigilance.lingers => {
                gap("ended a close that waited for SO_LINGER");
                return None;
            }
            0.. => {
                let remainder = Remainder { call: &call, memory, log, control_room, may_substitute };
                let next = remainder.find();
                if next.is_none() && remainder.may_be_lost() {
                    gap("made one of its calls transfer less");
                }
                next?
            }
            // The descriptor is gone all the same.
            _ if call.number == SYS_close => return None,
            _ => with_room_for_sender(&call, log),
        };
        // A socket with a timeout answers an interruption with `EINTR`.
        let socket = match last.result {
            RESTART_IF_ASKED => SocketTimeout::of_terminal(&call),
            result => SocketTimeout::of(&call, result.max(0) as u64),
        };
        let may_be_timed = last.failed_with(EINTR) || (last.result > 0 && vigilance.times_sockets);
        if socket.is_none() && may_be_timed && SocketTimeout::may_be_hidden(&call) {
            gap("restarted a socket's timeout, which hunt is not allowed to read");
        }
        if log.get(field::STARTED) == 0 || socket.as_ref().is_some_and(|timeout| timeout.starts_anew) {
            log.set(field::STARTED, time_stamp());
        }
        let spent = self.common.clock.since(log.get(field::STARTED));
        if let Some(timeout) = socket.as_ref().filter(|timeout| timeout.all <= spent) {
            registers.general[0] = if call.result > 0 { call.result } else { -i64::from(timeout.error) } as u64;
            return None;
        }
        let deadline = socket.and_then(|timeout| Instant::now().checked_add(timeout.all - spent));
        deadline.into_iter().for_each(|at| self.common.directives.give(Directive::Deadline { tid, at }));
        if let Some(Concern::Timeout(timeout)) = concern(call.number) {
            next = shortened(&next, timeout, spent, memory, log).unwrap_or(next);
        }
        let restart = if call.will_restart() { call.result } else { RESTART_UNLESS_HANDLED };
        (registers.rip, registers.general[0]) = (at.0, restart as u64);
        log.set(field::OWED, Owed::Syscall as u64);
        thread.leg = Some(Leg { at, restart, done: call.result.max(0) as u64, deadline });
        thread.edit(registers, &next);
        Some(if next.number == call.number && call.result < 0 { number } else { next.number })
    }
}
