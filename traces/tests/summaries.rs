//! Which summaries a file gets, whatever order its chunks come in and whatever it drops.

use hunt_traces::read::Trace;
use hunt_traces::write::{Batch, Chunk, Encoder, TraceFile};
use hunt_traces::*;
use tempfile::NamedTempFile;

/// Chunk number `n` writes at `n` × 4096.
fn chunks(count: u64) -> Vec<Chunk> {
    let (mut encoder, mut batch) = (Encoder::new().unwrap(), Batch::default());
    let pack = |number| {
        batch.set_thread(ThreadId(1));
        batch.bytes(SiteId(1), PathId::ROOT, Address(number << 12), &[1; 24]);
        let chunk = encoder.events(&batch).unwrap();
        batch.start_next();
        chunk
    };
    (0..count).map(pack).collect()
}

fn store<'a>(limit: u64, chunks: impl Iterator<Item = &'a Chunk>) -> Trace {
    let saved = NamedTempFile::new().unwrap();
    let mut file = TraceFile::start_within(saved.reopen().unwrap(), limit).unwrap();
    file.summarise_every(4);
    chunks.for_each(|chunk| file.store(chunk).unwrap());
    file.end_events().unwrap();
    assert!(saved.as_file().metadata().unwrap().len() <= limit);
    Trace::open(saved.path()).unwrap()
}

/// The numbers of the chunks whose bytes a summary has.
fn written(trace: &Trace, run: usize) -> Vec<u64> {
    let all = trace.summary(run, Topic::Written).unwrap();
    (0..1000).filter(|number| all.iter().any(|it| it.overlaps(Span::at(Address(number << 12), 1)))).collect()
}

#[test]
fn runs_follow_the_events_and_not_the_order_of_storing() {
    let chunks = chunks(10);
    let trace = store(1 << 20, [1, 0, 4, 2, 5, 3, 9, 8, 7, 6].map(|number| &chunks[number]).into_iter());
    assert_eq!(trace.runs(), [0..4, 4..8, 8..10]);
    assert_eq!([written(&trace, 0), written(&trace, 2)], [vec![0, 1, 2, 3], vec![8, 9]]);
    assert!(store(1 << 20, chunks[..3].iter()).runs().is_empty());
}

#[test]
fn a_chunk_that_never_comes_holds_up_no_later_summary() {
    let chunks = chunks(303);
    let trace = store(1 << 20, chunks[..2].iter().chain(&chunks[3..]));
    assert_eq!((trace.runs().len(), written(&trace, 0), written(&trace, 1)), (76, vec![0, 1], vec![3, 4, 5, 6]));
}

#[test]
fn summaries_are_dropped_with_their_events() {
    let trace = store(32 << 10, chunks(1000).iter());
    assert!(!trace.dropped().is_empty() && trace.damage().is_empty() && trace.check().is_empty());
    let summarised: usize = trace.runs().iter().map(|run| run.len()).sum();
    assert!(summarised > 20 && summarised + 4 > trace.chunks().len(), "{:?}", trace.runs());
    assert_eq!(written(&trace, trace.runs().len() - 1), [996, 997, 998, 999]);
}

#[test]
fn what_is_left_of_a_chunk_is_covered_at_once_and_listed_when_it_is_little() {
    let (mut encoder, mut batch) = (Encoder::new().unwrap(), Batch::default());
    let span_of = |id: u64| Span::at(Address(if id == 1 { 1 << 30 } else { id * 64 }), 24);
    let mut pack = |ids: std::ops::Range<u64>, are_born: bool| {
        batch.set_thread(ThreadId(1));
        for id in ids {
            let born = BlockChange::Allocated { span: span_of(id), resized_from: None };
            let change = if are_born { born } else { BlockChange::Freed };
            batch.block(BlockId(id), span_of(id).start, RoutineId(1), StackId::default(), change);
        }
        let chunk = encoder.events(&batch).unwrap();
        batch.start_next();
        chunk
    };
    let freed = [1..2, 2..3, 3..4, 4..5, 5..6, 6..7, 7..999];
    let chunks =
        Vec::from_iter([(1..1001, true)].into_iter().chain(freed.map(|ids| (ids, false))).map(|it| pack(it.0, it.1)));
    let trace = store(1 << 20, chunks.iter());
    let left = |run| trace.remains(run).unwrap().left.into_iter().find(|it| it.0 == EventId(1)).unwrap().1;
    assert_eq!([left(0), left(1)], [vec![Span::at(Address(0), 1 << 16)], vec![span_of(999), span_of(1000)]]);
}
