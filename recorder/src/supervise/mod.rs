//! The supervisor: the one thread that uses ptrace. It sees starts, execs, signals and deaths, and nothing that a
//! program does millions of times.

mod errands;
mod exec;
mod flush;
mod hold;
mod inject;
pub mod launch;
mod lifecycle;
mod locking;
mod ptrace;
mod relay;
mod release;
mod signals;
mod spawn;
mod suspend;
pub mod terminal;
mod waiting;
mod witness;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use hunt_traces::{Ending, Gap, GapKind};
use rustc_hash::FxHashMap;

use self::hold::Hold;
use self::ptrace::{SignalInfo, Stop, send};
use self::relay::Relay;
use self::terminal::{ENDING, STOPPING, Signals};
use self::waiting::{Errands, PATIENCE, Suspension};
use crate::directives::Directive;
use crate::log::notice::Newcomer;
use crate::space::{Common, Recovered, Space, Tree};
use crate::translate::Mode;
use crate::{Error, Progress, procfs};

/// A traced thread.
struct TracedThread {
    pid: i32,
    space: Arc<Space>,
    /// A signal is on its way to the thread in this state; the next stop shows whether a handler took it.
    delivering: Option<Recovered>,
    /// The last signal that was let through.
    last_signal: i32,
    /// That signal was a fault, which the thread gets again if it goes on here.
    fault_at: Option<u64>,
    /// It is in a group stop for this signal.
    stopped_by: Option<i32>,
    /// It must leave the code cache at its next stop.
    must_leave: bool,
    /// It is to be let go at its next stop, for this reason.
    release: Option<Gap>,
    errands: Errands,
    /// It sleeps until its vfork child is done, and cannot be stopped.
    in_vfork: bool,
    /// It is a vfork child, in its parent's space.
    borrows_space: bool,
}

impl TracedThread {
    /// Whether it has been asked to stop.
    fn is_wanted(&self) -> bool {
        self.must_leave || self.release.is_some() || !self.errands.is_empty()
    }
}

pub struct Supervisor<'a> {
    common: Arc<Common>,
    tree: Arc<Tree>,
    mode: Mode,
    signals: &'a Signals,
    progress: &'a mut dyn FnMut(Progress),
    /// Takes the first thread to the consumer; all others come through their parents' logs.
    first: Option<Sender<Newcomer>>,
    traced_threads: FxHashMap<i32, TracedThread>,
    /// Stops that were waited for out of turn.
    backlog: VecDeque<(i32, Stop)>,
    /// New threads that stopped before their parents reported them.
    unclaimed: FxHashMap<i32, Stop>,
    /// Threads that wait until a process is released.
    askers: Vec<(i32, i32)>,
    /// When the calls that these threads are in time out.
    deadlines: FxHashMap<i32, Instant>,
    holds: Vec<Hold>,
    relay: Relay,
    suspension: Suspension,
    root_ending: Option<(Ending, Instant)>,
    outcome: Outcome,
    failure: Option<Error>,
    /// All processes have been killed, and so is any that they were just making.
    is_killing: bool,
}

/// What the supervisor knows when the tree has ended.
#[derive(Clone, Copy, Default)]
pub struct Outcome {
    /// The first process got as far as `exec`.
    pub started: bool,
    /// The user asked the program to end.
    pub interrupted: bool,
    /// hunt ended the program.
    pub stopped: bool,
}

