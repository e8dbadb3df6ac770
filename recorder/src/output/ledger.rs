//! What all address spaces of a recording write to: the one order of events, and the tables that they name.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use hunt_traces::write::{Batch, Label};
use hunt_traces::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::describe::{Need, Wanted};
use super::findings::Findings;
use super::habits::Habits;
use super::paths::{PathSet, Paths};
use super::sink::Sink;
use super::snapshots::Snapshots;
use crate::directives::Directives;
use crate::log::site;
use crate::module;
use crate::tables::hooks::Hook;

/// No record makes more events than this without asking for room again.
pub const MARGIN: usize = 256;
/// Further gaps would tell the user nothing new.
const MOST_GAPS: usize = 200;

/// The last id of each kind that was given out.
#[derive(Default)]
pub struct Counts {
    pub text_copies: u32,
    pub space: SpaceId,
    pub thread: ThreadId,
    pub process: ProcessId,
    pub leak_parts: usize,
    frame: FrameId,
    place: PlaceId,
    site: SiteId,
}

pub struct Ledger {
    pub batch: Batch,
    pub paths: Paths,
    pub habits: Habits,
    /// Those that have led to an allocation, and to one that needed nothing special.
    pub allocations: PathSet,
    pub plain_allocations: PathSet,
    pub findings: Findings,
    pub counts: Counts,
    pub all_writes: bool,
    pub guard: bool,
    pub flushed_at: Instant,
    pub snapshots: Option<Snapshots>,
    pub directives: Directives,
    /// Which of the routines that the user described were found.
    pub described: FxHashSet<usize>,
    /// How many processes the kernel had killed for lack of memory before the recording.
    pub earlier_kills: Option<u64>,
    /// Those that have grown since the last flush, by id.
    pub text_copies: FxHashMap<u32, TextCopy>,
    facts: Vec<Fact>,
    wanted: Vec<Wanted>,
    /// Those that still run.
    processes: FxHashMap<ProcessId, Process>,
    modules: FxHashMap<usize, ModuleId>,
    places: FxHashMap<(ModuleId, u64), PlaceId>,
    /// What has been asked of places after they were described.
    asked: FxHashSet<(PlaceId, Need)>,
    routines: FxHashMap<(String, Pool, Option<Allocator>), RoutineId>,
    gaps: FxHashSet<Gap>,
    /// The findings that the sink has told of.
    told: FxHashSet<(FindingKind, StackId)>,
    /// The trace is on its way to its size limit. Facts are never dropped, so those that only update a count now wait
    /// for a checkpoint.
    is_long: bool,
    sink: Sink,
}

impl Ledger {
    pub fn new(run: Run, sink: Sink, snapshots: Option<Snapshots>, directives: Directives) -> Ledger {
        Ledger {
            batch: sink.first_batch(),
            paths: Paths::default(),
            habits: Habits::default(),
            findings: Findings::default(),
            counts: Counts::default(),
            all_writes: run.all_writes,
            guard: run.guard,
            flushed_at: Instant::now(),
            facts: vec![Fact::Run(run)],
            wanted: Vec::new(),
            processes: FxHashMap::default(),
            modules: FxHashMap::default(),
            places: FxHashMap::default(),
            asked: FxHashSet::default(),
            allocations: PathSet::default(),
            plain_allocations: PathSet::default(),
            text_copies: FxHashMap::default(),
            routines: FxHashMap::default(),
            gaps: FxHashSet::default(),
            told: FxHashSet::default(),
            is_long: false,
            sink,
            snapshots,
            directives,
            described: FxHashSet::default(),
            earlier_kills: crate::procfs::out_of_memory_kills(),
        }
    }

    pub fn note(&mut self, fact: Fact) {
        self.facts.push(fact);
    }

    pub fn gap(&mut self, gap: Gap) {
        let is_new_kind = || self.gaps.iter().all(|known| known.kind != gap.kind);
        if (self.gaps.len() < MOST_GAPS || is_new_kind()) && self.gaps.insert(gap.clone()) {
            self.note(Fact::Gap(gap));
        }
    }

    pub fn last_event(&self) -> EventId {
        self.batch.next_event().previous()
    }

    /// Afterwards the batch takes at least [`MARGIN`] events.
    #[inline]
    pub fn make_room(&mut self) {
        if self.batch.room() < 2 * MARGIN {
            self.flush();
        }
    }

    pub fn incident(&mut self, stack: Option<StackId>, kind: IncidentKind) -> EventId {
        self.make_room();
        self.batch.incident(stack, kind)
    }

    /// Has the new places looked up while the program runs on.
    pub fn describe(&mut self) {
        if !self.wanted.is_empty() {
            self.sink.places(std::mem::take(&mut self.wanted));
        }
    }

    /// Sends all that has gathered to the file.
    #[cold]
    pub fn flush(&mut self) {
        self.describe();
        let (first, paths) = self.paths.take_new();
        self.sink.paths(first, &paths);
        // A long string or a crash can show a finding to the replayer.
        let mut has_news = !self.text_copies.is_empty() || self.facts.iter().any(|it| matches!(it, Fact::Crash(_)));
        self.facts.extend(self.text_copies.drain().map(|(_, copy)| Fact::TextCopy(Box::new(copy))));
        self.facts.extend(self.findings.take_withdrawn().map(Fact::Part));
        for part in self.findings.take_new() {
            let calls = part.block.into_iter().flat_map(|block| block.freed.into_iter().chain([block.allocated]));
            self.sink.pin(calls.map(|call| call.event).chain([part.first]));
            self.facts.push(Fact::Part(part.clone()));
            has_news |= self.sink.news.is_some() && self.told.insert((part.kind, part.stack));
        }
        if !self.is_long && !self.batch.is_empty() {
            self.note_counts();
        }
        self.sink.facts(&std::mem::take(&mut self.facts));
        if !self.batch.is_empty() {
            self.habits.outlast(&self.batch);
            self.sink.events(&mut self.batch);
        }
        if has_news {
            self.sink.tell_news();
        }
        self.flushed_at = Instant::now();
    }

