//! The bytes of every fact and incident in the format. postcard stores no names, so this is what fails when a
//! variant or a field is moved, added in the middle or given another type. Each case is what the bytes must read as.

use std::fmt::Debug;

use hunt_traces::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// `wanted` is the value as `Debug` shows it, without spaces.
#[track_caller]
fn reads_as<T: Debug + Serialize + DeserializeOwned>(bytes: &[u8], wanted: &str) {
    let value: T = postcard::from_bytes(bytes).unwrap();
    assert_eq!(format!("{value:?}").replace(' ', ""), wanted.replace([' ', '\n'], ""));
    assert_eq!(postcard::to_stdvec(&value).unwrap(), bytes);
}

/// Each variant, in the order of their numbers, with the bytes that follow its number.
#[track_caller]
fn variants<T: Debug + Serialize + DeserializeOwned>(all: &[(&[u8], &str)]) {
    for (number, (fields, wanted)) in (0..).zip(all) {
        reads_as::<T>(&[&[number], *fields].concat(), wanted);
    }
}

#[track_caller]
fn plain_variants<T: Debug + Serialize + DeserializeOwned>(names: &str) {
    variants::<T>(&names.split(' ').map(|name| (&[][..], name)).collect::<Vec<_>>());
}

#[test]
fn small_enums_keep_their_numbers() {
    plain_variants::<Origin>("Program Allocator Kernel");
    plain_variants::<Allocator>("Glibc Musl Jemalloc Tcmalloc Mimalloc Other Tbb Scudo");
    plain_variants::<Blame>("Nearest Habit BaseRegister Inside");
    plain_variants::<FindingKind>(
        "Overflow Underflow UseAfterFree WildWrite DoubleFree InvalidFree MismatchedFree DevicePointer \
        ReadOverflow ReadUnderflow ReadAfterFree WildRead FieldOverflow",
    );
    variants::<Shape>(&[(&[200], "Scalar(200)"), (&[], "Pair"), (&[], "Bytes"), (&[], "Fill")]);
    variants::<Ending>(&[(&[1], "Exited(-1)"), (&[12], "Killed(6)")]);
    variants::<Pool>(&[(&[], "Malloc"), (&[], "Device"), (&[], "Pinned"), (&[], "Managed"), (&[200], "Own(200)")]);
    variants::<Contents>(&[
        (&[], "Zero"),
        (&[], "Unknown"),
        (&[1, 2], "Moved { from: 0x1, as_of: EventId(2) }"),
        (&[7], "Word(7)"),
    ]);
    variants::<Base>(&[(&[], "Cfa"), (&[3], "Register(3)"), (&[], "Module")]);
    variants::<Storage>(&[
        (&[0, 3], "Memory(Cfa, -2)"),
        (&[2, 4], "Value(Module, 2)"),
        (&[1, 200], "Constant([200])"),
        (&[], "OptimisedOut"),
        (&[], "Elsewhere"),
        (&[3], "Vector(3)"),
        (&[1, 4, 8], "Pieces([(Unknown, 8)])"),
    ]);
    variants::<Portion>(&[
        (&[0, 2], "Memory(Cfa, 1)"),
        (&[0, 2], "Value(Cfa, 1)"),
        (&[5], "Constant(5)"),
        (&[3], "Vector(3)"),
        (&[], "Unknown"),
    ]);
    variants::<TypeKind>(&[
        (&[1], "Integer { signed: true }"),
        (&[], "Bool"),
        (&[], "Char"),
        (&[], "Float"),
        (&[], "Pointer"),
        (&[0, 1, 5, 1, b'a'], r#"Enum { signed: false, names: [(5, "a")] }"#),
        (
            &[1, 1, b'a', 2, 3, 1, 4, 1],
            r#"Struct { members: [Member { name: "a", type_id: TypeId(2), bit_offset: 3, bits: Some(4) }], is_cut: true }"#,
        ),
        (&[1, 2], "Array { element: TypeId(1), count: 2 }"),
        (&[], "Other"),
    ]);
}

#[test]
fn incidents_keep_their_layout() {
    reads_as::<Incident>(
        &[1, 2, 1, 3, 4, 0],
        "Incident { event: EventId(1), thread: ThreadId(2),
            stack: Some(StackId { frame: FrameId(3), callers: PathId(4) }), kind: ThreadStarted }",
    );
    variants::<IncidentKind>(&[
        (&[], "ThreadStarted"),
        (&[], "ThreadEnded"),
        (&[1, 2, 0], "Memory { span: Span { start: 0x1, end: 0x2 }, contents: Zero }"),
        (&[1, 2], "BadFree { routine: RoutineId(1), address: 0x2 }"),
        (&[1, 2, 1, 6], "FailedAllocation { routine: RoutineId(1), size: 2, error: Some(3) }"),
        (&[20], "Signal { number: 10 }"),
        (&[1, 3, 2, 4, 200], "BadRead { span: Span { start: 0x1, end: 0x3 }, bytes: [4, 200] }"),
        (&[2, 1, 200], "Output { descriptor: 2, bytes: [200] }"),
    ]);
}

