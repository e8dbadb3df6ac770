//! The consumer: one thread that puts all logs into one order, and takes their records through the stages.

mod calls;
mod checkpoint;
mod commit;
mod flow;
mod lifecycle;
mod loads;
mod merge;
mod overwritten;
mod read;
mod retrace;
mod rings;
mod state;
mod stretches;
mod writes;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hunt_traces::{Checks, Fact, Gap, GapKind, Run};

use self::state::LiveSpace;
use self::stretches::Readers;
use crate::directives::{Directive, Directives};
use crate::log::notice::Newcomer;
use crate::output::{Ledger, Sink, Snapshots};
use crate::tables::described::Routine;
use crate::timing::{self, Timing};

/// What a killed recorder can lose.
const FLUSH_INTERVAL: Duration = Duration::from_millis(500);
/// Reading right behind a writer would take its cache lines away, so the consumer sleeps when it has less than this.
const WORTHWHILE: usize = 128 << 10;
/// Well under the time that a busy thread takes to fill its ring.
const NAP: Duration = Duration::from_micros(400);
const SLEEP: Duration = Duration::from_millis(50);
const NAPS_BEFORE_SLEEP: u32 = 50;
/// After a first finding, the rest of its loop and the crash that it leads to are worth this wait.
const GRACE: Duration = Duration::from_millis(200);

pub struct Settings {
    pub run: Run,
    pub checks: Checks,
    pub snapshots: Option<Snapshots>,
    pub described: Vec<Routine>,
    pub stop_on_finding: bool,
    pub directives: Directives,
}

/// Tells the writers, however the consumer ends, that nobody reads their logs any more.
struct Leaving(Arc<AtomicBool>);

impl Drop for Leaving {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}

/// The consumer ends with the last thread, or once `gone` is set and it has read all there is.
pub fn start(
    settings: Settings,
    mut sink: Sink,
    first: Receiver<Newcomer>,
    gone: Arc<AtomicBool>,
) -> io::Result<JoinHandle<io::Result<Timing>>> {
    thread::Builder::new().name("consumer".into()).spawn(move || {
        let (leaving, _failure) = (Leaving(gone), settings.directives.on_panic());
        let Ok(first) = first.recv() else { return sink.finish(false).map(|_| Timing::default()) };
        sink.begin();
        let mut ledger =
            Ledger::new(settings.run.clone(), sink, settings.snapshots.clone(), settings.directives.clone());
        ledger.note(Fact::Checks(settings.checks));
        let process = ledger.new_process(first.tid, None);
        let mut spaces = vec![LiveSpace::after_exec(first, process, &mut ledger)];
        let spread = consume(&mut spaces, &mut ledger, &settings, &leaving.0);
        for (index, routine) in settings.described.iter().enumerate() {
            if !ledger.described.contains(&index) {
                let detail = format!(
                    "{} of --allocator is in no module that ran; it may have been inlined or stripped",
                    routine.name()
                );
                ledger.gap(Gap::new(GapKind::NoSuchRoutine, detail));
            }
        }
        let ordering = timing::of_thread().saturating_sub(spread);
        ledger.finish(spaces.is_empty()).map(|storing| Timing { ordering, storing, ..Timing::default() })
    })
}

/// Gives the CPU time that it has spent as one of the workers.
fn consume(spaces: &mut Vec<LiveSpace>, ledger: &mut Ledger, settings: &Settings, gone: &AtomicBool) -> Duration {
    let (mut idle_rounds, mut found_at) = (0, None);
    let (mut leftovers, mut readers) = (checkpoint::Leftovers::default(), Readers::new());
    while !spaces.is_empty() {
        let is_final = gone.load(Ordering::SeqCst);
        let (mut backlog, mut interrupted, mut born) = (0, false, Vec::new());
        let rounds: Vec<_> = spaces.iter_mut().map(|live| live.open_round(ledger, &mut born)).collect();
        rings::enlarge(spaces, readers.cores);
        readers.read_ahead(spaces, ledger);
        for (live, round) in spaces.iter_mut().zip(rounds).filter_map(|(live, round)| Some((live, round?))) {
            let round = live.run_round(round, &mut readers, ledger, &mut born);
            (backlog, interrupted) = (backlog + round.backlog, interrupted || round.interrupted);
        }
        for ended in spaces.extract_if(.., |live| live.threads.is_empty()) {
            leftovers.add(&ended, &ledger.findings);
        }
        spaces.append(&mut born);
        ledger.describe();
        if ledger.wants_checkpoint() {
            ledger.checkpoint(checkpoint::live_blocks(spaces, &leftovers));
        }
        if ledger.flushed_at.elapsed() >= FLUSH_INTERVAL {
            ledger.flush();
        }
        if settings.stop_on_finding
            && !ledger.findings.is_empty()
            && found_at.get_or_insert_with(Instant::now).elapsed() >= GRACE
        {
            ledger.directives.give(Directive::Stop);
        }
        idle_rounds = if backlog == 0 { idle_rounds + 1 } else { 0 };
        if is_final && backlog == 0 {
            break;
        } else if idle_rounds > NAPS_BEFORE_SLEEP {
            let announce = |asleep| spaces.iter().for_each(|live| live.threads[0].log.set_reader_asleep(asleep));
            announce(true);
            thread::park_timeout(SLEEP);
            announce(false);
        } else if backlog < WORTHWHILE && !interrupted && !is_final {
            thread::park_timeout(NAP);
        }
    }
    readers.workers.callers_share
}
