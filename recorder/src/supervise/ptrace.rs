//! The few ptrace requests that the supervisor makes. Any of them fails when its thread has just been killed.

use std::io;
use std::mem::MaybeUninit;

use hunt_traces::{Ending, Registers};
use libc::*;

use crate::space::{Dispatch, Sender};
use crate::tables::xsave;

const SET_DISPATCH: c_uint = 0x4210;
const GET_DISPATCH: c_uint = 0x4211;

/// Why `waitpid` returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Ended(Ending),
    /// A signal is about to be delivered.
    Signal(i32),
    /// The thread takes part in stopping its process for this signal.
    Group(i32),
    /// It is new, was interrupted by the supervisor, or was continued.
    Interrupted,
    Syscall,
    Spawned {
        vfork: bool,
    },
    VforkDone,
    Exec,
    Exiting,
}

impl Stop {
    fn of(status: c_int) -> Stop {
        match (status >> 16, WSTOPSIG(status)) {
            _ if WIFEXITED(status) => Stop::Ended(Ending::Exited(WEXITSTATUS(status))),
            _ if WIFSIGNALED(status) => Stop::Ended(Ending::Killed(WTERMSIG(status))),
            (PTRACE_EVENT_FORK | PTRACE_EVENT_CLONE, _) => Stop::Spawned { vfork: false },
            (PTRACE_EVENT_VFORK, _) => Stop::Spawned { vfork: true },
            (PTRACE_EVENT_VFORK_DONE, _) => Stop::VforkDone,
            (PTRACE_EVENT_EXEC, _) => Stop::Exec,
            (PTRACE_EVENT_EXIT, _) => Stop::Exiting,
            (PTRACE_EVENT_STOP, SIGTRAP) => Stop::Interrupted,
            (PTRACE_EVENT_STOP, signal) => Stop::Group(signal),
            (_, signal) if signal == SIGTRAP | 0x80 => Stop::Syscall,
            (_, signal) => Stop::Signal(signal),
        }
    }
}

fn wait_with(tid: i32, flags: c_int) -> io::Result<Option<(i32, Stop)>> {
    let mut status = 0;
    loop {
        // SAFETY: `status` is a valid place for the result.
        match unsafe { waitpid(tid, &mut status, __WALL | flags) } {
            0 => return Ok(None),
            -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            -1 => return Err(io::Error::last_os_error()),
            tid => return Ok(Some((tid, Stop::of(status)))),
        }
    }
}

/// The low words of xmm0 to xmm15, or none if the thread is gone.
pub fn vectors(tid: i32) -> Vec<u64> {
    // SAFETY: the request fills a `user_fpregs_struct`.
    let all = unsafe { fetch(PTRACE_GETFPREGS, tid, 0) };
    let words = |it: user_fpregs_struct| {
        Vec::from_iter(it.xmm_space.chunks(4).map(|it| u64::from(it[1]) << 32 | u64::from(it[0])))
    };
    all.map(words).unwrap_or_default()
}

/// k0 to k7, on a processor that has them.
pub fn masks(tid: i32) -> Option<[u64; 8]> {
    const NT_X86_XSTATE: usize = 0x202;
    let mut image = vec![0u64; xsave::masks_at() / 8 + 8];
    let mut room = iovec { iov_base: image.as_mut_ptr().cast(), iov_len: size_of_val(&image[..]) };
    // SAFETY: the kernel writes no more of the image than `room` allows.
    let result = unsafe { ptrace(PTRACE_GETREGSET, tid, NT_X86_XSTATE, &raw mut room) };
    image.last_chunk().copied().filter(|_| result == 0)
}

/// The error of any request for a thread that has been killed. Its death is reported next.
pub fn gone() -> io::Error {
    io::Error::from_raw_os_error(ESRCH)
}

pub fn is_gone(error: &io::Error) -> bool {
    error.raw_os_error() == Some(ESRCH)
}

/// The next stop of any thread, if there is one.
pub fn poll() -> Option<(i32, Stop)> {
    wait_with(-1, WNOHANG).ok().flatten()
}

