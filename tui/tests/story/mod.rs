//! A trace written by hand: a loop runs off its block and over the next one's size field, whose free then aborts.

use hunt_replayer::{OwnCode, Recording};
use hunt_traces::write::{Batch, Encoder, TraceFile};
use hunt_traces::*;

pub const GRID: Address = Address(0x5500_0000_12a0);
pub const LOG: Address = Address(GRID.0 + 32);
/// Just past the 20 bytes of the grid.
pub const DAMAGED: Address = Address(GRID.0 + 20);
pub const GRID_ALLOCATED: EventId = EventId(5);
pub const FIRST_BAD: EventId = EventId(16);
pub const CRASH: EventId = EventId(20);

const SOURCE: &str = "\
/* Counts to eight, in room for five. \x1b[2J */
static void fill(int *grid)
{
\tfor (int i = 0; i < 8; i++)
\t\tgrid[i] = 100 + i;
}

int main(void)
{
\tint *grid = malloc(5 * sizeof *grid);
\tchar *log = malloc(16);
\tfree(strdup(\"old\"));
\tfill(grid);
\tfree(log);
}
";
const MALLOC: RoutineId = RoutineId(1);
const FREE: RoutineId = RoutineId(2);
const THREAD: ThreadId = ThreadId(1);
const OTHER_THREAD: ThreadId = ThreadId(2);

/// Frame 1 is in `fill`, 2 in libc, and 10 to 14 are on those lines of `main`.
fn program() -> Vec<Fact> {
    let (process, space, started_at) = (ProcessId(1), SpaceId(1), EventId(1));
    let module = |id, path: &str| Fact::Module(Module { id: ModuleId(id), path: path.into(), build_id: Vec::new() });
    let routine = |id, name: &str| Fact::Routine(Routine { id, name: name.into(), pool: Pool::Malloc });
    let thread = |id| Fact::Thread(Thread { id, process, space, tid: 4711, started_at, ended_at: None });
    let site =
        |id, origin, size| Fact::Site(Site { id: SiteId(id), frame: FrameId(id), origin, shape: Shape::Scalar(size) });
    let (command, ended) = (vec![b"./app".to_vec()], Some((CRASH, Ending::Killed(6))));
    let mut facts = vec![
        Fact::Run(Run { command: command.clone(), directory: "/home/ann".into(), ..Run::default() }),
        Fact::Process(Process { id: process, parent: None, pid: 4711, command, started_at, ended }),
        Fact::Space(Space {
            id: space,
            started_at,
            forked_from: None,
            executable: Some(ModuleId(1)),
            allocator: Some(Allocator::Glibc),
        }),
        Fact::Source(Source {
            id: SourceId(1),
            path: "/home/ann/app.c".into(),
            text: Some(SOURCE.into()),
            newer_than_module: false,
        }),
        thread(THREAD),
        thread(OTHER_THREAD),
        module(1, "/home/ann/app"),
        module(2, "/lib/libc.so.6"),
        routine(MALLOC, "malloc"),
        routine(FREE, "free"),
        site(1, Origin::Program, 4),
        site(2, Origin::Allocator, 8),
    ];
    let in_main = (10..=14).map(|line| (line, "main", Some(line)));
    for (id, function, line) in [(1, "fill", Some(5)), (2, "_int_free", None)].into_iter().chain(in_main) {
        let lines =
            vec![Line { function: Some(function.into()), source: line.map(|_| SourceId(1)), line, column: None }];
        // add eax, 100; mov [rdx], eax; ret
        let code = vec![0x83, 0xc0, 0x64, 0x89, 0x02, 0xc3];
        let (offset, module) = (0x1000 + u64::from(id) * 16, ModuleId(if line.is_some() { 1 } else { 2 }));
        facts.push(Fact::Place(Place { id: PlaceId(id), lines, code, code_before: 3 }));
        facts.push(Fact::Frame(Frame {
            id: FrameId(id),
            pc: Address(0x40_0000 + offset),
            module: Some((module, offset)),
            place: PlaceId(id),
        }));
    }
    facts
}

pub fn recording() -> Recording {
    let in_main = |line| StackId { frame: FrameId(line), callers: PathId::ROOT };
    let from_line = |line: u32| PathId(PathId::FIRST.0 + line - 10);
    let mut batch = Batch::default();
    for thread in [THREAD, OTHER_THREAD] {
        batch.set_thread(thread);
        batch.incident(None, IncidentKind::ThreadStarted);
    }
    batch.set_thread(THREAD);
    batch.incident(None, IncidentKind::Memory { span: Span::at(GRID - 16, 48), contents: Contents::Zero });
    let mut allocate = |start: Address, size, line| {
        let (id, span) = (batch.next_block(), Span::at(start, size));
        batch.scalar(SiteId(2), from_line(line), start - 8, 8, 0x21);
        let allocated =
            batch.block(id, start, MALLOC, in_main(line), BlockChange::Allocated { span, resized_from: None });
        Block { id, span, allocated, freed: None }
    };
    let (grid, _, old) = (allocate(GRID, 20, 10), allocate(LOG, 16, 11), allocate(LOG + 32, 4, 12));
    batch.block(old.id, old.span.start, FREE, in_main(12), BlockChange::Freed);
    (0..8).for_each(|index| batch.scalar(SiteId(1), from_line(13), GRID + 4 * index, 4, 100 + index));
    batch.scalar(SiteId(2), from_line(14), old.span.start, 8, old.span.start.0 >> 12);
    let stack = StackId { frame: FrameId(2), callers: from_line(14) };
    assert_eq!(
        (grid.allocated.event, batch.incident(Some(stack), IncidentKind::Signal { number: 6 })),
        (GRID_ALLOCATED, CRASH)
    );

    let mut facts = program();
    facts.push(Fact::Part(FindingPart {
        id: PartId(1),
        kind: FindingKind::Overflow,
        thread: THREAD,
        stack: StackId { frame: FrameId(1), callers: from_line(13) },
        first: FIRST_BAD,
        last: EventId(FIRST_BAD.0 + 2),
        count: 3,
        access: Span::at(DAMAGED, 4),
        first_illegal: DAMAGED,
        illegal: Span::at(DAMAGED, 12),
        activation: 1,
        block: Some(grid),
        blame: Blame::BaseRegister,
        rival: None,
        routine: None,
        faulted: false,
    }));
    facts.push(Fact::Crash(Box::new(Crash {
        event: CRASH,
        thread: THREAD,
        signal: 6,
        code: -6,
        address: None,
        message: Some(b"free(): invalid size".to_vec()),
        stack,
        registers: Registers::default(),
        inside: Some((FREE, LOG.0)),
        entered_at: EventId(CRASH.0 - 2),
        stack_bytes: Vec::new(),
        stack_start: Address(0),
        return_slots: Vec::new(),
    })));
    facts.extend([Fact::Totals(batch.totals()), Fact::End]);

    let saved = tempfile::NamedTempFile::new().unwrap();
    let (mut encoder, mut file) = (Encoder::new().unwrap(), TraceFile::start(saved.reopen().unwrap()).unwrap());
    file.store(&encoder.facts(0, &facts).unwrap()).unwrap();
    file.store(&encoder.paths(PathId::FIRST, &[10, 11, 12, 13, 14].map(in_main)).unwrap()).unwrap();
    file.store(&encoder.events(&batch).unwrap()).unwrap();
    drop(file);
    Recording::open(saved.path(), OwnCode::default()).unwrap()
}
