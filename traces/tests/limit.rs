//! A file with a size limit, on plain values.

use hunt_traces::read::Trace;
use hunt_traces::write::{Batch, Encoder, TraceFile};
use hunt_traces::*;
use tempfile::NamedTempFile;

const LIMIT: u64 = 64 << 10;

fn noise(state: &mut u64, len: u64) -> Vec<u8> {
    let next = |_| {
        *state = state.wrapping_mul(6364136223846793005).wrapping_add(1);
        (*state >> 56) as u8
    };
    (0..len).map(next).collect()
}

#[test]
fn the_file_is_whole_after_every_chunk_even_without_checkpoints() {
    let saved = NamedTempFile::new().unwrap();
    let mut file = TraceFile::start_within(saved.reopen().unwrap(), LIMIT).unwrap();
    let (mut encoder, mut batch, mut state) = (Encoder::new().unwrap(), Batch::default(), 1);
    file.pin(EventId(1));
    for number in 0..150 {
        let len = 1 + (state >> 40) % 6000;
        batch.set_thread(ThreadId(1));
        batch.bytes(SiteId(1), PathId::ROOT, Address(0x1000), &noise(&mut state, len));
        file.store(&encoder.facts(number, &[Fact::Totals(batch.totals())]).unwrap()).unwrap();
        file.store(&encoder.events(&batch).unwrap()).unwrap();
        let previous = std::mem::take(&mut batch);
        batch.continue_after(&previous);

        let trace = Trace::open(saved.path()).unwrap();
        assert!(saved.as_file().metadata().unwrap().len() <= LIMIT);
        assert!(trace.damage().is_empty() && trace.check().is_empty(), "after chunk {number}");
        let dropped: u64 = trace.dropped().iter().map(|it| it.end().0 - it.start().0 + 1).sum();
        assert_eq!((trace.chunks().len() as u64 + dropped, trace.chunks()[0].first), (number + 1, EventId(1)));
    }
}

#[test]
fn facts_that_outgrow_the_limit_are_refused() {
    let saved = NamedTempFile::new().unwrap();
    let mut file = TraceFile::start_within(saved.reopen().unwrap(), LIMIT).unwrap();
    let (mut encoder, mut state) = (Encoder::new().unwrap(), 1);
    let error = (0..1000).find_map(|number| {
        let run = Run { directory: noise(&mut state, 300), ..Run::default() };
        file.store(&encoder.facts(number, &[Fact::Run(run)]).unwrap()).err()
    });
    assert!(error.unwrap().to_string().contains("outgrown the size limit"));
    assert!(saved.as_file().metadata().unwrap().len() <= LIMIT);
    assert!(Trace::open(saved.path()).unwrap().damage().is_empty());
}

#[test]
fn a_trace_that_ends_below_a_large_limit_holds_little_padding() {
    let saved = NamedTempFile::new().unwrap();
    let mut file = TraceFile::start_within(saved.reopen().unwrap(), 256 << 20).unwrap();
    let (mut encoder, mut batch, mut state) = (Encoder::new().unwrap(), Batch::default(), 1);
    for number in 0..40 {
        batch.set_thread(ThreadId(1));
        batch.bytes(SiteId(1), PathId::ROOT, Address(0x1000), &noise(&mut state, 1 << 20));
        file.store(&encoder.events(&batch).unwrap()).unwrap();
        file.store(&encoder.facts(number, &[Fact::Totals(batch.totals())]).unwrap()).unwrap();
        batch.start_next();
    }
    let padding = saved.as_file().metadata().unwrap().len() - file.stored();
    assert!(padding < 2 << 20, "{padding}");
    assert!(Trace::open(saved.path()).unwrap().damage().is_empty());
}
