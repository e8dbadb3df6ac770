//! The code cache of one address space: installs regions, links them, and takes them out again.
//!
//! Other threads may be running in it all the while. So new code is complete before anything points to it, each patch
//! is one atomic store, and space is reused only after [`Cache::clear`].

mod homes;
mod states;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hunt_traces::{Address, Span};
use rustc_hash::FxHashMap;

use self::homes::{HomeIndex, HomeLink, Homes, NOWHERE};
use self::states::States;
use super::branch::gate;
use super::context::{ByGoal, Context, Entry, Goal};
use super::emit::*;
pub use super::region::Exit;
use super::region::{Probe, Surroundings, translate, translate_stub};
use super::routines::swap_return_address;
use super::runtime::Runtime;
use super::shadow::word;
use super::state::{Fix, State};
use super::{Code, Mode};
use crate::log::layout::*;
use crate::log::record::MAX_SITES;
use crate::log::shadow::Shadow;
use crate::log::shared::{HUGE_PAGE, Shared};
use crate::log::site::Sites;

/// More than any one region, or the stubs that unlinking one can need.
const RESERVE: u32 = 2 << 20;

/// Longer than most blocks.
const LOOK_BACK: u64 = 256;

type RegionIndex = u32;

/// Where a goal is translated.
#[derive(Clone, Copy)]
struct Target {
    offset: u32,
    region: RegionIndex,
}

#[derive(Default)]
struct Installed {
    home: HomeIndex,
    targets: Vec<(Goal, u32)>,
    chained: Vec<Chained>,
    starts: Vec<u64>,
    incoming: Vec<HomeLink>,
    gates: Vec<u32>,
    pages: Vec<u64>,
}

/// An entry of the lookup table's chains.
#[derive(Clone, Copy)]
struct Chained {
    pc: u64,
    offset: u32,
    next: Hole,
}

/// What a thread that entered the `link` routine wants.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub goal: Goal,
    pub exit: Option<Exit>,
    region: RegionIndex,
}

pub struct Cache {
    memory: Arc<Shared>,
    base: Address,
    pub runtime: Runtime,
    pub mode: Mode,
    pub sites: Sites,
    /// The end of the runtime, and the counts of its states.
    fixed: (u32, (usize, usize)),
    used: u32,
    states: States,
    targets: ByGoal<Target>,
    regions: Vec<Installed>,
    by_page: BTreeMap<u64, Vec<RegionIndex>>,
    /// Links that lead to a stub, by their real target.
    waiting: ByGoal<Vec<HomeLink>>,
    stubs: FxHashMap<(Goal, HomeIndex), u32>,
    wanted: FxHashMap<u32, Wanted>,
    /// In order.
    probes: Vec<Probe>,
    chains: FxHashMap<u16, Vec<Chained>>,
    guarded_free: Option<u64>,
    homes: Homes,
    /// Kept for its buffers.
    spare: Option<Emitter>,
}

impl Cache {
    /// Starts a cache in `memory`, which the program sees at `base`.
    pub fn new(memory: Arc<Shared>, base: Address, mode: Mode) -> Cache {
        let mut e = Emitter::new(base.0, CODE_START as u32);
        let runtime = Runtime::emit(&mut e, mode);
        memory.write(CODE_START, &e.bytes);
        memory.fill_words(0, TABLE_ENTRIES, base.0 + u64::from(runtime.lookup_miss));
        let mut states = States::default();
        states.extend(&e.marks);
        Cache {
            fixed: (e.offset(), states.counts()),
            used: e.offset(),
            states,
            ..Cache::blank(memory, base, runtime, mode)
        }
    }

    fn blank(memory: Arc<Shared>, base: Address, runtime: Runtime, mode: Mode) -> Cache {
        Cache {
            memory,
            base,
            runtime,
            mode,
            sites: Sites::default(),
            fixed: Default::default(),
            used: 0,
            states: States::default(),
            targets: ByGoal::default(),
            regions: Vec::new(),
            by_page: BTreeMap::new(),
            waiting: ByGoal::default(),
            stubs: FxHashMap::default(),
            wanted: FxHashMap::default(),
            probes: Vec::new(),
            chains: FxHashMap::default(),
            guarded_free: None,
            homes: Homes::default(),
            spare: None,
        }
    }

    /// The segment that it lies in.
    pub fn memory(&self) -> &Arc<Shared> {
        &self.memory
    }

    /// How many bytes of that are in use.
    pub fn used(&self) -> usize {
        self.used as usize
    }

    pub fn address(&self, offset: u32) -> Address {
        self.base + offset.into()
    }

