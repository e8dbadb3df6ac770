//! Translates one region, block by block, and leaves its links to other regions for the cache to make.

use std::sync::Arc;

use hunt_traces::Address;
use iced_x86::{Decoder, FlowControl, InstructionInfoFactory, Mnemonic};
use rustc_hash::FxHashMap;

use super::decode::{Decoded, Reader, discover, sets_all_flags};
use super::effect::{Effect, Usage};
use super::emit::*;
use super::load::Reads;
use super::routines::{spill, unspill};
use super::runtime::Runtime;
use super::state::{Saved, State};
use super::{Code, Mode};
use crate::log::layout::field;
use crate::log::site::{Excerpt, Site, SiteKind};
use crate::module::{self, Module};

/// With the longest record, this bounds what a block logs between two checks for room.
const MAX_BLOCK_LEN: usize = 48;
/// The code kept around a block for disassembly: instructions before it, bytes after it.
const EXCERPT_BEFORE: usize = 6;
const EXCERPT_AFTER: usize = 32;

/// How code is entered, which decides what must run first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Entry {
    Jump,
    Call,
    Lookup,
}

/// A branch to code outside the region.
#[derive(Clone, Copy, Debug)]
pub struct Link {
    pub hole: Hole,
    pub pc: u64,
    pub entry: Entry,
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
    pub has_stub: bool,
}

/// What the cache needs to know of a translated region.
#[derive(Default)]
pub struct Region {
    pub blocks: FxHashMap<u64, u32>,
    pub links: Vec<Link>,
    /// The displacements of the branches that let a return in. Zeroing them shuts the region.
    pub gates: Vec<u32>,
    pub exits: Vec<(u32, u64, Exit)>,
    pub probes: Vec<Probe>,
    pub sites: Vec<Site>,
    pub pages: Vec<u64>,
}

/// What r11 holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Holds {
    Cursor,
    Program,
    Junk,
}

/// Code that rarely runs, and goes behind the region.
pub(super) enum Cold {
    MakeRoom { back: u32, state: State },
    Stale { pc: u64, state: State },
    Doubt { back: u32, state: State },
}

pub(super) struct Translator<'a> {
    pub e: &'a mut Emitter,
    pub runtime: &'a Runtime,
    pub mode: Mode,
    pub reader: Reader<'a>,
    pub holds: Holds,
    pub region: Region,
    /// Jumps whose targets may turn out to be in the region, and whether they can be patched later.
    pub jumps: Vec<(Hole, u64, bool)>,
    pub cold: Vec<(Vec<Hole>, Cold)>,
    /// The one `free` that `--guard` holds back, so that a pointer always goes to its own allocator.
    pub guarded_free: &'a mut Option<u64>,
    /// With what was added to its link-time addresses.
    pub module: Option<(Arc<Module>, u64)>,
    first_site: usize,
    excerpt: Option<Arc<Excerpt>>,
}

/// What a translation needs from the cache that it goes into.
pub struct Surroundings<'a> {
    pub runtime: &'a Runtime,
    pub mode: Mode,
    pub first_site: usize,
    pub guarded_free: &'a mut Option<u64>,
    pub known: &'a dyn Fn(u64) -> bool,
}

/// Translates the region at `start`, whose first block comes first.
pub fn translate(e: &mut Emitter, code: &mut dyn Code, start: u64, surroundings: Surroundings) -> Region {
    let known = surroundings.known;
    let mut t = Translator::new(e, code, surroundings);
    let (mut all, mut leaders) = discover(&mut t.reader, start, t.mode, known);
    // A hook is entered at a block's start. Those on inlined code are in the midst of one, and a string routine's
    // checking twin runs on into it.
    if t.module.as_ref().is_some_and(|(module, _)| module.has_unnamed_code) {
        leaders.extend(all.iter().map(Decoded::pc).filter(|pc| t.reader.code.hook(*pc).is_some()));
    }
    leaders.extend(all.iter().map(Decoded::pc).filter(|pc| t.string_routine(*pc).is_some()));
    let before_start = all.partition_point(|decoded| decoded.pc() < start);
    all.rotate_left(before_start);
    let volatile = t.reader.code.is_volatile();
    if all.is_empty() {
        // Not executable: the real jump lets the kernel raise the real fault.
        t.region.blocks.insert(start, t.e.offset());
        t.leave_cache(start);
    }
    let mut first = 0;
    while first < all.len() {
        let continues = |pair: &[Decoded]| {
            // In code that can change, a store may rewrite the very next instruction.
            let may_rewrite = volatile && !matches!(pair[0].effect, Effect::None);
            !pair[0].ends_block()
                && !may_rewrite
                && pair[0].next_pc() == pair[1].pc()
                && !leaders.contains(&pair[1].pc())
        };
        let end =
            first + 1 + all[first..].windows(2).take(MAX_BLOCK_LEN - 1).take_while(|pair| continues(pair)).count();
        let lead_in =
            all[..=first].windows(2).rev().take(EXCERPT_BEFORE).take_while(|it| it[0].next_pc() == it[1].pc());
        let shown = &all[first - lead_in.count()..end];
        t.block(&all[first..end], shown, all.get(end).map(Decoded::pc));
        first = end;
    }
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
    let (mut t, mut factory) = (Translator::new(e, code, surroundings), InstructionInfoFactory::new());
    let (pc, mode) = (state.address, t.mode);
    let mut decode_from = |start: u64| {
        let bytes = t.reader.code.fetch(start);
        let mut decoder = Decoder::with_ip(64, bytes, start, 0);
        let next = || {
            (decoder.can_decode() && decoder.ip() <= pc).then(|| Decoded::next(&mut decoder, bytes, &mut factory, mode))
        };
        Some(Vec::from_iter(std::iter::from_fn(next))).filter(|all| all.last().is_some_and(|last| last.pc() == pc))
    };
    let shown = decode_from(start).or_else(|| decode_from(pc)).unwrap_or_default();
    t.e.mark(state);
    // The code may be gone by now.
    if let Some(decoded) = shown.last() {
        t.excerpt = Some(t.excerpt_of(&shown[shown.len().saturating_sub(EXCERPT_BEFORE + 1)..]));
        t.stub(decoded, state);
    }
    t.e.branch_to(Branch::Jump, back);
    t.finish()
}

