//! Records a program: ptrace supervises it, translated code logs what it does, and a consumer turns the logs into a trace.
//!
//! ```text
//! supervise ── space ── translate                            the program's side
//!                 └──── log ── consume                       takes each record through the stages:
//!                                 ├── ahead                  on several cores
//!                                 ├── order
//!                                 └── check ── allocators ── threads ── output
//! ```

mod ahead;
mod allocators;
mod check;
mod consume;
mod directives;
mod error;
mod exception;
mod leaks;
mod limits;
mod log;
mod maps;
mod memory;
mod module;
mod order;
mod output;
mod privileges;
mod procfs;
mod sites;
mod space;
mod supervise;
mod tables;
mod threads;
mod timing;
mod translate;

use std::ffi::OsString;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};

use hunt_traces::{Checks, Ending, Run};

use self::error::plain;
use self::log::ring::Reader;
use self::output::{Destination, Sink, follow_news};
use self::space::{Clock, Common};
use self::supervise::Supervisor;
use self::supervise::launch::{self, Launch, find_program};
use self::supervise::terminal::Signals;

/// What to record, and how.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// By default `<program>.<pid>.hunt` in the current folder, with a number added if that name is taken.
    pub output: Option<PathBuf>,
    /// How large the trace may grow.
    pub max_size: MaxSize,
    /// Pad each request and delay each free.
    pub guard: bool,
    /// Also keep the writes to mapped memory, globals and stacks.
    pub all_writes: bool,
    /// Check writes and frees only.
    pub no_reads: bool,
    /// End the program soon after its first finding.
    pub stop_on_finding: bool,
    /// Keep the real bytes of the live blocks at the end of each process.
    pub verify: bool,
    /// The routines of the program's own pools and arenas.
    pub allocators: Vec<Routine>,
    /// Leave to the program alone the descriptors that it inherits, except standard error, so that a peer sees it
    /// close them. The calling process loses them: they lead to `/dev/null` from then on.
    pub hand_over_descriptors: bool,
}

pub use self::error::Error;
pub use self::output::MaxSize;

// The other crates of hunt need these, and nothing is promised of them.
#[doc(hidden)]
pub use {
    self::output::{Rescue, Snapshots},
    self::tables::described::{BadRoutine, Routine},
    self::timing::Timing,
    hunt_symbols::allocation_may_fail,
};

impl Options {
    pub fn new(command: Vec<OsString>) -> Options {
        Options { command, ..Options::default() }
    }
}

/// What the user may want to know while the recording runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// The first process has ended, and these have not.
    WaitingFor(&'a str),
    /// The program has ended, and the trace is still being written. This many bytes have been stored so far.
    Finishing(u64),
    /// Follows the last [`Progress::Finishing`].
    Finished,
}

/// A finished recording.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Recorded {
    /// Where the trace can be read.
    pub trace: PathBuf,
    /// The trace was deleted, moved or written over while the program ran.
    pub rescue: Option<Rescue>,
    /// How the first process ended.
    pub ending: Ending,
    /// Why the trace could not be written to its end.
    pub cut_short: Option<String>,
    /// The user asked the program to end, as with Ctrl-C.
    pub interrupted: bool,
    /// hunt ended the program, for [`Options::stop_on_finding`].
    pub stopped: bool,
    /// For [`Options::verify`].
    pub snapshots: Option<Snapshots>,
    #[doc(hidden)]
    pub timing: Timing,
}

impl Recorded {
    /// Whether a fault or an abort killed the first process, recorded or not.
    pub fn has_crashed(&self) -> bool {
        matches!(self.ending, Ending::Killed(signal) if check::FATAL.contains(&signal))
    }
}

/// Runs the command and all that it starts, and writes their trace.
///
/// It takes over the process's signals and reaps all its children, so no other thread may be running.
pub fn record(options: &Options, progress: &mut dyn FnMut(Progress)) -> Result<Recorded, Error> {
    record_live(options, progress, None)
}

