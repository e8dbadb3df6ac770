//! Reads the logs of several busy threads at once.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::read::{Reader, Start, Tables};
use super::stretch::{Next, Stretch};
use crate::timing;

/// More could not be kept busy by the one thread that commits what they read.
const MOST_HELPERS: usize = 7;

/// Waking one takes as long as reading this much of a log.
const WORTH_A_HELPER: usize = 64 << 10;

type Spare = Mutex<Vec<Box<Stretch>>>;

/// One thread's log, of which about `most` bytes are to be read.
pub struct Job<'a> {
    pub tables: Tables<'a>,
    pub thread: Start<'a>,
    pub most: usize,
    pub out: &'a mut VecDeque<Box<Stretch>>,
}

pub struct Workers {
    /// The caller's helpers. They start when they are first needed, and where they cannot it does without.
    pool: Option<Option<ThreadPool>>,
    most_helpers: usize,
    /// The CPU time that the caller has spent on jobs.
    pub callers_share: Duration,
    /// For the caller's own use.
    pub reader: Reader,
    spare: Spare,
}

impl Workers {
    pub fn new(cores: usize) -> Workers {
        let most_helpers = (cores - 1).min(MOST_HELPERS);
        Workers {
            pool: None,
            most_helpers,
            callers_share: Duration::ZERO,
            reader: Reader::new(),
            spare: Mutex::default(),
        }
    }

    pub fn stretch(&mut self) -> Box<Stretch> {
        self.spare.get_mut().pop().unwrap_or_default()
    }

    pub fn take_back(&mut self, stretch: Box<Stretch>) {
        self.spare.get_mut().push(stretch);
    }

    /// Returns when all are done.
    pub fn run(&mut self, jobs: Vec<Job>) {
        let long_jobs = jobs.iter().filter(|job| job.thread.at.abs_diff(job.thread.until) >= WORTH_A_HELPER).count();
        let (before, helpers, jobs, spare) =
            (timing::of_thread(), long_jobs.saturating_sub(1).min(self.most_helpers), Mutex::new(jobs), &self.spare);
        let next = || jobs.lock().pop();
        let work = |reader: &mut Reader| std::iter::from_fn(next).for_each(|job| job.run(reader, spare));
        match (helpers > 0).then(|| self.pool.get_or_insert_with(|| start_pool(self.most_helpers)).as_ref()).flatten() {
            Some(pool) => pool.in_place_scope(|scope| {
                (0..helpers).for_each(|_| scope.spawn(|_| work(&mut Reader::new())));
                work(&mut self.reader);
            }),
            None => work(&mut self.reader),
        }
        self.callers_share += timing::of_thread() - before;
    }
}

fn start_pool(threads: usize) -> Option<ThreadPool> {
    ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "reader".into()).build().ok()
}

impl Job<'_> {
    fn run(self, reader: &mut Reader, spare: &Spare) {
        let Job { tables, mut thread, mut most, out } = self;
        while thread.at != thread.until && most > 0 && out.back().is_none_or(|last| last.next == Next::More) {
            let mut stretch = spare.lock().pop().unwrap_or_default();
            match out.is_empty() {
                true => reader.first(tables, &mut thread, most, &mut stretch),
                false => reader.next(tables, &mut thread, most, &mut stretch),
            }
            most = most.saturating_sub(stretch.len);
            out.push_back(stretch);
        }
    }
}
