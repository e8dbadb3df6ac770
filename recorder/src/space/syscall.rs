//! The system calls that the recorder must hear of: before they are made, after, and when tracing interrupts them.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use hunt_traces::{Address, Gap, Registers, Span};
use libc::*;

use super::State;
use super::outputs::{self, Call, Written};
use super::seccomp::{self, Sandbox};
use super::ticks::Ticker;
use crate::log::layout::{Field, Owed, PAGE, field};
use crate::log::notice::{Backing, MemoryChange, Notice};
use crate::log::ring::ThreadLog;
use crate::orders::Order;
use crate::tables::syscalls::{ARGUMENT_REGISTERS, Concern, Timeout, describe};

/// The kernel's own result for "make the call again, unless a handler runs".
const RESTART_UNLESS_HANDLED: i64 = -514;
const ARCH_SET_GS: u64 = 0x1001;
const ARCH_SET_FS: u64 = 0x1002;
const ARCH_GET_GS: u64 = 0x1004;
const MADV_DONTNEED_LOCKED: c_int = 24;

/// What is carried from before a thread's system call to after it.
#[derive(Default)]
pub(super) struct Pending {
    /// The call was replaced by a harmless one, and this is its result.
    result: Option<i64>,
    /// An argument that was changed, and the program's own value of it.
    edited: Option<(u8, u64)>,
    /// The room that the call was given for addresses and options.
    room: Vec<u32>,
}

/// Turns the time stamp counter, which translated code can read in a few cycles, into time.
pub struct Clock(Instant, u64);

fn time_stamp() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

impl Clock {
    pub fn start() -> Clock {
        Clock(Instant::now(), time_stamp())
    }

    fn since(&self, stamp: u64) -> Duration {
        let now = time_stamp();
        let share = now.saturating_sub(stamp) as f64 / now.saturating_sub(self.1).max(1) as f64;
        self.0.elapsed().mul_f64(share.min(1.0))
    }
}

fn argument(registers: &mut Registers, index: u8) -> &mut u64 {
    &mut registers.general[usize::from(ARGUMENT_REGISTERS[usize::from(index)])]
}

pub(super) fn call_of(log: &ThreadLog, registers: &Registers) -> Call {
    let arguments = ARGUMENT_REGISTERS.map(|register| registers.general[usize::from(register)]);
    Call { number: log.get(field::SYSCALL) as i32 as c_long, arguments, result: registers.general[0] as i64 }
}

fn pages(start: u64, len: u64) -> Span {
    Span::at(Address(start), len).aligned(PAGE as u64)
}

#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
impl State {
    /// Says whether the thread may go on.
    pub(super) fn before_syscall(&mut self, tid: i32, registers: &mut Registers) -> bool {
        let Some(log) = self.guests.get(&tid).map(|guest| guest.log.clone()) else { return true };
        let call = call_of(&log, registers);
        let [first, second, ..] = call.arguments;
        let mut result = None;
        let mut order = None;
        match call.number {
            // A critical section is known to the kernel by its address, so a translated one would not be atomic.
            // Without restartable sequences, libraries fall back to locks.
            SYS_rseq => result = Some(-ENOSYS),
            SYS_arch_prctl if first == ARCH_SET_GS => {
                log.set(field::GS_BASE, second);
                result = Some(0);
            }
            SYS_arch_prctl if first == ARCH_GET_GS => {
                let stored = self.memory.write(Address(second), &log.get(field::GS_BASE).to_le_bytes());
                result = Some(if stored.is_ok() { 0 } else { -EFAULT });
            }
            SYS_clone => *argument(registers, 0) &= !(CLONE_UNTRACED as u64),
            // The first process would make the recorder its tracer, which it is.
            SYS_ptrace if first == PTRACE_TRACEME.into() && tid == self.common.root => result = Some(0),
            SYS_ptrace if first == PTRACE_TRACEME.into() => {
                order = Some((tid, "ptrace", "asked its parent to trace it"))
            }
            SYS_ptrace if [PTRACE_ATTACH, PTRACE_SEIZE].map(u64::from).contains(&first) => {
                order = Some((second as i32, "ptrace", "was wanted by another tracer"));
            }
            SYS_prctl | SYS_seccomp => match seccomp::sandbox(&call, &self.memory) {
                Sandbox::Harmless => {}
                Sandbox::ForbidsAttaching => self.is_sealed = true,
                Sandbox::ForbidsRecording => {
                    order = Some((tid, "seccomp", "entered a sandbox that forbids the futex calls that hunt needs"));
                }
            },
            SYS_execve | SYS_execveat if self.gains_privileges(tid, &call) => {
                order = Some((tid, "setuid", "ran a set-user-id or set-group-id program, which cannot be traced"));
            }
            _ if describe(call.number).concern == Some(Concern::Memory) => {
                result = self.before_mapping(tid, &log, &call)
            }
            _ => {}
        }
        if result.is_some() {
            registers.general[0] = SYS_getpid as u64;
        }
        let Some(guest) = self.guests.get_mut(&tid) else { return true };
        guest.pending =
            Pending { result: result.map(i64::from), edited: None, room: outputs::room(&call, &self.memory) };
        if let Some((target, kind, why)) = order {
            guest.referred = true;
            self.common.orders.give(Order::Release { target, asker: tid, kind, why });
        }
        order.is_none()
    }

