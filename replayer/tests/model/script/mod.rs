//! Writes a trace event by event, and keeps in plain form what it wrote, for a test to hold answers against.
//!
//! Other crates' tests can include this file by `#[path]`; it needs `hunt_traces` and `hunt_replayer`.

#![allow(dead_code, reason = "each test binary uses its own part")]

mod code;
pub mod random;

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::RangeInclusive;
use std::path::Path;

pub use code::Code;
use hunt_replayer::Action;
use hunt_traces::write::{Batch, Chunk, Encoder, TraceFile};
use hunt_traces::*;

pub const MALLOC: RoutineId = RoutineId(1);
pub const FREE: RoutineId = RoutineId(2);
pub const REALLOC: RoutineId = RoutineId(3);
pub const USABLE_SIZE: RoutineId = RoutineId(4);

/// An event as it was written.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub id: EventId,
    pub thread: ThreadId,
    pub stack: Option<StackId>,
    pub action: Action,
}

impl From<hunt_replayer::Event> for Step {
    fn from(event: hunt_replayer::Event) -> Step {
        Step { id: event.id, thread: event.thread, stack: event.stack, action: event.action }
    }
}

/// In each list, the entry with id `n` is at index `n - 1`.
pub struct Script {
    pub code: Code,
    pub steps: Vec<Step>,
    pub processes: Vec<Process>,
    pub spaces: Vec<Space>,
    pub threads: Vec<Thread>,
    pub parts: Vec<FindingPart>,
    pub opaque: Vec<Opaque>,
    /// The events of each chunk that has been cut.
    pub chunks: Vec<RangeInclusive<EventId>>,
    /// Who makes the next event.
    pub thread: ThreadId,
    allocator: Allocator,
    sites: Vec<Site>,
    starts: BTreeMap<BlockId, Address>,
    pub batch: Batch,
    encoder: Encoder,
    packed: Vec<Chunk>,
}

impl Script {
    /// One process, whose thread has just started.
    pub fn new(allocator: Allocator) -> Script {
        let mut script = Script {
            code: Code::new(),
            steps: Vec::new(),
            processes: Vec::new(),
            spaces: Vec::new(),
            threads: Vec::new(),
            parts: Vec::new(),
            opaque: Vec::new(),
            chunks: Vec::new(),
            thread: ThreadId(0),
            allocator,
            sites: Vec::new(),
            starts: BTreeMap::new(),
            batch: Batch::default(),
            encoder: Encoder::new().unwrap(),
            packed: Vec::new(),
        };
        let (process, space) = (script.add_process(None), script.add_space(None));
        script.start_thread(process, space);
        script
    }

    pub fn last_event(&self) -> EventId {
        EventId(self.steps.len() as u64)
    }

    pub fn thread_fact(&self, id: ThreadId) -> &Thread {
        &self.threads[id.0 as usize - 1]
    }

    pub fn space_fact(&self, id: SpaceId) -> &Space {
        &self.spaces[id.0 as usize - 1]
    }

    pub fn add_process(&mut self, parent: Option<ProcessId>) -> ProcessId {
        let (id, started_at) = (ProcessId(self.processes.len() as u32 + 1), self.last_event().next());
        let (pid, command) = (100 + id.0 as i32, vec!["./app".into()]);
        self.processes.push(Process { id, parent, pid, command, started_at, ended: None });
        id
    }

    /// A copy of `parent` as it is now, or else an empty space.
    pub fn add_space(&mut self, parent: Option<SpaceId>) -> SpaceId {
        let (id, now) = (SpaceId(self.spaces.len() as u32 + 1), self.last_event());
        self.spaces.push(Space {
            id,
            started_at: now.next(),
            forked_from: parent.map(|parent| (parent, now)),
            executable: Some(code::APP),
            allocator: Some(self.allocator),
        });
        id
    }

    /// The new thread makes the next events.
    pub fn start_thread(&mut self, process: ProcessId, space: SpaceId) {
        let (id, started_at) = (ThreadId(self.threads.len() as u32 + 1), self.last_event().next());
        self.threads.push(Thread { id, process, space, tid: 100 + id.0 as i32, started_at, ended_at: None });
        self.thread = id;
        self.incident(None, IncidentKind::ThreadStarted);
    }

    pub fn end_thread(&mut self) {
        self.threads[self.thread.0 as usize - 1].ended_at = Some(self.incident(None, IncidentKind::ThreadEnded));
    }

