//! Lets a process go on natively.

use std::io;

use hunt_traces::{Gap, GapKind};

use super::Supervisor;
use super::ptrace::{self, Machine};
use crate::log::notice::Notice;
use crate::procfs;

impl Supervisor<'_> {
    /// Has all threads of a process let go at their next stop.
    pub(super) fn release(&mut self, pid: i32, kind: GapKind, why: &str) {
        let gap = Gap::new(kind, format!("{} {why}; it was not recorded from there on", procfs::names([pid])));
        for (tid, traced) in
            self.traced_threads.iter_mut().filter(|(_, traced)| traced.pid == pid && traced.release.is_none())
        {
            traced.release = Some(gap.clone());
            // It fails only for a thread that is about to be reported dead.
            let _ = ptrace::interrupt(*tid);
        }
    }

    /// Stops tracing a stopped thread, which goes on natively with these registers.
    pub(super) fn let_go(&mut self, tid: i32, native: Machine, gap: Gap) -> io::Result<()> {
        native.store(tid)?;
        let dispatch = self.traced_threads.get(&tid).and_then(|traced| traced.space.lock().threads.get(&tid)?.dispatch);
        dispatch.into_iter().for_each(|dispatch| ptrace::restore_dispatch(tid, dispatch));
        if tid == self.common.root {
            self.relay.lose_sight();
        }
        ptrace::detach(tid, 0)?;
        if let Some(traced) = self.traced_threads.get(&tid) {
            traced.space.lock().threads.get(&tid).inspect(|thread| {
                thread.log.notice(Notice::Gap(gap));
                thread.log.notice(Notice::Released { borrowed: traced.borrows_space });
            });
        }
        self.forget(tid, Notice::Ended(None));
        Ok(())
    }

    /// Lets the threads go on whose wanted process is no longer traced.
    pub(super) fn answer_askers(&mut self) {
        let traced_threads = &self.traced_threads;
        for (asker, _) in
            self.askers.extract_if(.., |(_, pid)| traced_threads.values().all(|traced| traced.pid != *pid))
        {
            traced_threads.get(&asker).inspect(|traced| traced.space.lock().answer_referred(asker));
        }
    }
}
