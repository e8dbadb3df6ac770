//! Tells a signal to hunt's whole process group from one to hunt alone, where the program is no longer watched.
//!
//! Nothing in a signal says which it was. So an idle child joins the group, and reports the signals that it gets.

use std::io::{self, Read};
use std::os::fd::AsRawFd;

use libc::*;

use super::ptrace::SignalInfo;
use crate::procfs;

pub struct Witness {
    pid: i32,
    reports: io::PipeReader,
}

impl Witness {
    pub fn start() -> io::Result<Witness> {
        let (reports, report) = io::pipe()?;
        let (descriptors, arguments) = (procfs::own_descriptors(), procfs::own_arguments().unwrap_or_default());
        // SAFETY: the child makes only async-signal-safe calls and never returns. The bytes that it clears are its
        // copy of the arguments, which it does not read.
        let pid = unsafe {
            fcntl(reports.as_raw_fd(), F_SETFL, O_NONBLOCK);
            let (parent, pid) = (getpid(), fork());
            if pid == 0 {
                prctl(PR_SET_PDEATHSIG, SIGKILL);
                // Whoever picks hunt by its name or its arguments does not mean the program too.
                prctl(PR_SET_NAME, c"witness".as_ptr());
                (arguments.start.0..arguments.end.0).for_each(|at| (at as *mut u8).write_volatile(0));
                descriptors.iter().filter(|it| **it != report.as_raw_fd()).for_each(|it| _ = close(*it));
                let (mut all, mut info): (sigset_t, siginfo_t) = std::mem::zeroed();
                sigfillset(&mut all);
                sigprocmask(SIG_SETMASK, &all, std::ptr::null_mut());
                while getppid() == parent {
                    if sigwaitinfo(&all, &mut info) > 0 {
                        write(report.as_raw_fd(), (&raw const info).cast(), size_of::<siginfo_t>());
                    }
                }
                _exit(0);
            }
            pid
        };
        if pid < 0 { Err(io::Error::last_os_error()) } else { Ok(Witness { pid, reports }) }
    }

    pub fn next_signal(&mut self) -> Option<SignalInfo> {
        let mut bytes = [0; size_of::<SignalInfo>()];
        self.reports.read_exact(&mut bytes).ok()?;
        // SAFETY: any bytes are valid for it.
        Some(unsafe { std::mem::transmute::<[u8; size_of::<SignalInfo>()], SignalInfo>(bytes) })
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: no memory is involved. The id is only signalled while it is still that of a child.
        unsafe {
            if waitpid(self.pid, std::ptr::null_mut(), WNOHANG) == 0 {
                kill(self.pid, SIGKILL);
                waitpid(self.pid, std::ptr::null_mut(), 0);
            }
        }
    }
}
