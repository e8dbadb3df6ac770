//! Translates the calls of the runtime that keep the shadow, and that check what is read in one go.
//!
//! By the calling convention the flags are dead at a routine's entry and at its return.
//!
//! Most calls lie in no other and are about few bytes. That case is in line, and leaves all others to the runtime.

use hunt_traces::{Allocator, Pool};

use super::context::{Context, Yield};
use super::decode::Decoded;
use super::emit::*;
use super::load::Reads;
use super::operand::argument;
use super::region::{Cold, Holds, Translator};
use super::routines::{spill, unspill};
use super::state::{Fix, State};
use crate::log::layout::awaited::{self, outermost};
use crate::log::layout::field;
use crate::log::site::SiteKind;
use crate::module::Reader;
use crate::tables::hooks::{Contract, Hook, Role};
use crate::tables::readers::{Extent, Reading};

/// What the runtime is told about a routine of an allocator's, if its return is awaited.
fn order_of(hook: &Hook) -> Option<u32> {
    let Contract { role, pool, out, .. } = hook.contract;
    let action = match role {
        _ if pool == Pool::Device || (hook.labels_only && !hook.is_replacement) => return None,
        Role::Allocate if out.is_some() => awaited::ALLOCATE_THROUGH,
        Role::Allocate => awaited::ALLOCATE,
        Role::Resize if out.is_none() => awaited::RESIZE,
        Role::Free => awaited::FREE,
        Role::Measure => awaited::MEASURE,
        role if role.serves() => awaited::SERVE,
        _ => return None,
    };
    // A replaced `new` may cut its objects from blocks.
    let layer = match (pool, hook.allocator) {
        (Pool::Malloc, Allocator::Glibc) if !hook.labels_only => awaited::GLIBC,
        (Pool::Malloc, _) if !hook.labels_only => 0,
        _ => awaited::GUEST,
    };
    Some(action | layer)
}

fn order_of_reading(reading: &Reading) -> u32 {
    let action = match reading.extent {
        Extent::Nothing => awaited::MUTE,
        Extent::All => awaited::ALL,
        Extent::Common => awaited::COMMON,
        Extent::Counted => awaited::COUNTED,
        Extent::Found => awaited::FOUND,
        Extent::FoundLast => awaited::FOUND_LAST,
    };
    let bits = [
        (reading.is_text, awaited::TEXT),
        (reading.is_wide, awaited::WIDE),
        (reading.ignores_case, awaited::ANY_CASE),
        (reading.second.is_some(), awaited::SECOND),
    ];
    bits.into_iter().filter(|it| it.0).fold(action, |order, (_, bit)| order | bit)
}

/// The context of a region that is entered in `context`, and starts with this hook or string routine.
pub fn context_behind(context: Context, hook: Option<&Hook>, reader: Option<&Reader>) -> Context {
    let reading = reader.filter(|_| !context.is_muted()).map(|it| order_of_reading(&it.reading));
    match hook.and_then(order_of).or(reading).map(|order| order & (0xff | awaited::GUEST | awaited::WIDE)) {
        None => context,
        Some(awaited::ALLOCATE) => Context::Awaited(Yield::Block),
        Some(awaited::COUNTED) => Context::Awaited(Yield::Length),
        Some(awaited::FOUND) => Context::Awaited(Yield::Position),
        Some(_) => Context::Awaited(Yield::Other),
    }
}

