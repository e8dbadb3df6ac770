//! Sets the live blocks' real bytes aside when an address space ends, for `--verify`.

use std::fs::File;
use std::io::{self, Seek};
use std::sync::Arc;

use hunt_traces::{Address, EventId, Snapshot, SpaceId, Span, SpanSet};
use parking_lot::Mutex;

use crate::memory::Memory;

/// Bounds the memory that taking and checking one snapshot needs.
const MOST_BYTES: usize = 64 << 20;
/// Blocks are read this many bytes of address space at a time.
const WINDOW: u64 = 1 << 20;

/// The snapshots of a recording, in a file without a name.
#[derive(Clone, Debug)]
pub struct Snapshots(Arc<Mutex<Spool>>);

#[derive(Debug)]
struct Spool {
    file: File,
    count: usize,
    error: Option<io::Error>,
}

impl Snapshots {
    pub(crate) fn new() -> io::Result<Snapshots> {
        Ok(Snapshots(Arc::new(Mutex::new(Spool { file: tempfile::tempfile()?, count: 0, error: None }))))
    }

    pub(crate) fn take(&self, space: SpaceId, at: EventId, blocks: &SpanSet, memory: &Memory) {
        let mut snapshot = Snapshot { space, at, spans: Vec::new(), bytes: Vec::new() };
        let (mut window_start, mut window) = (Address(0), Vec::new());
        for block in blocks.iter() {
            for start in (block.start.0..block.end.0).step_by(WINDOW as usize).map(Address) {
                let wanted = Span::at(start, WINDOW).intersect(block);
                if !Span::at(window_start, window.len() as u64).covers(wanted) {
                    (window_start, window) = (start, memory.bytes(start, WINDOW as usize));
                }
                let read = wanted.intersect(Span::at(window_start, window.len() as u64));
                snapshot.spans.push(read);
                snapshot.bytes.extend_from_slice(&window[(start.0 - window_start.0) as usize..][..read.len() as usize]);
                if snapshot.bytes.len() >= MOST_BYTES {
                    self.put(&mut snapshot);
                }
            }
        }
        self.put(&mut snapshot);
    }

    fn put(&self, snapshot: &mut Snapshot) {
        let spool = &mut *self.0.lock();
        spool.error = spool.error.take().or_else(|| snapshot.write_to(&mut spool.file).err());
        spool.count += 1;
        snapshot.spans.clear();
        snapshot.bytes.clear();
    }

    /// Visits them in the order in which they were taken.
    pub fn for_each(&self, mut visit: impl FnMut(&Snapshot)) -> io::Result<()> {
        let spool = &mut *self.0.lock();
        spool.error.take().map_or_else(|| spool.file.rewind(), Err)?;
        (0..spool.count).try_for_each(|_| Snapshot::read_from(&mut spool.file).map(|snapshot| visit(&snapshot)))
    }
}
