//! Threads and processes come, call `exec`, and go.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::sync::Arc;

use hunt_traces::{Address, Ending, Gap, RawText};

use super::inject::Injector;
use super::launch::NOT_64_BIT;
use super::ptrace::{self, Machine, Stop};
use super::signals::go_on;
use super::{Supervisor, Tracee};
use crate::Error;
use crate::log::layout::{DATA_LEN, PREFERRED_BASE, RESERVED, field};
use crate::log::notice::{NewSpace, Newcomer, Notice};
use crate::space::{Recovered, Space};
use crate::translate::emit::{Emitter, Plain, RCX, RSP};

/// How many bases are tried before a space is given up.
const BASES: u64 = 4;

/// Processes as the user knows them: `make (4711), cc1 (4713)`.
pub fn names(pids: impl IntoIterator<Item = i32>) -> String {
    let name = |pid| {
        let name = fs::read(format!("/proc/{pid}/comm")).unwrap_or_default();
        format!("{} ({pid})", String::from_utf8_lossy(&name).trim_end().escape_debug())
    };
    pids.into_iter().collect::<BTreeSet<_>>().into_iter().map(name).collect::<Vec<_>>().join(", ")
}

/// The effective user of a thread, who must be allowed to attach its segments.
fn owner(tid: i32) -> u32 {
    let status = fs::read(format!("/proc/{tid}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let effective = status.lines().find_map(|line| line.strip_prefix("Uid:")?.split_whitespace().nth(1)?.parse().ok());
    // SAFETY: it has no arguments and cannot fail.
    effective.unwrap_or_else(|| unsafe { libc::geteuid() })
}

fn command_line(pid: i32) -> Vec<RawText> {
    let text = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    text.strip_suffix(&[0]).unwrap_or(&text).split(|byte| *byte == 0).map(<[u8]>::to_vec).collect()
}

fn is_gone(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::ESRCH)
}

impl Supervisor<'_> {
    /// Gives a stopped thread its place in a space, and sets it to run there from the state of `machine`.
    fn admit(&mut self, tid: i32, pid: i32, space: &Arc<Space>, machine: Machine) -> io::Result<Newcomer> {
        let (registers, mut state) = (machine.registers(), space.lock());
        let log = state.admit(tid, machine.0.gs_base).ok_or_else(|| io::Error::other("no room for a thread"))?;
        let tracee = Tracee {
            pid,
            space: space.clone(),
            delivering: None,
            last_signal: 0,
            stopped_by: None,
            must_leave: false,
            release: None,
            in_vfork: false,
            borrows_space: false,
        };
        self.tracees.insert(tid, tracee);
        // If it has been killed, its log must still be announced: its death is reported next.
        let _ = go_on(&mut state, tid, machine, Recovered { registers, in_syscall: None, in_own_read: false });
        Ok(Newcomer { log, tid, rsp: registers.rsp(), parent_rsp: Address(0), pid: None, space: None })
    }

    /// Maps a new space into a process that has just called `exec`.
    fn furnish(&mut self, pid: i32, start: Address) -> io::Result<Arc<Space>> {
        self.tracees.get(&pid).map_or(Ok(()), |tracee| tracee.space.lock().may_attach())?;
        let owner = owner(pid);
        let mut space = Space::new(&self.common, pid, owner, Address(PREFERRED_BASE), self.mode)?;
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
                attached = Space::new(&self.common, pid, owner, base, self.mode).and_then(|other| {
                    space = other;
                    attach(&space)
                });
            }
        }
        memory.write(start, &original)?;
        attached.map(|()| Arc::new(space))
    }

    pub(super) fn on_exec(&mut self, pid: i32) -> io::Result<()> {
        let former = ptrace::event_message(pid)? as i32;
        if former != pid {
            // The thread takes over the id of the first one, whose death is never reported.
            self.forget(pid, Notice::Ended(None));
            if let Some(tracee) = self.tracees.remove(&former) {
                let mut state = tracee.space.lock();
                state.guests.remove(&former).map(|guest| state.guests.insert(pid, guest));
                drop(state);
                self.tracees.insert(pid, tracee);
            }
        }
        let mut machine = Machine::of(pid)?;
        machine.0.rax = 0;
        self.outcome.started = true;
        let released = self.tracees.get_mut(&pid).and_then(|tracee| tracee.release.take());
        let furnished = match released {
            Some(gap) => Err(gap),
            None if !machine.is_64_bit() => Err(Gap::new("32-bit", NOT_64_BIT)),
            None => match self.furnish(pid, Address(machine.0.rip)) {
                Err(error) if is_gone(&error) => return Err(error),
                other => other.map_err(|error| Gap::new("no-shared-memory", no_shared_memory(&error))),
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
                self.tracees.entry(pid).and_modify(|tracee| tracee.borrows_space = true);
                let detail = format!("{} was not recorded: {}", names([pid]), gap.detail);
                return self.let_go(pid, machine.with(&machine.registers(), false), Gap { detail, ..gap });
            }
        };
        let old = self.tracees.remove(&pid);
        let mut newcomer = self.admit(pid, pid, &space, machine)?;
        let path = fs::read_link(format!("/proc/{pid}/exe"));
        let executable =
            path.ok().map(|path| self.common.modules.get(&path, File::open(format!("/proc/{pid}/exe")).ok()));
        newcomer.space =
            Some(NewSpace { sites: space.lock().cache.sites.clone(), program: Some((command_line(pid), executable)) });
        space.serve()?;
        match (old, self.first.take()) {
            (Some(old), _) => self.dismiss(pid, &old, Notice::Replaced(Box::new(newcomer))),
            // If the consumer is gone, it has said why.
            (None, Some(first)) => _ = first.send(Newcomer { pid: Some(pid), ..newcomer }),
            (None, None) => {}
        }
        ptrace::resume(pid, 0)
    }

    pub(super) fn on_spawned(&mut self, tid: i32, vfork: bool) -> io::Result<()> {
        let child = ptrace::event_message(tid)? as i32;
        let queued = self.backlog.iter().position(|(tid, _)| *tid == child);
        let seen = self.unclaimed.remove(&child).or_else(|| Some(self.backlog.remove(queued?)?.1));
        let first_stop = seen.map_or_else(|| ptrace::wait_for(child), Ok);
        self.tracees.entry(tid).and_modify(|tracee| tracee.in_vfork = vfork);
        match first_stop {
            Ok(stop @ (Stop::Interrupted | Stop::Group(_))) => match self.adopt(tid, child, vfork, stop) {
                Err(error) if !is_gone(&error) => return Err(error),
                _ => {}
            },
            Ok(stop) => self.backlog.push_back((child, stop)),
            // It was killed, and reported, before its parent was.
            Err(_) => {}
        }
        self.resume_in_syscall(tid)
    }

    /// Takes in the new thread `child` of the thread `tid`. Both are stopped inside the system call.
    fn adopt(&mut self, tid: i32, child: i32, vfork: bool, first_stop: Stop) -> io::Result<()> {
        let Some((pid, space)) = self.tracees.get(&tid).map(|tracee| (tracee.pid, tracee.space.clone())) else {
            return Ok(());
        };
        let Some(log) = space.lock().guests.get(&tid).map(|guest| guest.log.clone()) else { return Ok(()) };
        let mut machine = Machine::of(child)?;
        let instruction = Address(machine.0.rip) - 2;
        let flags = match log.get(field::SYSCALL) as i32 as libc::c_long {
            libc::SYS_clone => machine.0.rdi as i32,
            libc::SYS_clone3 => space.memory.word(Address(machine.0.rdi)).unwrap_or(0) as i32,
            libc::SYS_vfork => libc::CLONE_VM,
            _ => 0,
        };
        let mut registers = machine.registers();
        registers.rip = log.get(field::TARGET);
        registers.general[usize::from(RCX.0)] = registers.rip;
        machine = machine.with(&registers, false);
        machine.0.gs_base = log.get(field::GS_BASE);

        let shares_memory = flags & libc::CLONE_VM != 0;
        let home = if shares_memory {
            self.make_room(&space, child, instruction).map(|()| space.clone())
        } else {
            self.copy_space(&space, child, instruction)
        };
        let home = match home {
            Ok(home) => home,
            Err(error) if is_gone(&error) => return Err(error),
            Err(error) => {
                let detail = format!("{} was not recorded: {}", names([child]), no_shared_memory(&error));
                log.notice(Notice::Gap(Gap::new("no-shared-memory", detail)));
                log.notice(Notice::Released { borrowed: vfork || !shares_memory });
                machine.store(child)?;
                return ptrace::detach(child, 0);
            }
        };
        let mut state = space.lock();
        if shares_memory && !vfork && !state.cache.mode.stamped {
            // The only thread so far is in the runtime, so the code without stamps can simply be dropped.
            state.cache.mode.stamped = true;
            state.flush(&log);
        }
        drop(state);
        let is_thread = flags & libc::CLONE_THREAD != 0;
        let mut newcomer = self.admit(child, if is_thread { pid } else { child }, &home, machine)?;
        newcomer.parent_rsp = Address(log.get(field::saved(RSP.0)));
        newcomer.pid = (!is_thread).then_some(child);
        if !shares_memory {
            newcomer.space = Some(NewSpace { sites: home.lock().cache.sites.clone(), program: None });
            home.serve()?;
        }
        log.notice(Notice::Spawned(Box::new(newcomer)));
        let release = self.tracees.get(&tid).and_then(|parent| parent.release.clone());
        self.tracees
            .entry(child)
            .and_modify(|tracee| (tracee.borrows_space, tracee.release) = (vfork && shares_memory, release));
        self.backlog.push_front((child, first_stop));
        Ok(())
    }

    fn make_room(&mut self, space: &Space, child: i32, instruction: Address) -> io::Result<()> {
        let mut state = space.lock();
        if state.has_area() {
            return Ok(());
        }
        state.may_attach()?;
        let mut injector = Injector::new(child, instruction, &mut self.backlog)?;
        state.add_slab(owner(child), |segment, address| injector.attach(segment, address, false, false))
    }

    /// Replaces the parent's segments in a forked child. Its cache starts empty, as most children soon call `exec`.
    fn copy_space(&mut self, parent: &Space, child: i32, instruction: Address) -> io::Result<Arc<Space>> {
        parent.lock().may_attach()?;
        let space = Space::new(&self.common, child, owner(child), parent.base, self.mode)?;
        let slabs = {
            let parent = parent.lock();
            space.lock().inherit(&parent);
            parent.slabs().to_vec()
        };
        // The new runtime is the old one byte for byte, so the instruction stays where it is.
        let mut injector = Injector::new(child, instruction, &mut self.backlog)?;
        injector.attach(&space.text, space.base, true, true)?;
        injector.attach(&space.data, space.base - DATA_LEN as u64, false, true)?;
        if let Some(all) = slabs.into_iter().reduce(|a, b| a.hull(b)) {
            injector.call(libc::SYS_munmap, &[all.start.0, all.len()])?;
        }
        Ok(Arc::new(space))
    }

    pub(super) fn on_vfork_done(&mut self, tid: i32) -> io::Result<()> {
        if let Some(tracee) = self.tracees.get_mut(&tid) {
            tracee.in_vfork = false;
            tracee.space.lock().guests.get(&tid).inspect(|guest| guest.log.notice(Notice::Resumed));
        }
        self.resume_in_syscall(tid)
    }

    /// The thread will run no more, and its memory is still there.
    pub(super) fn on_exiting(&mut self, tid: i32) -> io::Result<()> {
        self.unclaimed.remove(&tid);
        let Some(tracee) = self.tracees.get_mut(&tid) else { return ptrace::resume(tid, 0) };
        let (status, machine) = (ptrace::event_message(tid)? as i32, Machine::of(tid)?);
        let killed_by =
            libc::WIFSIGNALED(status).then(|| libc::WTERMSIG(status)).filter(|it| *it == tracee.last_signal);
        let (space, must_leave) = (tracee.space.clone(), std::mem::take(&mut tracee.must_leave));
        let mut state = space.lock();
        let was_delivering = tracee.delivering.take().is_some();
        if !was_delivering {
            state.recover(tid, machine.registers());
        }
        state.guests.entry(tid).and_modify(|guest| guest.dying = true);
        let last_in_space = state.guests.values().all(|guest| guest.dying);
        let log = state.guests.get(&tid).map(|guest| guest.log.clone());
        drop(state);
        let killed_by = killed_by.filter(|_| was_delivering);
        if let Some(log) = log.filter(|_| killed_by.is_some() || last_in_space) {
            // Waiting also puts all of a process's events before whatever its parent does after `wait`.
            log.notice(Notice::Dying { killed_by, last_in_space, memory: space.memory.clone() });
            log.wait_until_read();
        }
        if must_leave {
            self.finish_flush(&space, tid);
        }
        ptrace::resume(tid, 0)
    }

    pub(super) fn on_ended(&mut self, tid: i32, ending: Ending) {
        self.unclaimed.remove(&tid);
        let is_process = self.tracees.get(&tid).is_some_and(|tracee| tracee.pid == tid);
        self.forget(tid, Notice::Ended(is_process.then_some(ending)));
    }

    /// Closes the log of a thread that is no longer traced.
    pub(super) fn forget(&mut self, tid: i32, last: Notice) {
        if let Some(tracee) = self.tracees.remove(&tid) {
            self.dismiss(tid, &tracee, last);
        }
    }

    fn dismiss(&mut self, tid: i32, tracee: &Tracee, last: Notice) {
        if tracee.must_leave {
            self.finish_flush(&tracee.space, tid);
        }
        tracee.space.dismiss(tid, last);
        self.answer_askers();
    }
}

fn no_shared_memory(error: &io::Error) -> String {
    let hint = if error.raw_os_error() == Some(libc::ENOMEM) {
        "; it needs about 140 MB of address space (see `ulimit -v`)"
    } else {
        ""
    };
    format!("hunt could not share memory with it: {}{hint}", crate::plain(error))
}
