//! A thread gets its place in a space, and leaves it.

use std::io;
use std::sync::Arc;

use hunt_traces::{Address, Ending, Gap, GapKind, Span};

use super::ptrace::{self, Machine, Stop};
use super::signals::go_on;
use super::waiting::Errands;
use super::{Supervisor, TracedThread};
use crate::error::explain;
use crate::log::layout::{DATA_LEN, RESERVED};
use crate::log::notice::{Exit, Newcomer, Notice, Parting};
use crate::space::{Recovered, Space};

/// The gap for a thread that could not be given its place.
pub fn unshared(error: &io::Error) -> Gap {
    Gap::new(GapKind::NoSharedMemory, format!("hunt could not share memory with the program: {}", explain(error)))
}

impl Supervisor<'_> {
    /// Gives a stopped thread its place in a space, and sets it to run there from the state of `machine`.
    pub(super) fn admit(&mut self, tid: i32, pid: i32, space: &Arc<Space>, machine: Machine) -> io::Result<Newcomer> {
        let (registers, mut state) = (machine.registers(), space.lock());
        let log = state.admit(tid, machine.0.gs_base).ok_or_else(|| io::Error::other("no room for a thread"))?;
        let traced = TracedThread {
            pid,
            space: space.clone(),
            delivering: None,
            last_signal: 0,
            fault_at: None,
            stopped_by: None,
            must_leave: false,
            release: None,
            errands: Errands::default(),
            in_vfork: false,
            borrows_space: false,
        };
        self.traced_threads.insert(tid, traced);
        // If it has been killed, its log must still be announced: its death is reported next.
        let _ = go_on(&mut state, tid, machine, Recovered::at(registers));
        Ok(Newcomer { log, tid, rsp: registers.rsp(), parent_rsp: Address(0), pid: None, space: None })
    }

    /// The thread will run no more, and its memory is still there.
    pub(super) fn on_exiting(&mut self, tid: i32) -> io::Result<()> {
        self.unclaimed.remove(&tid);
        if !self.traced_threads.contains_key(&tid) {
            return ptrace::resume(tid, 0);
        }
        let (status, machine) = (ptrace::event_message(tid, Stop::Exiting)?, Machine::of(tid)?);
        self.claim_orphan(tid, machine)?;
        let Some(traced) = self.traced_threads.get_mut(&tid) else { return Ok(()) };
        let killed_by =
            libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status)).filter(|it| *it == traced.last_signal);
        let (space, must_leave) = (traced.space.clone(), std::mem::take(&mut traced.must_leave));
        let mut state = space.lock();
        let was_delivering = traced.delivering.take().is_some();
        let recovered = (!was_delivering).then(|| state.recover(tid, machine.registers(), &|| ptrace::masks(tid)));
        std::mem::take(&mut traced.errands).log(&state, tid);
        // A vfork child's stack and blocks are its parent's.
        let exits = libc::WIFEXITED(status) && !traced.borrows_space;
        if let Some(thread) = state.threads.get(&tid).filter(|_| exits) {
            let how = match machine.0.orig_rax as i64 {
                libc::SYS_exit => Parting::Alone,
                libc::SYS_exit_group => Parting::WithAll,
                _ => Parting::Taken,
            };
            let registers = recovered.map_or(machine.registers(), |it| it.registers);
            thread.log.notice(Notice::Parting(Box::new(registers), how));
        }
        drop(state);
        self.log_death(&space, tid, killed_by.filter(|_| was_delivering), exits);
        if must_leave {
            self.finish_flush(&space, tid);
        }
        ptrace::resume(tid, 0)
    }

    /// The kernel spares the first process of a PID namespace a fatal signal while it is traced. So the thread is let
    /// go before the instruction that faulted, and faults once more.
    pub(super) fn let_die(&mut self, tid: i32, native: Machine, signal: i32) -> io::Result<()> {
        let Some((pid, space)) = self.traced_threads.get(&tid).map(|traced| (traced.pid, traced.space.clone())) else {
            return Ok(());
        };
        native.store(tid)?;
        self.log_death(&space, tid, Some(signal), false);
        ptrace::detach(tid, 0)?;
        self.forget(tid, Notice::Ended((pid == tid).then_some(Ending::Killed(signal))));
        Ok(())
    }

    /// The thread has been recovered, and its memory is still there.
    fn log_death(&self, space: &Space, tid: i32, killed_by: Option<i32>, exits: bool) {
        let mut state = space.lock();
        state.threads.entry(tid).and_modify(|thread| thread.dying = true);
        let last_in_space = state.threads.values().all(|thread| thread.dying);
        let log = state.threads.get(&tid).map(|thread| thread.log.clone());
        match &log {
            Some(log) if last_in_space => state.check_code(tid, log),
            _ => state.note_exit_writes(tid),
        }
        let exit = (exits && last_in_space).then(|| {
            let own = Span { start: space.base - DATA_LEN as u64, end: space.base + RESERVED };
            Box::new(Exit { tid, maps: state.maps(tid), own })
        });
        drop(state);
        if let Some(log) = log.filter(|_| killed_by.is_some() || last_in_space) {
            // Waiting also puts all of a process's events before whatever its parent does after `wait`.
            log.notice(Notice::Dying { killed_by, last_in_space, memory: space.memory.clone(), exit });
            log.wait_until_read();
        }
    }

    pub(super) fn on_ended(&mut self, tid: i32, ending: Ending) {
        self.unclaimed.remove(&tid);
        let is_process = self.traced_threads.get(&tid).is_some_and(|traced| traced.pid == tid);
        if is_process {
            // The first thread is reported last. One that is left took over its id by `exec`, and was killed at once.
            let left = self.traced_threads.iter().filter(|(other, traced)| traced.pid == tid && **other != tid);
            let left: Vec<_> = left.map(|(other, _)| *other).collect();
            left.into_iter().for_each(|other| self.forget(other, Notice::Ended(None)));
        }
        self.forget(tid, Notice::Ended(is_process.then_some(ending)));
    }

    /// Closes the log of a thread that is no longer traced.
    pub(super) fn forget(&mut self, tid: i32, last: Notice) {
        if let Some(traced) = self.traced_threads.remove(&tid) {
            self.dismiss(tid, &traced, last);
        }
    }

    pub(super) fn dismiss(&mut self, tid: i32, traced: &TracedThread, last: Notice) {
        if traced.must_leave {
            self.finish_flush(&traced.space, tid);
        }
        traced.space.dismiss(tid, last);
        self.answer_askers();
    }
}
