//! Runs a command so that neither it nor its children outlive the test.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;
use std::{mem, thread};

use anyhow::{Context, Result, ensure};

/// Far more than any test program needs, even on a busy machine.
pub const TIME_LIMIT: Duration = Duration::from_secs(120);

/// How a command ended, and what it printed.
#[derive(Debug)]
pub struct Run {
    /// As a shell reports it: 128 + N after signal N.
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Run {
    pub fn stdout_text(&self) -> String {
        String::from_utf8_lossy(&self.stdout).into_owned()
    }

    pub fn stderr_text(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }

    /// Asserts that hunt printed nothing but one line with these words, and exited with `status`.
    #[track_caller]
    pub fn assert_refused(&self, status: i32, words: &str) {
        let said = self.stderr_text();
        assert_eq!((self.status, said.lines().count(), self.stdout.len()), (status, 1, 0), "{said}");
        assert!(said.starts_with("hunt: ") && said.contains(words), "no {words:?} in: {said}");
    }
}

/// Runs `command` to its end, with no input and within [`TIME_LIMIT`].
pub fn run(command: &mut Command) -> Result<Run> {
    run_within(command, TIME_LIMIT)
}

/// Runs `command` in a process group of its own, and then kills whatever is left of that group.
pub fn run_within(command: &mut Command, limit: Duration) -> Result<Run> {
    // Files, since a pipe would stay open for as long as a stray child holds it.
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
    // SAFETY: the closure makes one system call, and touches no memory.
    unsafe { command.pre_exec(keep_only_standard_descriptors) };
    let mut child = command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?;

    let (sender, ended) = mpsc::channel();
    let in_time = thread::scope(|scope| {
        scope.spawn(|| {
            wait_without_reaping(&child);
            _ = sender.send(());
        });
        let in_time = ended.recv_timeout(limit).is_ok();
        // SAFETY: no memory is involved. The child has not been reaped, so the group's id is still its own.
        unsafe { libc::killpg(child.id() as libc::pid_t, libc::SIGKILL) };
        in_time
    });
    let status = child.wait()?;
    let status = status.code().or(status.signal().map(|signal| 128 + signal)).context("no exit status")?;
    let run = Run { status, stdout: contents(stdout)?, stderr: contents(stderr)? };
    ensure!(in_time, "{:?} did not end in {limit:?}\n{}", command.get_program(), run.stderr_text());
    Ok(run)
}

/// What started the tests may have leaked descriptors, and they would count against a test's limit.
fn keep_only_standard_descriptors() -> io::Result<()> {
    // SAFETY: it only sets flags. A kernel before 5.11 refuses, and the descriptors then stay.
    unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) };
    Ok(())
}

fn wait_without_reaping(child: &Child) {
    let mut info = mem::MaybeUninit::uninit();
    // SAFETY: `info` is valid for the kernel to write to, and is never read.
    while unsafe { libc::waitid(libc::P_PID, child.id(), info.as_mut_ptr(), libc::WEXITED | libc::WNOWAIT) } != 0
        && io::Error::last_os_error().kind() == io::ErrorKind::Interrupted
    {}
}

fn contents(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}