#[test]
fn blocks_and_registers_keep_their_layout() {
    reads_as::<Block>(
        &[1, 2, 3, 4, 5, 6, 7, 8, 0],
        "Block { id: BlockId(1), span: Span { start: 0x2, end: 0x3 }, allocated: Call { event: EventId(4),
            thread: ThreadId(5), routine: RoutineId(6), stack: StackId { frame: FrameId(7), callers: PathId(8) } },
            freed: None }",
    );
    reads_as::<Registers>(
        &Vec::from_iter(0..19),
        "Registers { general: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15], rip: 16, flags: 17, fs_base: 18 }",
    );
}

#[test]
fn facts_keep_their_numbers_and_layout() {
    let crash = [&[1, 2, 6, 8, 1, 5, 1, 1, 6, 7, 8][..], &[0; 19], &[1, 9, 10, 11, 1, 12, 13, 1, 14]].concat();
    let crash_read = format!(
        "Crash(Crash {{ event: EventId(1), thread: ThreadId(2), signal: 3, code: 4, address: Some(0x5),
            message: Some([6]), stack: StackId {{ frame: FrameId(7), callers: PathId(8) }}, registers: {:?},
            inside: Some((RoutineId(9), 10)), entered_at: EventId(11), stack_bytes: [12], stack_start: 0xd,
            return_slots: [0xe] }})",
        Registers::default()
    );
    variants::<Fact>(&[
        (
            &[1, 1, 2, 1, 3, 1, b'v', 1, 0],
            r#"Run(Run { command: [[2]], directory: [3], hunt_version: "v", guard: true, all_writes: false })"#,
        ),
        (
            &[1, 1, 2, 6, 1, 1, 4, 5, 1, 6, 0, 0],
            "Process(Process { id: ProcessId(1), parent: Some(ProcessId(2)), pid: 3, command: [[4]],
                started_at: EventId(5), ended: Some((EventId(6), Exited(0))) })",
        ),
        (
            &[1, 2, 1, 3, 4, 1, 5, 1, 0],
            "Space(Space { id: SpaceId(1), started_at: EventId(2), forked_from: Some((SpaceId(3), EventId(4))),
                executable: Some(ModuleId(5)), allocator: Some(Glibc) })",
        ),
        (
            &[1, 2, 3, 8, 5, 1, 6],
            "Thread(Thread { id: ThreadId(1), process: ProcessId(2), space: SpaceId(3), tid: 4, started_at: EventId(5),
                ended_at: Some(EventId(6)) })",
        ),
        (&[1, 1, 2, 1, 3], "Module(Module { id: ModuleId(1), path: [2], build_id: [3] })"),
        (
            &[1, 2, 3, 4, 5, 6, 1, 7],
            "Mapping(Mapping { module: ModuleId(1), space: SpaceId(2), span: Span { start: 0x3, end: 0x4 }, bias: 5,
                loaded_at: EventId(6), unloaded_at: Some(EventId(7)) })",
        ),
        (&[1, 1, b'f', 0], r#"Routine(Routine { id: RoutineId(1), name: "f", pool: Malloc })"#),
        (&[1, 2, 0, 3], "Site(Site { id: SiteId(1), frame: FrameId(2), origin: Program, shape: Fill })"),
        (
            &[1, 2, 1, 3, 4, 5],
            "Frame(Frame { id: FrameId(1), pc: 0x2, module: Some((ModuleId(3), 4)), place: PlaceId(5) })",
        ),
        (
            &[1, 1, 1, 1, b'f', 1, 2, 1, 3, 1, 4, 1, 5, 6],
            r#"Place(Place { id: PlaceId(1), lines: [Line { function: Some("f"), source: Some(SourceId(2)),
                line: Some(3), column: Some(4) }], code: [5], code_before: 6 })"#,
        ),
        (
            &[1, 1, 2, 1, 1, 3, 1],
            "Source(Source { id: SourceId(1), path: [2], text: Some([3]), newer_than_module: true })",
        ),
        (
            &[1, 0, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 0, 1, 0, 1, 14, 1],
            "Part(FindingPart { id: PartId(1), kind: Overflow, thread: ThreadId(2),
                stack: StackId { frame: FrameId(3), callers: PathId(4) }, first: EventId(5), last: EventId(6), count: 7,
                access: Span { start: 0x8, end: 0x9 }, first_illegal: 0xa, illegal: Span { start: 0xb, end: 0xc },
                activation: 13, block: None, blame: Habit, rival: None, routine: Some(RoutineId(14)), faulted: true })",
        ),
        (&crash, &crash_read),
        (
            &[1, 2, 3, 4, 1, 5],
            "Opaque(Opaque { space: SpaceId(1), span: Span { start: 0x2, end: 0x3 }, from: EventId(4),
                until: Some(EventId(5)) })",
        ),
        (&[1, b'k', 1, b'd'], r#"Gap(Gap { kind: "k", detail: "d" })"#),
        (&[1, 2, 3, 4], "Totals(Totals { events: 1, writes: 2, allocations: 3, frees: 4 })"),
        (&[], "End"),
        (
            &[1, 1, 1, 1, b'v', 2, 1, 1, 3, 4, 1, 1, 5, 1, 15],
            r#"Scope(Scope { place: PlaceId(1), variables: [[Variable { name: "v", type_id: TypeId(2), is_argument: true,
                line: Some(3), storage: Elsewhere }]], saved: Some([SavedRegister { register: 5, offset: Some(-8) }]) })"#,
        ),
        (&[1, 1, b't', 2, 1], r#"Type(Type { id: TypeId(1), name: "t", size: 2, kind: Bool })"#),
        (&[1, 2], "Earlier(Earlier { opaque_facts: 1, path_chunks: 2 })"),
        (&[3, 4], "Provider(RoutineId(3), Mimalloc)"),
        (&[1, 0], "Checks(Checks { reads: true, leaks: false })"),
        (
            &[1, 2, 3, 1, 4, 5, 1, 6, 7, 8, 9, 10, 11, 0, 1, 12, 13],
            "LeakCheck(LeakCheck { space: SpaceId(1), process: ProcessId(2), at: EventId(3), parts: [LeakPart {
                stack: StackId { frame: FrameId(4), callers: PathId(5) }, through: Some(Through {
                root: StackId { frame: FrameId(6), callers: PathId(7) },
                holder: StackId { frame: FrameId(8), callers: PathId(9) } }), blocks: 10, bytes: 11, samples: [] }],
                lasting: [Span { start: 0xc, end: 0xd }] })",
        ),
        (
            &[1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 0, 11, 12, 13],
            "Growth(Growth { process: ProcessId(1), failure: Some(EventId(2)), newest: Block { id: BlockId(3),
                span: Span { start: 0x4, end: 0x5 }, allocated: Call { event: EventId(6), thread: ThreadId(7),
                routine: RoutineId(8), stack: StackId { frame: FrameId(9), callers: PathId(10) } }, freed: None },
                blocks: 11, bytes: 12, heap_bytes: 13 })",
        ),
        (
            &[1, 1, 2, 1, 3, 1, 4, 5, 1, 6],
            "CrashCode(CrashCode { event: EventId(1), functions: [(0x2, [3])], globals: [(0x4, 5)], vectors: [6] })",
        ),
        (
            &[1, 1, 2, 6, 1, 1, 8],
            "Receipt(Receipt { place: PlaceId(1), uses: [Use { type_id: TypeId(2), offset: 3, is_array: true }],
                returned: Some(4) })",
        ),
        (
            &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 0],
            "TextCopy(TextCopy { id: 1, thread: ThreadId(2), stack: StackId { frame: FrameId(3), callers: PathId(4) },
                first: EventId(5), last: EventId(6), span: Span { start: 0x7, end: 0x8 }, block: Block { id: BlockId(9),
                span: Span { start: 0xa, end: 0xb }, allocated: Call { event: EventId(12), thread: ThreadId(13),
                routine: RoutineId(14), stack: StackId { frame: FrameId(15), callers: PathId(16) } }, freed: None } })",
        ),
        (&[1, 2, 3, 1, 4], "Glimpse(Glimpse { space: SpaceId(1), at: EventId(2), start: 0x3, bytes: [4] })"),
        (&[1, b's', 2, 3, 4], r#"Symbol("s", [PlaceId(3), PlaceId(4)])"#),
        (
            &[1, 2, 1, 3, 1, 4, 1, 5, 12, 0],
            "FunctionCode(FunctionCode { place: PlaceId(1), start: 2, bytes: [3],
                rows: [FrameRow { end: 4, cfa: Some((5, 6)), saved: [] }] })",
        ),
    ]);
}
