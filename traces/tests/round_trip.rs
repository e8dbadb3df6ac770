//! What is written to a trace is what is read from it.

mod support;

use hunt_traces::read::Trace;
use hunt_traces::write::{Batch, Encoder};
use hunt_traces::*;
use proptest::prelude::*;
use proptest::{collection, option};
use support::*;

/// Mostly close together, as in a heap, so that the predictors' guesses are nearly right.
fn address() -> impl Strategy<Value = u64> {
    prop_oneof![4 => 0x5000..0x5400u64, 2 => 0x7f00_0000_0000..0x7f00_0100_0000u64, 1 => 0..u64::MAX - (1 << 20)]
}

/// Of every length in bits.
fn word() -> impl Strategy<Value = u64> {
    prop_oneof![address(), (any::<i64>(), 0..64).prop_map(|(word, shift)| (word >> shift) as u64)]
}

fn span() -> impl Strategy<Value = Span> {
    (address(), prop_oneof![0..200u64, 0..1u64 << 34]).prop_map(|(start, len)| Span::at(Address(start), len))
}

fn value() -> impl Strategy<Value = Value> {
    prop_oneof![
        5 => (1..=8u8, word()).prop_map(|(size, word)| Value::Scalar(size, word)),
        2 => [word(), word()].prop_map(Value::Pair),
        1 => collection::vec(any::<u8>(), 1..100).prop_map(Value::Bytes),
        1 => (prop_oneof![1..40u64, 1..20_000u64], word()).prop_map(|(len, word)| Value::Fill(len, word)),
    ]
}

