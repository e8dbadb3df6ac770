//! An open trace, and the questions that it answers.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use hunt_traces::read::{ChunkRange, Error, Tables, Trace};
use hunt_traces::{Crash, EventId, FindingPart, Gap, Process, RoutineId, StackId, ThreadId, Totals, TypeId};
use rustc_hash::FxHashSet;

use crate::findings::finding::Finding;
use crate::findings::suppress::Suppressions;
use crate::history::cache::Cache;
use crate::history::chunks::{Chunk, History};
use crate::model::account::Account;
use crate::model::birth::Birth;
use crate::model::blames::Blames;
use crate::model::dropped::Bridge;
use crate::model::index::{Index, Placement};
use crate::model::known_calls::KnownCalls;
use crate::model::leak::{Leaks, Loss};
use crate::model::outlook::{Outlook, Turnover};
use crate::model::wrappers::Wrappers;
use crate::stacks::frame::{StackFrame, path_of};
use crate::stacks::own_code::OwnCode;
use crate::stacks::stack::{Stack, Stacks};

const LAYOUT_CACHE_BYTES: usize = 16 << 20;
const PLACEMENT_CACHE_BYTES: usize = 64 << 20;
const TURNOVER_CACHE_BYTES: usize = 128 << 20;
/// A file up to this size is checked whole in a moment.
const CHECKED_WHOLE: u64 = 256 << 20;

/// A recorded run.
pub struct Recording {
    pub(crate) history: History,
    pub(crate) stacks: Stacks,
    pub(crate) index: OnceLock<Index>,
    pub(crate) bridge: OnceLock<Arc<Bridge>>,
    pub(crate) outlook: OnceLock<Outlook>,
    pub(crate) turnovers: Cache<usize, Turnover>,
    /// The events after which spaces were forked, in order.
    pub(crate) forks: Vec<EventId>,
    pub(crate) placements: Cache<usize, Vec<Placement>>,
    pub(crate) known_calls: KnownCalls,
    pub(crate) suppressions: Suppressions,
    pub(crate) recorded: OnceLock<Vec<Finding>>,
    pub(crate) blames: OnceLock<Blames>,
    pub(crate) account: OnceLock<Account>,
    pub(crate) leaks: OnceLock<Leaks>,
    pub(crate) losses: OnceLock<Vec<Loss>>,
    pub(crate) wrappers: OnceLock<Wrappers>,
    /// A structure, its offset and its number.
    pub(crate) layouts: Cache<Birth, Option<(TypeId, u64, u64, bool)>>,
    pub(crate) searches_all: bool,
    pub(crate) checks_all: bool,
    /// What the check of the whole file found.
    pub(crate) checked: OnceLock<Vec<String>>,
}

impl Recording {
    /// Reads the tables and the chunks' headers, and no events.
    pub fn open(path: &Path, own_code: OwnCode) -> Result<Recording, Error> {
        let trace = Trace::open(path)?;
        let mut forks = Vec::from_iter(trace.tables().spaces.values().filter_map(|space| Some(space.forked_from?.1)));
        forks.sort_unstable();
        Ok(Recording {
            forks,
            checks_all: trace.file_len() <= CHECKED_WHOLE,
            checked: OnceLock::new(),
            bridge: OnceLock::new(),
            outlook: OnceLock::new(),
            turnovers: Cache::new(TURNOVER_CACHE_BYTES, Turnover::weight),
            stacks: Stacks::new(&trace, own_code),
            history: History::new(trace),
            index: OnceLock::new(),
            placements: Cache::new(PLACEMENT_CACHE_BYTES, |blocks| size_of_val(blocks.as_slice())),
            known_calls: KnownCalls::default(),
            suppressions: Suppressions::default(),
            recorded: OnceLock::new(),
            blames: OnceLock::new(),
            account: OnceLock::new(),
            leaks: OnceLock::new(),
            losses: OnceLock::new(),
            wrappers: OnceLock::new(),
            layouts: Cache::new(LAYOUT_CACHE_BYTES, size_of_val),
            searches_all: false,
        })
    }

    /// Whether a finished trace has been written over since it was opened, so that answers may have lacked events.
    pub fn was_overwritten(&self) -> bool {
        self.tables().ended && self.history.trace.was_overwritten()
    }

    /// The recording without the findings and leaks that these rules cover.
    #[must_use]
    pub fn suppressing(self, suppressions: Suppressions) -> Recording {
        let (account, blames, leaks, losses) = Default::default();
        Recording { suppressions, account, blames, leaks, losses, ..self }
    }

    /// How many rules were for other tools, or for errors that hunt does not look for.
    pub fn skipped_rules(&self) -> usize {
        self.suppressions.skipped
    }

    /// Whether it was still being recorded when it was opened.
    pub fn is_growing(&self) -> bool {
        self.history.trace.is_growing()
    }

    /// Whether searches go through the whole history, however long that takes.
    pub fn searches_all(&self) -> bool {
        self.searches_all
    }

    /// Who ran, and what was loaded. In a damaged trace any lookup can fail.
    pub fn tables(&self) -> &Tables {
        self.history.trace.tables()
    }

    /// The stretches of events that the trace has, in order. Where one does not follow the last, history is missing.
    pub fn chunks(&self) -> &[ChunkRange] {
        self.history.ranges()
    }

    /// The events that were dropped to keep the trace within its size limit, in order. They are no flaw.
    pub fn dropped(&self) -> &[RangeInclusive<EventId>] {
        self.history.trace.dropped()
    }

    /// Whether the event is one of [`Recording::dropped`].
    pub fn is_dropped(&self, event: EventId) -> bool {
        let dropped = self.dropped();
        dropped.get(dropped.partition_point(|it| *it.end() < event)).is_some_and(|it| it.contains(&event))
    }