impl Translator<'_> {
    fn pass(&mut self, to: impl Into<Mem>, index: Option<u8>, otherwise: u64) {
        match argument(index) {
            Some(register) => self.e.store(to.into(), register),
            None => self.e.store_word(to.into(), otherwise),
        }
    }

    /// `to` becomes an argument, whose register may be borrowed.
    fn load_argument(&mut self, to: Reg, index: Option<u8>, otherwise: u64) {
        match argument(index) {
            Some(register) if self.e.state().spilled & register.bit() != 0 => {
                self.e.load(to, field::spilled(register.0))
            }
            Some(register) => self.e.load(to, register),
            None => self.e.load_constant(to, otherwise),
        }
    }

    /// Emits code that may change rcx, rdx and r11 and touch the shadow. It gives the branches by which it gives up,
    /// and `instead` then runs from the present state.
    fn try_in_line(
        &mut self,
        usual: impl FnOnce(&mut Self) -> Vec<Hole>,
        instead: impl FnOnce(&mut Translator) + 'static,
    ) {
        let before = self.e.state();
        let borrowed = [RCX, RDX].into_iter().filter(move |register| before.spilled & register.bit() == 0);
        borrowed.clone().for_each(|register| spill(self.e, register));
        // The shadow can shrink meanwhile.
        self.e.amend(|state| state.fix = Fix::Copying);
        let (during, unusual) = (self.e.state(), usual(self));
        borrowed.clone().for_each(|register| unspill(self.e, register));
        self.e.mark(before);
        self.holds = Holds::Junk;
        let back = self.e.offset();
        let cold = move |t: &mut Translator| {
            t.e.mark(during);
            borrowed.for_each(|register| unspill(t.e, register));
            t.e.mark(before);
            instead(t);
            t.e.branch_to(Branch::Jump, back);
        };
        self.cold.push((unusual, Cold::Other(Box::new(cold))));
    }

    fn unless_outermost(&mut self) -> Vec<Hole> {
        self.e.alu_constant(Alu::Cmp, Size::Qword, field::AWAITED, 0);
        vec![self.e.branch(Branch::If(Cc::NOT_EQUAL))]
    }

    /// Notes a call that lies in no other. Its operands are in place.
    fn await_outermost(&mut self, order: u32) {
        self.e.store(outermost::SLOT, RSP);
        self.e.store_constant(Size::Dword, outermost::ORDER, order);
        self.e.store_constant(Size::Qword, field::DEPTH, awaited::LEN as u32);
        self.e.store(field::AWAITED, RSP);
    }

    pub fn await_allocator(&mut self, hook: &Hook) {
        let Some(order) = order_of(hook).filter(|_| self.mode.has_shadow()) else { return };
        let Contract { pointer, out, size, count, fixed_size, unit, .. } = hook.contract;
        let in_runtime = move |t: &mut Translator| {
            t.pass(field::operand(0), pointer.or(out), 0);
            t.pass(field::operand(1), size, fixed_size);
            t.pass(field::operand(2), count, unit);
            t.e.store_constant(Size::Dword, field::ORDER, order);
            t.detour(t.runtime.enter_allocator);
        };
        let frees = order & 0xff == awaited::FREE;
        // `--guard` needs the pointer's marks, and a pool's object shares its own with a block.
        if self.mode.guard || (frees && order & awaited::GUEST != 0) {
            return in_runtime(self);
        }
        let usual = |t: &mut Self| {
            let mut unusual = t.unless_outermost();
            t.load_argument(R11, pointer.or(out), 0);
            if frees {
                t.e.test(R11);
                let is_null = t.e.branch(Branch::If(Cc::EQUAL));
                unusual.extend(t.close_block());
                t.e.bind_here(is_null);
            } else {
                t.e.store(outermost::POINTER, R11);
                t.load_argument(R11, size, fixed_size);
                if count.is_some() || unit != 1 {
                    t.load_argument(RCX, count, unit);
                    t.e.multiply(R11, RCX);
                }
                t.e.store(outermost::SIZE, R11);
            }
            t.await_outermost(order);
            unusual
        };
        self.try_in_line(usual, in_runtime);
    }

    pub fn await_reader(&mut self, pc: u64, reader: &Reader) {
        let (reading, site) = (reader.reading, self.site(pc, SiteKind::Reader(Some(reader.name.clone()))));
        let (order, operands) = (order_of_reading(&reading), [reading.first].into_iter().chain(reading.second));
        let passed = operands.clone();
        let in_runtime = move |t: &mut Translator| {
            for (index, operand) in passed.enumerate() {
                t.pass(field::operand(2 * index), Some(operand.pointer), 0);
                t.pass(field::operand(2 * index + 1), operand.limit, u64::MAX);
            }
            t.e.store_constant(Size::Dword, field::ORDER, order);
            t.e.store_constant(Size::Dword, field::READER, site);
            t.detour(t.runtime.enter_reader);
        };
        let is_read_now = matches!(reading.extent, Extent::All | Extent::Common);
        let has_other_length = reading.second.is_some() && reading.extent != Extent::Common;
        if reading.is_wide || has_other_length || (is_read_now && reading.is_text) {
            return in_runtime(self);
        }
        let usual = |t: &mut Self| {
            let mut unusual = t.unless_outermost();
            if is_read_now {
                for operand in operands {
                    t.load_argument(R11, Some(operand.pointer), 0);
                    t.load_argument(RDX, reading.first.limit, u64::MAX);
                    t.e.alu_constant(Alu::Sub, Size::Qword, RDX, 1);
                    unusual.extend(t.unless_clean());
                }
            } else {
                t.pass(outermost::POINTER, Some(reading.first.pointer), 0);
                t.pass(outermost::SIZE, reading.first.limit, u64::MAX);
                t.e.store_constant(Size::Dword, outermost::SITE, site);
            }
            t.await_outermost(order);
            unusual
        };
        self.try_in_line(usual, in_runtime);
    }

    /// Before a return, with rcx spilled. A routine that ends by a jump into a module without any is not seen to
    /// return, and is forgotten when the stack is next found to be above it.
    pub fn watch_return(&mut self) {
        let has_routines = self.module.as_ref().is_some_and(|it| it.0.has_routines());
        if !has_routines || self.context == Context::Below {
            return;
        }
        let is_awaited = self.jump_if_equal(field::AWAITED, RSP, 0);
        let is_other = self.e.branch(Branch::Jump);
        self.e.bind_short_here(is_awaited);
        let in_runtime = |t: &mut Translator| t.detour(t.runtime.returned);
        match self.context {
            Context::Awaited(expected) => self.try_in_line(|t| t.end_outermost(expected), in_runtime),
            _ => in_runtime(self),
        }
        self.e.bind_here(is_other);
        self.holds = Holds::Junk;
    }

    /// The call that is noted may be of another routine, which has jumped to this one.
    fn end_outermost(&mut self, expected: Yield) -> Vec<Hole> {
        self.e.alu_constant(Alu::Cmp, Size::Qword, field::DEPTH, awaited::LEN as i32);
        let mut unusual = vec![self.e.branch(Branch::If(Cc::NOT_EQUAL))];
        let (action, differs) = match expected {
            Yield::Other => (awaited::COUNTED, Cc::ABOVE_OR_EQUAL),
            Yield::Block => (awaited::ALLOCATE, Cc::NOT_EQUAL),
            Yield::Length => (awaited::COUNTED, Cc::NOT_EQUAL),
            Yield::Position => (awaited::FOUND, Cc::NOT_EQUAL),
        };
        self.e.alu_constant(Alu::Cmp, Size::Byte, outermost::ORDER, action as i32);
        unusual.push(self.e.branch(Branch::If(differs)));
        if expected != Yield::Other {
            self.e.test_dword(outermost::ORDER, awaited::GUEST | awaited::WIDE);
            unusual.push(self.e.branch(Branch::If(Cc::NOT_EQUAL)));
        }
        match expected {
            Yield::Other => {}
            Yield::Block => unusual.extend(self.open_block(outermost::SIZE)),
            Yield::Length | Yield::Position => {
                self.e.load(R11, outermost::POINTER);
                self.e.load(RDX, RAX);
                if expected == Yield::Position {
                    // Null gives a length that is not short.
                    self.e.alu(Alu::Sub, RDX, R11);
                }
                self.e.alu(Alu::Cmp, RDX, outermost::SIZE);
                unusual.push(self.e.branch(Branch::If(Cc::ABOVE_OR_EQUAL)));
                unusual.extend(self.unless_clean());
            }
        }
        self.e.store_constant(Size::Qword, field::AWAITED, 0);
        unusual
    }

    /// Emits a string instruction, and the check of what it has read.
    pub fn repeat(&mut self, decoded: &Decoded) {
        if let Reads::Strings { through, width } = decoded.reads {
            let site = self.site(decoded.pc(), SiteKind::Reader(None));
            self.e.store(field::operand(0), RSI);
            self.e.store(field::operand(1), RDI);
            self.e.store_constant(Size::Qword, field::operand(2), width.into());
            self.e.store_constant(Size::Dword, field::READER, site);
            self.e.store_constant(Size::Qword, field::REPEATING, through);
        }
        self.e.raw(decoded.bytes());
        self.e.mark(State::at(decoded.next_pc()));
        if matches!(decoded.reads, Reads::Strings { .. }) {
            self.detour(self.runtime.repeated);
        }
    }
}
