//! The call that does the rest of one that an interruption cut short.
//!
//! A short count can also be the true answer. So a call has a remainder only where, left alone, it would have gone on:
//! it blocks, and nothing is wrong with its descriptor.

use hunt_traces::{Address, Span};
use libc::*;

use super::call::{Call, MOST_BYTES, RESTART_IF_ASKED};
use super::descriptor::Descriptor;
use super::message::{self, Header};
use crate::log::layout::scratch;
use crate::log::notice::ThreadLog;
use crate::memory::Memory;
use crate::procfs;

const IORING_ENTER_GETEVENTS: u64 = 1;
const IO_EVENT_LEN: u64 = 32;

pub struct Remainder<'a> {
    /// With the program's arguments, and all that has been done so far as its result.
    pub call: &'a Call,
    pub memory: &'a Memory,
    pub log: &'a ThreadLog,
    /// The room for control messages that a `recvmsg` started with.
    pub control_room: u64,
    /// No seccomp filter is known to stand against a call that the program did not make.
    pub may_substitute: bool,
}

#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
impl Remainder<'_> {
    pub fn find(&self) -> Option<Call> {
        let Call { number, arguments: [_, second, third, fourth, _, sixth], result, .. } = *self.call;
        let done = result as u64;
        match number {
            // It reports what it has submitted, however the wait for completions ended.
            SYS_io_uring_enter if fourth & IORING_ENTER_GETEVENTS != 0 && done == u64::from(second as u32) => {
                Some(self.call.with(1, 0))
            }
            _ if done == 0 => None,
            SYS_io_getevents if done < second => {
                Some(self.call.with(1, second - done).with(2, third - done).with(3, fourth + done * IO_EVENT_LEN))
            }
            SYS_getrandom => self.buffer(0),
            SYS_read | SYS_pread64 if self.descriptor(0)?.is_memory_device() => self.buffer(1),
            SYS_readv | SYS_preadv | SYS_preadv2 if self.descriptor(0)?.is_memory_device() => self.vectors(),
            SYS_write => self.buffer(1).filter(|_| self.keeps_sending(0, 0)).map(|rest| self.quietly(rest)),
            SYS_writev => self.vectors().filter(|_| self.keeps_sending(0, 0)).map(|rest| self.quietly(rest)),
            SYS_pwritev2 if sixth as c_int & RWF_NOWAIT == 0 => self.vectors().filter(|_| self.keeps_sending(0, 0)),
            SYS_sendto => {
                let rest = self.buffer(1).filter(|_| self.keeps_sending(0, fourth))?;
                Some(rest.with(3, later_flags(fourth)).with(4, 0).with(5, 0))
            }
            SYS_sendmsg if self.keeps_sending(0, third) => Some(self.message(done, false)?.with(2, later_flags(third))),
            SYS_sendmmsg if self.keeps_sending(0, fourth) && self.is_last_message_whole() => self.messages(),
            SYS_recvfrom if self.keeps_receiving(fourth) => {
                self.buffer(1).map(|rest| if is_peek(self.call) { *self.call } else { rest })
            }
            SYS_recvmsg if self.keeps_receiving(third) && message::descriptors(self.call, self.memory).is_empty() => {
                self.message(if is_peek(self.call) { 0 } else { done }, true)
            }
            SYS_recvmmsg if fourth as c_int & (MSG_WAITFORONE | MSG_DONTWAIT) == 0 => {
                let has_timed_out = self.memory.words(self.call.pointer(4)) == Some([0, 0]);
                self.messages().filter(|_| !has_timed_out && self.takes_back_interruption())
            }
            // Into a pipe, these do what fits and never wait for more room.
            SYS_sendfile if self.keeps_copying_to(0) => self.count(3),
            SYS_splice if self.keeps_copying_to(2) => {
                Some(self.count(4)?.with(5, sixth | u64::from(SPLICE_F_NONBLOCK)))
            }
            SYS_copy_file_range => self.count(4),
            _ => None,
        }
    }

    /// Whether a call without a remainder may have gone on too. No other call would end just where it would have.
    pub fn may_be_lost(&self) -> bool {
        let Call { number, arguments: [_, _, third, fourth, ..], result, .. } = *self.call;
        let is_whole = [SYS_read, SYS_recvfrom].contains(&number) && result as u64 == third;
        // A terminal can be set to wait for several bytes, and so can a socket.
        let waits_for_more = |from: Descriptor| {
            let has_mark = || from.duplicate().is_some_and(|it| it.low_water_mark() > result as u64);
            from.flags() & O_NONBLOCK == 0 && ((from.is_device() && !from.is_memory_device()) || has_mark())
        };
        match number {
            _ if result == 0 || is_whole => false,
            _ if self.is_short_for_unknown_reason() => true,
            SYS_read | SYS_readv | SYS_recvfrom | SYS_recvmsg => self.descriptor(0).is_some_and(waits_for_more),
            SYS_sendmmsg => self.keeps_sending(0, fourth) && !self.is_last_message_whole(),
            _ => false,
        }
    }

    /// Whether the call did less than one that blocks would, and its descriptor cannot be asked why.
    fn is_short_for_unknown_reason(&self) -> bool {
        let Call { tid, number, arguments: [first, _, third, fourth, ..], result, .. } = *self.call;
        let blocks = |flags: u64| flags as c_int & MSG_DONTWAIT == 0;
        let wants_all = |flags: u64| blocks(flags) && flags as c_int & MSG_WAITALL != 0;
        let is_short_message = || self.message(result as u64, false).is_some();
        let is_hidden = |descriptor| Descriptor::is_hidden(tid, descriptor);
        match number {
            SYS_write => self.buffer(1).is_some() && is_hidden(first),
            SYS_writev | SYS_pwritev2 => is_hidden(first) && self.vectors().is_some(),
            SYS_sendto => blocks(fourth) && self.buffer(1).is_some() && is_hidden(first),
            SYS_recvfrom => wants_all(fourth) && is_hidden(first),
            SYS_sendmsg => blocks(third) && is_hidden(first) && is_short_message(),
            SYS_recvmsg => wants_all(third) && is_hidden(first) && is_short_message(),
            SYS_sendmmsg => blocks(fourth) && is_hidden(first) && self.messages().is_some(),
            SYS_sendfile => self.count(3).is_some() && is_hidden(first),
            SYS_splice => self.count(4).is_some() && is_hidden(third),
            SYS_recvmmsg if fourth as c_int & (MSG_WAITFORONE | MSG_DONTWAIT) == 0 => {
                self.messages().is_some()
                    && Descriptor::has_hidden_options(tid, first)
                    && self.descriptor(0).is_none_or(|from| from.flags() & O_NONBLOCK == 0)
            }
            _ => false,
        }
    }

    fn descriptor(&self, index: usize) -> Option<Descriptor> {
        Descriptor::of(self.call.tid, self.call.arguments[index])
    }

    fn keeps_sending(&self, index: usize, flags: u64) -> bool {
        // Only a fatal signal stops a write to a file.
        self.descriptor(index).is_some_and(|to| {
            !to.status.is_file()
                && to.flags() & O_NONBLOCK == 0
                && flags as c_int & MSG_DONTWAIT == 0
                && to.duplicate().is_none_or(|to| to.troubles() == 0)
        })
    }

    fn keeps_copying_to(&self, index: usize) -> bool {
        self.descriptor(index).is_some_and(|to| to.status.is_file() || (!to.is_pipe() && self.keeps_sending(index, 0)))
    }

    fn keeps_receiving(&self, flags: u64) -> bool {
        flags as c_int & (MSG_WAITALL | MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE) == MSG_WAITALL
            && self.descriptor(0).filter(|from| from.flags() & O_NONBLOCK == 0).is_some_and(|from| {
                let by_protocol = || procfs::is_stream_socket(self.call.tid, from.number());
                from.duplicate().map_or_else(by_protocol, |from| from.is_stream() && from.troubles() & POLLERR == 0)
            })
    }

    /// `recvmmsg` leaves the reason why it stopped with the socket, for the next call to fail with.
    fn takes_back_interruption(&self) -> bool {
        let socket = self.descriptor(0).filter(|it| it.flags() & O_NONBLOCK == 0).and_then(|it| it.duplicate());
        socket.is_some_and(|it| [0, -RESTART_IF_ASKED, EINTR.into()].contains(&it.take_error()))
    }

    /// With less in the argument that counts bytes.
    fn count(&self, index: u8) -> Option<Call> {
        let left = self.call.arguments[usize::from(index)].min(MOST_BYTES).checked_sub(self.call.result as u64);
        left.filter(|left| *left > 0).map(|left| self.call.with(index, left))
    }

    /// With the rest of a buffer, whose length is the next argument.
    fn buffer(&self, index: u8) -> Option<Call> {
        Some(self.count(index + 1)?.with(index, (self.call.pointer(index) + self.call.result as u64).0))
    }

    /// Makes an array of `iovec` without the first `skipped` bytes, and gives its address and length.
    fn later_vectors(&self, vectors: Address, count: u64, skipped: u64) -> Option<(u64, u64)> {
        let (mut passed, mut words) = (0u64, Vec::new());
        for buffer in message::buffers(vectors, count, self.memory) {
            let [start, end] =
                [skipped, MOST_BYTES].map(|it| buffer.start + it.saturating_sub(passed).min(buffer.len()));
            words.extend([start.0, Span { start, end }.len()].into_iter().filter(|_| start < end));
            passed = passed.saturating_add(buffer.len());
        }
        (!words.is_empty()).then(|| (self.log.lend(scratch::VECTORS, &words).0, words.len() as u64 / 2))
    }

    fn vectors(&self) -> Option<Call> {
        let (vectors, count) =
            self.later_vectors(self.call.pointer(1), self.call.arguments[2], self.call.result as u64)?;
        Some(self.call.with(1, vectors).with(2, count))
    }

    /// The address has been dealt with, and so have the control messages of a send.
    fn message(&self, skipped: u64, is_received: bool) -> Option<Call> {
        let header = Header::at(self.call.pointer(1), self.memory)?;
        let (vectors, count) = self.later_vectors(header.vectors, header.count, skipped)?;
        let (control, room) = if is_received { (header.control.start.0, self.control_room) } else { (0, 0) };
        Some(self.call.with(1, self.log.lend(scratch::STRUCTURE, &[0, 0, vectors, count, control, room, 0]).0))
    }

    fn messages(&self) -> Option<Call> {
        let (done, all) = (self.call.result as u64, u64::from(self.call.arguments[2] as u32).min(message::MOST));
        (done < all)
            .then(|| self.call.with(1, (self.call.pointer(1) + done * message::ENTRY_LEN).0).with(2, all - done))
    }

    fn is_last_message_whole(&self) -> bool {
        let last = self.call.pointer(1) + (self.call.result as u64 - 1) * message::ENTRY_LEN;
        let len =
            |it: Header| message::buffers(it.vectors, it.count, self.memory).iter().map(|it| it.len()).sum::<u64>();
        Header::at(last, self.memory).map(len) == self.memory.half_word(last + message::LEN_AT).map(u64::from)
    }

    /// A write to a socket as the send that it stands for, which can be told to raise no SIGPIPE.
    fn quietly(&self, rest: Call) -> Call {
        let [_, vectors, count, ..] = rest.arguments;
        if !self.may_substitute || !self.descriptor(0).is_some_and(|to| to.is_socket()) {
            rest
        } else if rest.number == SYS_write {
            Call { number: SYS_sendto, ..rest.with(3, later_flags(0)).with(4, 0).with(5, 0) }
        } else {
            let header = self.log.lend(scratch::STRUCTURE, &[0, 0, vectors, count, 0, 0, 0]);
            Call { number: SYS_sendmsg, ..rest.with(1, header.0).with(2, later_flags(0)) }
        }
    }
}

/// A send that has got anywhere is connected, and answers a closed peer with its count and no signal.
fn later_flags(flags: u64) -> u64 {
    (flags as c_int & !MSG_FASTOPEN | MSG_NOSIGNAL) as u64
}

/// Such a receive consumes nothing, so it starts over.
pub fn is_peek(call: &Call) -> bool {
    [(SYS_recvfrom, 3), (SYS_recvmsg, 2)]
        .into_iter()
        .any(|(number, flags)| call.number == number && call.arguments[flags] as c_int & MSG_PEEK != 0)
}
