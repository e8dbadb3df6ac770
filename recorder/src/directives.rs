//! What other threads of the recorder ask of the supervisor, the only one that may use ptrace.

use std::sync::Arc;
use std::time::Instant;

use hunt_traces::{Address, GapKind, Span};
use parking_lot::Mutex;

pub enum Directive {
    /// The code cache of this thread's space is full.
    Flush {
        tid: i32,
    },
    /// Stop tracing the process of `target`, then let `asker` go on.
    Release {
        target: i32,
        asker: i32,
        kind: GapKind,
        why: &'static str,
    },
    /// This thread waits before a fork, until the others of its space have stopped.
    Fork {
        tid: i32,
    },
    ForkFailed {
        tid: i32,
    },
    /// The user has seen enough: end the program.
    Stop,
    /// End the process of this thread.
    Kill {
        tid: i32,
    },
    /// This thread has taken a signal by a system call, which makes no stop. The kernel is no sender.
    Took {
        tid: i32,
        signal: i32,
        sender: Option<i32>,
    },
    /// The call that this thread is in times out then, which the kernel does not know.
    Deadline {
        tid: i32,
        at: Instant,
    },
    /// This thread waits behind a call that may have to be carried on with.
    Woken {
        tid: i32,
    },
    /// `asker` writes to another space, that of the thread `id`. Then let it go on.
    Written {
        id: crate::procfs::Id,
        spans: Vec<Span>,
        asker: i32,
    },
    /// `asker` can now overwrite a file from which code may have run. Then let it go on.
    Writable {
        inode: u64,
        asker: i32,
    },
    /// This thread waits before the `mlockall` that ends at `next`.
    LockAll {
        tid: i32,
        next: Address,
    },
    /// The recording cannot go on.
    Fail(String),
}

#[derive(Clone, Default)]
pub struct Directives(Arc<Mutex<Vec<Directive>>>);

/// Ends the recording if its thread panics, since the program would otherwise wait for that thread for ever.
pub struct OnPanic(Directives);

impl Directives {
    pub fn give(&self, directive: Directive) {
        self.0.lock().push(directive);
        // SAFETY: sending a signal touches no memory. All threads block this one, and the supervisor waits for it.
        unsafe { libc::kill(libc::getpid(), libc::SIGCHLD) };
    }

    pub fn take(&self) -> Vec<Directive> {
        std::mem::take(&mut self.0.lock())
    }

    pub fn on_panic(&self) -> OnPanic {
        OnPanic(self.clone())
    }
}

impl Drop for OnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.give(Directive::Fail("hunt has a bug, which the message above describes".into()));
        }
    }
}
