//! An allocator at work outside the routines that serve requests: its writes there are not the program's.

use super::glibc;
use crate::sites::{Caller, Kind};
use crate::tables::hooks::Role;
use crate::threads::{DetailId, OpenCall};

/// Whether the allocator is at work outside its public routines, as at the end of a thread.
pub fn is_housekeeping(caller: Caller, site: DetailId) -> bool {
    let is_aside =
        |call: &&OpenCall| matches!(call.of.role, Role::Housekeeping | Role::Unlisted) && !call.of.pool.is_cuda();
    let in_routine = caller.stack.calls.iter().filter(is_aside).any(|call| !has_called_back(caller, call, site));
    let is_dedicated = |site| caller.module(site).is_some_and(|module| module.is_dedicated);
    let is_entry = matches!(caller.sites.detail(site).kind, Kind::Hook(_));
    // The allocator's code calls memset and pthread_mutex_lock, which are a frame or two deep.
    let in_library = (!is_entry && is_dedicated(site)) || caller.stack.call_sites().take(3).any(is_dedicated);
    in_routine || in_library || glibc::is_thread_exit(caller, site)
}

/// Whether a routine of libc's has called the program's code, as `fork` does its handlers.
fn has_called_back(caller: Caller, call: &OpenCall, site: DetailId) -> bool {
    let allocator = |site| caller.module(site).and_then(|module| module.allocator);
    let inward = caller.stack.call_sites_below(call.slot).chain([site]);
    let is_direct = |site: &DetailId| !matches!(caller.sites.detail(*site).kind, Kind::Call { direct: false, .. });
    caller.hook(call.entry).allocator.is_libc()
        && inward.skip_while(is_direct).nth(1).is_some_and(|callee| allocator(callee).is_none())
}