pub fn wait_for(tid: i32) -> io::Result<Stop> {
    wait_with(tid, 0)?.map(|(_, stop)| stop).ok_or_else(|| io::ErrorKind::WouldBlock.into())
}

/// The signal by which a child that is not traced is stopped now.
pub fn untraced_stop(pid: i32) -> Option<i32> {
    // SAFETY: zeroes are a valid `siginfo_t`, and stay where there is nothing to report.
    unsafe {
        let mut info: siginfo_t = std::mem::zeroed();
        waitid(P_PID, pid as id_t, &mut info, WSTOPPED | WNOHANG | WNOWAIT);
        (info.si_code == CLD_STOPPED).then(|| info.si_status())
    }
}

/// A request whose arguments are plain numbers.
fn request(request: c_uint, tid: i32, data: usize) -> io::Result<()> {
    // SAFETY: the requests made through here read and write none of this process's memory.
    if unsafe { ptrace(request, tid, 0usize, data) } < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// The request must fill a whole `T` at its data argument.
unsafe fn fetch<T>(request: c_uint, tid: i32, address: usize) -> io::Result<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the caller's promise.
    unsafe {
        if ptrace(request, tid, address, value.as_mut_ptr()) < 0 {
            Err(io::Error::last_os_error())
        } else {
            Ok(value.assume_init())
        }
    }
}

/// # Safety
/// The request must read no more than a `T` at its data argument.
unsafe fn put<T>(request: c_uint, tid: i32, address: usize, value: &T) -> io::Result<()> {
    // SAFETY: the caller's promise.
    if unsafe { ptrace(request, tid, address, std::ptr::from_ref(value)) } < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

pub fn seize(pid: i32) -> io::Result<()> {
    let children = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEVFORKDONE;
    let options = children | PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL;
    request(PTRACE_SEIZE, pid, options as usize)
}

/// Goes on, with a signal or 0.
pub fn resume(tid: i32, signal: i32) -> io::Result<()> {
    request(PTRACE_CONT, tid, signal as usize)
}

pub fn run_to_syscall(tid: i32) -> io::Result<()> {
    request(PTRACE_SYSCALL, tid, 0)
}

/// Leaves a thread in its group stop until the process is continued.
pub fn listen(tid: i32) -> io::Result<()> {
    request(PTRACE_LISTEN, tid, 0)
}

/// Stops a thread without a signal. One that is stopped already stops again before it runs an instruction.
pub fn interrupt(tid: i32) -> io::Result<()> {
    request(PTRACE_INTERRUPT, tid, 0)
}

pub fn detach(tid: i32, signal: i32) -> io::Result<()> {
    request(PTRACE_DETACH, tid, signal as usize)
}

/// The number that comes with the event `stop`.
pub fn event_message(tid: i32, stop: Stop) -> io::Result<i32> {
    // SAFETY: the message is an unsigned long.
    let message: u64 = unsafe { fetch(PTRACE_GETEVENTMSG, tid, 0) }?;
    // A thread that was killed meanwhile may have stopped again on its way out, with its exit status as the message.
    let is_still_there = Stop::of(W_STOPCODE(SignalInfo::of(tid)?.code)) == stop;
    if is_still_there { Ok(message as i32) } else { Err(gone()) }
}

pub fn signal_mask(tid: i32) -> io::Result<u64> {
    // SAFETY: the kernel's signal set has the 8 bytes that are passed as its size.
    unsafe { fetch(PTRACE_GETSIGMASK, tid, 8) }
}

pub fn set_signal_mask(tid: i32, mask: u64) -> io::Result<()> {
    // SAFETY: as above.
    unsafe { put(PTRACE_SETSIGMASK, tid, 8, &mask) }
}

/// Gives the kernel the program's own range, if the thread still has its calls dispatched. That needs Linux 6.4.
pub fn restore_dispatch(tid: i32, Dispatch { selector, start, len }: Dispatch) {
    // The kernel takes a range that wraps around only as the opposite of one that does not.
    let wraps = start.checked_add(len).is_none();
    let config =
        if wraps { [2, selector.0, start.wrapping_add(len), len.wrapping_neg()] } else { [1, selector.0, start, len] };
    // SAFETY: both requests are given the size of the four words.
    unsafe {
        if fetch::<[u64; 4]>(GET_DISPATCH, tid, size_of_val(&config)).is_ok_and(|now| now[0] != 0) {
            let _ = put(SET_DISPATCH, tid, size_of_val(&config), &config);
        }
    }
}

/// A `siginfo_t`, of which only the first fields matter here.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct SignalInfo {
    pub number: i32,
    error: i32,
    pub code: i32,
    /// For a fault the address; for a signal that was sent, the sender's pid in the low half.
    pub subject: u64,
    rest: [u64; 13],
}

