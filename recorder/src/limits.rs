//! Resource limits. The recorder inherits the program's, and its memory in the program counts against them too.

use std::fs::File;
use std::io;

use libc::*;

use crate::log::layout::CODE_LEN;
use crate::log::shadow;
use crate::procfs;

const MIB: u64 = 1 << 20;
/// The recorder's threads and buffers, one space, and the room below.
const LEAST_ADDRESS_SPACE: u64 = 300 * MIB;
/// What a new space must leave, so that those already there can go on: for the heap models, and to read modules.
const SPARE_ADDRESS_SPACE: u64 = 64 * MIB;
const SPARE_DESCRIPTORS: usize = 8;

/// The limits that the recorder needs more of than one program does.
const RAISED: [c_int; 3] = [RLIMIT_AS as c_int, RLIMIT_NOFILE as c_int, RLIMIT_NPROC as c_int];

/// How much of hunt's memory one space gets.
#[derive(Clone, Copy)]
pub struct Budget {
    pub code_len: usize,
    /// Slabs double up to this many areas: the system has only some thousands of segments.
    pub largest_slab: usize,
    /// Beyond this many ended threads, a new one waits for an area rather than getting its own.
    pub most_retired: usize,
    /// Its code cache is kept for a later space.
    pub keeps_code: bool,
}

impl Budget {
    const AMPLE: Budget = Budget { code_len: CODE_LEN, largest_slab: 16, most_retired: 32, keeps_code: true };
    /// It costs time alone: a full cache is emptied.
    const FRUGAL: Budget = Budget { code_len: 24 << 20, largest_slab: 1, most_retired: 2, keeps_code: false };
    const AMPLE_FROM: u64 = 8 << 30;

    pub fn of(pid: i32) -> Budget {
        let is_tight = |pid| address_space(pid).is_some_and(|limit| limit < Budget::AMPLE_FROM);
        if is_tight(pid) || is_tight(recorder()) { Budget::FRUGAL } else { Budget::AMPLE }
    }
}

/// The length of the shadow under a limit on memory. It then tells apart the addresses of a quarter of that.
pub fn shadow_within(limit: u64) -> u64 {
    1 << (limit / 32).clamp(shadow::SMALLEST, shadow::LARGEST).ilog2()
}

/// The length of the shadow for a process that is starting.
pub fn shadow_of(pid: i32) -> u64 {
    // The kernel then counts all that is mapped against what the machine has.
    let is_strict = std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"));
    let limits = [RLIMIT_AS, RLIMIT_DATA].into_iter().filter_map(|resource| exchange(pid, resource as c_int, None));
    shadow_within(limits.map(|limit| limit.rlim_cur).chain(is_strict.then_some(2 << 30)).min().unwrap_or(u64::MAX))
}

fn recorder() -> i32 {
    std::process::id() as i32
}

/// Gives a limit, and replaces it with `new`.
fn exchange(pid: i32, resource: c_int, new: Option<&rlimit>) -> Option<rlimit> {
    let mut old = rlimit { rlim_cur: 0, rlim_max: 0 };
    let new = new.map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: both limits are valid, or the new one is null.
    (unsafe { prlimit(pid, resource as _, new, &mut old) } == 0).then_some(old)
}

fn address_space(tid: i32) -> Option<u64> {
    exchange(tid, RLIMIT_AS as c_int, None).map(|limit| limit.rlim_cur).filter(|limit| *limit != RLIM_INFINITY)
}

/// How much more the thread may map, if there is a limit.
pub fn address_space_left(tid: i32) -> Option<u64> {
    Some(address_space(tid)?.saturating_sub(procfs::mapped(tid)?))
}

/// How much memory the thread may lock, if there is a limit.
pub fn lockable(tid: i32) -> Option<u64> {
    exchange(tid, RLIMIT_MEMLOCK as c_int, None).map(|limit| limit.rlim_cur).filter(|_| !procfs::may_lock_all(tid))
}

/// While it lives, the recorder's soft limits are its hard ones. The program must have been forked before.
pub struct Raised([Option<rlimit>; RAISED.len()]);

impl Raised {
    /// Fails if even those are too low.
    pub fn now() -> io::Result<Raised> {
        let raise = |resource| {
            let old = exchange(recorder(), resource, None)?;
            exchange(recorder(), resource, Some(&rlimit { rlim_cur: old.rlim_max, ..old }))
        };
        let raised = Raised(RAISED.map(raise));
        match address_space(recorder()) {
            Some(limit) if limit < LEAST_ADDRESS_SPACE => {
                let (least, limit) = (LEAST_ADDRESS_SPACE >> 10, limit >> 10);
                return Err(io::Error::other(format!(
                    "hunt needs `ulimit -v` to be at least {least}, and it is {limit}"
                )));
            }
            // glibc would reserve 64 MiB for each thread's arena.
            #[cfg(target_env = "gnu")]
            // SAFETY: it only sets a parameter of the allocator's.
            Some(_) => _ = unsafe { mallopt(M_ARENA_MAX, 1) },
            _ => {}
        }
        Ok(raised)
    }
}

impl Drop for Raised {
    fn drop(&mut self) {
        for (resource, old) in RAISED.into_iter().zip(&self.0) {
            exchange(recorder(), resource, old.as_ref());
        }
    }
}

/// Fails unless the recorder can map `len` more bytes and open some files, and still has room to work in.
pub fn check_room(len: u64) -> io::Result<()> {
    let probes = (0..SPARE_DESCRIPTORS).map(|_| File::open("/proc/self"));
    probes.collect::<io::Result<Vec<_>>>()?;
    match address_space_left(recorder()) {
        Some(left) if left < len + SPARE_ADDRESS_SPACE => Err(io::Error::from_raw_os_error(ENOMEM)),
        _ => Ok(()),
    }
}

/// Says what an error of `shmget` means, which the system's words do not.
pub fn of_shared_memory(error: io::Error) -> io::Error {
    io::Error::other(match error.raw_os_error() {
        Some(ENOSPC) => "System V shared memory is used up; see `ipcs -m`, or raise kernel.shmmni and kernel.shmall",
        Some(EINVAL) => "a System V segment may not be so large; raise kernel.shmmax to 256 MiB",
        Some(ENOSYS) => "this kernel has no System V shared memory",
        _ => return error,
    })
}
