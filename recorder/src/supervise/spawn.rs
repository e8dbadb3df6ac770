//! A thread makes another, or a process.

use std::io;
use std::sync::Arc;

use hunt_traces::{Address, Gap};

use super::inject::Injector;
use super::lifecycle::unshared;
use super::ptrace::send;
use super::ptrace::{self, Machine, Stop, is_gone};
use super::{Supervisor, locking};
use crate::log::layout::{DATA_LEN, field};
use crate::log::notice::Notice;
use crate::procfs;
use crate::space::{Space, Spawn};
use crate::tables::syscalls::spawns;
use crate::translate::emit::RSP;

impl Supervisor<'_> {
    pub(super) fn on_spawned(&mut self, tid: i32, vfork: bool) -> io::Result<()> {
        let child = ptrace::event_message(tid, Stop::Spawned { vfork })?;
        self.traced_threads.entry(tid).and_modify(|traced| traced.in_vfork = vfork);
        self.claim(tid, child)?;
        self.resume_in_syscall(tid)
    }

    /// A thread that is killed inside `fork` never reports its child, which lives on. `machine` is that of its exit.
    pub(super) fn claim_orphan(&mut self, tid: i32, machine: Machine) -> io::Result<()> {
        let child = machine.0.rax as i32;
        let has_child = machine.syscall().is_some_and(spawns) && child > 0;
        if has_child && !self.traced_threads.contains_key(&child) { self.claim(tid, child) } else { Ok(()) }
    }

    /// Waits for the first stop of the child of `tid`, and takes it in.
    fn claim(&mut self, tid: i32, child: i32) -> io::Result<()> {
        let queued = self.backlog.iter().position(|(tid, _)| *tid == child);
        let seen = self.unclaimed.remove(&child).or_else(|| Some(self.backlog.remove(queued?)?.1));
        match seen.map_or_else(|| ptrace::wait_for(child), Ok) {
            Ok(stop @ (Stop::Interrupted | Stop::Group(_))) => match self.adopt(tid, child, stop) {
                Err(error) if !is_gone(&error) => return Err(error),
                _ => {}
            },
            Ok(stop) => self.backlog.push_back((child, stop)),
            // It was killed, and reported, before its parent was.
            Err(_) => {}
        }
        Ok(())
    }

    /// Takes in the new thread `child` of the thread `tid`. Both are stopped inside the system call.
    fn adopt(&mut self, tid: i32, child: i32, first_stop: Stop) -> io::Result<()> {
        let Some((pid, space)) = self.traced_threads.get(&tid).map(|traced| (traced.pid, traced.space.clone())) else {
            return Ok(());
        };
        let Some(log) = space.lock().threads.get(&tid).map(|thread| thread.log.clone()) else { return Ok(()) };
        let mut machine = Machine::of(child)?;
        let instruction = Address(machine.0.rip) - 2;
        let mut registers = machine.registers();
        let spawn = space.lock().spawn_by(tid, &log, &mut registers);
        let Spawn { shares_memory, is_thread, vfork, .. } = spawn;
        machine = machine.with(&registers, false);
        machine.0.gs_base = log.get(field::GS_BASE);

        let home = if shares_memory {
            self.make_room(&space, child, instruction).map(|()| space.clone())
        } else {
            self.copy_space(&space, child, instruction)
        };
        let home = match home {
            Ok(home) => home,
            Err(error) if is_gone(&error) => return Err(error),
            Err(error) => {
                let gap = unshared(&error);
                let detail = format!("{} was not recorded: {}", procfs::names([child]), gap.detail);
                log.notice(Notice::Gap(Gap { detail, ..gap }));
                space.lock().log_parent_ids(&log, &spawn);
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
        let mut newcomer = self.admit(child, if is_thread { pid } else { child }, &home, machine)?;
        newcomer.parent_rsp = Address(log.get(field::saved(RSP.0)));
        newcomer.pid = (!is_thread).then_some(child);
        if !shares_memory {
            newcomer.space = Some(home.lock().announce(None));
        }
        log.notice(Notice::Spawned(Box::new(newcomer)));
        space.lock().log_parent_ids(&log, &spawn);
        home.lock().note_child_ids(child, &spawn);
        let release = self.traced_threads.get(&tid).and_then(|parent| parent.release.clone());
        self.traced_threads
            .entry(child)
            .and_modify(|traced| (traced.borrows_space, traced.release) = (vfork && shares_memory, release));
        if self.is_killing {
            send(child, libc::SIGKILL);
        }
        // After an injected call it cannot be left in its group stop, but reports that again when it is interrupted.
        if first_stop != Stop::Interrupted {
            ptrace::interrupt(child)?;
        }
        self.backlog.push_front((child, Stop::Interrupted));
        Ok(())
    }

    fn make_room(&mut self, space: &Space, child: i32, instruction: Address) -> io::Result<()> {
        let mut state = space.lock();
        if state.has_area() {
            return Ok(());
        }
        state.may_attach()?;
        let mut injector = Injector::new(child, instruction, &mut self.backlog)?;
        let future = state.locks_future;
        state.add_slab(child, |segment, address| {
            locking::unlocked(&mut injector, future, |injector| injector.attach(segment, address, false, false))
        })
    }

    /// Replaces the parent's segments in a forked child. Most children soon call `exec`, so the cache is not copied.
    fn copy_space(&mut self, parent: &Space, child: i32, instruction: Address) -> io::Result<Arc<Space>> {
        parent.lock().may_attach()?;
        let space =
            Space::new(&self.common, &self.tree, (child, parent.program), parent.base, parent.budget, self.mode)?;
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
        space.serve()
    }

    pub(super) fn on_vfork_done(&mut self, tid: i32) -> io::Result<()> {
        if let Some(traced) = self.traced_threads.get_mut(&tid) {
            traced.in_vfork = false;
            traced.space.lock().threads.get(&tid).inspect(|thread| thread.log.notice(Notice::Resumed));
        }
        self.resume_in_syscall(tid)
    }
}