    /// The state at an address, if it is in the cache.
    pub fn state_at(&self, address: Address) -> Option<State> {
        let offset = u32::try_from(address.0.checked_sub(self.base.0)?).ok().filter(|offset| *offset < self.used)?;
        let state = self.states.at(offset)?;
        Some(State { address: state.address.wrapping_add(self.homes.shift_at(offset)), ..state })
    }

    /// The start of the translated block that `pc` lies in, if that is near and on the same page.
    pub fn block_around(&self, pc: Address) -> Option<Address> {
        let lowest = (pc - LOOK_BACK).max(pc.align_down(PAGE as u64));
        let regions = self.by_page.get(&(pc.0 / PAGE as u64))?.iter().map(|index| &self.regions[*index as usize]);
        regions
            .flat_map(|region| &region.starts)
            .map(|start| Address(*start))
            .filter(|it| (lowest..=pc).contains(it))
            .max()
    }

    /// Whether nothing more should be translated before [`Cache::clear`].
    pub fn is_full(&self) -> bool {
        self.used + 4 * RESERVE > self.memory.size() as u32 || self.sites.len() + RESERVE as usize > MAX_SITES
    }

    /// Makes every indirect branch miss. A thread that starts from the runtime can then reach no translated code.
    pub fn shut(&mut self) {
        for (bucket, _) in self.chains.drain() {
            self.memory
                .word(8 * usize::from(bucket))
                .store(self.base.0 + u64::from(self.runtime.lookup_miss), Ordering::Release);
        }
    }

    /// Forgets all translations. No thread may be in one, or hold a return into one.
    pub fn clear(&mut self) {
        self.shut();
        self.used = self.fixed.0;
        self.states.truncate(self.fixed.1);
        self.sites = Sites::default();
        self.targets.clear();
        self.regions.clear();
        self.by_page.clear();
        self.waiting.clear();
        self.stubs.clear();
        self.wanted.clear();
        self.probes.clear();
        self.homes = Homes::default();
    }

    /// Tells all code where the shadow is, and how long.
    pub fn set_shadow(&self, shadow: &Shadow) {
        let counter = self.base.0 - DATA_LEN as u64 + control::COUNTER as u64;
        for (word, value) in [(word::MASK, shadow.len() - 1), (word::START, shadow.start.0), (word::COUNTER, counter)] {
            for words in self.runtime.shadow_words {
                self.memory.word((words + word) as usize).store(value, Ordering::SeqCst);
            }
        }
    }

    /// The load whose probe has failed, if that is who asks from `from`.
    pub fn probe_at(&self, from: u32) -> Option<Address> {
        self.probes.binary_search_by_key(&from, |probe| probe.from).ok()?;
        self.state_at(self.address(from)).map(|state| Address(state.address))
    }

    /// Has that probe lead to a stub of its own from now on.
    pub fn add_stub(&mut self, from: u32, code: &mut dyn Code) -> Option<()> {
        let index = self.probes.binary_search_by_key(&from, |probe| probe.from).ok()?;
        let (probe, state) = (self.probes[index], self.state_at(self.address(from))?);
        if !std::mem::replace(&mut self.probes[index].has_stub, true) {
            // Code is fetched a page at a time.
            let start = Some(probe.into_block.into()).filter(|distance| *distance <= state.address % PAGE as u64);
            let start = state.address - start.unwrap_or(0);
            let (mut e, mode, first_site) = (self.emitter(), self.mode, self.sites.len());
            let (runtime, guarded_free) = (&self.runtime, &mut self.guarded_free);
            let surroundings = Surroundings { runtime, mode, first_site, guarded_free, known: &|_| false };
            let region = translate_stub(&mut e, code, (start, state), probe.back, surroundings);
            self.sites.0.write().extend(region.sites);
            let stub = e.start;
            self.homes.claim(stub, self.homes.at(from));
            self.commit(e);
            self.patch(probe.hole, stub);
        }
        Some(())
    }

    /// What the code at `from` asked for. A stale region is taken out.
    pub fn wanted_at(&mut self, from: u32) -> Option<Wanted> {
        let mut wanted = *self.wanted.get(&from)?;
        wanted.goal.pc = wanted.goal.pc.wrapping_add(self.homes.shift_at(from));
        if wanted.exit == Some(Exit::Stale) {
            self.remove(wanted.region);
        }
        Some(wanted)
    }

