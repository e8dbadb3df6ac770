//! What the recorder itself adds to a thread's log.

use std::sync::Arc;

use hunt_traces::{Address, Ending, Gap, RawText, Registers, Span};

use super::ring::Log;
use super::shadow::Shadow;
use super::site::{Site, Sites};
use crate::memory::Memory;
use crate::module::Module;

/// A notice can bring another thread's log.
pub type ThreadLog = Log<Notice>;

pub enum Notice {
    /// The thread made another. Its log is read from here on, so nothing in it comes before its creation.
    Spawned(Box<Newcomer>),
    /// The thread called `exec`, and this is what became of it.
    Replaced(Box<Newcomer>),
    /// The code cache was emptied, and records from here on name these sites.
    NewSites(Sites),
    Loaded {
        module: Arc<Module>,
        span: Span,
        bias: u64,
    },
    Memory(MemoryChange),
    /// A signal is about to be delivered.
    Signal(Box<Signal>),
    /// The kernel started a handler for the last signal, on this stack.
    Handler {
        rsp: Address,
        /// The top of the alternate stack, if the handler is the first on that.
        alternate: Option<Address>,
    },
    /// The thread has run its last instruction, and no signal has killed it.
    Parting(Box<Registers>, Parting),
    /// The thread is about to end, and waits until this is read: its memory can still be looked at.
    Dying {
        killed_by: Option<i32>,
        last_in_space: bool,
        memory: Arc<Memory>,
        /// With the last thread of a process that exits.
        exit: Option<Box<Exit>>,
    },
    /// The last notice of a log. The process's ending comes with its last thread's.
    Ended(Option<Ending>),
    /// The thread left the cache at this address, so nothing in its space can be judged; `None` takes that back.
    Blind(Option<Address>),
    /// hunt let go of the thread. Unless it only borrowed its space, nothing there can be judged any more.
    Released {
        borrowed: bool,
    },
    Gap(Gap),
    /// Nothing but its ticket, which orders the thread after whatever it waited for.
    Resumed,
}

/// Why a thread ends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parting {
    /// It called `exit`, the system call.
    Alone,
    /// It called `exit_group`.
    WithAll,
    /// Another thread did, wherever this one was.
    Taken,
}

/// What the search for leaks needs to know of a process.
pub struct Exit {
    /// The thread that is still there.
    pub tid: i32,
    /// The text of `/proc/PID/maps`.
    pub maps: Vec<u8>,
    /// Where hunt's mappings are.
    pub own: Span,
}

pub struct Newcomer {
    pub log: Arc<ThreadLog>,
    pub tid: i32,
    pub rsp: Address,
    /// The stack pointer of the thread that made it.
    pub parent_rsp: Address,
    /// For a new process, its id.
    pub pid: Option<i32>,
    pub space: Option<NewSpace>,
}

#[derive(Default)]
pub struct NewSpace {
    pub sites: Sites,
    pub shadow: Option<Arc<Shadow>>,
    /// After `exec`.
    pub program: Option<Program>,
}

/// The arguments and the executable.
pub type Program = (Vec<RawText>, Option<Arc<Module>>);

pub enum MemoryChange {
    Mapped {
        span: Span,
        backing: Backing,
    },
    /// The break moved up. Whole pages are zero; the rest of the first may be anything.
    Grew(Span),
    /// Logged before the call, since another thread may get the addresses before it returns.
    Unmapping(Span),
    /// An `mremap` is about to move or resize these bytes.
    Moving(Span),
    /// The end of that `mremap`: where the bytes are now, and whether their old addresses stay mapped.
    Moved {
        to: Option<Span>,
        keeps_source: bool,
    },
    /// The kernel dropped the pages: at once, or whenever it likes.
    Discarded {
        span: Span,
        lazily: bool,
    },
    /// A forked child will not get these bytes.
    Withheld(Span),
    /// The kernel may have written here, in a way that hunt does not know.
    Unknown(Span),
    /// The same, from each of these addresses to the end of its block.
    PointedTo(Vec<Address>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Backing {
    Zeroes,
    PrivateFile,
    /// Other processes and other mappings can change it.
    Shared,
}

pub struct Signal {
    pub number: i32,
    pub code: i32,
    pub address: Option<Address>,
    pub registers: Registers,
    /// The low words of the vector registers, where the signal can be a crash.
    pub vectors: Vec<u64>,
    pub site: Site,
    /// The slot of the routine whose loads were not being checked, or 0.
    pub awaited: u64,
}