    /// Lets a thread go on whose request the supervisor has dealt with.
    pub fn answer_referred(&mut self, tid: i32) {
        if let Some(guest) = self.guests.get_mut(&tid).filter(|guest| guest.referred) {
            guest.referred = false;
            guest.log.answer();
        }
    }

    /// Fails where mapping more of hunt's memory could get the process killed.
    pub fn may_attach(&self) -> io::Result<()> {
        if self.is_sealed { Err(io::Error::other("its seccomp filter forbids that")) } else { Ok(()) }
    }

    /// Whether the program would run with more privileges untraced than traced.
    fn gains_privileges(&self, tid: i32, call: &Call) -> bool {
        // SAFETY: these calls have no arguments and cannot fail.
        let (user, group) = unsafe { (geteuid(), getegid()) };
        let [first, second, ..] = call.arguments;
        let (start, name) = if call.number == SYS_execve { (AT_FDCWD, first) } else { (first as c_int, second) };
        let start = if start == AT_FDCWD { "cwd".to_owned() } else { format!("fd/{start}") };
        let mut path = PathBuf::from(format!("/proc/{tid}/{start}"));
        let name = self.memory.string(Address(name), PATH_MAX as usize);
        if !name.is_empty() {
            path.push(OsStr::from_bytes(&name));
        }
        let gains = |file: std::fs::Metadata| {
            let runnable = file.is_file() && file.mode() & S_IXOTH != 0;
            runnable
                && ((file.mode() & S_ISUID != 0 && file.uid() != user)
                    || (file.mode() & S_ISGID != 0 && file.gid() != group))
        };
        user != 0 && path.metadata().is_ok_and(gains)
    }

    /// Gives an error for a call that would destroy hunt's own mappings.
    fn before_mapping(&mut self, tid: i32, log: &ThreadLog, call: &Call) -> Option<c_int> {
        let [address, len, new_len, flags, new_address, _] = call.arguments;
        let span = pages(address, len);
        let touched = match call.number {
            SYS_mmap if flags as c_int & MAP_FIXED == 0 => Span::default(),
            SYS_mremap if flags as c_int & MREMAP_FIXED != 0 => pages(new_address, new_len),
            SYS_brk | SYS_shmat | SYS_shmdt => Span::default(),
            _ => span,
        };
        if self.footprint.iter().any(|own| own.overlaps(touched)) {
            let detail = format!(
                "the program tried to change the mappings at {}, where hunt's own are; it was refused",
                touched.start
            );
            log.notice(Notice::Gap(Gap::new("address-conflict", detail)));
            return Some(-ENOMEM);
        }
        let gone = match call.number {
            SYS_munmap if address % PAGE as u64 == 0 && len > 0 && span.end.0 <= 1 << 47 => Some(span),
            SYS_shmdt => self.code.span_starting_at(tid, Address(address)),
            _ => None,
        };
        if let Some(span) = gone {
            self.code_changed(span);
            log.notice(Notice::Memory(MemoryChange::Unmapping(span)));
        } else if call.number == SYS_mremap {
            log.notice(Notice::Memory(MemoryChange::Moving(span)));
        }
        None
    }

    fn code_changed(&mut self, span: Span) {
        self.code.forget(span);
        self.cache.invalidate(span);
    }

    pub(super) fn after_syscall(&mut self, tid: i32, registers: &mut Registers) {
        let Some(guest) = self.guests.get_mut(&tid) else { return };
        let log = guest.log.clone();
        if let Some((index, value)) = guest.pending.edited.take() {
            *argument(registers, index) = value;
            log.set(field::REPORT_BACK, guest.ticker.is_some().into());
        }
        let concern = describe(call_of(&log, registers).number).concern;
        let emulated = guest
            .pending
            .result
            .take()
            .filter(|_| !matches!(concern, None | Some(Concern::Timeout(_) | Concern::Gap(_) | Concern::Timer)));
        registers.general[0] = emulated.map_or(registers.general[0], |result| result as u64);
        let call = call_of(&log, registers);
        if concern == Some(Concern::Timer) {
            guest.ticker = Ticker::set_by(&call, &self.memory);
            log.set(field::REPORT_BACK, guest.ticker.is_some().into());
        }
        for written in outputs::written(&call, &guest.pending.room, &self.memory) {
            match written {
                Written::Bytes(span) => self.log_output(&log, span),
                Written::HandedOver(span) => log.notice(Notice::Memory(MemoryChange::Unknown(span))),
                Written::Perhaps(span, gap) => {
                    log.notice(Notice::Memory(MemoryChange::Unknown(span)));
                    log.notice(Notice::Memory(MemoryChange::PointedTo(outputs::pointers_from(span, &self.memory))));
                    log.notice(Notice::Gap(gap));
                }
            }
        }
        match concern {
            Some(Concern::Memory) if emulated.is_none() => self.after_mapping(tid, &log, &call),
            Some(Concern::Gap(kind)) if call.result >= 0 => log.notice(Notice::Gap(gap_of(kind, call.number))),
            _ if (call.number, call.arguments[0], call.result) == (SYS_arch_prctl, ARCH_SET_FS, 0) => {
                log.set(field::FS_BASE, call.arguments[1]);
            }
            _ => {}
        }
    }