fn incident() -> impl Strategy<Value = IncidentKind> {
    let moved = (address(), word()).prop_map(|(from, at)| Contents::Moved { from: Address(from), as_of: EventId(at) });
    let contents = prop_oneof![Just(Contents::Zero), Just(Contents::Unknown), moved];
    let routine = RoutineId(4);
    prop_oneof![
        Just(IncidentKind::ThreadStarted),
        Just(IncidentKind::ThreadEnded),
        (span(), contents).prop_map(|(span, contents)| IncidentKind::Memory { span, contents }),
        address().prop_map(move |at| IncidentKind::BadFree { routine, address: Address(at) }),
        any::<(u64, Option<i32>)>().prop_map(move |(size, error)| IncidentKind::FailedAllocation {
            routine,
            size,
            error
        }),
        (1..65).prop_map(|number| IncidentKind::Signal { number }),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    let write = (0..SITE_VARIANTS, prop_oneof![0..3u32, any::<u32>()], address(), value());
    let allocate = (span(), option::of(word()), any::<u16>(), word())
        .prop_map(|(span, resized_from, routine, stack)| Step::Allocate { span, resized_from, routine, stack });
    let stack = option::of(word().prop_map(StackId::from_bits));
    prop_oneof![
        30 => write.prop_map(|(variant, callers, address, value)| Step::Write { variant, callers, address, value }),
        4 => allocate,
        3 => (word(), address()).prop_map(|(block, address)| Step::Free { block, address }),
        1 => (word(), span()).prop_map(|(block, span)| Step::Widen { block, span }),
        3 => (stack, incident()).prop_map(|(stack, kind)| Step::Incident(stack, kind)),
        4 => prop_oneof![1..4u32, any::<u32>()].prop_map(Step::Thread),
        1 => Just(Step::NextBatch),
    ]
}

fn assert_footprints_cover(trace: &Trace, recording: &Recording) {
    for (chunk, range) in trace.chunks().iter().enumerate() {
        let footprints = [trace.written(chunk).unwrap(), trace.touched_blocks(chunk).unwrap()];
        for (footprint, spans) in footprints.iter().zip([&recording.written, &recording.touched]) {
            for (event, span) in
                spans.iter().filter(|it| (range.first..=range.last).contains(&it.0) && !it.1.is_empty())
            {
                for byte in [span.start, span.start + span.len() / 2, span.end - 1] {
                    assert!(footprint.overlaps(Span::at(byte, 1)), "{byte} of event {event} is missing");
                }
            }
        }
    }
}

fn assert_read_back(steps: &[Step]) -> Trace {
    let recording = Recording::of(steps);
    let trace = open(&file_of(&recording.chunks)).unwrap();
    let events = readable_events(&trace);
    for (id, event) in &recording.events {
        assert_eq!(events.get(id), Some(event), "event {id}");
    }
    assert_eq!(events.len(), recording.events.len());
    assert_footprints_cover(&trace, &recording);
    assert!(trace.damage().is_empty() && trace.check().is_empty() && trace.tables().ended);
    trace
}

fn word_at(address: u64) -> Step {
    Step::Write { variant: 0, callers: 2, address, value: Value::Scalar(8, address) }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn any_mix_of_events_is_read_back(steps in collection::vec(step(), 0..200)) {
        let trace = assert_read_back(&steps);
        let count = |matches: fn(&Step) -> bool| steps.iter().filter(|step| matches(step)).count() as u64;
        prop_assert_eq!(trace.tables().totals, Totals {
            events: count(|step| !matches!(step, Step::Thread(_) | Step::NextBatch)),
            writes: count(|step| matches!(step, Step::Write { .. })),
            allocations: count(|step| matches!(step, Step::Allocate { .. })),
            frees: count(|step| matches!(step, Step::Free { .. })),
        });
    }

    #[test]
    fn the_order_of_chunks_in_the_file_does_not_matter(steps in collection::vec(step(), 0..200)) {
        let recording = Recording::of(&steps);
        let trace = open(&file_of(recording.chunks.iter().rev())).unwrap();
        prop_assert_eq!(readable_events(&trace), recording.events);
        prop_assert!(trace.damage().is_empty());
    }

    #[test]
    fn paths_are_found_in_their_chunks(calls in collection::vec(any::<(u32, u32)>(), 1..100), per_chunk in 1..40usize) {
        let path = |(id, call): (u32, &(u32, u32))| StackId { frame: FrameId(call.0), callers: PathId(call.1 % id) };
        let paths: Vec<StackId> = (PathId::FIRST.0..).zip(&calls).map(path).collect();
        let mut encoder = Encoder::new().unwrap();
        let parts = (PathId::FIRST.0..).step_by(per_chunk).zip(paths.chunks(per_chunk));
        let chunks: Vec<_> = parts.map(|(first, part)| encoder.paths(PathId(first), part).unwrap()).collect();
        let trace = open(&file_of(&chunks)).unwrap();
        for (id, path) in (PathId::FIRST.0..).zip(&paths) {
            let (chunk, first) = trace.path_chunk(PathId(id)).unwrap();
            prop_assert_eq!(trace.paths(chunk).unwrap()[(id - first.0) as usize], *path);
        }
        for undefined in [PathId::ROOT, PathId::TRUNCATED, PathId(PathId::FIRST.0 + paths.len() as u32)] {
            prop_assert_eq!(trace.path_chunk(undefined), None);
        }
    }
}

#[test]
fn a_full_batch_is_one_chunk() {
    let steps: Vec<Step> = (0..=MAX_CHUNK_EVENTS as u64).map(|index| word_at(0x1000 + 8 * index)).collect();
    let trace = assert_read_back(&steps);
    let lasts: Vec<u64> = trace.chunks().iter().map(|range| range.last.0).collect();
    assert_eq!(lasts, [MAX_CHUNK_EVENTS as u64, MAX_CHUNK_EVENTS as u64 + 1]);
}

#[test]
fn the_longest_writes_end_a_batch_early() {
    let write = |value| Step::Write { variant: 0, callers: 0, address: 0x1000, value };
    let mut steps = vec![write(Value::Bytes(vec![7; Batch::MAX_WRITE_LEN as usize])); 17];
    steps.push(write(Value::Fill(Batch::MAX_WRITE_LEN, 0x0102_0304_0506_0708)));
    assert_eq!(assert_read_back(&steps).chunks().len(), 2);
}

fn noise(index: u64) -> u64 {
    (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_pow(3)
}

/// A loop of `round` sites, between two single writes.
fn looping(round: u64, step: i64, value: impl Fn(u64) -> Value) -> Vec<Step> {
    let write = |index: u64| {
        let address = (1u64 << 30).wrapping_add_signed((index / round) as i64 * step) + 64 * (index % round);
        Step::Write { variant: (index % round) as usize, callers: 3, address, value: value(index) }
    };
    [word_at(0x1000)].into_iter().chain((0..9001).map(write)).chain([word_at(0x1008)]).collect()
}

#[test]
fn loops_come_back_whatever_they_store() {
    let values: [fn(u64) -> Value; 10] = [
        |index| Value::Scalar(1, noise(index) >> 56),
        |index| Value::Scalar(2, index * 999 % 65_536),
        |index| Value::Scalar(3, noise(index) >> 40),
        |index| Value::Scalar(4, noise(index) >> 32),
        |index| Value::Scalar(8, noise(index)),
        |index| Value::Scalar(8, if index % 500 == 0 { 7 } else { index.wrapping_neg() }),
        |index| Value::Pair([noise(index), noise(!index >> 1)]),
        |index| Value::Pair([index, noise(index)]),
        |index| Value::Bytes(noise(index).to_le_bytes().repeat(4)),
        |index| Value::Bytes(noise(index).to_le_bytes()[..5].to_vec()),
    ];
    for value in values {
        for (round, step) in [(1, 8), (1, -32), (1, 0), (3, 192), (4, 5000)] {
            assert_read_back(&looping(round, step, value));
        }
    }
}

#[test]
fn a_loop_over_one_field_leaves_the_others_out_of_its_footprint() {
    let footprint = assert_read_back(&looping(1, 32, |index| Value::Scalar(8, index))).written(0).unwrap();
    assert_eq!([3200, 3216].map(|at| footprint.overlaps(Span::at(Address((1 << 30) + at), 8))), [true, false]);
}

#[test]
fn a_footprint_tells_one_field_from_the_next() {
    let footprint = assert_read_back(&[word_at(0x1000), word_at(0x1010)]).written(0).unwrap();
    let answers = [0xff8, 0x1000, 0x1008, 0x1010, 0x1018].map(|at| footprint.overlaps(Span::at(Address(at), 8)));
    assert_eq!(answers, [false, true, false, true, false]);
    assert!(footprint.overlaps(Span::ALL));
    assert!(!footprint.overlaps(Span::at(Address(0x1000), 0)));
}

#[test]
fn scattered_writes_make_footprints_coarser_and_lose_nothing() {
    let batch = (1..=3000).map(|index| word_at(index << 24)).chain([Step::NextBatch]);
    let steps: Vec<Step> = std::iter::repeat_n(batch, 12).flatten().collect();
    let trace = assert_read_back(&steps);
    let beside = Span::at(Address((1 << 24) + 64), 1);
    assert_eq!([0, 11].map(|chunk| trace.written(chunk).unwrap().overlaps(beside)), [false, true]);
}

#[test]
fn a_later_fact_replaces_an_earlier_one() {
    let run = Run { command: vec![b"./app".to_vec(), b"\xff\xfe".to_vec()], guard: true, ..Run::default() };
    let id = ProcessId(1);
    let running = Process { id, parent: None, pid: 40, command: Vec::new(), started_at: EventId(1), ended: None };
    let killed = Process { ended: Some((EventId(9), Ending::Killed(6))), ..running.clone() };
    let gaps = [Gap::new(GapKind::Ioctl, "one"), Gap::new(GapKind::Syscall, "two")];
    let mut encoder = Encoder::new().unwrap();
    let early =
        encoder.facts(0, &[Fact::Run(run.clone()), Fact::Process(running), Fact::Gap(gaps[0].clone())]).unwrap();
    let late = encoder.facts(1, &[Fact::Process(killed.clone()), Fact::Gap(gaps[1].clone())]).unwrap();
    for chunks in [[&early, &late], [&late, &early]] {
        let trace = open(&file_of(chunks)).unwrap();
        let tables = trace.tables();
        assert_eq!((&tables.run, &tables.processes[&id], &tables.gaps[..]), (&run, &killed, &gaps[..]));
        assert!(!tables.ended);
    }
}
