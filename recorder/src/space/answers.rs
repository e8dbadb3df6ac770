//! The system calls that get another answer than the kernel's, or are made with other arguments than the program's.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use hunt_traces::{Address, Gap, GapKind};
use libc::*;

use super::State;
use super::call::Call;
use super::dispatch::PR_SET_SYSCALL_USER_DISPATCH;
use super::seccomp::{self, Sandbox};
use super::senders::with_room_for_sender;
use crate::directives::Directive;
use crate::log::layout::{PAGE, field, scratch};
use crate::log::notice::{Notice, ThreadLog};
use crate::privileges;
use crate::tables::syscalls::{Concern, concern};

const ARCH_SET_GS: u64 = 0x1001;
const ARCH_GET_GS: u64 = 0x1004;
const ARCH_SHSTK_ENABLE: u64 = 0x5001;
const ARCH_SHSTK_STATUS: u64 = 0x5005;
const UNTRACED: u64 = CLONE_UNTRACED as u64;

/// What becomes of a call.
pub enum Answer {
    /// The kernel gets this one.
    Made(Call),
    /// It is not made, and has this result.
    Given(c_int),
    /// The supervisor must act first.
    Referred(Directive),
}

#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
impl State {
    pub(super) fn answer_to(&mut self, call: &Call, log: &ThreadLog) -> Answer {
        let (tid, [first, second, ..]) = (call.tid, call.arguments);
        let release = |target, kind, why| Answer::Referred(Directive::Release { target, asker: tid, kind, why });
        match call.number {
            SYS_rseq => self.refuse_sequences(tid, log),
            SYS_arch_prctl if first == ARCH_SET_GS && second >= 1 << 47 => Answer::Given(-EPERM),
            SYS_arch_prctl if first == ARCH_SET_GS => {
                log.set(field::GS_BASE, second);
                Answer::Given(0)
            }
            SYS_arch_prctl if first == ARCH_GET_GS => {
                let stored = self.memory.write(Address(second), &log.get(field::GS_BASE).to_le_bytes());
                Answer::Given(if stored.is_ok() { 0 } else { -EFAULT })
            }
            // A shadow stack would hold the cache's return addresses, and the real one the program's.
            SYS_arch_prctl if first == ARCH_SHSTK_ENABLE => Answer::Given(-lack_of_shadow_stacks()),
            // An untraced child would run in the cache with its parent's log.
            SYS_clone => Answer::Made(call.with(0, first & !UNTRACED)),
            SYS_clone3 => Answer::Made(self.traced_clone3(call, log).unwrap_or(*call)),
            // The first process would make the recorder its tracer, which it is.
            SYS_ptrace if first == PTRACE_TRACEME.into() && tid == self.common.root => Answer::Given(0),
            SYS_ptrace if first == PTRACE_TRACEME.into() => {
                release(tid, GapKind::Ptrace, "asked its parent to trace it")
            }
            SYS_ptrace if [PTRACE_ATTACH, PTRACE_SEIZE].map(u64::from).contains(&first) => {
                release(second as i32, GapKind::Ptrace, "was wanted by another tracer")
            }
            SYS_prctl if first as c_int == PR_SET_SYSCALL_USER_DISPATCH => Answer::Made(self.with_own_range(call)),
            SYS_prctl | SYS_seccomp => match seccomp::sandbox(call, &self.memory) {
                Sandbox::ForbidsRecording => {
                    release(tid, GapKind::Seccomp, "entered a sandbox that forbids the futex calls that hunt needs")
                }
                sandbox => {
                    self.is_sealed |= sandbox == Sandbox::ForbidsAttaching;
                    Answer::Made(*call)
                }
            },
            SYS_execve | SYS_execveat if privileges::are_granted_by(&self.program_of(call)) => {
                release(tid, GapKind::Setuid, "ran a program that gains privileges, which it cannot while traced")
            }
            SYS_mlockall if first as c_int & MCL_CURRENT != 0 && self.is_sealed => {
                let detail = "mlockall counts hunt's memory too, in a process whose seccomp filter leaves no other way";
                log.notice(Notice::Gap(Gap::new(GapKind::ResourceLimit, detail)));
                Answer::Made(*call)
            }
            SYS_mlockall if first as c_int & !(MCL_FUTURE | MCL_ONFAULT) == MCL_CURRENT => {
                Answer::Referred(Directive::LockAll { tid, next: Address(log.get(field::TARGET)) })
            }
            SYS_setrlimit | SYS_prlimit64 => {
                self.before_limit(call, log);
                Answer::Made(*call)
            }
            number if concern(number) == Some(Concern::Memory) => {
                self.before_mapping(log, call).map_or(Answer::Made(*call), Answer::Given)
            }
            _ => Answer::Made(with_room_for_sender(call, log)),
        }
    }

    /// A critical section is known to the kernel by its address, so a translated one would not be atomic. Without
    /// restartable sequences, libraries fall back to locks.
    fn refuse_sequences(&mut self, tid: i32, log: &ThreadLog) -> Answer {
        // glibc asks once as it starts, from the loader or a static program, and has no use for them itself.
        let code = self.code.view(Address(log.get(field::TARGET)), (tid, log), &self.memory, &self.common.modules);
        let is_through_libc = crate::translate::Code::module(&code)
            .is_some_and(|(module, _)| module.image.as_ref().and_then(|it| it.soname()) == Some(b"libc.so.6"));
        if std::mem::replace(&mut self.has_asked_for_sequences, true) || is_through_libc {
            let detail = "the program asked for restartable sequences, and was told that the kernel has none";
            log.notice(Notice::Gap(Gap::new(GapKind::Refused, detail)));
        }
        Answer::Given(-ENOSYS)
    }

    /// The flags are in the program's memory, so the kernel is given a copy.
    fn traced_clone3(&self, call: &Call, log: &ThreadLog) -> Option<Call> {
        self.memory.word(call.pointer(0)).filter(|flags| flags & UNTRACED != 0)?;
        let bytes = self.memory.bytes(call.pointer(0), (call.arguments[1] as usize).min(PAGE).next_multiple_of(8));
        let mut words: Vec<_> = bytes.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        *words.first_mut()? &= !UNTRACED;
        Some(call.with(0, log.lend(scratch::VECTORS, &words).0))
    }

    /// The file that an `execve` or `execveat` names.
    fn program_of(&self, call: &Call) -> PathBuf {
        let [first, second, ..] = call.arguments;
        let (start, name) = if call.number == SYS_execve { (AT_FDCWD, first) } else { (first as c_int, second) };
        let start = if start == AT_FDCWD { "cwd".to_owned() } else { format!("fd/{start}") };
        let mut path = PathBuf::from(format!("/proc/{}/{start}", call.tid));
        let name = self.memory.string(Address(name), PATH_MAX as usize);
        if !name.is_empty() {
            path.push(OsStr::from_bytes(&name));
        }
        path
    }
}

/// What this kernel answers on a processor without shadow stacks.
fn lack_of_shadow_stacks() -> c_int {
    let mut features = 0u64;
    // SAFETY: the request writes one word.
    let knows_them = unsafe { syscall(SYS_arch_prctl, ARCH_SHSTK_STATUS, &raw mut features) } == 0;
    if knows_them { EOPNOTSUPP } else { EINVAL }
}
