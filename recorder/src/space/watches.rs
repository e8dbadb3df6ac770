//! The descriptors whose use the recorder must hear of.
//!
//! Reads and writes are too frequent for a round trip each. So a descriptor is examined when it is made, and the
//! runtime looks up the low byte of each call's first argument in a table of the control page.

use std::os::unix::fs::{FileTypeExt, MetadataExt};

use libc::*;

use super::State;
use super::call::Call;
use super::descriptor::{Descriptor, Duplicate};
use super::message;
use super::watch_table::{Interest, Vigilance};
use crate::directives::Directive;
use crate::tables::syscalls::{Concern, concern};

fn interest_in(descriptor: &Descriptor, flags: c_int) -> Option<Interest> {
    let is_stored = descriptor.status.is_file() || descriptor.status.file_type().is_block_device();
    if flags & O_ACCMODE != O_RDONLY && descriptor.memory_of().is_some() {
        Some(Interest::Memory)
    } else if flags & O_DIRECT != 0 && is_stored {
        Some(Interest::Direct)
    } else {
        descriptor.is_signalfd().then_some(Interest::Signals)
    }
}

#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
impl State {
    /// Examines what a process has kept over `exec`. `before` is its old space's.
    pub fn note_inherited(&mut self, pid: i32, before: Vigilance) {
        self.watches.change(|vigilance| *vigilance = Vigilance { dispatches: false, ..before });
        for descriptor in Descriptor::all_of(pid) {
            self.note_terminal(&descriptor);
            self.examine(&descriptor, None);
        }
    }

    fn note_terminal(&mut self, descriptor: &Descriptor) {
        if !self.watches.vigilance().times_sockets && descriptor.terminal_timeout().is_some() {
            self.watches.change(|vigilance| vigilance.times_sockets = true);
        }
    }

    /// Examines the descriptors that a successful call has made or changed.
    pub(super) fn note_descriptors(&mut self, call: &Call) {
        let [first, second, third, ..] = call.arguments;
        let numbers = match (call.number, second as c_int) {
            (SYS_dup | SYS_dup2 | SYS_dup3, _) | (SYS_fcntl, F_DUPFD | F_DUPFD_CLOEXEC) => {
                return self
                    .watches
                    .get(first)
                    .into_iter()
                    .for_each(|it| self.watches.set(call.result as i32, Some(it)));
            }
            (SYS_fcntl, F_SETFL) if third as c_int & O_DIRECT != 0 => vec![first as u32],
            (SYS_setsockopt, SOL_SOCKET) if !self.watches.vigilance().times_sockets && is_timeout(third as c_int) => {
                return self.watches.change(|vigilance| vigilance.times_sockets = true);
            }
            (SYS_setsockopt, SOL_SOCKET) if third as c_int == SO_LINGER => {
                let waits = self.memory.word(call.pointer(3)).is_some_and(|it| it as u32 != 0 && it >> 32 != 0);
                return self.watches.change(|vigilance| vigilance.lingers |= waits);
            }
            (SYS_ioctl, request)
                if [TCSETS, TCSETSW, TCSETSF, TCSETS2, TCSETSW2, TCSETSF2].map(|it| it as c_int).contains(&request) =>
            {
                return Descriptor::of(call.tid, first).iter().for_each(|it| self.note_terminal(it));
            }
            (SYS_recvmsg, _) => message::descriptors(call, &self.memory),
            (number, _) if concern(number) == Some(Concern::Opens) => vec![call.result as u32],
            _ => return,
        };
        let flags = match call.number {
            SYS_open => Some(second as c_int),
            SYS_openat => Some(third as c_int),
            _ => None,
        };
        for descriptor in numbers.into_iter().filter_map(|number| Descriptor::of(call.tid, number.into())) {
            if self.examine(&descriptor, flags) {
                self.refer(call.tid, Directive::Writable { inode: descriptor.status.ino(), asker: call.tid });
            }
        }
    }

    /// Says whether code that may have run can be overwritten through it. Known `flags` save a look at `/proc`.
    fn examine(&mut self, descriptor: &Descriptor, flags: Option<c_int>) -> bool {
        let has_timeout = |it: Duplicate| it.timeout(SO_RCVTIMEO).or(it.timeout(SO_SNDTIMEO)).is_some();
        if descriptor.is_socket()
            && !self.watches.vigilance().times_sockets
            && descriptor.duplicate().is_some_and(has_timeout)
        {
            self.watches.change(|vigilance| vigilance.times_sockets = true);
        }
        let flags = flags.unwrap_or_else(|| descriptor.flags());
        // A vfork child has descriptors of its own, so nothing is taken out here.
        interest_in(descriptor, flags).into_iter().for_each(|it| self.watches.set(descriptor.number(), Some(it)));
        descriptor.status.is_file()
            && flags & O_ACCMODE != O_RDONLY
            && self.tree.note_opened_for_writing(descriptor.status.ino())
    }

    /// The call's descriptor, if it is watched for this and still is what it was: closing one makes no request.
    pub(super) fn watched(&mut self, call: &Call, interest: Interest) -> Option<Descriptor> {
        let number = Some(call.arguments[0]).filter(|number| self.watches.get(*number) == Some(interest))?;
        let held_by = |tid| Descriptor::of(tid, number).filter(|it| interest_in(it, it.flags()) == Some(interest));
        let descriptor = held_by(call.tid);
        if descriptor.is_none() && self.threads.keys().all(|tid| held_by(*tid).is_none()) {
            self.watches.set(number as i32, None);
        }
        descriptor
    }
}

/// The two options, and their twins with 64-bit times.
fn is_timeout(option: c_int) -> bool {
    matches!(option, SO_RCVTIMEO | SO_SNDTIMEO | 66 | 67)
}