/// Called on a thread of the recorder's when the trace may have a new finding, with a name that opens it.
#[doc(hidden)]
pub type Look = Box<dyn FnMut(&Path) + Send>;

/// As [`record`], with a look at the trace while it grows.
#[doc(hidden)]
pub fn record_live(
    options: &Options,
    progress: &mut dyn FnMut(Progress),
    look: Option<Look>,
) -> Result<Recorded, Error> {
    let name = options.command.first().cloned().unwrap_or_default();
    let program = find_program(&name)?;
    if !procfs::is_of_own_namespace() {
        return Err(Error::ForeignProc);
    }
    let (signals, cpu_before) = (Signals::block(), timing::of_process());
    let mut launch = Launch::fork(&program, &options.command, &signals)?;
    let _limits = limits::Raised::now()?;
    if options.hand_over_descriptors {
        launch::hand_over_descriptors();
    }
    let destination = Destination::create(options.output.as_deref(), &program, launch.pid)?;
    let (mut sink, meter) = Sink::start(&destination, options.max_size)?;
    let looker = look.map(|mut look| {
        // The program may delete the trace's own name.
        let (path, (sender, news)) = (format!("/proc/self/fd/{}", destination.file.as_raw_fd()), mpsc::channel());
        sink.news = Some(sender);
        std::thread::Builder::new().name("live".into()).spawn(move || follow_news(&news, || look(path.as_ref())))
    });
    let looker = looker.transpose()?;

    let run = Run {
        command: options.command.iter().map(|argument| argument.as_bytes().to_vec()).collect(),
        directory: std::env::current_dir().unwrap_or_default().into_os_string().into_vec(),
        hunt_version: env!("CARGO_PKG_VERSION").to_owned(),
        guard: options.guard,
        all_writes: options.all_writes,
    };
    let (directives, gone) = (directives::Directives::default(), Arc::new(AtomicBool::new(false)));
    let (first, arrival) = mpsc::channel();
    let snapshots = options.verify.then(Snapshots::new).transpose()?;
    let settings = consume::Settings {
        run,
        checks: Checks { reads: !options.no_reads, leaks: true },
        snapshots: snapshots.clone(),
        described: options.allocators.clone(),
        stop_on_finding: options.stop_on_finding,
        directives: directives.clone(),
    };
    let consumer = consume::start(settings, sink, arrival, gone.clone())?;
    let reader = Reader { thread: consumer.thread().clone(), gone: gone.clone() };
    let common = Common {
        modules: module::Modules::new(options.allocators.clone(), &program),
        reader,
        directives,
        root: launch.pid,
        clock: Clock::start(),
    };
    let mode = translate::Mode {
        stamped: false,
        all_writes: options.all_writes,
        guard: options.guard,
        reads: !options.no_reads,
        ..Default::default()
    };

    launch.go()?;
    let supervised = Supervisor::new(Arc::new(common), mode, &signals, first, progress).run();
    gone.store(true, Ordering::SeqCst);
    consumer.thread().unpark();
    let mut was_slow = false;
    meter.wait(|stored| {
        was_slow = true;
        progress(Progress::Finishing(stored));
    });
    if was_slow {
        progress(Progress::Finished);
    }
    let written = consumer.join().unwrap_or(Ok(Timing::default()));
    let timing = Timing { total: timing::of_process() - cpu_before, ..written.as_ref().copied().unwrap_or_default() };

    _ = looker.map(std::thread::JoinHandle::join);

    let (ending, outcome) = supervised?;
    if !outcome.started {
        return Err(match launch.failure() {
            Some(error) => Error::from_exec(name, &error),
            None => Error::DiedAtStart { program: name, status: ending.status() },
        });
    }
    let (trace, rescue) = destination.keep();
    Ok(Recorded {
        trace,
        rescue,
        ending,
        cut_short: written.err().map(|error| plain(&error)),
        interrupted: outcome.interrupted,
        stopped: outcome.stopped,
        snapshots,
        timing,
    })
}
