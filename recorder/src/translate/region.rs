//! Translates one region, block by block, and leaves its links to other regions for the cache to make.

use std::sync::Arc;

use hunt_traces::Address;
use iced_x86::{Decoder, InstructionInfoFactory};
use rustc_hash::FxHashMap;

use super::awaited::context_behind;
use super::context::{Context, Entry, Goal};
use super::decode::{Bounds, Decoded, Reader, discover};
use super::effect::Usage;
use super::emit::*;
use super::load::Reads;
use super::operand::is_pinned;
use super::probe::uses_vectors;
use super::routines::{spill, unspill};
use super::runtime::Runtime;
use super::state::{Fix, Saved, State};
use super::store::Fields;
use super::{Code, Mode};
use crate::log::layout::field;
use crate::log::site::{Excerpt, Site, SiteKind};
use crate::module::Module;

/// The code kept around a block for disassembly: instructions before it, bytes after it.
pub(super) const EXCERPT_BEFORE: usize = 6;
const EXCERPT_AFTER: usize = 32;

/// A branch to code outside the region.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub hole: Hole,
    pub goal: Goal,
}

/// Why a thread enters the runtime's `link` routine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The block's bytes have changed.
    Stale,
    /// The instruction cannot be translated.
    Unsupported,
}

/// Where a probe goes when it fails, by offsets in the cache.
#[derive(Clone, Copy)]
pub struct Probe {
    /// It asks the recorder from here, until `hole` is patched to lead to its stub.
    pub from: u32,
    pub hole: Hole,
    pub back: u32,
    /// How far its load lies behind the start of the block.
    pub into_block: u16,
    pub has_stub: bool,
}

/// What the cache needs to know of a translated region.
#[derive(Default)]
pub struct Region {
    /// That of its blocks. The first one may be entered in another.
    pub context: Context,
    /// The blocks that other code may lead to.
    pub blocks: FxHashMap<u64, u32>,
    /// The addresses of all blocks.
    pub starts: Vec<u64>,
    pub links: Vec<Link>,
    /// The displacements of the branches that let a return in. Zeroing them shuts the region.
    pub gates: Vec<u32>,
    pub exits: Vec<(u32, u64, Exit)>,
    pub probes: Vec<Probe>,
    pub sites: Vec<Site>,
    pub pages: Vec<u64>,
    /// It would be wrong for the same code at another address.
    pub is_pinned: bool,
}

/// What r11 holds. Where other code can lead, that is junk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holds {
    Cursor,
    Program,
    Junk,
}

/// Code that rarely runs, and goes behind the region.
pub(super) enum Cold {
    MakeRoom {
        back: u32,
        state: State,
    },
    Stale {
        pc: u64,
        state: State,
    },
    Doubt {
        back: u32,
        state: State,
    },
    /// The probe of a group has failed.
    Apart {
        state: State,
    },
    Other(Box<dyn FnOnce(&mut Translator)>),
}

pub(super) struct Translator<'a> {
    pub e: &'a mut Emitter,
    pub runtime: &'a Runtime,
    pub mode: Mode,
    pub reader: Reader<'a>,
    pub holds: Holds,
    pub context: Context,
    /// How many stores have their records pending.
    pub stores_pending: u8,
    /// The last of those records, if the next store can join it.
    pub fields: Option<Fields>,
    /// The instructions of the region that follow the block under way.
    pub following: &'a [Decoded],
    pub region: Region,
    /// Jumps whose targets may turn out to be in the region, and whether they can be patched later.
    pub jumps: Vec<(Hole, u64, bool)>,
    pub cold: Vec<(Vec<Hole>, Cold)>,
    /// The one `free` that `--guard` holds back, so that a pointer always goes to its own allocator.
    pub guarded_free: &'a mut Option<u64>,
    /// With what was added to its link-time addresses.
    pub module: Option<(Arc<Module>, u64)>,
    first_site: usize,
    /// The instructions that the sites of the block under way show, and their excerpt once one needs it.
    pub shown: (&'a [Decoded], Option<Arc<Excerpt>>),
}

