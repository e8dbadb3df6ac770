//! One address space of the recorded tree: its shared memory, its code cache, and the thread that serves its requests.
//!
//! Requests need no ptrace stop. A thread of the program rings a doorbell and waits on a futex, and the service thread
//! translates or logs for it. The supervisor takes the same lock when a signal stops a thread at any point of that.

mod alignment;
mod answers;
mod call;
mod code;
mod descriptor;
mod dispatch;
mod files;
mod foreign;
mod mappings;
mod marks;
mod message;
mod outputs;
mod pending;
mod printed;
mod recover;
mod remainder;
mod restart;
mod seccomp;
mod senders;
mod service;
mod spares;
mod spawn;
mod syscall;
mod ticks;
mod timeouts;
mod tree;
mod uncounted;
mod unfinished;
mod watch_table;
mod watches;
mod woken;
mod writable;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use hunt_traces::{Address, Span, SpanSet};
use parking_lot::{Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use self::call::Call;
pub use self::call::SYSCALL_LEN;
use self::code::CodeMap;
use self::marks::Marks;
pub use self::pending::Dispatch;
use self::pending::Pending;
pub use self::recover::Recovered;
use self::spares::{Fit, Spare};
pub use self::spawn::Spawn;
pub use self::timeouts::Clock;
pub use self::tree::{FIRST_QUEUED_SIGNAL, Sender, Tree};
use self::watch_table::Watches;
use self::writable::Writable;
use crate::directives::Directives;
use crate::limits::{self, Budget};
use crate::log::layout::*;
use crate::log::notice::{NewSpace, Notice, Program, ThreadLog};
use crate::log::record;
use crate::log::ring::{Area, Reader};
use crate::log::shadow::Shadow;
use crate::log::shared::{self, Shared};
use crate::memory::Memory;
use crate::module::Modules;
use crate::procfs;
use crate::translate::Mode;
use crate::translate::cache::Cache;

/// What all spaces of a recording share.
pub struct Common {
    pub modules: Modules,
    pub reader: Reader,
    pub directives: Directives,
    /// The first process, whose parent is the recorder.
    pub root: i32,
    pub clock: Clock,
}

pub struct Space {
    pub base: Address,
    pub budget: Budget,
    /// The number of its executable's module.
    pub program: Option<usize>,
    pub data: Arc<Shared>,
    pub text: Arc<Shared>,
    pub memory: Arc<Memory>,
    closed: AtomicBool,
    state: Mutex<State>,
}

/// A thread of the program.
pub struct Thread {
    pub log: Arc<ThreadLog>,
    /// It is on its way out, and will run no more code.
    pub dying: bool,
    /// Its request is with the supervisor.
    pub referred: bool,
    /// It left the cache at this instruction, which could not be translated.
    escaped_at: Option<Address>,
    pending: Pending,
    /// Its system call as the program made it, where the kernel was given other arguments.
    edited: Option<Call>,
    leg: Option<restart::Leg>,
    /// What the kernel answered to its last call, or to the last leg of that.
    last_result: i64,
    /// How many more of its calls may have been ended for a signal that another thread took.
    suspect_calls: u8,
    pub dispatch: Option<Dispatch>,
    /// Where the kernel clears its id when it ends.
    cleared_at_exit: Option<Address>,
    ticker: Option<ticks::Ticker>,
}

pub struct State {
    pub cache: Cache,
    pub threads: FxHashMap<i32, Thread>,
    /// The cache is full, and nothing is translated until every thread has left it.
    pub flushing: bool,
    /// When a thread without a ticker last met new code.
    translated_at: Instant,
    /// When a signal last turned out to be ignored, if that was not long ago.
    ignored_at: Option<Instant>,
    /// The flags of an `mlockall` that holds for new mappings.
    pub locks_future: Option<i32>,
    pub watches: Watches,
    writable: Writable,
    has_asked_for_sequences: bool,
    code: CodeMap,
    tree: Arc<Tree>,
    budget: Budget,
    memory: Arc<Memory>,
    common: Arc<Common>,
    data: Arc<Shared>,
    /// The program's break, once it has asked for it.
    program_break: Option<Address>,
    /// A seccomp filter forbids the calls that map more of hunt's memory.
    is_sealed: bool,
    spare: Vec<Area>,
    retired: Vec<Arc<ThreadLog>>,
    /// The areas made so far, and where the next slab goes.
    areas: usize,
    next_slab: Address,
    /// The segments that hunt has mapped in the program.
    segments: Vec<Span>,
    /// Unless reads are not checked.
    marks: Option<Marks>,
    /// What its cache is kept with afterwards.
    fit: Fit,
    programs: Vec<usize>,
}

/// The user whose segments the thread may attach.
fn user_of(tid: i32) -> io::Result<u32> {
    // A segment's id would mean nothing there, or another segment.
    if procfs::has_own_ipc(tid) {
        return Err(io::Error::other("it has an IPC namespace of its own"));
    }
    Ok(procfs::effective_user(tid))
}

fn segment_for(user: u32, len: usize) -> io::Result<Arc<Shared>> {
    limits::check_room(len as u64)?;
    Shared::new(len, user).map(Arc::new).map_err(limits::of_shared_memory)
}

impl Space {
    /// A space for the process `pid`, which runs the module with the number `program`, to be mapped at `base`.
    pub fn new(
        common: &Arc<Common>,
        tree: &Arc<Tree>,
        (pid, program): (i32, Option<usize>),
        base: Address,
        budget: Budget,
        mode: Mode,
    ) -> io::Result<Space> {
        let fit = Fit { base, len: CODE_START + budget.code_len, user: user_of(pid)? };
        let data = segment_for(fit.user, DATA_LEN)?;
        let (cache, mut programs) = match tree.spares.take(fit, program) {
            Some(Spare { cache, programs, .. }) => (cache, programs),
            None => (
                Cache::new(segment_for(fit.user, fit.len)?, base, Mode { spins: service::has_spare_cores(), ..mode }),
                Vec::new(),
            ),
        };
        programs.retain(|other| Some(*other) != program);
        programs.extend(program);
        let text = cache.memory().clone();
        data.half_word(control::COUNTER).store(record::STAMP, Ordering::Relaxed);
        let memory = Arc::new(Memory::open(pid)?);
        let start = base - DATA_LEN as u64;
        let shadow = mode.has_shadow().then(|| Arc::new(Shadow::new(base, limits::shadow_of(pid), memory.clone())));
        shadow.iter().for_each(|shadow| cache.set_shadow(shadow));
        let state = State {
            cache,
            fit,
            programs,
            marks: shadow.map(|shadow| Marks { shadow, allocators: SpanSet::default() }),
            threads: FxHashMap::default(),
            flushing: false,
            translated_at: Instant::now(),
            ignored_at: None,
            locks_future: None,
            watches: Watches::new(data.clone()),
            writable: Writable::new(data.clone()),
            has_asked_for_sequences: false,
            code: CodeMap::new(pid, tree.clone())?,
            tree: tree.clone(),
            budget,
            memory: memory.clone(),
            common: common.clone(),
            data: data.clone(),
            program_break: None,
            is_sealed: false,
            spare: vec![Area { segment: data.clone(), offset: 0, address: start }],
            retired: Vec::new(),
            areas: 1,
            next_slab: base + SLABS,
            segments: vec![Span::at(start, (DATA_LEN + CODE_START + budget.code_len) as u64)],
        };
        Ok(Space {
            base,
            budget,
            program,
            data,
            text,
            memory,
            closed: AtomicBool::new(false),
            state: Mutex::new(state),
        })
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Has the service thread look at the requests again.
    pub fn ring(&self) {
        self.data.half_word(control::DOORBELL).fetch_add(1, Ordering::SeqCst);
        shared::wake(self.data.half_word(control::DOORBELL));
    }

    /// Takes a thread out with a last notice. With the last thread the service ends.
    pub fn dismiss(&self, tid: i32, last: Notice) {
        let mut state = self.lock();
        if let Some(thread) = state.threads.remove(&tid) {
            thread.log.notice(last);
            state.retired.push(thread.log);
        }
        if state.threads.is_empty() {
            self.closed.store(true, Ordering::SeqCst);
            self.ring();
        }
    }
}

impl Drop for State {
    fn drop(&mut self) {
        // `--guard` ties the code to one `free`. A cache that is half full would soon be emptied.
        let is_worth_keeping = self.budget.keeps_code && !self.cache.mode.guard && self.cache.used() < self.fit.len / 2;
        if is_worth_keeping && self.threads.is_empty() && !self.flushing && !std::thread::panicking() {
            let (cache, programs) = (self.cache.hand_over(self.code.take_pages()), std::mem::take(&mut self.programs));
            self.tree.spares.put(Spare { cache, fit: self.fit, programs });
        }
    }
}

impl State {
    /// What a forked child keeps of its parent's space.
    pub fn inherit(&mut self, parent: &State) {
        self.program_break = parent.program_break;
        self.has_asked_for_sequences = parent.has_asked_for_sequences;
        self.code.inherit(&parent.code);
        self.watches.inherit(&parent.watches);
        if let (Some(own), Some(parent)) = (&mut self.marks, &parent.marks) {
            own.allocators.clone_from(&parent.allocators);
            own.shadow.set_len(parent.shadow.len());
            self.cache.set_shadow(&own.shadow);
        }
    }

    /// The space as the consumer is told of it.
    pub fn announce(&self, program: Option<Program>) -> NewSpace {
        NewSpace { sites: self.cache.sites.clone(), shadow: self.shadow().filter(|_| self.cache.mode.reads), program }
    }

    pub fn shadow(&self) -> Option<Arc<Shadow>> {
        self.marks.as_ref().map(|marks| marks.shadow.clone())
    }

    /// All that hunt has mapped in the program.
    pub fn footprint(&self) -> impl Iterator<Item = Span> {
        self.segments.iter().copied().chain(self.marks.as_ref().map(|marks| marks.shadow.mapping()))
    }

    /// The slabs, which a forked child must drop.
    pub fn slabs(&self) -> &[Span] {
        &self.segments[1..]
    }

    /// Fails where mapping more of hunt's memory could get the process killed.
    pub fn may_attach(&self) -> io::Result<()> {
        if self.is_sealed { Err(io::Error::other("its seccomp filter forbids that")) } else { Ok(()) }
    }

    /// Whether a new thread has an area; else it needs [`State::add_slab`].
    pub fn has_area(&mut self) -> bool {
        if self.spare.is_empty() && self.retired.len() > self.budget.most_retired {
            self.retired[0].wait_until_read();
        }
        // The consumer holds a log until it has read it to the end.
        let read = self.retired.extract_if(.., |log| Arc::strong_count(log) == 1);
        self.spare.extend(read.map(|log| log.area.clone()));
        !self.spare.is_empty()
    }

    /// Makes areas for more threads; `attach` maps the segment into the program.
    pub fn add_slab(&mut self, tid: i32, attach: impl FnOnce(&Shared, Address) -> io::Result<()>) -> io::Result<()> {
        let count = self.areas.min(self.budget.largest_slab);
        let (segment, start) = (segment_for(user_of(tid)?, count * AREA_LEN)?, self.next_slab);
        attach(&segment, start)?;
        let area = |offset| Area { segment: segment.clone(), offset, address: start + offset as u64 };
        self.spare.extend((0..count).map(|index| area(index * AREA_LEN)));
        self.segments.push(Span::at(start, (count * AREA_LEN) as u64));
        self.areas += count;
        self.next_slab = start + ((count + 1) * AREA_LEN) as u64;
        Ok(())
    }

    /// Gives a thread a context and a log.
    pub fn admit(&mut self, tid: i32, gs_base: u64) -> Option<Arc<ThreadLog>> {
        let lookup = self.cache.address(self.cache.runtime.lookup);
        let first = Area { segment: self.data.clone(), offset: 0, address: self.segments[0].start };
        let log = Arc::new(ThreadLog::new(self.spare.pop()?, first, self.common.reader.clone(), lookup));
        log.set(field::GS_BASE, gs_base);
        let thread = Thread {
            log: log.clone(),
            dying: false,
            referred: false,
            escaped_at: None,
            pending: Pending::default(),
            edited: None,
            leg: None,
            last_result: 0,
            suspect_calls: 0,
            dispatch: None,
            cleared_at_exit: None,
            ticker: None,
        };
        self.threads.insert(tid, thread);
        Some(log)
    }

    /// Empties the cache, which no thread is in. `through` carries the news, and must be stopped or waiting.
    pub fn flush(&mut self, through: &ThreadLog) {
        self.cache.clear();
        self.programs.drain(..self.programs.len().saturating_sub(1));
        let lookup = self.cache.address(self.cache.runtime.lookup);
        self.threads.values().for_each(|thread| thread.log.forget_returns(lookup));
        through.notice(Notice::NewSites(self.cache.sites.clone()));
        // Records without a stamp may be read ahead of other threads' notices, so none may name a new site before this.
        through.wait_until_read();
        self.flushing = false;
    }
}
