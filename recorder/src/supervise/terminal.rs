//! The recorder's own signals. The terminal and its signals belong to the program, so hunt takes none of their
//! default actions: it passes on what was meant for the program, and stops when the program has.

use std::mem::MaybeUninit;
use std::time::Duration;

use libc::*;

use super::ptrace::SignalInfo;

pub const ENDING: [i32; 4] = [SIGINT, SIGTERM, SIGHUP, SIGQUIT];
/// With the real-time signals, all others. A true fault of the recorder's kills it although it is blocked, and a
/// blocked `SIGXFSZ` makes a file size limit an error like a full disk.
const PASSED_ON: [i32; 21] = [
    SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCONT, SIGABRT, SIGVTALRM, SIGPROF, SIGIO, SIGURG, SIGPWR, SIGSTKFLT,
    SIGXCPU, SIGTRAP, SIGSYS, SIGPIPE, SIGXFSZ, SIGSEGV, SIGBUS, SIGILL, SIGFPE,
];
pub const STOPPING: [i32; 3] = [SIGTSTP, SIGTTIN, SIGTTOU];

pub fn is_ignored(signal: i32) -> bool {
    let mut action = MaybeUninit::<sigaction>::zeroed();
    // SAFETY: the action is only read, into a valid place for which zeroes are valid too.
    unsafe {
        sigaction(signal, std::ptr::null(), action.as_mut_ptr()) == 0 && action.assume_init().sa_sigaction == SIG_IGN
    }
}

fn set_of(signals: impl IntoIterator<Item = i32>) -> sigset_t {
    // SAFETY: zeroes are the empty set, and `sigaddset` writes only to it.
    unsafe {
        let mut set = std::mem::zeroed();
        signals.into_iter().for_each(|signal| _ = sigaddset(&mut set, signal));
        set
    }
}

fn change_mask(how: i32, set: &sigset_t) -> sigset_t {
    let mut old = set_of([]);
    // SAFETY: both sets are valid.
    unsafe { pthread_sigmask(how, set, &mut old) };
    old
}

/// While it lives, the signals that matter are blocked in this thread and those that it starts.
pub struct Signals {
    awaited: sigset_t,
    original_mask: sigset_t,
    child_was_ignored: bool,
}

impl Signals {
    pub fn block() -> Signals {
        let awaited =
            || ENDING.into_iter().chain(PASSED_ON).chain(STOPPING).chain([SIGCHLD]).chain(SIGRTMIN()..=SIGRTMAX());
        let original_mask = change_mask(SIG_BLOCK, &set_of(awaited()));
        let child_was_ignored = is_ignored(SIGCHLD);
        // SAFETY: the default action needs no handler.
        unsafe { signal(SIGCHLD, SIG_DFL) };
        Signals { awaited: set_of(awaited()), original_mask, child_was_ignored }
    }

    /// Puts back what was there. It is async-signal-safe.
    pub fn restore(&self) {
        // SAFETY: neither action needs a handler.
        unsafe { signal(SIGCHLD, if self.child_was_ignored { SIG_IGN } else { SIG_DFL }) };
        change_mask(SIG_SETMASK, &self.original_mask);
    }

    pub fn wait(&self, most: Duration) -> Option<SignalInfo> {
        let timeout = timespec { tv_sec: most.as_secs() as i64, tv_nsec: most.subsec_nanos().into() };
        let mut info = MaybeUninit::<SignalInfo>::zeroed();
        // SAFETY: `SignalInfo` has the size of a `siginfo_t`, and any bytes are valid for it.
        unsafe { (sigtimedwait(&self.awaited, info.as_mut_ptr().cast(), &timeout) > 0).then(|| info.assume_init()) }
    }

    /// Stops the recorder as the program was stopped, so that the shell sees it. Returns when it is continued.
    pub fn stop_as(&self, signal: i32) {
        super::ptrace::send(std::process::id() as i32, signal);
        change_mask(SIG_UNBLOCK, &set_of([signal]));
        change_mask(SIG_BLOCK, &set_of([signal]));
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // What is still pending was meant for the program, or has been reported as a failed write.
        while self.wait(Duration::ZERO).is_some() {}
        self.restore();
    }
}
