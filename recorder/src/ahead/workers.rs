//! Reads the logs of several busy threads at once.

use std::collections::VecDeque;

use parking_lot::Mutex;
use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::read::{Reader, Start, Tables};
use super::stretch::{Next, Stretch};

/// One thread's log, of which about `most` bytes are to be read.
pub struct Job<'a> {
    pub tables: Tables<'a>,
    pub thread: Start<'a>,
    pub most: usize,
    pub out: &'a mut VecDeque<Box<Stretch>>,
}

pub struct Workers {
    /// They start when they are first needed. Where they cannot, the caller does their work.
    pool: Option<Option<ThreadPool>>,
    /// For the caller's own use.
    pub reader: Reader,
    #[allow(clippy::vec_box, reason = "they move between queues, and are large")]
    spare: Mutex<Vec<Box<Stretch>>>,
}

impl Workers {
    pub fn new() -> Workers {
        Workers { pool: None, reader: Reader::new(), spare: Mutex::default() }
    }

    pub fn stretch(&mut self) -> Box<Stretch> {
        self.spare.get_mut().pop().unwrap_or_default()
    }

    pub fn take_back(&mut self, stretch: Box<Stretch>) {
        self.spare.get_mut().push(stretch);
    }

    /// Returns when all are done.
    pub fn run(&mut self, jobs: Vec<Job>) {
        let spare = &self.spare;
        let work = move |Job { tables, mut thread, mut most, out }: Job| {
            let mut reader = Reader::new();
            while thread.at != thread.until && most > 0 && out.back().is_none_or(|last| last.next == Next::More) {
                let mut stretch = spare.lock().pop().unwrap_or_default();
                match out.is_empty() {
                    true => reader.first(tables, &mut thread, most, &mut stretch),
                    false => reader.next(tables, &mut thread, most, &mut stretch),
                }
                most = most.saturating_sub(stretch.len);
                out.push_back(stretch);
            }
        };
        let start = || {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            ThreadPoolBuilder::new().num_threads(cores).thread_name(|_| "reader".into()).build().ok()
        };
        match self.pool.get_or_insert_with(start) {
            Some(pool) => pool.scope(|scope| jobs.into_iter().for_each(|job| scope.spawn(move |_| work(job)))),
            None => jobs.into_iter().for_each(work),
        }
    }
}
