//! What is particular to glibc: its way out of a thread, on which allocators empty their caches.

use hunt_traces::PathId;

use crate::sites::Caller;
use crate::threads::DetailId;

/// A stripped glibc empties a thread's cache in a function without a name. It is known by the way there: from the
/// thread's start through direct calls alone, none of which can lead to the program's code.
pub fn is_thread_exit(caller: Caller, site: DetailId) -> bool {
    is_on_started_thread(caller)
        && caller.stack.call_sites().chain([site]).all(|site| is_shared_glibc(caller, site))
        && caller.stack.call_sites().rev().skip(1).all(|site| caller.is_direct_call(site))
}

/// The first site outside glibc, where that has called a destructor of the ending thread's data. It calls the thread's
/// own function one level further out.
pub fn thread_destructor(caller: Caller, site: DetailId) -> Option<DetailId> {
    let inward = || caller.stack.call_sites().rev().chain([site]);
    let is_tidying = is_on_started_thread(caller)
        && inward().take(3).all(|site| is_shared_glibc(caller, site))
        && inward().nth(1).is_some_and(|site| caller.is_direct_call(site));
    inward().find(|site| !is_shared_glibc(caller, *site)).filter(|_| is_tidying)
}

fn is_on_started_thread(caller: Caller) -> bool {
    !caller.is_first && caller.stack.levels[0].path == PathId::ROOT
}

/// Before 2.34, glibc has its threads in a library of their own.
fn is_shared_glibc(caller: Caller, site: DetailId) -> bool {
    let soname = caller.module(site).and_then(|module| module.image.as_ref()?.soname());
    soname.is_some_and(|name| [&b"libc.so.6"[..], b"libpthread.so.0"].contains(&name))
}