    /// The offset of a goal; translated from `code` if need be.
    pub fn reach(&mut self, goal: Goal, code: &mut dyn Code) -> u32 {
        let home = self.home_of(goal.pc, code);
        if let Some(target) = self.targets.get(&goal) {
            return target.offset;
        }
        let mut e = self.emitter();
        let mut ready = Vec::new();
        if !self.targets.contains_key(&goal.block()) {
            // Branch targets are fetched faster from the start of a line.
            e.start = e.start.next_multiple_of(16);
            let index = self.regions.len() as RegionIndex;
            self.regions.push(Installed::default());
            if goal.entry != Entry::Jump {
                self.prologue(&mut e, goal, index);
            }
            self.install(&mut e, (goal, home), code, &mut ready);
        }
        let offset = self.entrance(&mut e, goal).map_or(self.runtime.dispatch, |target| target.offset);
        self.commit(e);
        ready.into_iter().for_each(|(hole, offset)| self.patch(hole, offset));
        if goal.entry == Entry::Lookup {
            self.set_chain_head(goal.pc as u16, offset);
        }
        offset
    }

    /// Emits the newest region. `ready` gets the links of older regions that can lead to it once it is committed.
    fn install(
        &mut self,
        e: &mut Emitter,
        (goal, home): (Goal, HomeIndex),
        code: &mut dyn Code,
        ready: &mut Vec<(Hole, u32)>,
    ) {
        let (index, targets) = (self.regions.len() as RegionIndex - 1, &self.targets);
        let known = &|goal| targets.contains_key(&goal);
        let (runtime, guarded_free) = (&self.runtime, &mut self.guarded_free);
        let surroundings = Surroundings { runtime, mode: self.mode, first_site: self.sites.len(), guarded_free, known };
        let region = translate(e, code, goal, surroundings);

        // A link that leaves the mapping would not move with it.
        let home = if region.is_pinned || region.links.iter().any(|link| !code.contains(link.goal.pc)) {
            NOWHERE
        } else {
            home
        };
        self.homes.claim(e.start, home);
        self.homes.get_mut(home).regions.push(index);
        self.sites.0.write().extend(region.sites);
        self.probes.extend(region.probes);
        region.pages.iter().for_each(|page| self.by_page.entry(*page).or_default().push(index));
        let installed = &mut self.regions[index as usize];
        installed.gates.extend(region.gates);
        (installed.home, installed.pages, installed.starts) = (home, region.pages, region.starts.to_vec());
        for (from, pc, exit) in region.exits {
            let goal =
                Goal { pc, entry: Entry::Jump, context: if pc == goal.pc { goal.context } else { region.context } };
            self.wanted.insert(from, Wanted { goal, exit: Some(exit), region: index });
        }
        // Further blocks of an exact region, which is cut only for its length, could not be told from such regions.
        self.regions[index as usize].targets.reserve_exact(region.blocks.len());
        let blocks = region.blocks.iter().filter(|(pc, _)| **pc == goal.pc || region.context != Context::Exact);
        let context_of = |pc| if pc == goal.pc { goal.context } else { region.context };
        let blocks = blocks.map(|(&pc, &offset)| (Goal { pc, entry: Entry::Jump, context: context_of(pc) }, offset));
        for (goal, offset) in blocks.clone() {
            self.add_target(goal, Target { offset, region: index });
        }
        for link in region.links {
            let offset = self.connect(e, HomeLink { hole: link.hole, goal: link.goal, home });
            e.bind(link.hole, offset);
        }
        for (goal, _) in blocks {
            for link in self.waiting.remove(&goal).unwrap_or_default() {
                ready.push((link.hole, self.connect(e, link)));
            }
        }
    }

    fn add_target(&mut self, goal: Goal, target: Target) {
        if let std::collections::hash_map::Entry::Vacant(vacant) = self.targets.entry(goal) {
            vacant.insert(target);
            self.regions[target.region as usize].targets.push((goal, target.offset));
        }
    }

    /// Emits what a call or a lookup runs before its block.
    fn prologue(&mut self, e: &mut Emitter, goal: Goal, region: RegionIndex) -> Target {
        let (pc, target) = (goal.pc, Target { offset: e.offset(), region });
        if goal.entry == Entry::Call {
            swap_return_address(e, State::at(pc));
        } else {
            let (next, gate) = gate(e, pc, |_| {});
            let entry = Chained { pc, offset: target.offset, next };
            e.bind(next, self.chain(entry));
            self.regions[region as usize].chained.push(entry);
            self.regions[region as usize].gates.push(gate);
        }
        self.add_target(goal, target);
        target
    }

    /// Notes an entry as the newest of its chain, and gives the offset that it is to pass others on to.
    fn chain(&mut self, entry: Chained) -> u32 {
        let chain = self.chains.entry(entry.pc as u16).or_default();
        let older = chain.last().map_or(self.runtime.lookup_miss, |head| head.offset);
        chain.push(entry);
        older
    }