/// What a translation needs from the cache that it goes into.
pub struct Surroundings<'a> {
    pub runtime: &'a Runtime,
    pub mode: Mode,
    pub first_site: usize,
    pub guarded_free: &'a mut Option<u64>,
    pub known: &'a dyn Fn(Goal) -> bool,
}

/// Translates the region that `goal` leads to, whose first block comes first.
pub fn translate(e: &mut Emitter, code: &mut dyn Code, goal: Goal, surroundings: Surroundings) -> Region {
    let (start, known, mode) = (goal.pc, surroundings.known, surroundings.mode);
    let mut t = Translator::new(e, code, surroundings);
    let routines = t.module.clone().filter(|(module, _)| module.has_routines());
    let routine_at = |pc: u64| match &routines {
        Some((module, bias)) => {
            let linked = pc.wrapping_sub(*bias);
            (module.hooks.get(&linked), module.readers.get(&linked).filter(|_| mode.reads))
        }
        None => (None, None),
    };
    // An exact block stands in for the rest of one that has begun.
    let is_block = goal.context == Context::Exact;
    let (hook, reader) = if is_block { (None, None) } else { routine_at(start) };
    t.context = if mode.reads { context_behind(goal.context, hook.map(Arc::as_ref), reader) } else { goal.context };
    t.region.context = t.context;

    let context = t.context;
    let is_hooked = |pc| !matches!(routine_at(pc), (None, None));
    let is_known = &|pc| known(context.goal(pc, Entry::Jump));
    let bounds = Bounds { is_block, is_known, is_hooked: routines.is_some().then_some(&is_hooked) };
    let mut found = discover(&mut t.reader, start, Mode { reads: mode.reads && !context.is_muted(), ..mode }, bounds);
    // The loader's own string routines have no names, and read whole vectors.
    if t.module.as_ref().is_some_and(|it| it.0.is_loader) {
        let is_muted = |it: &&mut Decoded| matches!(it.reads, Reads::One(_)) && uses_vectors(&it.instruction);
        found.iter_mut().filter(is_muted).for_each(|it| it.reads = Reads::Nothing);
    }
    t.region.is_pinned = found.is_empty() || found.iter().any(|it| is_pinned(&it.instruction));
    if found.is_empty() {
        // Not executable: the real jump lets the kernel raise the real fault.
        t.region.blocks.insert(start, t.e.offset());
        t.leave_cache(start);
    }
    t.chains(&found, (hook.cloned(), reader.filter(|_| !goal.context.is_muted())));
    t.finish()
}

/// Emits the stub of a probe with this state. A block begins at `start`, not far before it.
pub fn translate_stub(
    e: &mut Emitter,
    code: &mut dyn Code,
    (start, state): (u64, State),
    back: u32,
    surroundings: Surroundings,
) -> Region {
    let (pc, mode, mut factory) = (state.address, surroundings.mode, InstructionInfoFactory::new());
    let mut decode_from = |start: u64| {
        let bytes = code.fetch(start);
        let mut decoder = Decoder::with_ip(64, bytes, start, 0);
        let next = || {
            (decoder.can_decode() && decoder.ip() <= pc).then(|| Decoded::next(&mut decoder, bytes, &mut factory, mode))
        };
        Some(Vec::from_iter(std::iter::from_fn(next))).filter(|all| all.last().is_some_and(|last| last.pc() == pc))
    };
    let shown = decode_from(start).or_else(|| decode_from(pc)).unwrap_or_default();
    let mut t = Translator::new(e, code, surroundings);
    t.e.mark(state);
    // The code may be gone by now.
    if let Some(decoded) = shown.last() {
        t.shown = (&shown[shown.len().saturating_sub(EXCERPT_BEFORE + 1)..], None);
        t.stub(decoded, state);
    }
    t.e.branch_to(Branch::Jump, back);
    t.finish()
}