impl<'a> Supervisor<'a> {
    pub fn new(
        common: Arc<Common>,
        mode: Mode,
        signals: &'a Signals,
        first: Sender<Newcomer>,
        progress: &'a mut dyn FnMut(Progress),
    ) -> Supervisor<'a> {
        Supervisor {
            common,
            mode,
            signals,
            progress,
            first: Some(first),
            traced_threads: FxHashMap::default(),
            backlog: VecDeque::new(),
            unclaimed: FxHashMap::default(),
            askers: Vec::new(),
            tree: Arc::new(Tree::start()),
            deadlines: FxHashMap::default(),
            holds: Vec::new(),
            relay: Relay::default(),
            suspension: Suspension::default(),
            root_ending: None,
            outcome: Outcome::default(),
            failure: None,
            is_killing: false,
        }
    }

    /// Supervises until the first process and all that it started have ended.
    pub fn run(mut self) -> Result<(Ending, Outcome), Error> {
        let mut announced = false;
        loop {
            // The kernel reports threads in a fixed order, so all that are stopped are collected before any runs again.
            self.backlog.extend(std::iter::from_fn(ptrace::poll));
            let busy = !self.backlog.is_empty();
            while let Some((tid, stop)) = self.backlog.pop_front() {
                self.forget_held(tid);
                match self.on_stop(tid, stop) {
                    // The thread was killed meanwhile, and its death comes next.
                    Err(error) if ptrace::is_gone(&error) => {}
                    // The kernel refuses registers that were recovered from a ruined context. The consumer tells of it.
                    Err(_) if self.is_overwritten(tid) => self.obey(Directive::Kill { tid }),
                    Err(error) => self.fail(error.into()),
                    Ok(()) => {}
                }
                self.end_hold(tid);
            }
            self.common.directives.take().into_iter().for_each(|directive| self.obey(directive));
            self.follow_suspension();
            if self.root_ending.is_none() {
                self.pass_signals_on();
            }
            let waits = [self.follow_holds(), self.keep_deadlines(), self.relay.patience(), self.suspension.patience()];
            let mut patience = waits.into_iter().flatten().min().unwrap_or(Duration::from_secs(1));
            match self.root_ending {
                Some((ending, _)) if self.traced_threads.is_empty() => {
                    // Their parents died before they could be told of them.
                    self.unclaimed.keys().for_each(|tid| send(*tid, libc::SIGKILL));
                    return self.failure.map_or(Ok((ending, self.outcome)), Err);
                }
                Some((_, since)) if !announced => {
                    announced = since.elapsed() >= PATIENCE;
                    patience = patience.min(PATIENCE.saturating_sub(since.elapsed()));
                    if announced {
                        (self.progress)(Progress::WaitingFor(&procfs::names(
                            self.traced_threads.values().map(|it| it.pid),
                        )));
                    }
                }
                _ => {}
            }
            if let Some(info) = self.signals.wait(if busy { Duration::ZERO } else { patience }) {
                self.on_own_signal(&info);
            }
        }
    }

    fn on_stop(&mut self, tid: i32, stop: Stop) -> io::Result<()> {
        // After its end, its id may be given out again.
        let is_root = tid == self.common.root && self.root_ending.is_none();
        match stop {
            Stop::Ended(ending) => {
                self.on_ended(tid, ending);
                if is_root {
                    self.root_ending = Some((ending, Instant::now()));
                    self.relay = Relay::default();
                }
                Ok(())
            }
            Stop::Exec => self.on_exec(tid),
            Stop::Exiting => self.on_exiting(tid),
            // Before its first `exec`, the first process is still a copy of the recorder.
            Stop::Signal(signal) if !self.traced_threads.contains_key(&tid) => ptrace::resume(tid, signal),
            Stop::Group(_) if is_root && !self.outcome.started => ptrace::listen(tid),
            _ if is_root && !self.outcome.started => ptrace::resume(tid, 0),
            _ if !self.traced_threads.contains_key(&tid) => {
                self.unclaimed.insert(tid, stop);
                Ok(())
            }
            Stop::Signal(signal) => self.on_signal(tid, signal),
            Stop::Interrupted | Stop::Syscall => self.on_interrupted(tid, None),
            Stop::Group(signal) => self.on_interrupted(tid, Some(signal)),
            Stop::Spawned { vfork } => self.on_spawned(tid, vfork),
            Stop::VforkDone => self.on_vfork_done(tid),
        }
    }

    fn pass_signals_on(&mut self) {
        let (mut relay, root, tree) = (std::mem::take(&mut self.relay), self.common.root, self.tree.clone());
        let detail = "a signal that was sent to hunt reached the program after a later one of the same sender";
        relay.pass_on(root, &tree, || {
            self.send_on_errand(root, |it| it.gap = Some(Gap::new(GapKind::SignalOrder, detail)))
        });
        self.relay = relay;
    }

    fn on_own_signal(&mut self, info: &SignalInfo) {
        let signal = info.number;
        if STOPPING.contains(&signal) {
            self.suspension.ask(signal);
            self.relay.cancel(libc::SIGCONT);
        } else if signal == libc::SIGCONT {
            self.suspension = Suspension::default();
        }
        self.outcome.interrupted |= ENDING.contains(&signal);
        if self.root_ending.is_some() && ENDING.contains(&signal) {
            let pids: Vec<_> = self.traced_threads.values().map(|traced| traced.pid).collect();
            pids.into_iter()
                .for_each(|pid| self.release(pid, GapKind::Detached, "was still running when the recording was ended"));
        } else if self.root_ending.is_none()
            && relay::is_for_the_program(info)
            && info.sender().is_none_or(|it| it as u32 != std::process::id() && !self.traced_threads.contains_key(&it))
        {
            self.relay.received(info);
        }
    }

    fn obey(&mut self, order: Directive) {
        match order {
            Directive::Flush { tid } => self.begin_flush(tid),
            Directive::Release { target, asker, kind, why } => {
                let pid = self.traced_threads.get(&target).map_or(0, |traced| traced.pid);
                self.askers.push((asker, pid));
                self.release(pid, kind, why);
                self.answer_askers();
            }
            Directive::Fork { tid } => self.begin_hold(tid),
            Directive::ForkFailed { tid } => self.end_hold(tid),
            Directive::Stop => {
                self.outcome.stopped |= self.root_ending.is_none();
                self.kill_all();
            }
            Directive::Kill { tid } => {
                self.traced_threads.get(&tid).into_iter().for_each(|it| send(it.pid, libc::SIGKILL))
            }
            Directive::Took { tid, signal, sender } => {
                if self.traced_threads.get(&tid).is_some_and(|traced| traced.pid == self.common.root) {
                    self.relay.delivered(signal, sender);
                }
            }
            Directive::Deadline { tid, at } => _ = self.deadlines.insert(tid, at),
            Directive::Woken { tid } => self.send_on_errand(tid, |errands| errands.has_call_to_end = true),
            Directive::Written { id, spans, asker } => self.on_written(id, &spans, asker),
            Directive::Writable { inode, asker } => self.on_writable(inode, asker),
            Directive::LockAll { tid, next } => self.send_on_errand(tid, |errands| errands.lock_all = Some(next)),
            Directive::Fail(reason) => self.fail(Error::Broken(reason)),
        }
    }

    /// Whether the program has written to hunt's memory in this thread's space.
    fn is_overwritten(&self, tid: i32) -> bool {
        let state = self.traced_threads.get(&tid).map(|traced| traced.space.lock());
        state.is_some_and(|state| state.threads.values().any(|thread| thread.log.is_overwritten()))
    }

    fn fail(&mut self, error: Error) {
        self.failure.get_or_insert(error);
        self.kill_all();
    }

    fn kill_all(&mut self) {
        self.is_killing = true;
        let root = self.root_ending.is_none().then_some(self.common.root);
        self.traced_threads.values().map(|traced| traced.pid).chain(root).for_each(|pid| send(pid, libc::SIGKILL));
    }
}