impl<'a> Translator<'a> {
    fn new<'b: 'a>(e: &'a mut Emitter, code: &'a mut dyn Code, surroundings: Surroundings<'b>) -> Translator<'a> {
        let Surroundings { runtime, mode, first_site, guarded_free, .. } = surroundings;
        let (module, reader) = (code.module(), Reader { code, pages: Vec::new() });
        let (region, jumps, cold, excerpt) = Default::default();
        let holds = Holds::Cursor;
        Translator { e, runtime, mode, reader, holds, region, jumps, cold, guarded_free, module, first_site, excerpt }
    }

    fn string_routine(&self, pc: u64) -> Option<&module::Reader> {
        let (module, bias) = self.module.as_ref().filter(|_| self.mode.reads)?;
        module.readers.get(&pc.wrapping_sub(*bias))
    }

    /// `following` is the address of the block that will be emitted next.
    fn block(&mut self, block: &[Decoded], shown: &[Decoded], following: Option<u64>) {
        let (pc, last) = (block[0].pc(), &block[block.len() - 1]);
        self.region.blocks.insert(pc, self.e.offset());
        self.holds = Holds::Cursor;
        self.e.mark(State::at(pc));
        let hook = self.reader.code.hook(pc);
        let is_syscall = last.instruction.mnemonic() == Mnemonic::Syscall;
        let calls_or_returns = !is_syscall
            && matches!(
                last.instruction.flow_control(),
                FlowControl::Call | FlowControl::IndirectCall | FlowControl::Return
            );
        let logs = calls_or_returns || hook.is_some() || block.iter().any(|it| !matches!(it.effect, Effect::None));
        let routine = self.string_routine(pc).cloned();
        let reads_ranges = routine.is_some() || block.iter().any(|it| matches!(it.reads, Reads::Strings { .. }));
        self.excerpt = (logs || is_syscall || reads_ranges).then(|| self.excerpt_of(shown));
        if self.reader.code.is_volatile() {
            self.check_bytes(block);
        }
        if let Some(other) = hook.and_then(|hook| self.enter_hook(pc, hook)) {
            return self.go_to(other, None);
        }
        routine.into_iter().for_each(|routine| self.await_reader(pc, routine));

        let (mut check_due, mut probed) = (logs, Vec::new());
        for (index, decoded) in block.iter().enumerate() {
            self.e.mark(State::at(decoded.pc()));
            if check_due && sets_all_flags(&decoded.instruction) {
                self.check_room();
                check_due = false;
            }
            self.probe(&block[index..], &mut probed);
            if decoded.ends_block() {
                let switched = block.iter().any(|it| matches!(it.effect, Effect::Switch));
                if let Some(next) = self.terminator(decoded, check_due, switched) {
                    self.go_to(next, following);
                }
                return;
            }
            self.instruction(decoded);
        }
        self.e.mark(State::at(last.next_pc()));
        if check_due {
            self.check_room_before(last.next_pc());
        }
        self.go_to(last.next_pc(), following);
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
        let excerpt = self.excerpt.clone().expect("a block that logs has an excerpt");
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
    fn check_bytes(&mut self, block: &[Decoded]) {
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
        self.e.load_constant(R11, pc);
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

    fn finish(mut self) -> Region {
        for (holes, cold) in std::mem::take(&mut self.cold) {
            holes.into_iter().for_each(|hole| self.e.bind_here(hole));
            match cold {
                Cold::MakeRoom { back, state } => self.make_room(back, state),
                Cold::Doubt { back, state } => {
                    let from = self.e.offset();
                    self.e.mark(state);
                    self.e.store_constant(Size::Qword, field::FROM, from);
                    let hole = self.e.patchable(Branch::Jump);
                    self.e.bind(hole, self.runtime.link);
                    self.region.probes.push(Probe { from, hole, back, has_stub: false });
                }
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
            if let Some(&block) = self.region.blocks.get(&pc) {
                self.e.bind(hole, block);
                continue;
            }
            if !patchable {
                self.e.bind_here(hole);
                self.e.mark(State::at(pc));
                hole = self.e.patchable(Branch::Jump);
            }
            self.region.links.push(Link { hole, pc, entry: Entry::Jump });
        }
        Region { pages: self.reader.pages, ..self.region }
    }
}
