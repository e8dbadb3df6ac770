//! Lets a process go on natively.

use std::io;

use hunt_traces::Gap;

use super::Supervisor;
use super::ptrace::{self, Machine};
use crate::log::notice::Notice;
use crate::procfs;

impl Supervisor<'_> {
    /// Has all threads of a process let go at their next stop.
    pub(super) fn release(&mut self, pid: i32, kind: &str, why: &str) {
        let gap = Gap::new(kind, format!("{} {why}; it was not recorded from there on", procfs::names([pid])));
        for (tid, tracee) in self.tracees.iter_mut().filter(|(_, tracee)| tracee.pid == pid && tracee.release.is_none())
        {
            tracee.release = Some(gap.clone());
            // It fails only for a thread that is about to be reported dead.
            let _ = ptrace::interrupt(*tid);
        }
    }

    /// Stops tracing a stopped thread, which goes on natively with these registers.
    pub(super) fn let_go(&mut self, tid: i32, native: Machine, gap: Gap) -> io::Result<()> {
        native.store(tid)?;
        let dispatch = self.tracees.get(&tid).and_then(|tracee| tracee.space.lock().guests.get(&tid)?.dispatch);
        dispatch.into_iter().for_each(|dispatch| ptrace::restore_dispatch(tid, dispatch));
        if tid == self.common.root {
            self.relay.lose_sight();
        }
        ptrace::detach(tid, 0)?;
        if let Some(tracee) = self.tracees.get(&tid) {
            tracee.space.lock().guests.get(&tid).inspect(|guest| {
                guest.log.notice(Notice::Gap(gap));
                guest.log.notice(Notice::Released { borrowed: tracee.borrows_space });
            });
        }
        self.forget(tid, Notice::Ended(None));
        Ok(())
    }

    /// Lets the threads go on whose wanted process is no longer traced.
    pub(super) fn answer_askers(&mut self) {
        let tracees = &self.tracees;
        for (asker, _) in self.askers.extract_if(.., |(_, pid)| tracees.values().all(|tracee| tracee.pid != *pid)) {
            tracees.get(&asker).inspect(|tracee| tracee.space.lock().answer_referred(asker));
        }
    }
}
