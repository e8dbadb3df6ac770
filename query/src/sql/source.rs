//! What the tables and functions of one session share.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use hunt_replayer::{BlockReader, Locator, ReadJoin, Recording, StackFrame, StackId, Stopped};
use rusqlite::ffi;

use super::tables::list::Listed;

/// Called often while a query runs, with the share of a scan that is done where that is known. It returns whether to
/// go on.
pub type Watch = fn(Option<f32>) -> bool;

pub(super) struct Source {
    pub recording: &'static Recording,
    pub blocks: BlockReader<'static>,
    pub progress: Box<dyn Fn(f32) -> bool + Send + Sync>,
    pub push_down: bool,
    pub findings: OnceLock<Arc<Listed>>,
    pub reads: OnceLock<ReadJoin>,
    locator: Mutex<Locator<'static>>,
}

impl Source {
    pub fn new(recording: &'static Recording, watch: Watch, push_down: bool) -> Source {
        Source {
            recording,
            blocks: recording.block_reader(),
            progress: Box::new(move |share| watch(Some(share))),
            push_down,
            findings: OnceLock::new(),
            reads: OnceLock::new(),
            locator: Mutex::new(recording.locator()),
        }
    }

    /// The user's frame of a stack, else its innermost.
    pub fn lead(&self, stack: StackId) -> StackFrame<'static> {
        self.locator.lock().unwrap_or_else(PoisonError::into_inner).lead(stack)
    }

    /// The same for an allocation, beyond its wrappers.
    pub fn site(&self, stack: StackId) -> StackFrame<'static> {
        self.recording.allocation_site(stack)
    }
}

pub(super) fn interrupted(_: Stopped) -> rusqlite::Error {
    rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_INTERRUPT), None)
}
