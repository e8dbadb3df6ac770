//! Traces that are well formed and absurd: cycles, endless chains and vast writes. Each question still ends.

mod sketch;

use hunt_replayer::{OwnCode, PATIENT, Reason, Recording};
use hunt_traces::write::{Batch, Encoder, TraceFile};
use hunt_traces::*;
use sketch::*;
use tempfile::NamedTempFile;

const STORE: SiteId = SiteId(1);
const FILL: SiteId = SiteId(2);
const BYTE: Span = Span { start: Address(0x1000), end: Address(0x1001) };

/// `facts` are in chunk number `number`, after the sketch's own.
fn open(number: u64, facts: Vec<Fact>, paths: &[StackId], events: impl FnOnce(&mut Batch)) -> Recording {
    let saved = NamedTempFile::new().unwrap();
    let (mut encoder, mut file) = (Encoder::new().unwrap(), TraceFile::start(saved.reopen().unwrap()).unwrap());
    let site = |id, shape| Fact::Site(Site { id, frame: FrameId(1), origin: Origin::Program, shape });
    let first = [Sketch::new().facts, vec![site(STORE, Shape::Scalar(1)), site(FILL, Shape::Fill)]].concat();
    let mut batch = Batch::default();
    batch.set_thread(THREAD);
    events(&mut batch);
    let chunks = [
        encoder.facts(0, &first),
        encoder.facts(number, &facts),
        encoder.paths(PathId::FIRST, paths),
        encoder.events(&batch),
    ];
    chunks.into_iter().for_each(|chunk| file.store(&chunk.unwrap()).unwrap());
    Recording::open(saved.path(), OwnCode::default()).unwrap()
}

fn store(batch: &mut Batch, value: u64) {
    batch.scalar(STORE, PathId::ROOT, BYTE.start, 1, value);
}

fn byte_in(recording: &Recording, space: usize) -> Option<u8> {
    recording.memory(SpaceId(space as u32), recording.last_event(), BYTE, PATIENT).unwrap()[0]
}

fn fork(id: u32, parent: u32) -> Fact {
    let (started_at, forked_from) = (EventId(1), Some((SpaceId(parent), EventId(1))));
    Fact::Space(Space { id: SpaceId(id), started_at, forked_from, executable: None, allocator: None })
}

#[test]
fn forks_are_followed_to_their_limit_and_never_in_a_circle() {
    let chain = (2..MAX_FORK_DEPTH as u32 + 3).map(|id| fork(id, id - 1));
    let recording = open(1, chain.chain([fork(1, 2)]).collect(), &[], |batch| store(batch, 7));
    let bytes = [1, 2, MAX_FORK_DEPTH + 1, MAX_FORK_DEPTH + 2].map(|space| byte_in(&recording, space));
    assert_eq!(bytes, [Some(7), Some(7), Some(7), None]);
}

#[test]
fn a_move_from_itself_and_from_the_future_ends() {
    let recording = open(1, Vec::new(), &[], |batch| {
        store(batch, 7);
        let contents = Contents::Moved { from: BYTE.start, as_of: EventId(u64::MAX) };
        (0..100_000).for_each(|_| _ = batch.incident(None, IncidentKind::Memory { span: BYTE, contents }));
    });
    assert!(matches!(byte_in(&recording, 1), Some(7) | None));
}

#[test]
fn a_write_by_a_thread_whose_fact_was_lost_leaves_no_stale_byte() {
    let recording = open(2, Vec::new(), &[], |batch| {
        store(batch, 7);
        batch.set_thread(ThreadId(2));
        store(batch, 8);
    });
    assert_eq!(byte_in(&recording, 1), None);
}

#[test]
fn a_chain_of_calls_without_frames_is_cut_like_any_other() {
    let callers = |id: u32| PathId(if id == PathId::FIRST.0 { 0 } else { id - 1 });
    let ids = PathId::FIRST.0..2 * MAX_STACK_DEPTH as u32;
    let paths: Vec<_> = ids.clone().map(|id| StackId { frame: FrameId(0), callers: callers(id) }).collect();
    let recording = open(1, Vec::new(), &paths, |_| ());
    let is_cut = |path| recording.stack(StackId { frame: FrameId(0), callers: PathId(path) }).truncated;
    assert_eq!([ids.start, ids.end - 1].map(is_cut), [false, true]);
}

#[test]
fn leads_are_found_behind_vast_fills_and_at_the_top_of_memory() {
    const WILD: u64 = 0x4141_4141_4141;
    let registers = Registers { rip: WILD, ..Registers::default() };
    let (event, address) = (EventId(MAX_CHUNK_EVENTS as u64), Some(Address(WILD)));
    let crash = Crash { event, thread: THREAD, signal: 11, code: 1, address, registers, ..Crash::default() };
    let recording = open(1, vec![Fact::Crash(Box::new(crash))], &[], |batch| {
        batch.fill(FILL, PathId::ROOT, Span::at(BYTE.start, 8), WILD);
        batch.scalar(STORE, PathId::ROOT, Address(u64::MAX - 2), 1, 0);
        while batch.room() > 0 {
            batch.fill(FILL, PathId::ROOT, Span::at(Address(1 << 30), Batch::MAX_WRITE_LEN), 0);
        }
    });
    let [lead] = recording.leads() else { panic!("{:?}", recording.leads()) };
    assert!(matches!(lead.reason, Reason::Stored { value: WILD, lasted: true, .. }) && lead.event == EventId(1));
}

#[test]
fn a_type_that_contains_itself_many_times_is_read_in_part() {
    let (id, place, stack) = (TypeId(1), PlaceId(1), StackId { frame: FrameId(1), callers: PathId::ROOT });
    let member = Member { name: "again".into(), type_id: id, bit_offset: 0, bits: None };
    let kind = TypeKind::Struct { members: vec![member; 1000], is_cut: false };
    let storage = Storage::Constant(vec![1]);
    let variable = Variable { name: "knot".into(), type_id: id, is_argument: true, line: None, storage };
    let facts = vec![
        Fact::Type(Type { id, name: "knot".into(), size: u64::MAX, kind }),
        Fact::Frame(Frame { id: stack.frame, pc: Address(1), module: None, place }),
        Fact::Scope(Scope { place, variables: vec![vec![variable]], saved: None }),
        Fact::Crash(Box::new(Crash { event: EventId(1), thread: THREAD, stack, ..Crash::default() })),
    ];
    let recording = open(1, facts, &[], |batch| store(batch, 7));
    let variables = recording.variables((EventId(1), THREAD, stack), 0, PATIENT).unwrap();
    assert_eq!(format!("{:?}", variables[0].value).matches("again").count(), 1023);
}