const _: () = assert!(size_of::<SignalInfo>() == size_of::<siginfo_t>());

impl SignalInfo {
    pub fn of(tid: i32) -> io::Result<SignalInfo> {
        // SAFETY: it has the size of a `siginfo_t`, and any bytes are valid for it.
        unsafe { fetch(PTRACE_GETSIGINFO, tid, 0) }
    }

    pub fn store(&self, tid: i32) -> io::Result<()> {
        // SAFETY: as above.
        unsafe { put(PTRACE_SETSIGINFO, tid, 0, self) }
    }

    /// Sends the process this very signal. The kernel allows that for a code below 0, other than `SI_TKILL`.
    pub fn queue_for(&self, pid: i32) {
        // SAFETY: it reads a `siginfo_t`.
        unsafe { syscall(SYS_rt_sigqueueinfo, pid, self.number, std::ptr::from_ref(self)) };
    }

    pub fn origin(&self) -> Sender {
        Sender { code: self.code, ids: self.subject }
    }

    /// The process that sent it, unless the kernel did.
    pub fn sender(&self) -> Option<i32> {
        matches!(self.code, SI_USER | SI_QUEUE | SI_TKILL).then_some(self.subject as i32)
    }
}

/// The registers of a stopped thread, as the kernel has them.
#[derive(Clone, Copy)]
pub struct Machine(pub user_regs_struct);

impl Machine {
    pub fn of(tid: i32) -> io::Result<Machine> {
        // SAFETY: the request fills a `user_regs_struct`.
        unsafe { fetch(PTRACE_GETREGS, tid, 0).map(Machine) }
    }

    pub fn store(&self, tid: i32) -> io::Result<()> {
        // SAFETY: the request reads a `user_regs_struct`.
        unsafe { put(PTRACE_SETREGS, tid, 0, &self.0) }
    }

    /// The system call that the thread entered the kernel by.
    pub fn syscall(&self) -> Option<c_long> {
        Some(self.0.orig_rax as i32 as c_long).filter(|number| *number != -1)
    }

    pub fn is_64_bit(&self) -> bool {
        self.0.cs == 0x33
    }

    #[rustfmt::skip]
    fn general(&mut self) -> [&mut u64; 16] {
        let r = &mut self.0;
        [
            &mut r.rax, &mut r.rcx, &mut r.rdx, &mut r.rbx, &mut r.rsp, &mut r.rbp, &mut r.rsi, &mut r.rdi,
            &mut r.r8, &mut r.r9, &mut r.r10, &mut r.r11, &mut r.r12, &mut r.r13, &mut r.r14, &mut r.r15,
        ]
    }

    pub fn registers(mut self) -> Registers {
        Registers {
            rip: self.0.rip,
            flags: self.0.eflags,
            fs_base: self.0.fs_base,
            general: self.general().map(|it| *it),
        }
    }

    /// With these registers. Unless `in_syscall`, the kernel forgets that the thread was in one, and restarts nothing.
    pub fn with(mut self, registers: &Registers, in_syscall: bool) -> Machine {
        self.general().into_iter().zip(registers.general).for_each(|(register, value)| *register = value);
        (self.0.rip, self.0.eflags) = (registers.rip, registers.flags);
        if !in_syscall {
            self.0.orig_rax = u64::MAX;
        }
        self
    }
}

pub fn send(pid: i32, signal: i32) {
    // SAFETY: sending a signal touches no memory.
    unsafe { libc::kill(pid, signal) };
}
