//! An allocator at work outside the routines that serve requests: its writes there are not the program's.

use hunt_heap::Verdict;
use hunt_traces::PathId;

use super::sites::{DetailId, Kind};
use super::stack::OpenCall;
use super::state::Step;
use crate::tables::hooks::Role;

impl Step<'_> {
    /// CUDA's driver reuses the pinned and managed memory that it gets back, and keeps its own data beside blocks.
    pub fn is_drivers_own(&mut self, site: DetailId, verdict: &Verdict) -> bool {
        self.path();
        let is_driver = |site| self.space.sites.detail(site).module().is_some_and(|module| module.is_cuda_driver);
        let entry = verdict.block.and_then(|block| self.space.heap.at(block.span.start));
        entry.is_some_and(|(_, entry)| entry.pool.is_cuda())
            && self.thread.stack.call_sites().take(1).chain([site]).any(is_driver)
    }

    /// Whether the allocator is at work outside its public routines, as at the end of a thread.
    pub fn is_housekeeping(&mut self, site: DetailId) -> bool {
        self.path();
        let (sites, stack) = (&self.space.sites, &self.thread.stack);
        let mut routines = stack
            .calls
            .iter()
            .filter(|call| matches!(call.of.role, Role::Housekeeping | Role::Unlisted) && !call.of.pool.is_cuda());
        let in_routine = routines.any(|call| !self.has_called_back(call, site));
        let is_dedicated = |site| sites.detail(site).module().is_some_and(|module| module.is_dedicated);
        let is_entry = matches!(sites.detail(site).kind, Kind::Hook(_));
        // The allocator's code calls memset and pthread_mutex_lock, which are a frame or two deep.
        let in_library = (!is_entry && is_dedicated(site)) || stack.call_sites().take(3).any(is_dedicated);
        in_routine || in_library || self.is_glibc_thread_exit(site)
    }

    /// Whether a routine of libc's has called the program's code, as `fork` does its handlers.
    fn has_called_back(&self, call: &OpenCall, site: DetailId) -> bool {
        let sites = &self.space.sites;
        let allocator = |site| sites.detail(site).module().and_then(|module| module.allocator);
        let inward = self.thread.stack.call_sites_below(call.slot).chain([site]);
        let is_direct = |site: &DetailId| !matches!(sites.detail(*site).kind, Kind::Call { direct: false, .. });
        self.hook(call.entry).allocator.is_libc()
            && inward.skip_while(is_direct).nth(1).is_some_and(|callee| allocator(callee).is_none())
    }

    /// A stripped glibc empties a thread's cache in a function without a name. It is known by the way there: from the
    /// thread's start through direct calls alone, none of which can lead to the program's code.
    fn is_glibc_thread_exit(&self, site: DetailId) -> bool {
        let stack = &self.thread.stack;
        self.is_on_started_thread()
            && stack.call_sites().chain([site]).all(|site| self.is_shared_glibc(site))
            && stack.call_sites().rev().skip(1).all(|site| self.is_direct_call(site))
    }

    /// The first site outside glibc, where that has called a destructor of the ending thread's data. It calls the
    /// thread's own function one level further out.
    pub fn thread_destructor(&self, site: DetailId) -> Option<DetailId> {
        let inward = || self.thread.stack.call_sites().rev().chain([site]);
        let is_tidying = self.is_on_started_thread()
            && inward().take(3).all(|site| self.is_shared_glibc(site))
            && inward().nth(1).is_some_and(|site| self.is_direct_call(site));
        inward().find(|site| !self.is_shared_glibc(*site)).filter(|_| is_tidying)
    }

    fn is_on_started_thread(&self) -> bool {
        !self.thread.is_first && self.thread.stack.levels[0].path == PathId::ROOT
    }

    fn is_direct_call(&self, site: DetailId) -> bool {
        matches!(self.space.sites.detail(site).kind, Kind::Call { direct: true, .. })
    }

    /// Before 2.34, glibc has its threads in a library of their own.
    fn is_shared_glibc(&self, site: DetailId) -> bool {
        let soname = self.space.sites.detail(site).module().and_then(|module| module.image.as_ref()?.soname());
        soname.is_some_and(|name| [&b"libc.so.6"[..], b"libpthread.so.0"].contains(&name))
    }
}
