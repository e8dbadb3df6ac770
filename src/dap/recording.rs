//! Runs `hunt record` for an editor. The recorder takes over a process's signals and children, so it gets its own.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use hunt_dap::{Job, Launch};
use rustix::process::{Pid, Signal, kill_process};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, OutputModes, tcgetattr, tcsetattr};

const POLL: Duration = Duration::from_millis(10);
/// A program that is to end gets each of these after so many seconds. The last kills the recorder too.
const SIGNALS: [(Signal, u64); 3] = [(Signal::INT, 0), (Signal::TERM, 2), (Signal::KILL, 10)];
/// A process that was let go may hold the streams open.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
const LONGEST_COMPLAINT: usize = 4096;

pub struct Wanted<'a> {
    pub launch: &'a Launch,
    pub program: &'a str,
    pub trace: &'a Path,
    /// The options name the trace themselves.
    pub is_named: bool,
    /// It is to outlast the editor's session.
    pub is_kept: bool,
}

/// Keeps the end of what passes through, which has the reason if the recorder fails.
struct Tail<R>(R, Arc<Mutex<Vec<u8>>>);

impl<R: Read> Read for Tail<R> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let (len, mut tail) = (self.0.read(bytes)?, self.1.lock().unwrap_or_else(PoisonError::into_inner));
        tail.extend(&bytes[..len]);
        let excess = tail.len().saturating_sub(LONGEST_COMPLAINT);
        tail.drain(..excess);
        Ok(len)
    }
}

/// The two ends of a terminal. On a pipe, what `printf` has buffered would be lost in a crash.
fn terminal() -> io::Result<(OwnedFd, OwnedFd)> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let ours = openpt(flags)?;
    unlockpt(&ours)?;
    let theirs = ioctl_tiocgptpeer(&ours, flags)?;
    let mut settings = tcgetattr(&theirs)?;
    settings.output_modes.remove(OutputModes::OPOST);
    tcsetattr(&theirs, OptionalActions::Now, &settings)?;
    Ok((ours, theirs))
}

fn start(Wanted { launch, program, trace, is_named, .. }: &Wanted, stdout: OwnedFd) -> io::Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["record", "--for-editor"]);
    if !is_named {
        command.arg("-o").arg(std::path::absolute(trace)?);
    }
    command.args(&launch.options).args(["--", program]).args(&launch.args);
    for (name, value) in &launch.env {
        _ = match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    // Its own group, since a program may signal all of that.
    command.stdin(Stdio::null()).stdout(stdout).stderr(Stdio::piped()).process_group(0).spawn()
}

/// Returns when the trace is written. If the job is stopped, the program is ended and the trace has what it did.
pub fn record(wanted: &Wanted, job: &Job) -> Result<()> {
    let identity = || wanted.trace.metadata().ok().map(|it| (it.ino(), it.modified().ok()));
    let (older, pipe) = (identity(), |_| io::pipe().map(|(ours, theirs)| (ours.into(), theirs.into())));
    let (stdout, theirs) = terminal().or_else(pipe)?;
    let mut child = start(wanted, theirs).context("cannot start the recorder")?;
    let (tail, (open, closed)) = (Arc::new(Mutex::default()), mpsc::channel::<()>());
    let stderr = Tail(child.stderr.take().context("the recorder has no standard error")?, tail.clone());
    let streams: [(Box<dyn Read + Send>, &str); 2] =
        [(Box::new(File::from(stdout)), "stdout"), (Box::new(stderr), "stderr")];
    for (stream, category) in streams {
        let (console, open) = (job.console(), open.clone());
        thread::Builder::new().spawn(move || (console.pass_on(stream, category), drop(open)))?;
    }
    drop(open);
    wait(&mut child, wanted.is_kept, job)?;
    _ = closed.recv_timeout(LAST_OUTPUT);
    ensure!(!job.is_abandoned(), "the editor has left");
    // Its status may be the program's own, so only the file tells whether it has recorded.
    if identity().is_none_or(|now| Some(now) == older) {
        let tail = tail.lock().unwrap_or_else(PoisonError::into_inner);
        let said = String::from_utf8_lossy(&tail);
        bail!("{}", said.lines().rev().find_map(|line| line.strip_prefix("hunt: ")).unwrap_or("no trace was written"));
    }
    Ok(())
}

fn wait(child: &mut Child, is_kept: bool, job: &Job) -> io::Result<()> {
    let (mut signals, mut stopped_at) = (SIGNALS.into_iter().peekable(), None);
    while child.try_wait()?.is_none() {
        if job.is_abandoned() && !is_kept {
            child.kill()?;
        } else if !job.go_on(None) {
            let waited = stopped_at.get_or_insert_with(Instant::now).elapsed().as_secs();
            if let Some((signal, _)) = signals.next_if(|it| it.1 <= waited) {
                kill_process(Pid::from_child(child), signal)?;
            }
        }
        thread::sleep(POLL);
    }
    Ok(())
}