impl<'a> Translator<'a> {
    fn new<'b: 'a>(e: &'a mut Emitter, code: &'a mut dyn Code, surroundings: Surroundings<'b>) -> Translator<'a> {
        let Surroundings { runtime, mode, first_site, guarded_free, .. } = surroundings;
        let (module, reader) = (code.module(), Reader { code, pages: Vec::new() });
        Translator {
            e,
            runtime,
            mode,
            reader,
            holds: Holds::Junk,
            context: Context::Checked,
            stores_pending: 0,
            fields: None,
            following: &[],
            region: Region {
                blocks: FxHashMap::with_capacity_and_hasher(28, Default::default()),
                starts: Vec::with_capacity(32),
                links: Vec::with_capacity(32),
                probes: Vec::with_capacity(32),
                sites: Vec::with_capacity(32),
                ..Region::default()
            },
            jumps: Vec::with_capacity(32),
            cold: Vec::with_capacity(32),
            guarded_free,
            module,
            first_site,
            shown: (&[], None),
        }
    }

    fn excerpt_of(&mut self, shown: &[Decoded]) -> Arc<Excerpt> {
        let mut bytes = Vec::with_capacity(4 * shown.len() + 2 * EXCERPT_AFTER);
        shown.iter().for_each(|decoded| bytes.extend_from_slice(decoded.bytes()));
        let after = self.reader.code.fetch(shown[shown.len() - 1].next_pc());
        bytes.extend_from_slice(&after[..after.len().min(EXCERPT_AFTER)]);
        Arc::new(Excerpt { start: Address(shown[0].pc()), bytes, module: self.module.clone() })
    }

    /// The number of a new site in the current block.
    pub fn site(&mut self, pc: u64, kind: SiteKind) -> u32 {
        let excerpt = self.shown.1.take().unwrap_or_else(|| self.excerpt_of(self.shown.0));
        self.shown.1 = Some(excerpt.clone());
        self.region.sites.push(Site { pc: Address(pc), excerpt, kind });
        (self.first_site + self.region.sites.len() - 1) as u32
    }

    pub fn hold(&mut self, wanted: Holds) {
        if std::mem::replace(&mut self.holds, wanted) != wanted {
            match wanted {
                Holds::Cursor => self.e.load(R11, field::CURSOR),
                Holds::Program => self.e.load(R11, field::R11),
                Holds::Junk => {}
            }
        }
    }

    /// Spills a register that neither the instruction nor anything else uses.
    pub fn borrow(&mut self, usage: &Usage) -> Reg {
        let taken = usage.used | self.e.state().spilled;
        let order = if usage.high_byte {
            [RSI, RDI, RBP, RBX, RDX, RCX, R10, R9]
        } else {
            [R10, R9, R8, RSI, RDI, RBP, RBX, RDX]
        };
        let register = order.into_iter().chain((12..16).map(Reg)).find(|register| taken & register.bit() == 0);
        let register = register.expect("no instruction uses that many registers");
        spill(self.e, register);
        register
    }

    /// Spills rax and puts the arithmetic flags aside.
    pub fn save_flags(&mut self) {
        spill(self.e, RAX);
        self.e.plain(Plain::Lahf);
        self.e.set_if(Cc::OVERFLOW, RAX);
        self.e.store(field::FLAGS, RAX);
        self.e.amend(|state| state.saved = Saved::ArithmeticFlags);
    }

    pub fn restore_flags(&mut self) {
        self.e.load(RAX, field::FLAGS);
        // Overflows exactly when `seto` gave 1.
        self.e.alu_constant(Alu::Add, Size::Byte, RAX, 0x7f);
        self.e.plain(Plain::Sahf);
        self.e.amend(|state| state.saved = Saved::Nothing);
        unspill(self.e, RAX);
    }

    /// Leaves the block if its bytes are no longer those that were translated.
    pub fn check_bytes(&mut self, block: &[Decoded]) {
        let bytes: Vec<u8> = block.iter().flat_map(|decoded| decoded.bytes()).copied().collect();
        self.save_flags();
        self.e.load_constant(RAX, block[0].pc());
        let (size, step) = if bytes.len() >= 4 { (Size::Dword, 4) } else { (Size::Byte, 1) };
        let mut holes = Vec::new();
        for at in (0..bytes.len()).step_by(step).map(|at| at.min(bytes.len() - step)) {
            let mut expected = [0; 4];
            expected[..step].copy_from_slice(&bytes[at..][..step]);
            self.e.alu_constant(Alu::Cmp, size, RAX.plus(at), i32::from_le_bytes(expected));
            holes.push(self.e.branch(Branch::If(Cc::NOT_EQUAL)));
        }
        self.cold.push((holes, Cold::Stale { pc: block[0].pc(), state: self.e.state() }));
        self.restore_flags();
    }

    /// Goes to the program's own code with the program's own registers.
    pub fn leave_cache(&mut self, pc: u64) {
        self.e.mark(State::at(pc));
        self.e.load_address(R11, pc);
        self.e.store(field::TARGET, R11);
        self.e.load(R11, field::R11);
        self.e.jump_through(field::TARGET);
    }

    /// Enters a routine of the runtime that comes back to the next byte.
    pub fn detour(&mut self, routine: u32) {
        self.e.store_constant(Size::Qword, field::FROM, 0);
        let immediate = Hole(self.e.offset() - 4);
        self.e.branch_to(Branch::Jump, routine);
        let back = self.e.offset().to_le_bytes();
        self.e.bytes[(immediate.0 - self.e.start) as usize..][..4].copy_from_slice(&back);
        self.holds = Holds::Cursor;
    }

    /// The way from a failed probe to its stub. That knows nothing of pending records, so the cursor is moved past
    /// them, and back by as much afterwards.
    fn doubt(&mut self, mut back: u32, state: State) {
        let pending = state.pending;
        self.e.resume(state);
        if pending != 0 {
            self.e.alu_constant(Alu::Add, Size::Qword, field::CURSOR, pending.into());
            self.e.set_pending(0);
        }
        let from = self.e.offset();
        self.e.store_constant(Size::Qword, field::FROM, from);
        let hole = self.e.patchable(Branch::Jump);
        self.e.bind(hole, self.runtime.link);
        if pending != 0 {
            let probe = std::mem::replace(&mut back, self.e.offset());
            self.e.alu_constant(Alu::Sub, Size::Qword, field::CURSOR, pending.into());
            self.e.set_pending(pending);
            self.e.branch_to(Branch::Jump, probe);
            self.e.pending = 0;
        }
        let distances = self.region.starts.iter().filter_map(|start| state.address.checked_sub(*start));
        let into_block = distances.min().unwrap_or(0) as u16;
        self.region.probes.push(Probe { from, hole, back, into_block, has_stub: false });
    }

    fn finish(mut self) -> Region {
        for (holes, cold) in std::mem::take(&mut self.cold) {
            holes.into_iter().for_each(|hole| self.e.bind_here(hole));
            match cold {
                Cold::MakeRoom { back, state } => self.make_room(back, state),
                Cold::Doubt { back, state } => self.doubt(back, state),
                Cold::Apart { state } => {
                    self.e.resume(State { fix: Fix::Nothing, ..state });
                    self.holds = Holds::Junk;
                    self.commit();
                    if state.saved == Saved::ArithmeticFlags {
                        self.restore_flags();
                    }
                    let goal = Goal { pc: state.address, entry: Entry::Jump, context: Context::Exact };
                    self.region.links.push(Link { hole: self.e.patchable(Branch::Jump), goal });
                }
                Cold::Other(emit) => emit(&mut self),
                Cold::Stale { pc, state } => {
                    self.e.mark(state);
                    self.restore_flags();
                    self.region.exits.push((self.e.offset(), pc, Exit::Stale));
                    self.e.store_constant(Size::Qword, field::FROM, self.e.offset());
                    self.e.branch_to(Branch::Jump, self.runtime.link);
                }
            }
        }
        for (mut hole, pc, patchable) in std::mem::take(&mut self.jumps) {
            if let Some(&block) = self.region.blocks.get(&pc).filter(|_| self.context != Context::Exact) {
                self.e.bind(hole, block);
                continue;
            }
            if !patchable {
                self.e.bind_here(hole);
                self.e.mark(State::at(pc));
                hole = self.e.patchable(Branch::Jump);
            }
            self.region.links.push(Link { hole, goal: self.context.goal(pc, Entry::Jump) });
        }
        Region { pages: self.reader.pages, ..self.region }
    }
}