    /// The events of one of [`Recording::chunks`]; `None` if it is damaged.
    pub fn chunk(&self, number: usize) -> Option<Arc<Chunk>> {
        self.chunks().get(number).and_then(|_| self.history.whole(number))
    }

    /// The last event that the trace has, or 0.
    pub fn last_event(&self) -> EventId {
        self.chunks().last().map(|chunk| chunk.last).unwrap_or_default()
    }

    /// The folder in which the program was started.
    pub fn directory(&self) -> &Path {
        path_of(&self.tables().run.directory)
    }

    /// The process that hunt started.
    pub fn first_process(&self) -> Option<&Process> {
        self.tables().processes.values().find(|process| process.parent.is_none())
    }

    /// The process that a thread belongs to.
    pub fn process_of(&self, thread: ThreadId) -> Option<&Process> {
        self.tables().processes.get(&self.tables().threads.get(&thread)?.process)
    }

    /// The name of an allocator's entry point, such as `malloc` or `delete[]`.
    pub fn routine_name(&self, routine: RoutineId) -> Option<&str> {
        self.tables().routines.get(&routine).map(|routine| routine.name.as_str())
    }

    /// How much was recorded. Where the trace is incomplete, these are lower bounds.
    pub fn totals(&self) -> Totals {
        let stated = self.tables().totals;
        Totals { events: stated.events.max(self.last_event().0), ..stated }
    }

    /// What hunt could not see, each thing once.
    pub fn gaps(&self) -> Vec<&Gap> {
        let mut seen = FxHashSet::default();
        self.tables().gaps.iter().filter(|gap| seen.insert(*gap)).collect()
    }

    /// A gap that is also the reason why a process ended.
    pub fn fatal_gap(&self) -> Option<&Gap> {
        self.tables().gaps.iter().find(|gap| gap.kind == hunt_traces::GapKind::LogOverwritten.name())
    }

    /// The frames of a stack, as far as they are known.
    pub fn stack(&self, id: StackId) -> Stack<'_> {
        self.stacks.resolve(&self.history.trace, id)
    }

    /// The innermost frames of a stack and the user's, at a cost that does not grow with its depth. Where there may be
    /// a stack for each level of a recursion, resolving them whole costs the square of that.
    pub fn brief_stack(&self, id: StackId) -> Stack<'_> {
        self.stacks.abridge(&self.history.trace, id)
    }

    /// Whether the frame belongs to the system or the toolchain, so that a short list of callers can skip it.
    pub fn is_foreign(&self, frame: &StackFrame) -> bool {
        self.stacks.is_foreign(&self.history.trace, frame)
    }

    pub(crate) fn parts_of<'a>(&'a self, finding: &'a Finding) -> impl Iterator<Item = &'a FindingPart> {
        finding.parts.iter().filter_map(|part| self.tables().parts.get(part))
    }

    /// The fault or abort that ended the first process, else the earliest that killed any.
    pub fn crash(&self) -> Option<&Crash> {
        let crashes = &self.tables().crashes;
        let is_of_first = |crash: &&Crash| self.process_of(crash.thread).is_some_and(|it| it.parent.is_none());
        crashes.iter().find(is_of_first).or(crashes.first())
    }

    /// Why the trace is incomplete, as far as that shows without reading its events.
    pub fn evident_flaws(&self) -> Vec<String> {
        // Chunks are stored out of order, so holes and a cut end are to be expected there.
        if self.is_growing() {
            return vec!["it is still being recorded".to_owned()];
        }
        let mut flaws = self.history.trace.damage().to_vec();
        let stored = self.chunks().iter().map(|chunk| (chunk.first, chunk.last));
        let end = EventId(self.totals().events).next();
        let mut expected = EventId(1);
        for (first, last) in stored.chain([(end, end)]) {
            if let Some(dropped) = self.dropped().last().filter(|_| self.is_dropped(expected)) {
                expected = dropped.end().next();
            }
            if first > expected {
                flaws.push(format!("events {expected} to {} are missing", first.previous()));
            }
            expected = last.next();
        }
        if !self.tables().ended {
            flaws.push("the recording was cut short".to_owned());
        }
        flaws
    }

    /// The recording, set to check the whole file for [`Recording::flaws`], or only what is read of it. By default the
    /// first holds for a file of up to 256 MiB.
    #[must_use]
    pub fn checking_all(self, checks_all: bool) -> Recording {
        Recording { checks_all, ..self }
    }

    /// Whether [`Recording::flaws`] reads the whole file.
    pub fn checks_all(&self) -> bool {
        self.checks_all
    }

    /// The chunks whose checksums have failed in the questions so far.
    pub fn damage_met(&self) -> Vec<String> {
        self.history.trace.damage_met()
    }

    /// Why the trace is incomplete, as far as that has shown. This reads nothing.
    pub fn known_flaws(&self) -> Vec<String> {
        [self.evident_flaws(), if self.is_growing() { Vec::new() } else { self.damage_met() }].concat()
    }

    /// How many stored bytes the questions so far have read.
    pub fn bytes_read(&self) -> u64 {
        self.history.trace.bytes_read()
    }

    /// Every known reason why the trace is incomplete. Unless it [checks all](Recording::checks_all), damage is known
    /// only where a question has met it, so ask this last.
    pub fn flaws(&self) -> Vec<String> {
        if !self.checks_all || self.is_growing() {
            return self.known_flaws();
        }
        [&self.evident_flaws()[..], self.checked.get_or_init(|| self.history.trace.check())].concat()
    }
}
