//! A process calls `exec`, and gets a new space.

use std::fs::{self, File};
use std::io;
use std::sync::Arc;

use hunt_traces::{Address, Gap, GapKind};

use super::Supervisor;
use super::inject::Injector;
use super::launch::NOT_64_BIT;
use super::lifecycle::unshared;
use super::ptrace::{self, Machine, Stop, is_gone};
use crate::limits::Budget;
use crate::log::layout::{DATA_LEN, PREFERRED_BASE, RESERVED};
use crate::log::notice::{Newcomer, Notice};
use crate::space::Space;
use crate::translate::emit::{Emitter, Plain};
use crate::{Error, procfs};

/// How many bases are tried before a space is given up.
const BASES: u64 = 4;

fn map_shadow(space: &Space, injector: &mut Injector) -> io::Result<()> {
    use libc::*;
    let Some(span) = space.lock().shadow().map(|shadow| shadow.mapping()) else { return Ok(()) };
    // A stack gets no huge pages, which would make a few marks take megabytes.
    let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE | MAP_STACK;
    injector.call(SYS_mmap, &[span.start.0, span.len(), (PROT_READ | PROT_WRITE) as u64, flags as u64, u64::MAX, 0])?;
    match injector.call(SYS_madvise, &[span.start.0, span.len(), MADV_DONTDUMP as u64]) {
        Err(error) if is_gone(&error) => Err(error),
        _ => Ok(()),
    }
}

impl Supervisor<'_> {
    /// Maps a new space into a process that has just called `exec`.
    fn furnish(&mut self, pid: i32, program: Option<usize>, start: Address) -> io::Result<Arc<Space>> {
        self.traced_threads.get(&pid).map_or(Ok(()), |traced| traced.space.lock().may_attach())?;
        let budget = Budget::of(pid);
        let mut space =
            Space::new(&self.common, &self.tree, (pid, program), Address(PREFERRED_BASE), budget, self.mode)?;
        let memory = space.memory.clone();
        let mut e = Emitter::new(0, 0);
        e.plain(Plain::Syscall);
        let original = memory.bytes(start, e.bytes.len());
        let mut injector = Injector::new(pid, start, &mut self.backlog)?;
        injector.step()?;
        memory.write(start, &e.bytes)?;
        let mut attach = |space: &Space| {
            injector.attach(&space.text, space.base, true, false)?;
            let attached = injector.attach(&space.data, space.base - DATA_LEN as u64, false, false);
            attached.inspect_err(|_| _ = injector.call(libc::SYS_shmdt, &[space.base.0]))
        };
        let mut attached = attach(&space);
        for base in (1..BASES).map(|index| Address(PREFERRED_BASE + index * RESERVED)) {
            if attached.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EINVAL)) {
                attached =
                    Space::new(&self.common, &self.tree, (pid, program), base, budget, self.mode).and_then(|other| {
                        space = other;
                        attach(&space)
                    });
            }
        }
        let attached = attached.and_then(|()| map_shadow(&space, &mut injector));
        memory.write(start, &original)?;
        attached.and_then(|()| space.serve())
    }

    pub(super) fn on_exec(&mut self, pid: i32) -> io::Result<()> {
        let former = ptrace::event_message(pid, Stop::Exec)?;
        if former != pid {
            // The thread takes over the id of the first one, whose death is never reported.
            self.forget(pid, Notice::Ended(None));
            if let Some(traced) = self.traced_threads.remove(&former) {
                let mut state = traced.space.lock();
                state.threads.remove(&former).map(|thread| state.threads.insert(pid, thread));
                drop(state);
                self.traced_threads.insert(pid, traced);
            }
        }
        let mut machine = Machine::of(pid)?;
        machine.0.rax = 0;
        self.outcome.started = true;
        let released = self.traced_threads.get_mut(&pid).and_then(|traced| traced.release.take());
        let path = fs::read_link(format!("/proc/{pid}/exe")).ok().filter(|_| released.is_none() && machine.is_64_bit());
        let executable = path.map(|path| self.common.modules.get(&path, File::open(format!("/proc/{pid}/exe")).ok()));
        let furnished = match released {
            Some(gap) => Err(gap),
            None if !machine.is_64_bit() => Err(Gap::new(GapKind::Not64Bit, NOT_64_BIT)),
            None => match self.furnish(pid, executable.as_ref().map(|it| it.number), Address(machine.0.rip)) {
                Err(error) if is_gone(&error) => return Err(error),
                other => other.map_err(|error| unshared(&error)),
            },
        };
        let space = match furnished {
            Ok(space) => space,
            Err(gap) if self.first.is_some() => {
                let program = fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default().into();
                self.fail(if machine.is_64_bit() {
                    Error::Broken(gap.detail)
                } else {
                    Error::CannotRun { program, reason: gap.detail }
                });
                return Ok(());
            }
            Err(gap) => {
                // Its old space is gone or its parent's, and loses nothing by this.
                self.traced_threads.entry(pid).and_modify(|traced| traced.borrows_space = true);
                let detail = format!("{} was not recorded: {}", procfs::names([pid]), gap.detail);
                return self.let_go(pid, machine.with(&machine.registers(), false), Gap { detail, ..gap });
            }
        };
        let old = self.traced_threads.remove(&pid);
        let vigilance = old.as_ref().map(|old| old.space.lock().watches.vigilance());
        space.lock().note_inherited(pid, vigilance.unwrap_or_default());
        let mut newcomer = self.admit(pid, pid, &space, machine)?;
        newcomer.space = Some(space.lock().announce(Some((procfs::command_line(pid), executable))));
        match (old, self.first.take()) {
            (Some(old), _) => self.dismiss(pid, &old, Notice::Replaced(Box::new(newcomer))),
            // If the consumer is gone, it has said why.
            (None, Some(first)) => _ = first.send(Newcomer { pid: Some(pid), ..newcomer }),
            (None, None) => {}
        }
        ptrace::resume(pid, 0)
    }
}