    /// The way to a goal, if its block is translated.
    fn entrance(&mut self, e: &mut Emitter, goal: Goal) -> Option<Target> {
        if let Some(target) = self.targets.get(&goal) {
            return Some(*target);
        }
        let block = *self.targets.get(&goal.block())?;
        self.homes.claim(e.offset(), self.regions[block.region as usize].home);
        let target = self.prologue(e, goal, block.region);
        e.branch_to(Branch::Jump, block.offset);
        Some(target)
    }

    /// Where a link should lead: to its target, or to a stub that asks for it.
    fn connect(&mut self, e: &mut Emitter, link: HomeLink) -> u32 {
        let goal = link.goal;
        if let Some(target) = self.entrance(e, goal) {
            self.regions[target.region as usize].incoming.push(link);
            return target.offset;
        }
        self.waiting.entry(goal.block()).or_default().push(link);
        *self.stubs.entry((goal, link.home)).or_insert_with(|| {
            let stub = e.offset();
            self.homes.claim(stub, link.home);
            let fix = if goal.entry == Entry::Call { Fix::ReplaceReturn } else { Fix::Nothing };
            e.mark(State { fix, ..State::at(goal.pc) });
            e.store_constant(Size::Qword, field::FROM, stub);
            e.branch_to(Branch::Jump, self.runtime.link);
            self.wanted.insert(stub, Wanted { goal, exit: None, region: 0 });
            stub
        })
    }

    fn emitter(&mut self) -> Emitter {
        self.spare.take().unwrap_or_else(|| Emitter::new(self.base.0, 0)).restarted(self.used)
    }

    fn commit(&mut self, e: Emitter) {
        // Much code runs from far more pages than the processor can keep the addresses of.
        let [old, new] = [self.used, e.offset()].map(|offset| offset as usize / HUGE_PAGE);
        if old != new {
            (if old == 0 { 0 } else { new }..=new).for_each(|page| self.memory.make_huge(page * HUGE_PAGE));
        }
        self.memory.write(e.start as usize, &e.bytes);
        self.used = e.offset();
        self.homes.note(&e.movables);
        self.states.extend(&e.marks);
        self.spare = Some(e);
    }

    fn patch(&self, hole: Hole, target: u32) {
        self.memory.patch(hole.0 as usize, hole.displacement_to(target));
    }

    fn set_chain_head(&self, bucket: u16, offset: u32) {
        self.memory.word(8 * usize::from(bucket)).store(self.address(offset).0, Ordering::Release);
    }

    /// Takes out every region that depends on these bytes.
    pub fn invalidate(&mut self, span: Span) {
        let pages = span.aligned(PAGE as u64);
        let pages = pages.start.0 / PAGE as u64..pages.end.0.max(pages.start.0) / PAGE as u64;
        let regions: Vec<_> = self.by_page.range(pages).flat_map(|(_, regions)| regions).copied().collect();
        regions.into_iter().for_each(|region| self.remove(region));
    }

    /// A thread that is inside runs on until it leaves; nothing leads back in.
    fn remove(&mut self, index: RegionIndex) {
        let region = std::mem::take(&mut self.regions[index as usize]);
        for page in region.pages {
            if let Some(regions) = self.by_page.get_mut(&page) {
                regions.retain(|other| *other != index);
            }
        }
        region.gates.iter().for_each(|gate| self.memory.byte(*gate as usize).store(0, Ordering::Release));
        for (goal, _) in region.targets {
            self.targets.remove(&goal);
            if goal.entry == Entry::Lookup {
                self.unchain(goal.pc);
            }
        }
        self.reconnect(region.incoming);
    }

    /// Has links that may be running lead to their goals, or to stubs.
    fn reconnect(&mut self, links: Vec<HomeLink>) {
        let mut e = self.emitter();
        let offsets: Vec<_> = links.into_iter().map(|link| (link.hole, self.connect(&mut e, link))).collect();
        self.commit(e);
        offsets.into_iter().for_each(|(hole, offset)| self.patch(hole, offset));
    }

    fn unchain(&mut self, pc: u64) {
        let Some(chain) = self.chains.get_mut(&(pc as u16)) else { return };
        let Some(position) = chain.iter().position(|chained| chained.pc == pc) else { return };
        chain.remove(position);
        let after = position.checked_sub(1).map_or(self.runtime.lookup_miss, |older| chain[older].offset);
        match chain.get(position).copied() {
            Some(newer) => self.patch(newer.next, after),
            None => self.set_chain_head(pc as u16, after),
        }
    }
}
