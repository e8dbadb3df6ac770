//! Decides when a log is read ahead, how far, and by whom.

use std::time::{Duration, Instant};

use super::commit::Committed;
use super::read::Pause;
use super::state::{LiveSpace, Space, Thread, Turn};
use crate::ahead::{Job, Next, Start, Tables, Workers, is_plain_entrance};
use crate::allocators::calls::watches_stores;
use crate::log::layout::{Ring, SEGMENT_LEN};
use crate::log::record::{self, Record};
use crate::order::Window;
use crate::output::Ledger;
use crate::sites::{Hot, Kind};

/// What is read beyond a record that turns out to be amiss is wasted. So a thread is read ahead only as far again as it
/// has come since the last one, and at least this far.
const LEAST_REACH: usize = 512;
/// With less of its log to read, a thread is not busy.
const BUSY: usize = 64 << 10;
/// Less than this is not worth another round.
const LEAST_FOR_WORKER: usize = 2 << 10;
/// A thread that has gone this far without an unusual record is likely to go on so.
const STEADY: usize = 4 << 10;
/// A heap with more blocks than this misses the cache.
const MANY_BLOCKS: usize = 1 << 11;
/// Threads that have been busy within this time of each other are busy together.
const TOGETHER: Duration = Duration::from_millis(100);

/// How many bytes of its log a thread has gone since its last stretch that was given up, and since its last unusual
/// record.
#[derive(Default)]
pub struct Streaks {
    right: usize,
    usual: usize,
    busy_at: Option<Instant>,
}

/// Who reads ahead.
pub struct Readers {
    pub workers: Workers,
    pub cores: usize,
    /// Several threads are busy.
    are_needed: bool,
}

impl Space {
    #[inline]
    pub fn tables<'a>(&'a self, ledger: &'a Ledger) -> Tables<'a> {
        Tables {
            sites: &self.sites,
            paths: &self.recent_paths,
            pages: self.model.heap.pages(),
            plain_allocations: &ledger.plain_allocations,
            has_arenas: !self.allocators.arenas.is_empty(),
            all_writes: ledger.all_writes,
            is_large: self.model.heap.slots() > MANY_BLOCKS,
        }
    }
}

impl Thread {
    fn suits_worker(&self) -> bool {
        let Streaks { right, usual, .. } = self.streaks;
        self.ahead.is_empty()
            && self.fields_taken == 0
            && usual >= STEADY
            && right >= BUSY
            && self.backlog() >= LEAST_FOR_WORKER
            && !watches_stores(&self.stack)
    }
}

impl Readers {
    pub fn new() -> Readers {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Readers { workers: Workers::new(cores), cores, are_needed: false }
    }

    /// Has the workers read the logs of the busy threads, if there are several.
    pub fn read_ahead(&mut self, spaces: &mut [LiveSpace], ledger: &mut Ledger) {
        let (now, mut busy) = (Instant::now(), 0);
        for thread in spaces.iter_mut().flat_map(|live| &mut live.threads) {
            let is_busy = thread.streaks.usual >= STEADY && thread.unread() >= BUSY;
            thread.streaks.busy_at = is_busy.then_some(now).or(thread.streaks.busy_at);
            busy += usize::from(thread.streaks.busy_at.is_some_and(|then| now - then < TOGETHER));
        }
        self.are_needed = busy > 1;
        if !self.are_needed {
            return;
        }
        for LiveSpace { space, threads, .. } in spaces.iter_mut() {
            for thread in threads.iter_mut().filter(|thread| thread.suits_worker()) {
                thread.stack.path(&mut space.recent_paths, &mut space.sites.names(ledger));
            }
        }
        let mut jobs = Vec::new();
        for LiveSpace { space, threads, .. } in spaces {
            for thread in threads.iter_mut().filter(|thread| thread.suits_worker()) {
                let Thread { log, at, until, stack, serial, key, ahead, streaks, .. } = thread;
                let thread = Start { ring: log.ring(), at: *at, until: *until, stack, serial: *serial, key: *key };
                jobs.push(Job { tables: space.tables(ledger), thread, most: streaks.right, out: ahead });
            }
        }
        // What is read takes more memory than its log, so many threads share a ring's length for each core.
        let share = (self.cores * size_of::<Ring>() / jobs.len().max(1)).max(SEGMENT_LEN);
        jobs.iter_mut().for_each(|job| job.most = job.most.min(share));
        if !jobs.is_empty() {
            self.workers.run(jobs);
        }
    }
}