    fn after_mapping(&mut self, tid: i32, log: &ThreadLog, call: &Call) {
        let [address, len, third, flags, ..] = call.arguments;
        let (span, result) = (pages(address, len), Address(call.result as u64));
        let failed = (-4095..0).contains(&call.result);
        let change = match call.number {
            // It may have changed some pages before it failed.
            SYS_mprotect | SYS_pkey_mprotect => return self.code_changed(span),
            SYS_mremap => {
                self.code_changed(span);
                let keeps_source = flags as c_int & MREMAP_DONTUNMAP != 0;
                MemoryChange::Moved { to: (!failed).then(|| pages(result.0, third)), keeps_source }
            }
            _ if failed => return,
            SYS_mmap => {
                let backing = match flags as c_int {
                    flags if flags & MAP_SHARED != 0 => Backing::Shared,
                    flags if flags & MAP_ANONYMOUS != 0 => Backing::Zeroes,
                    _ => Backing::PrivateFile,
                };
                MemoryChange::Mapped { span: pages(result.0, len), backing }
            }
            SYS_shmat => {
                let Some(span) = self.code.span_starting_at(tid, result) else { return };
                MemoryChange::Mapped { span, backing: Backing::Shared }
            }
            SYS_brk => match self.program_break.replace(result) {
                Some(old) if old < result => MemoryChange::Grew(Span { start: old, end: result }),
                Some(old) if old > result => MemoryChange::Unmapping(Span { start: result, end: old }),
                _ => return,
            },
            SYS_madvise => match third as c_int {
                MADV_DONTNEED | MADV_DONTNEED_LOCKED | MADV_REMOVE => {
                    self.code_changed(span);
                    MemoryChange::Discarded { span, lazily: false }
                }
                MADV_FREE | MADV_WIPEONFORK => MemoryChange::Discarded { span, lazily: true },
                _ => return,
            },
            _ => return,
        };
        if let MemoryChange::Mapped { span, .. } | MemoryChange::Moved { to: Some(span), .. } = change {
            self.code_changed(span);
        }
        log.notice(Notice::Memory(change));
    }

    /// Puts a recovered thread back at the end of its system call. A signal that is ignored, or hunt's own
    /// interruption, would not have woken an untraced thread; so a call that failed for it is made again.
    pub fn resume_syscall(&mut self, tid: i32, at: Address, registers: &mut Registers) {
        let Some(guest) = self.guests.get_mut(&tid) else { return };
        let (log, call) = (&guest.log, call_of(&guest.log, registers));
        registers.rip = at.0;
        log.set(field::OWED, Owed::Syscall as u64);
        if call.result == i64::from(-EINTR) && ![SYS_close, SYS_connect].contains(&call.number) {
            registers.general[0] = RESTART_UNLESS_HANDLED as u64;
        }
        let Some(Concern::Timeout(timeout)) = describe(call.number).concern else { return };
        let spent = self.common.clock.since(log.get(field::STARTED));
        let (Timeout::Milliseconds(index) | Timeout::Timespec(index)) = timeout;
        let given = call.arguments[usize::from(index)];
        let shortened = match timeout {
            Timeout::Milliseconds(_) => {
                u64::try_from(given as i32).ok().map(|all| all.saturating_sub(spent.as_millis() as u64))
            }
            Timeout::Timespec(_) => {
                self.memory.word(Address(given)).zip(self.memory.word(Address(given) + 8)).map(|all| {
                    let left =
                        Duration::from_secs(all.0).saturating_add(Duration::from_nanos(all.1)).saturating_sub(spent);
                    log.set(field::TIMEOUT, left.as_secs());
                    log.set(Field(field::TIMEOUT.0 + 8), left.subsec_nanos().into());
                    log.get(field::SELF) + field::TIMEOUT.0 as u64
                })
            }
        };
        if let Some(shortened) = shortened {
            *argument(registers, index) = shortened;
            guest.pending.edited = Some((index, given));
            log.set(field::REPORT_BACK, 1);
        }
    }
}

fn gap_of(kind: &str, number: c_long) -> Gap {
    let detail = match kind {
        "io-uring" => "the program uses io_uring; what the kernel writes for it is not recorded".to_owned(),
        "async-io" => {
            "the program uses asynchronous I/O; what the kernel reads into memory for it is not recorded".to_owned()
        }
        "outside-writes" => {
            "the program uses process_vm_writev or userfaultfd; those writes are not recorded".to_owned()
        }
        _ => format!("what system call {number} writes is not recorded"),
    };
    Gap::new(kind, detail)
}
