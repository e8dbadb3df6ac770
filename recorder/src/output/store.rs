//! The trace file, for all threads that write to it.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::time::Duration;

use hunt_traces::write::{Chunk, Encoder, TraceFile};
use hunt_traces::{Earlier, Fact};
use parking_lot::Mutex;

use super::MaxSize;
use crate::timing;

/// Keeps a chunk of facts well under the format's limit.
const FACTS_PER_CHUNK: usize = 1 << 14;
/// A trace that is smaller than this, or finished within one interval, shows no progress.
const LARGE: u64 = 1 << 20;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(300);

/// After an error nothing more is stored.
pub(super) struct Store {
    /// `None` until it has begun.
    pub file: Option<TraceFile>,
    fact_chunks: u64,
    earlier: Earlier,
    pub error: Option<io::Error>,
    /// The CPU time spent in [`Store::put`].
    pub busy: Duration,
    /// Dropping it wakes the [`Meter`].
    _open: Sender<()>,
}

/// Watches a sink from another thread.
pub struct Meter {
    store: Weak<Mutex<Store>>,
    closed: Receiver<()>,
}

impl Meter {
    /// Waits until the sink is gone, and now and then tells how many bytes it has stored.
    pub fn wait(self, mut tell: impl FnMut(u64)) {
        while self.closed.recv_timeout(PROGRESS_INTERVAL) == Err(RecvTimeoutError::Timeout) {
            let stored = self.store.upgrade().and_then(|store| store.lock().file.as_ref().map(TraceFile::stored));
            stored.filter(|stored| *stored >= LARGE).into_iter().for_each(&mut tell);
        }
    }
}

impl Store {
    pub fn new() -> (Arc<Mutex<Store>>, Meter) {
        let (_open, closed) = mpsc::channel();
        let store =
            Store { file: None, fact_chunks: 0, earlier: Earlier::default(), error: None, busy: Duration::ZERO, _open };
        let store = Arc::new(Mutex::new(store));
        let meter = Meter { store: Arc::downgrade(&store), closed };
        (store, meter)
    }

    /// Empties the file, and starts the trace in it.
    pub fn begin(&mut self, mut file: File, max_size: MaxSize) -> io::Result<()> {
        file.set_len(0)?;
        file.rewind()?;
        self.file = Some(match max_size.for_file(&file) {
            Some(limit) => TraceFile::start_within(file, limit)?,
            None => TraceFile::start(file)?,
        });
        Ok(())
    }

    pub fn put(&mut self, chunk: io::Result<Chunk>) {
        if let Some(file) = self.file.as_mut().filter(|_| self.error.is_none()) {
            let before = timing::of_thread();
            self.error = chunk.and_then(|chunk| file.store(&chunk)).err();
            self.busy += timing::of_thread() - before;
        }
    }

    pub fn end_events(&mut self) {
        if let Some(file) = self.file.as_mut().filter(|_| self.error.is_none()) {
            self.error = file.end_events().err();
        }
    }

    pub fn put_paths(&mut self, chunk: io::Result<Chunk>) {
        self.put(chunk);
        self.earlier.path_chunks += 1;
    }

    pub fn put_facts(&mut self, encoder: &mut Encoder, facts: &[Fact]) {
        for facts in facts.chunks(FACTS_PER_CHUNK) {
            self.put(encoder.facts(self.fact_chunks, &[&[Fact::Earlier(self.earlier)], facts].concat()));
            self.fact_chunks += 1;
            self.earlier.opaque_facts += facts.iter().filter(|fact| matches!(fact, Fact::Opaque(_))).count() as u64;
        }
    }
}