impl Turn<'_> {
    /// Whether a stretch could begin with this record. A stamp is left to the one after it.
    fn is_usual(&self, record: Record) -> bool {
        let (header, sites, stack) = (record.half_word(0), &self.space.sites, &self.thread.stack);
        let is_usual = match header & record::KIND_MASK {
            record::STORE | record::SPECIAL => {
                sites.hot.get(record::site_of(header)).is_some_and(|it| it.takes == header as u8)
            }
            record::FIELDS => {
                let is_ready = |it: &Hot| it.takes == record::header(record::STORE, record::SCALAR_LEN, 0) as u8;
                let all = record.field_count().and_then(|count| sites.hot.get(record::site_of(header)..)?.get(..count));
                self.thread.fields_taken == 0 && all.is_some_and(|all| all.iter().all(is_ready))
            }
            record::HOOK if stack.calls.is_empty() => sites
                .known(record::site_of(header))
                .is_some_and(|it| matches!(&it.1.kind, Kind::Hook(of) if is_plain_entrance(of))),
            record::RETURN => !stack.top().special,
            kind => kind == record::CALL,
        };
        is_usual && !watches_stores(stack)
    }

    /// Takes stretches until the thread has caught up, or is at a record that must be taken alone.
    pub fn take_stretches(&mut self, readers: &mut Readers, ring: &Ring, window: Window) -> Result<(), Pause> {
        loop {
            let mut stretch = match self.thread.ahead.pop_front() {
                Some(stretch) => stretch,
                None if self.thread.at == self.thread.until => return Ok(()),
                None if !self.is_usual(Record::in_ring(ring, self.thread.at)) => return Ok(()),
                None if readers.are_needed && self.thread.suits_worker() => return Err(Pause::ForWorker),
                None => {
                    self.path();
                    let (mut stretch, Thread { at, until, stack, serial, key, streaks, .. }) =
                        (readers.workers.stretch(), &*self.thread);
                    let mut start = Start { ring, at: *at, until: *until, stack, serial: *serial, key: *key };
                    let most = streaks.right.max(LEAST_REACH);
                    let most = if readers.are_needed && streaks.usual < STEADY { most.min(STEADY) } else { most };
                    readers.workers.reader.first(self.space.tables(self.ledger), &mut start, most, &mut stretch);
                    stretch
                }
            };
            self.thread.ahead.front().inspect(|next| next.warm());
            let committed = match self.commit(&mut stretch, ring, window) {
                Ok(committed) => committed,
                Err(pause) => {
                    self.thread.ahead.push_front(stretch);
                    return Err(pause);
                }
            };
            let (streaks, len, next) = (&mut self.thread.streaks, stretch.len, stretch.next);
            let is_little_wasted = 4 * stretch.done.rows > 3 * stretch.end.rows && self.thread.ahead.is_empty();
            readers.workers.take_back(stretch);
            if let Committed::Partly = committed {
                (streaks.right, streaks.usual) =
                    (if is_little_wasted { 2 * len } else { streaks.right.min(len) / 2 }, 0);
                self.thread.ahead.drain(..).for_each(|later| readers.workers.take_back(later));
                return Ok(());
            }
            streaks.right = streaks.right.saturating_add(len);
            streaks.usual = if next == Next::More { streaks.usual.saturating_add(len) } else { 0 };
            match next {
                Next::More => {}
                Next::Unusual => return Ok(()),
                Next::Garbage => return Err(Pause::Garbled),
            }
        }
    }

    /// Gives up what has been read ahead, since the sites that it names are about to lose their numbers.
    pub fn drop_stretches(&mut self) {
        let log = self.thread.log.clone();
        std::mem::take(&mut self.thread.ahead).front().inspect(|stretch| self.retrace(stretch, log.ring()));
    }
}
