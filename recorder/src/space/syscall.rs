//! The system calls that the recorder must hear of, before they are made and after.

use hunt_traces::{Address, Gap, GapKind, Registers, Span};
use libc::*;

use super::answers::Answer;
use super::call::Call;
use super::dispatch::PR_SET_SYSCALL_USER_DISPATCH;
use super::message::Header;
use super::outputs::{self, KernelWrite};
use super::pending::{Dispatch, Pending};
use super::timeouts::time_stamp;
use super::watch_table::Interest;
use super::{State, Thread, printed, uncounted};
use crate::directives::Directive;
use crate::log::layout::field;
use crate::log::notice::{MemoryChange, Notice, ThreadLog};
use crate::tables::syscalls::{Concern, concern, is_read, maps_in_32_bits, spawns};

const ARCH_SET_FS: u64 = 0x1002;

impl Thread {
    /// Has the thread make the call with the arguments of `made`, and report back to get its own again.
    pub(super) fn edit(&mut self, registers: &mut Registers, made: &Call) {
        self.edited = Some(Call::of(made.tid, &self.log, registers));
        made.put_arguments(registers);
        self.log.set(field::REPORT_BACK, 1);
    }

    fn undo_edit(&mut self, registers: &mut Registers) {
        self.edited.take().inspect(|own| own.put_arguments(registers));
        self.log.set(field::REPORT_BACK, (self.suspect_calls > 0).into());
    }

    /// Drops what was prepared for a call that has been rolled back, if any.
    pub(super) fn abandon_call(&mut self, registers: &mut Registers) {
        self.undo_edit(registers);
        (self.pending.result, self.leg) = (None, None);
    }
}

#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
impl State {
    pub(super) fn before_syscall(&mut self, tid: i32, registers: &mut Registers) {
        let Some(log) = self.threads.get(&tid).map(|thread| thread.log.clone()) else { return };
        let (call, is_dispatched) = (Call::of(tid, &log, registers), self.is_dispatched(tid));
        log.set(field::DISPATCHED, is_dispatched.into());
        log.set(field::STARTED, time_stamp());
        if is_dispatched {
            return;
        }
        self.note_foreign_write(&call, None);
        uncounted::before(&call).into_iter().for_each(|written| self.log_written(&log, written));
        let answer = self.answer_to(&call, &log);
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let header = (call.number == SYS_recvmsg).then(|| Header::at(call.pointer(1), &self.memory)).flatten();
        let control_room = header.map_or(0, |header| header.control.len());
        thread.pending = Pending { result: None, room: outputs::room(&call, &self.memory), control_room };
        match answer {
            Answer::Made(made) if made.arguments == call.arguments => {}
            Answer::Made(made) => thread.edit(registers, &made),
            Answer::Given(result) => {
                (thread.pending.result, registers.general[0]) = (Some(result.into()), SYS_getpid as u64)
            }
            Answer::Referred(order) => self.refer(tid, order),
        }
        if self.threads.len() > 1 && self.copies_memory(&call) {
            self.refer(tid, Directive::Fork { tid });
        }
    }

    /// Has the thread wait until the supervisor has carried out the order.
    pub(super) fn refer(&mut self, tid: i32, order: Directive) {
        self.threads.entry(tid).and_modify(|thread| thread.referred = true);
        self.common.directives.give(order);
    }

    /// Lets a thread go on whose request the supervisor has dealt with.
    pub fn answer_referred(&mut self, tid: i32) {
        if let Some(thread) = self.threads.get_mut(&tid).filter(|thread| thread.referred) {
            thread.referred = false;
            thread.log.answer();
        }
    }

