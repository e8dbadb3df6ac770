//! Writes small traces by hand: one process of `/home/ann/app`, with libc.

#![allow(dead_code, reason = "each test binary uses its own part")]

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use hunt_traces::write::{Batch, Encoder, TraceFile};
use hunt_traces::*;

pub const APP: ModuleId = ModuleId(1);
pub const LIBC: ModuleId = ModuleId(2);
pub const THREAD: ThreadId = ThreadId(1);
pub const MALLOC: RoutineId = RoutineId(1);
pub const FREE: RoutineId = RoutineId(2);
pub const APP_C: &str = "/home/ann/app.c";
pub const BIAS: u64 = 0x5500_0000;

/// Small, so that most stacks cross chunks.
const PATHS_IN_CHUNK: usize = 3;

pub struct Sketch {
    pub facts: Vec<Fact>,
    pub ending: Ending,
    /// Whether the recording ends in good order.
    pub ends: bool,
    /// Each has one event.
    pub event_chunks: usize,
    pub lost_chunk: Option<usize>,
    /// By event. The other events are signals.
    incidents: HashMap<u64, (Option<StackId>, IncidentKind)>,
    sources: Vec<Source>,
    paths: Vec<StackId>,
    last_id: u32,
}

impl Sketch {
    pub fn new() -> Sketch {
        let module = |id, path: &str| Fact::Module(Module { id, path: path.into(), build_id: Vec::new() });
        let routine = |id, name: &str| Fact::Routine(Routine { id, name: name.into(), pool: Pool::Malloc });
        let (process, space) = (ProcessId(1), SpaceId(1));
        let facts = vec![
            Fact::Run(Run { command: vec!["./app".into()], directory: "/home/ann".into(), ..Run::default() }),
            Fact::Space(Space {
                id: space,
                started_at: EventId(1),
                forked_from: None,
                executable: Some(APP),
                allocator: None,
            }),
            Fact::Thread(Thread { id: THREAD, process, space, tid: 4711, started_at: EventId(1), ended_at: None }),
            module(APP, "/home/ann/app"),
            module(LIBC, "/lib/libc.so.6"),
            routine(MALLOC, "malloc"),
            routine(FREE, "free"),
            Fact::Checks(Checks { reads: true, leaks: true }),
        ];
        let (incidents, sources, paths, ending) = (HashMap::new(), Vec::new(), Vec::new(), Ending::Exited(0));
        Sketch { facts, ending, ends: true, event_chunks: 3, lost_chunk: None, incidents, sources, paths, last_id: 0 }
    }

    fn next_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    pub fn source(&mut self, path: &str) -> &mut Source {
        let index = self.sources.iter().position(|source| source.path == path.as_bytes()).unwrap_or_else(|| {
            let id = SourceId(self.sources.len() as u32 + 1);
            self.sources.push(Source { id, path: path.into(), text: None, newer_than_module: false });
            self.sources.len() - 1
        });
        &mut self.sources[index]
    }

    /// A new instruction, with its function, file and line for each level of inlining. Its offset is its id.
    pub fn frame(&mut self, module: ModuleId, lines: &[(&str, &str, u32)]) -> FrameId {
        let line = |&(function, file, line): &(&str, &str, u32)| Line {
            function: Some(function.to_owned()),
            source: (!file.is_empty()).then(|| self.source(file).id),
            line: (line > 0).then_some(line),
            column: None,
        };
        let lines = lines.iter().map(line).collect();
        let id = self.next_id();
        let (place, offset) = (PlaceId(id), u64::from(id));
        self.facts.push(Fact::Place(Place { id: place, lines, code: Vec::new(), code_before: 0 }));
        let frame = Frame { id: FrameId(id), pc: Address(BIAS + offset), module: Some((module, offset)), place };
        self.facts.push(Fact::Frame(frame));
        frame.id
    }

    /// A new instruction on that line of `app.c`.
    pub fn own(&mut self, function: &str, line: u32) -> FrameId {
        self.frame(APP, &[(function, APP_C, line)])
    }

    pub fn libc(&mut self, function: &str) -> FrameId {
        self.frame(LIBC, &[(function, "", 0)])
    }

    /// `frames` are innermost first.
    pub fn stack(&mut self, frames: &[FrameId]) -> StackId {
        self.stack_on(PathId::ROOT, frames)
    }

    pub fn stack_on(&mut self, mut callers: PathId, frames: &[FrameId]) -> StackId {
        for &frame in frames[1..].iter().rev() {
            self.paths.push(StackId { frame, callers });
            callers = PathId(PathId::FIRST.0 + self.paths.len() as u32 - 1);
        }
        StackId { frame: frames[0], callers }
    }

