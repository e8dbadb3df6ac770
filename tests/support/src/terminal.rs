//! An interactive shell on a pseudo-terminal, to type at.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::program::hunt_path;

const PROMPT: &str = "<prompt>";
/// Each wait is for one line of output.
const PATIENCE: Duration = Duration::from_secs(30);

/// Everything in the shell's session is killed when this is dropped.
pub struct Terminal {
    master: File,
    shell: Child,
    screen: String,
    /// How much of the screen earlier waits have used up.
    seen: usize,
    /// The start of a character that the last read cut in two.
    unread: Vec<u8>,
}

impl Terminal {
    /// Starts bash in `folder`, with the binary under test in `$HUNT`. What is typed is not echoed.
    pub fn open(folder: &Path) -> Result<Terminal> {
        let master = File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open("/dev/ptmx")?;
        // SAFETY: the calls take no pointers, and the new descriptor is checked and has no other owner.
        let slave = unsafe {
            libc::unlockpt(master.as_raw_fd());
            let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
            let slave = libc::ioctl(master.as_raw_fd(), libc::TIOCGPTPEER, flags);
            ensure!(slave >= 0, "no pseudo-terminal: {}", io::Error::last_os_error());
            File::from_raw_fd(slave)
        };
        let mut bash = Command::new("bash");
        bash.args(["--norc", "--noediting", "+o", "history", "-i"]).current_dir(folder);
        bash.envs([("PS1", PROMPT), ("NO_COLOR", "1"), ("LC_ALL", "C")]).env("HUNT", hunt_path());
        bash.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
        // SAFETY: the closure makes only async-signal-safe calls.
        unsafe {
            bash.pre_exec(|| {
                // A test runner in the background ignores these, and bash would hand that on.
                for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                let failed = libc::setsid() < 0 || libc::ioctl(0, libc::TIOCSCTTY, 0) < 0;
                if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
            })
        };
        let mut terminal =
            Terminal { master, shell: bash.spawn()?, screen: String::new(), seen: 0, unread: Vec::new() };
        terminal.prompt()?;
        terminal.press("stty -echo; set -b\n")?;
        terminal.prompt()?;
        Ok(terminal)
    }

    pub fn press(&mut self, keys: &str) -> Result<()> {
        Ok(self.master.write_all(keys.as_bytes())?)
    }

    /// Waits until `text` is shown, and gives what was shown between the last wait and it.
    pub fn wait_for(&mut self, text: &str) -> Result<String> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some((before, _)) = self.screen[self.seen..].split_once(text) {
                self.seen += before.len() + text.len();
                return Ok(before.to_owned());
            }
            let left = deadline.saturating_duration_since(Instant::now());
            let mut wanted = libc::pollfd { fd: self.master.as_raw_fd(), events: libc::POLLIN, revents: 0 };
            // SAFETY: `wanted` is one valid entry.
            let is_ready = !left.is_zero() && unsafe { libc::poll(&mut wanted, 1, left.as_millis() as i32) } > 0;
            ensure!(is_ready, "{text:?} did not appear on the screen:\n{}", self.screen);
            let mut bytes = [0; 4096];
            let len = self.master.read(&mut bytes)?;
            self.unread.extend(&bytes[..len]);
            let cut_off = str::from_utf8(&self.unread).err().filter(|error| error.error_len().is_none());
            let whole = self.unread.drain(..cut_off.map_or(self.unread.len(), |error| error.valid_up_to()));
            self.screen += &String::from_utf8_lossy(whole.as_slice()).replace('\r', "");
        }
    }

    /// Waits until the shell has the terminal again, and gives what was shown until then.
    pub fn prompt(&mut self) -> Result<String> {
        self.wait_for(PROMPT)
    }

    /// Waits for the job in the foreground, and gives its status.
    pub fn status(&mut self) -> Result<i32> {
        self.prompt()?;
        self.press("echo \"status=$?\"\n")?;
        self.wait_for("status=")?;
        Ok(self.prompt()?.trim().parse()?)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
        for pid in processes.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
            // SAFETY: no memory is involved. The shell has not been reaped, so the session's id is still its own.
            unsafe {
                if libc::getsid(pid) == self.shell.id() as libc::pid_t {
                    libc::kill(pid, libc::SIGKILL);
                }
            }
        }
        _ = self.shell.wait();
    }
}
