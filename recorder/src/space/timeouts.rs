//! Keeps the deadline of a call that is made again.

use std::time::{Duration, Instant};

use hunt_traces::Address;
use libc::*;

use super::call::Call;
use super::descriptor::Descriptor;
use crate::log::layout::scratch;
use crate::log::notice::ThreadLog;
use crate::memory::Memory;
use crate::tables::syscalls::{Timeout, socket_timeouts};

const IORING_ENTER_EXT_ARG: u64 = 1 << 3;
/// The timeout is a point in time, or lies in memory that was registered with the ring.
const IORING_ENTER_OTHER_TIMEOUTS: u64 = 1 << 5 | 1 << 6;

/// Turns the time stamp counter, which translated code can read in a few cycles, into time.
pub struct Clock(Instant, u64);

pub fn time_stamp() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() }
}

impl Clock {
    pub fn start() -> Clock {
        Clock(Instant::now(), time_stamp())
    }

    pub fn since(&self, stamp: u64) -> Duration {
        let now = time_stamp();
        let share = now.saturating_sub(stamp) as f64 / now.saturating_sub(self.1).max(1) as f64;
        self.0.elapsed().mul_f64(share.min(1.0))
    }
}

/// The call with `spent` taken off the timeout in its arguments, if it was given one.
pub fn shortened(call: &Call, timeout: Timeout, spent: Duration, memory: &Memory, log: &ThreadLog) -> Option<Call> {
    let shorten = |timespec: Address| {
        let [seconds, nanoseconds] = memory.words(timespec)?;
        let left = Duration::from_secs(seconds).saturating_add(Duration::from_nanos(nanoseconds)).saturating_sub(spent);
        Some(log.lend(scratch::TIMEOUT, &[left.as_secs(), left.subsec_nanos().into()]).0)
    };
    match timeout {
        Timeout::Milliseconds(index) => {
            let all = u64::try_from(call.arguments[usize::from(index)] as i32).ok()?;
            Some(call.with(index, all.saturating_sub(spent.as_millis() as u64)))
        }
        Timeout::Timespec(index) => Some(call.with(index, shorten(call.pointer(index))?)),
        Timeout::Ring => {
            let flags = call.arguments[3] & (IORING_ENTER_EXT_ARG | IORING_ENTER_OTHER_TIMEOUTS);
            let [mask, sizes, timespec] = memory.words(call.pointer(4)).filter(|_| flags == IORING_ENTER_EXT_ARG)?;
            Some(call.with(4, log.lend(scratch::STRUCTURE, &[mask, sizes, shorten(Address(timespec))?]).0))
        }
    }
}

/// A timeout that belongs to a socket. Other threads use it too, so it cannot be shortened: the supervisor ends the
/// call when its time is up.
pub struct SocketTimeout {
    pub all: Duration,
    /// What the call fails with then.
    pub error: c_int,
    /// It holds for each wait and not for the whole call, and the last wait may have only just begun.
    pub starts_anew: bool,
}

impl SocketTimeout {
    /// A terminal's `VTIME` is kept in the same way. The read then returns 0.
    pub fn of_terminal(call: &Call) -> Option<SocketTimeout> {
        let from =
            [SYS_read, SYS_readv].contains(&call.number).then(|| Descriptor::of(call.tid, call.arguments[0]))??;
        Some(SocketTimeout { all: from.terminal_timeout()?, error: 0, starts_anew: false })
    }

    /// Whether the call may have one that cannot be read.
    pub fn may_be_hidden(call: &Call) -> bool {
        socket_timeouts(call.number)
            .iter()
            .any(|(index, _)| Descriptor::has_hidden_options(call.tid, call.arguments[*index]))
    }

    /// `progress` is what the call has got done since it was last made.
    pub fn of(call: &Call, progress: u64) -> Option<SocketTimeout> {
        socket_timeouts(call.number).iter().find_map(|&(index, option)| {
            let socket = Descriptor::of(call.tid, call.arguments[index]).filter(Descriptor::is_socket)?.duplicate()?;
            let (all, is_local) = (socket.timeout(option)?, socket.is_local());
            let is_for_each_wait = (is_local && option == SO_SNDTIMEO)
                || [SYS_sendfile, SYS_splice, SYS_sendmmsg, SYS_recvmmsg].contains(&call.number);
            // While all of it is still there, the peer has made no room, and so no wait has ended.
            let never_woke = option == SO_SNDTIMEO && progress == call.result as u64 && socket.unreceived() >= progress;
            let error = if call.number == SYS_connect && !is_local { EINPROGRESS } else { EAGAIN };
            Some(SocketTimeout { all, error, starts_anew: is_for_each_wait && progress > 0 && !never_woke })
        })
    }
}