    /// Block `id` starts at `id` × 0x1000.
    pub fn block(&self, id: u64, size: u64, stack: StackId) -> Block {
        let allocated = Call { event: EventId(id), thread: THREAD, routine: MALLOC, stack };
        Block { id: BlockId(id), span: Span::at(Address(id << 12), size), allocated, freed: None }
    }

    /// One wholly illegal write of four bytes, or one bad free, in a call of its own.
    pub fn part(
        &mut self,
        kind: FindingKind,
        event: u64,
        stack: StackId,
        block: Block,
        offset: i64,
    ) -> &mut FindingPart {
        let id = PartId(self.next_id());
        let access = Span::at(block.span.start + offset as u64, 4);
        self.facts.push(Fact::Part(FindingPart {
            id,
            kind,
            thread: THREAD,
            stack,
            first: EventId(event),
            last: EventId(event),
            count: 1,
            access,
            first_illegal: access.start,
            illegal: access,
            activation: u64::from(id.0) << 32,
            block: Some(block),
            blame: Blame::BaseRegister,
            rival: None,
            routine: kind.is_free().then_some(FREE),
            faulted: false,
        }));
        let Some(Fact::Part(part)) = self.facts.last_mut() else { unreachable!() };
        part
    }

    /// One wholly illegal read, with its event. `bytes` are empty but for a plain load.
    pub fn read(
        &mut self,
        kind: FindingKind,
        event: u64,
        stack: StackId,
        block: Block,
        span: Span,
        bytes: &[u8],
    ) -> &mut FindingPart {
        self.incidents.insert(event, (Some(stack), IncidentKind::BadRead { span, bytes: bytes.into() }));
        let part = self.part(kind, event, stack, block, 0);
        (part.access, part.first_illegal, part.illegal) = (span, span.start, span);
        part
    }

    /// An event from which on memory holds a word.
    pub fn hold(&mut self, event: u64, address: Address, word: u64) {
        let (span, contents) = (Span::at(address, 8), Contents::Word(word));
        self.incidents.insert(event, (None, IncidentKind::Memory { span, contents }));
    }

    /// An abort inside the `free` that began after `entered_at`.
    pub fn abort(&mut self, entered_at: u64, stack: StackId, message: &[u8]) -> &mut Crash {
        self.ending = Ending::Killed(6);
        self.facts.push(Fact::Crash(Box::new(Crash {
            event: EventId(entered_at + 2),
            thread: THREAD,
            signal: 6,
            code: -6,
            address: None,
            message: Some(message.into()),
            stack,
            registers: Registers::default(),
            inside: Some((FREE, 0)),
            entered_at: EventId(entered_at),
            stack_bytes: Vec::new(),
            stack_start: Address(0),
            return_slots: Vec::new(),
        })));
        let Some(Fact::Crash(crash)) = self.facts.last_mut() else { unreachable!() };
        crash
    }

    /// The events come last in the file.
    pub fn save(&self, path: &Path) {
        let mut encoder = Encoder::new().unwrap();
        let mut file = TraceFile::start(File::create(path).unwrap()).unwrap();
        let mut facts = self.facts.clone();
        facts.extend(self.sources.iter().cloned().map(Fact::Source));
        facts.push(Fact::Process(Process {
            id: ProcessId(1),
            parent: None,
            pid: 4711,
            command: vec!["./app".into()],
            started_at: EventId(1),
            ended: self.ends.then_some((EventId(self.event_chunks as u64), self.ending)),
        }));
        if self.ends {
            let totals = Totals { events: self.event_chunks as u64, writes: 1340, allocations: 5, frees: 1 };
            facts.extend([Fact::Totals(totals), Fact::End]);
        }
        file.store(&encoder.facts(0, &facts).unwrap()).unwrap();
        for (first, paths) in (PathId::FIRST.0..).step_by(PATHS_IN_CHUNK).zip(self.paths.chunks(PATHS_IN_CHUNK)) {
            file.store(&encoder.paths(PathId(first), paths).unwrap()).unwrap();
        }
        let (mut batch, mut next) = (Batch::default(), Batch::default());
        batch.set_thread(THREAD);
        for number in 0..self.event_chunks {
            let given = self.incidents.get(&batch.next_event().0).cloned();
            let (stack, kind) = given.unwrap_or((None, IncidentKind::Signal { number: 10 }));
            batch.incident(stack, kind);
            if self.lost_chunk != Some(number) {
                file.store(&encoder.events(&batch).unwrap()).unwrap();
            }
            next.continue_after(&batch);
            std::mem::swap(&mut batch, &mut next);
        }
    }
}
