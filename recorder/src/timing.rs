//! How much of the recorder's CPU time more cores could not share.

use std::time::Duration;

/// CPU time of the recorder's own, without the program's.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub total: Duration,
    /// That of the one thread that orders the events and keeps the heap models.
    pub ordering: Duration,
    /// What went to the file, which takes one chunk at a time.
    pub storing: Duration,
}

fn read(clock: libc::clockid_t) -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `time`.
    unsafe { libc::clock_gettime(clock, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn of_thread() -> Duration {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub fn of_process() -> Duration {
    read(libc::CLOCK_PROCESS_CPUTIME_ID)
}
