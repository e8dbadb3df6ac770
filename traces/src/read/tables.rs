//! A trace's facts, sorted into tables.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::*;

/// The latest state of each fact. In a damaged trace any lookup can fail.
#[derive(Default)]
#[non_exhaustive]
pub struct Tables {
    pub run: Run,
    pub checks: Checks,
    pub processes: BTreeMap<ProcessId, Process>,
    pub spaces: BTreeMap<SpaceId, Space>,
    pub threads: FxHashMap<ThreadId, Thread>,
    pub modules: FxHashMap<ModuleId, Module>,
    pub mappings: BTreeMap<(SpaceId, EventId, Address), Mapping>,
    pub routines: FxHashMap<RoutineId, Routine>,
    /// The allocators of the routines that are no libc's.
    pub providers: FxHashMap<RoutineId, Allocator>,
    /// By id less one, as far as they came in order; the rest follow a damaged chunk.
    sites: Vec<Site>,
    stray_sites: FxHashMap<SiteId, Site>,
    pub frames: FxHashMap<FrameId, Frame>,
    pub places: FxHashMap<PlaceId, Place>,
    pub symbols: FxHashMap<PlaceId, Arc<str>>,
    pub function_code: Vec<FunctionCode>,
    pub scopes: FxHashMap<PlaceId, Scope>,
    pub types: FxHashMap<TypeId, Type>,
    pub receipts: FxHashMap<PlaceId, Receipt>,
    pub text_copies: BTreeMap<u32, TextCopy>,
    pub sources: FxHashMap<SourceId, Source>,
    pub parts: BTreeMap<PartId, FindingPart>,
    /// In the order in which the processes died.
    pub crashes: Vec<Crash>,
    pub leak_checks: BTreeMap<SpaceId, LeakCheck>,
    pub growths: BTreeMap<ProcessId, Growth>,
    pub crash_code: BTreeMap<EventId, CrashCode>,
    pub glimpses: BTreeMap<(SpaceId, Address), Glimpse>,
    pub opaque: BTreeMap<(SpaceId, EventId, Address), Opaque>,
    pub gaps: Vec<Gap>,
    pub totals: Totals,
    /// Whether the recording ended in good order.
    pub ended: bool,
    /// Damage has taken some of `opaque`, so any byte may have changed unseen.
    pub lacks_opaque: bool,
    opaque_facts: u64,
    /// The trace had at least this many chunks of paths.
    pub(super) path_chunks: u64,
}

impl Tables {
    #[inline]
    pub(super) fn site(&self, id: SiteId) -> Option<&Site> {
        self.sites.get((id.0 as usize).wrapping_sub(1)).or_else(|| self.stray_sites.get(&id))
    }

    /// What a further chunk of facts would start with.
    pub(super) fn so_far(&self) -> Earlier {
        Earlier { opaque_facts: self.opaque_facts, path_chunks: self.path_chunks }
    }

    fn add_site(&mut self, site: Site) {
        let index = (site.id.0 as usize).wrapping_sub(1);
        match index.cmp(&self.sites.len()) {
            Ordering::Less => self.sites[index] = site,
            Ordering::Equal => self.sites.push(site),
            Ordering::Greater => _ = self.stray_sites.insert(site.id, site),
        }
    }

    pub(super) fn add(&mut self, fact: Fact) {
        match fact {
            Fact::Run(run) => self.run = run,
            Fact::Checks(checks) => self.checks = checks,
            Fact::Process(process) => _ = self.processes.insert(process.id, process),
            Fact::Space(space) => _ = self.spaces.insert(space.id, space),
            Fact::Thread(thread) => _ = self.threads.insert(thread.id, thread),
            Fact::Module(module) => _ = self.modules.insert(module.id, module),
            Fact::Mapping(it) => _ = self.mappings.insert((it.space, it.loaded_at, it.span.start), it),
            Fact::Routine(routine) => _ = self.routines.insert(routine.id, routine),
            Fact::Provider(routine, allocator) => _ = self.providers.insert(routine, allocator),
            Fact::Site(site) => self.add_site(site),
            Fact::Frame(frame) => _ = self.frames.insert(frame.id, frame),
            Fact::Place(place) => _ = self.places.insert(place.id, place),
            Fact::Symbol(name, places) => {
                let name = Arc::<str>::from(name);
                self.symbols.extend(places.into_iter().map(|place| (place, name.clone())));
            }
            Fact::FunctionCode(code) => self.function_code.push(code),
            Fact::Scope(scope) => _ = self.scopes.insert(scope.place, scope),
            Fact::Type(it) => _ = self.types.insert(it.id, it),
            Fact::Receipt(it) => _ = self.receipts.insert(it.place, it),
            Fact::TextCopy(it) => _ = self.text_copies.insert(it.id, *it),
            Fact::Glimpse(it) => _ = self.glimpses.insert((it.space, it.start), it),
            Fact::Source(source) => _ = self.sources.insert(source.id, source),
            Fact::Part(part) if part.count == 0 => _ = self.parts.remove(&part.id),
            Fact::Part(part) => _ = self.parts.insert(part.id, part),
            Fact::CrashCode(code) => _ = self.crash_code.insert(code.event, code),
            Fact::Crash(crash) => self.crashes.push(*crash),
            Fact::LeakCheck(check) => _ = self.leak_checks.insert(check.space, check),
            Fact::Growth(growth) => _ = self.growths.insert(growth.process, growth),
            Fact::Opaque(it) => {
                self.opaque_facts += 1;
                self.opaque.insert((it.space, it.from, it.span.start), it);
            }
            Fact::Gap(gap) => self.gaps.push(gap),
            Fact::Totals(totals) => self.totals = totals,
            Fact::End => self.ended = true,
            Fact::Earlier(stated) => {
                self.lacks_opaque |= self.opaque_facts < stated.opaque_facts;
                self.path_chunks = stated.path_chunks;
            }
        }
    }
}