    pub(super) fn after_syscall(&mut self, tid: i32, registers: &mut Registers) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let (log, emulated, leg) = (thread.log.clone(), thread.pending.result.take(), thread.leg.take());
        let made = Call::of(tid, &log, registers);
        thread.undo_edit(registers);
        let mut call = Call::of(tid, &log, registers);
        thread.last_result = emulated.unwrap_or(made.result);
        call.result = leg.as_ref().map_or(thread.last_result, |leg| leg.total(&made, &call, &self.memory));
        registers.general[0] = call.result as u64;
        let logged = leg.map_or(0, |leg| leg.done);
        printed::log(&call, logged, &log, &self.memory);
        let mut written = outputs::written(&call, &thread.pending.room, logged, &self.memory);
        if call.failed_with(EFAULT) {
            written.extend(uncounted::up_to_fault(&call, &thread.pending.room, &self.memory, self.code.maps()));
        } else if call.result > 0 {
            written.extend(uncounted::beyond_short_count(&call, &self.memory, &mut self.writable, self.code.maps()));
        }
        if call.result < 0 && self.copies_memory(&call) {
            self.common.directives.give(Directive::ForkFailed { tid });
        }
        match concern(call.number) {
            Some(Concern::Memory) if emulated.is_none() => self.after_mapping(&log, &call),
            Some(Concern::Gap(kind, what)) if call.result >= 0 => {
                let detail = format!("the program uses {what}; what the kernel writes for it is not recorded");
                log.notice(Notice::Gap(Gap::new(kind, detail)));
            }
            _ if spawns(call.number) && call.failed_with(EAGAIN) => {
                let detail = "the program was refused a thread or process, and hunt's own threads count against \
                              that limit; raise `ulimit -u`";
                log.notice(Notice::Gap(Gap::new(GapKind::ResourceLimit, detail)));
            }
            _ if is_read(call.number) => self.after_read(&call, &mut written),
            _ if call.number == SYS_rt_sigtimedwait && call.result > 0 => self.note_awaited_signal(&made),
            _ if call.result >= 0 => self.after_success(&log, &call),
            _ => {}
        }
        written.into_iter().for_each(|written| self.log_written(&log, written));
    }

    fn after_read(&mut self, call: &Call, written: &mut Vec<KernelWrite>) {
        if call.result > 0 && self.watched(call, Interest::Signals).is_some() {
            written.iter().filter_map(KernelWrite::bytes).for_each(|filled| self.note_read_signals(call.tid, filled));
        } else if self.watched(call, Interest::Direct).is_some() {
            written.extend(uncounted::beyond_count(call, &self.memory));
        }
    }

    /// Keeps what a call has set up that matters later.
    fn after_success(&mut self, log: &ThreadLog, call: &Call) {
        let Some(thread) = self.threads.get_mut(&call.tid) else { return };
        let [first, second, ..] = call.arguments;
        match (call.number, first as c_int) {
            (SYS_timerfd_settime, _) => self.note_timer(call),
            (SYS_set_tid_address, _) => thread.cleared_at_exit = Some(call.pointer(0)),
            (SYS_arch_prctl, _) if first == ARCH_SET_FS => log.set(field::FS_BASE, second),
            (SYS_prctl, PR_SET_TSC) if second as c_int == PR_TSC_SIGSEGV => {
                self.watches.change(|vigilance| vigilance.lacks_clock = true)
            }
            (SYS_prctl, PR_SET_SYSCALL_USER_DISPATCH) => {
                thread.dispatch = Dispatch::set_by(call);
                let dispatches = self.threads.values().any(|thread| thread.dispatch.is_some());
                self.watches.change(|vigilance| vigilance.dispatches = dispatches);
            }
            (SYS_mlockall, flags) => self.locks_future = Some(flags & !MCL_CURRENT).filter(|it| it & MCL_FUTURE != 0),
            (SYS_munlockall, _) => self.locks_future = None,
            _ => {
                self.note_descriptors(call);
                self.note_foreign_write(call, Some(call.result as u64));
            }
        }
    }

    /// The thread is about to make a 32-bit system call, whose structures hunt does not know.
    pub(super) fn before_legacy_syscall(&mut self, log: &ThreadLog, registers: &Registers) {
        if maps_in_32_bits(registers.general[0] as u32) {
            self.code_changed(Span::at(Address(0), 1 << 32));
        }
        uncounted::by_legacy_call(registers).into_iter().for_each(|written| self.log_written(log, written));
    }

    fn log_written(&self, log: &ThreadLog, written: KernelWrite) {
        match written {
            KernelWrite::Bytes(span) => self.log_output(log, span),
            KernelWrite::Unknown(span) => log.notice(Notice::Memory(MemoryChange::Unknown(span))),
            KernelWrite::Perhaps(span) => {
                log.notice(Notice::Memory(MemoryChange::Unknown(span)));
                log.notice(Notice::Memory(MemoryChange::PointedTo(outputs::pointers_from(span, &self.memory))));
            }
            KernelWrite::Gap(gap) => log.notice(Notice::Gap(gap)),
        }
    }
}