    /// Must come before the event goes into the batch.
    fn note(&mut self, stack: Option<StackId>, action: Action) -> EventId {
        self.batch.set_thread(self.thread);
        self.steps.push(Step { id: self.batch.next_event(), thread: self.thread, stack, action });
        self.last_event()
    }

    pub fn incident(&mut self, stack: Option<StackId>, kind: IncidentKind) -> EventId {
        self.note(stack, Action::Incident(kind.clone()));
        self.batch.incident(stack, kind)
    }

    /// `bytes` must fit the shape.
    pub fn write(&mut self, stack: StackId, origin: Origin, shape: Shape, start: Address, bytes: &[u8]) -> EventId {
        let site = Site { id: SiteId(self.sites.len() as u32 + 1), frame: stack.frame, origin, shape };
        let known = self.sites.iter().find(|it| Site { id: it.id, ..site } == **it).map(|it| it.id);
        self.sites.extend(known.is_none().then_some(site));
        let (site, span) = (known.unwrap_or(site.id), Span::at(start, bytes.len() as u64));
        let word = |from| bytes.iter().skip(from).take(8).rev().fold(0, |word, byte| word << 8 | u64::from(*byte));
        let event = self.note(Some(stack), Action::Write { span, origin, bytes: bytes.to_vec() });
        match shape {
            Shape::Scalar(size) => self.batch.scalar(site, stack.callers, start, size, word(0)),
            Shape::Pair => self.batch.pair(site, stack.callers, start, [word(0), word(8)]),
            Shape::Bytes => self.batch.bytes(site, stack.callers, start, bytes),
            Shape::Fill => self.batch.fill(site, stack.callers, span, word(0)),
        }
        event
    }

    pub fn allocate(&mut self, stack: StackId, span: Span, resized_from: Option<BlockId>) -> Block {
        let (id, routine) = (self.batch.next_block(), if resized_from.is_some() { REALLOC } else { MALLOC });
        self.starts.insert(id, span.start);
        let allocated = self.change(stack, id, routine, BlockChange::Allocated { span, resized_from });
        Block { id, span, allocated, freed: None }
    }

    pub fn change(&mut self, stack: StackId, block: BlockId, routine: RoutineId, change: BlockChange) -> Call {
        self.note(Some(stack), Action::Block { block, routine, change });
        self.batch.block(block, self.starts[&block], routine, stack, change)
    }

    /// Ends the chunk.
    pub fn cut(&mut self) {
        if !self.batch.is_empty() {
            self.chunks.push(EventId(self.last_event().0 + 1 - self.batch.len() as u64)..=self.last_event());
            self.packed.push(self.encoder.events(&self.batch).unwrap());
            let previous = std::mem::take(&mut self.batch);
            self.batch.continue_after(&previous);
        }
    }

    /// Writes the trace, without chunk number `lost`.
    pub fn save(&mut self, path: &Path, lost: Option<usize>, run_len: usize) {
        self.cut();
        let mut facts = self.code.facts.clone();
        for (id, name) in [(MALLOC, "malloc"), (FREE, "free"), (REALLOC, "realloc"), (USABLE_SIZE, "usable_size")] {
            facts.push(Fact::Routine(Routine { id, name: name.into(), pool: Pool::Malloc }));
        }
        facts.extend(self.processes.iter().cloned().map(Fact::Process));
        facts.extend(self.spaces.iter().cloned().map(Fact::Space));
        facts.extend(self.threads.iter().cloned().map(Fact::Thread));
        facts.extend(self.sites.iter().copied().map(Fact::Site));
        facts.extend(self.parts.iter().cloned().map(Fact::Part));
        facts.extend(self.opaque.iter().cloned().map(Fact::Opaque));
        facts.extend([Fact::Totals(self.batch.totals()), Fact::End]);
        let mut file = TraceFile::start(File::create(path).unwrap()).unwrap();
        file.summarise_every(run_len);
        file.store(&self.encoder.facts(0, &facts).unwrap()).unwrap();
        for (first, paths) in (PathId::FIRST.0..).step_by(5).zip(self.code.paths.chunks(5)) {
            file.store(&self.encoder.paths(PathId(first), paths).unwrap()).unwrap();
        }
        for (_, chunk) in self.packed.iter().enumerate().filter(|(number, _)| Some(*number) != lost) {
            file.store(chunk).unwrap();
        }
        file.end_events().unwrap();
    }
}