    fn note_counts(&mut self) {
        self.facts.extend(self.findings.take_changed().map(Fact::Part));
        self.facts.push(Fact::Totals(self.batch.totals()));
    }

    pub fn wants_checkpoint(&self) -> bool {
        self.sink.wants_checkpoint()
    }

    /// Ends the chunk of events, and stores the blocks that are live after it.
    pub fn checkpoint(&mut self, live: impl Iterator<Item = LiveBlock>) {
        self.is_long = true;
        self.note_counts();
        self.flush();
        self.sink.checkpoint(self.last_event(), live);
    }

    pub fn finish(mut self, in_good_order: bool) -> io::Result<Duration> {
        if self.findings.overflowed {
            let detail = "there were too many findings to list; further ones from the same call stacks were left out";
            self.gap(Gap::new(GapKind::TooManyFindings, detail));
        }
        if self.is_long || self.batch.is_empty() {
            self.note_counts();
        }
        self.flush();
        self.sink.finish(in_good_order)
    }

    pub fn module(&mut self, module: &module::Module) -> ModuleId {
        let id = ModuleId(self.modules.len() as u32 + 1);
        *self.modules.entry(module.number).or_insert_with(|| {
            let build_id = module.image.as_ref().and_then(|image| image.build_id()).unwrap_or_default().to_vec();
            self.facts.push(Fact::Module(Module { id, path: module.path.as_os_str().as_bytes().to_vec(), build_id }));
            id
        })
    }

    /// `provider` is the allocator that it belongs to, if that is no libc's.
    pub fn routine(&mut self, hook: &Hook, provider: Option<Allocator>) -> RoutineId {
        self.named_routine(&hook.name, hook.contract.pool, provider)
    }

    /// A string routine or a system call.
    pub fn reader(&mut self, name: &str) -> RoutineId {
        self.named_routine(name, Pool::Malloc, None)
    }

    fn named_routine(&mut self, name: &str, pool: Pool, provider: Option<Allocator>) -> RoutineId {
        let id = RoutineId(self.routines.len() as u16 + 1);
        *self.routines.entry((name.to_owned(), pool, provider)).or_insert_with(|| {
            self.facts.push(Fact::Routine(Routine { id, name: name.to_owned(), pool }));
            self.facts.extend(provider.map(|allocator| Fact::Provider(id, allocator)));
            id
        })
    }

    pub fn new_frame(&mut self, site: &site::Site) -> FrameId {
        let module =
            site.excerpt.module.as_ref().map(|(module, bias)| (self.module(module), site.pc.0.wrapping_sub(*bias)));
        let fresh = self.counts.place.next();
        let place = module.map_or(fresh, |key| *self.places.entry(key).or_insert(fresh));
        if place == fresh {
            self.counts.place = fresh;
            let need = if self.all_writes { Need::PlaceAndOwnScope } else { Need::Place };
            self.wanted.push(Wanted::new(place, site, need));
        }
        self.counts.frame = self.counts.frame.next();
        self.note(Fact::Frame(Frame { id: self.counts.frame, pc: site.pc, module, place }));
        self.counts.frame
    }

    /// Has the variables or the receipt looked up at a site that already has its frame, and gives its place.
    pub fn want(&mut self, site: &site::Site, need: Need) -> Option<PlaceId> {
        let (module, bias) = site.excerpt.module.as_ref()?;
        let key = (self.module(module), site.pc.0.wrapping_sub(*bias));
        let id = *self.places.get(&key)?;
        self.wanted.extend(self.asked.insert((id, need)).then(|| Wanted::new(id, site, need)));
        Some(id)
    }

    pub fn new_site(&mut self, frame: FrameId, origin: Origin, shape: Shape) -> SiteId {
        self.counts.site = self.counts.site.next();
        assert!(
            self.counts.site.0 < Label::MAX_SITES,
            "the recording has more writing instructions than a trace holds"
        );
        self.note(Fact::Site(Site { id: self.counts.site, frame, origin, shape }));
        self.counts.site
    }

    pub fn new_process(&mut self, pid: i32, parent: Option<ProcessId>) -> ProcessId {
        self.counts.process = self.counts.process.next();
        let (id, started_at) = (self.counts.process, self.batch.next_event());
        let command =
            parent.and_then(|parent| self.processes.get(&parent)).map(|it| it.command.clone()).unwrap_or_default();
        self.processes.insert(id, Process { id, parent, pid, command, started_at, ended: None });
        self.change_process(id, |_| {});
        id
    }

    pub fn change_process(&mut self, id: ProcessId, change: impl FnOnce(&mut Process)) {
        if let Some(process) = self.processes.get_mut(&id) {
            change(process);
            self.facts.push(Fact::Process(process.clone()));
            if process.ended.is_some() {
                self.processes.remove(&id);
            }
        }
    }
}
