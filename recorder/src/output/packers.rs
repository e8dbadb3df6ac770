//! The threads that pack full batches. Packing can wait, so they take the time that the program and the consumer leave.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use hunt_traces::write::{Batch, Encoder};
use parking_lot::Mutex;

use super::store::Store;

/// One consumer cannot keep more packers than this busy.
const MOST: usize = 6;
/// With no more than these, the program and the consumer leave none, and time spent on packing is the user's.
const FEW_CORES: usize = 3;
const NICENESS: i32 = 10;
/// Lets packing wait until a core is free.
const SPARE_BATCHES: usize = 4;
/// A batch takes a few milliseconds. After this long without one the machine is busy with other things, and the
/// consumer packs the next few itself.
const STARVED: Duration = Duration::from_millis(30);
const PACKED_ALONE: usize = 32;

pub(super) struct Packers {
    full: Sender<Batch>,
    waiting: Arc<Mutex<Receiver<Batch>>>,
    empty: Receiver<Batch>,
    /// Batches that may still be made. Waiting for a used one is what bounds the recorder's memory.
    unmade: usize,
    to_pack_alone: usize,
    threads: Vec<JoinHandle<()>>,
}

impl Packers {
    /// Where no thread can be started, the consumer does all of their work.
    pub fn start(store: &Arc<Mutex<Store>>) -> Packers {
        let ((full, waiting), (packed, empty)) = (mpsc::channel::<Batch>(), mpsc::channel());
        let waiting = Arc::new(Mutex::new(waiting));
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let start = |_| {
            let (store, waiting, packed, mut encoder) =
                (store.clone(), waiting.clone(), packed.clone(), Encoder::new()?);
            encoder.set_hurry(cores <= FEW_CORES);
            let next = move || waiting.lock().recv().ok();
            thread::Builder::new().name("packer".into()).spawn(move || {
                // SAFETY: it touches no memory, and on Linux changes the calling thread alone.
                unsafe { libc::nice(NICENESS) };
                while let Some(mut batch) = next() {
                    let chunk = encoder.events(&batch);
                    batch.release();
                    // The consumer may have finished.
                    let _ = packed.send(batch);
                    store.lock().put(chunk);
                }
            })
        };
        let threads: Vec<_> = (0..cores.min(MOST)).map(start).filter_map(io::Result::ok).collect();
        Packers { full, waiting, empty, unmade: threads.len() + SPARE_BATCHES, to_pack_alone: 0, threads }
    }

    /// Sends `batch` off and puts the one that follows it in its place. `pack` does a packer's work.
    pub fn take(&mut self, batch: &mut Batch, pack: impl FnOnce(&Batch)) {
        let mut next = match self.empty.try_recv() {
            Ok(used) => used,
            Err(_) if self.unmade == 0 => self.await_batch(pack).unwrap_or_default(),
            Err(_) => {
                self.unmade -= 1;
                Batch::default()
            }
        };
        next.continue_after(batch);
        self.full.send(std::mem::replace(batch, next)).expect("`waiting` is its receiver");
    }

    fn await_batch(&mut self, pack: impl FnOnce(&Batch)) -> Option<Batch> {
        if self.to_pack_alone == 0 {
            if let Ok(batch) = self.empty.recv_timeout(STARVED) {
                return Some(batch);
            }
            self.to_pack_alone = PACKED_ALONE;
        }
        self.to_pack_alone -= 1;
        self.take_back().inspect(pack).or_else(|| self.empty.recv().ok())
    }

    /// A batch that no packer has begun.
    pub fn take_back(&self) -> Option<Batch> {
        self.waiting.try_lock()?.try_recv().ok()
    }

    /// Lets the threads end when they have nothing left.
    pub fn dismiss(self) -> Vec<JoinHandle<()>> {
        self.threads
    }
}
