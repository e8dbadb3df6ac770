//! `mlockall`, for the program's memory alone. The kernel's would count hunt's against the limit, and make it resident.

use std::collections::VecDeque;
use std::io;

use hunt_traces::{Address, Registers, Span};
use libc::*;

use super::inject::Injector;
use super::ptrace::{Stop, is_gone};
use crate::space::{SYSCALL_LEN, State};
use crate::translate::emit::{R11, RCX, RDI};
use crate::{limits, procfs};

/// Does for a thread what the `mlockall` that ends at `next` would, and leaves it there.
pub fn lock_all(
    tid: i32,
    next: Address,
    registers: &mut Registers,
    state: &mut State,
    backlog: &mut VecDeque<(i32, Stop)>,
) -> io::Result<()> {
    // A thread that a signal has taken elsewhere asks again when it comes back.
    if (Address(registers.rip) + SYSCALL_LEN, registers.general[0]) != (next, SYS_mlockall as u64) {
        return Ok(());
    }
    let injector = &mut Injector::new(tid, state.cache.address(state.cache.runtime.syscall_instruction), backlog)?;
    let flags = registers.general[usize::from(RDI.0)] as c_int;
    let own: u64 = state.footprint().map(|span| span.len()).sum();
    let needed = procfs::mapped(tid).unwrap_or(0).saturating_sub(own);
    let result = match limits::lockable(tid) {
        Some(0) => -EPERM,
        Some(most) if most < needed => -ENOMEM,
        _ => {
            let future = Some(flags & !MCL_CURRENT).filter(|flags| flags & MCL_FUTURE != 0);
            // Nothing else ends an earlier `MCL_FUTURE`.
            if future.is_none() && state.locks_future.is_some() {
                injector.call(SYS_munlockall, &[])?;
            }
            let lazily = flags & MCL_ONFAULT != 0;
            let mappings: Vec<_> = state.own_mappings(tid).into_iter().map(|span| (span, lazily)).collect();
            match lock(injector, future, &mappings) {
                Err(error) if is_gone(&error) => return Err(error),
                Err(error) => -error.raw_os_error().unwrap_or(ENOMEM),
                Ok(()) => {
                    state.locks_future = future;
                    0
                }
            }
        }
    };
    registers.general[0] = i64::from(result) as u64;
    (registers.rip, registers.general[usize::from(RCX.0)]) = (next.0, next.0);
    registers.general[usize::from(R11.0)] = registers.flags;
    Ok(())
}

/// Maps more of hunt's memory by `attach` so that it is not locked, in a process that has `mlockall`'s flags `future`.
pub fn unlocked(
    injector: &mut Injector,
    future: Option<c_int>,
    attach: impl FnOnce(&mut Injector) -> io::Result<()>,
) -> io::Result<()> {
    if future.is_none() {
        return attach(injector);
    }
    let locked = procfs::locked_mappings(injector.tid());
    injector.call(SYS_munlockall, &[])?;
    let attached = attach(injector);
    lock(injector, future, &locked).and(attached)
}

/// With each mapping, whether its pages are locked only as they are touched.
fn lock(injector: &mut Injector, future: Option<c_int>, mappings: &[(Span, bool)]) -> io::Result<()> {
    if let Some(flags) = future {
        injector.call(SYS_mlockall, &[flags as u64])?;
    }
    for &(span, lazily) in mappings {
        let number = if lazily { SYS_mlock2 } else { SYS_mlock };
        match injector.call(number, &[span.start.0, span.len(), MLOCK_ONFAULT.into()]) {
            Err(error) if is_gone(&error) => return Err(error),
            // `mlockall` too passes over the pages that it cannot bring in.
            _ => {}
        }
    }
    Ok(())
}
