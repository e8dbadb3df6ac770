//! What the spaces of a recording, and the supervisor, learn from each other.

use std::collections::VecDeque;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use parking_lot::Mutex;
use rustc_hash::{FxHashMap, FxHashSet};

use super::spares::Spares;

/// The kernel merges pending signals below this number, and queues those from here on.
pub const FIRST_QUEUED_SIGNAL: i32 = 32;

/// By how many seconds the clock of a file system may be behind.
const CLOCK_SKEW: i64 = 60;

pub struct Tree {
    pub(super) spares: Spares,
    /// In seconds since 1970.
    started: i64,
    files: Mutex<Files>,
    /// Who sent hunt the signals that it has passed on, and that the program has not yet taken.
    senders: Mutex<FxHashMap<i32, VecDeque<Sender>>>,
}

/// By inode alone, since some file systems show another device in the map than to `stat`.
#[derive(Default)]
struct Files {
    opened_for_writing: FxHashSet<u64>,
    run: FxHashSet<u64>,
}

#[derive(Clone, Copy)]
pub struct Sender {
    pub code: i32,
    /// The process in the low half, its user in the high one.
    pub ids: u64,
}

impl Tree {
    pub fn start() -> Tree {
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64;
        Tree { spares: Spares::default(), started, files: Mutex::default(), senders: Mutex::default() }
    }

    /// Whether the file may be younger than the recording.
    pub fn may_have_made(&self, file: &Metadata) -> bool {
        file.ctime() >= self.started - CLOCK_SKEW
    }

    /// Says whether code may have run from the file.
    pub fn note_opened_for_writing(&self, inode: u64) -> bool {
        let mut files = self.files.lock();
        files.opened_for_writing.insert(inode);
        files.run.contains(&inode)
    }

    /// Says whether the file may have been opened for writing.
    pub fn note_run(&self, inode: u64) -> bool {
        let mut files = self.files.lock();
        files.run.insert(inode);
        files.opened_for_writing.contains(&inode)
    }

    pub fn note_passed_on(&self, signal: i32, sender: Sender) {
        let mut senders = self.senders.lock();
        let queue = senders.entry(signal).or_default();
        if signal < FIRST_QUEUED_SIGNAL {
            queue.clear();
        }
        queue.push_back(sender);
    }

    /// Who is behind a signal that the program has taken from `sender`, if that is hunt.
    pub fn first_sender(&self, signal: i32, sender: Option<i32>) -> Option<Sender> {
        sender.filter(|sender| *sender as u32 == std::process::id())?;
        self.senders.lock().get_mut(&signal)?.pop_front()
    }
}
