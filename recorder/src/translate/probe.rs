//! Translates the check before a load.
//!
//! A *probe* looks up the load's last byte in the shadow, and for a vector the granules before it. Few ever fail, so
//! at first a failure only calls the recorder. That then writes the probe's *stub*, which looks more closely and logs
//! the load if it is still in doubt. The price of one look-up is that a load is missed which begins less than eight
//! bytes before a block and ends in it, unless its displacement gives that away.

use iced_x86::{Code, EncodingKind, Instruction, Register};

use super::decode::Decoded;
use super::effect::{Source, Usage};
use super::emit::*;
use super::group::Group;
use super::load::{Load, Reads};
use super::operand::{Location, to_iced};
use super::region::{Cold, Holds, Translator};
use super::routines::unspill;
use super::shadow::word;
use super::state::{Fix, Saved, State};
use super::store::{Open, Stamping};
use crate::log::layout::field;
use crate::log::record::{self, header};
use crate::log::shadow::{GRANULE, mark};
use crate::log::site::{SMALLEST_WIDENED, SiteKind, Store, Value};

pub fn uses_vectors(instruction: &Instruction) -> bool {
    (0..instruction.op_count()).any(|operand| instruction.op_register(operand).is_vector_register())
}

impl Translator<'_> {
    /// `to` becomes an address. Afterwards r11 holds nothing.
    fn address_in(&mut self, to: Reg, location: Location) {
        if location.registers() & R11.bit() != 0 {
            self.hold(Holds::Program);
        }
        location.compute(self.e, to);
        self.holds = Holds::Junk;
    }

    /// The address in r11 becomes that of its mark.
    pub fn find_mark(&mut self) {
        self.e.shift(Shift::Right, R11, GRANULE.ilog2());
        self.e.alu(Alu::And, R11, self.e.near(self.runtime.shadow_words[0] + word::MASK));
        self.e.alu(Alu::Add, R11, self.e.near(self.runtime.shadow_words[0] + word::START));
    }

    /// Branches if a mark is bad whose distance before r11 has a bit in `marks`.
    fn if_marked(&mut self, mut marks: u128) -> Vec<Hole> {
        let mut holes = Vec::new();
        while marks != 0 {
            let furthest = marks.ilog2();
            let is_tested = |step: u32| furthest.checked_sub(step).is_some_and(|bit| marks >> bit & 1 != 0);
            let bits = u32::from_le_bytes([0, 1, 2, 3].map(|step| if is_tested(step) { mark::BAD } else { 0 }));
            match u8::try_from(bits) {
                Ok(bits) => self.e.test_byte(R11.plus(-(furthest as i32)), bits),
                Err(_) => self.e.test_dword(R11.plus(-(furthest as i32)), bits),
            }
            holes.push(self.e.branch(Branch::If(Cc::NOT_EQUAL)));
            marks &= (1 << furthest.saturating_sub(3)) - 1;
        }
        holes
    }

    /// Looks up `marks` before that of `anchor`, or fails at once without one. `cold` is told where to come back to.
    fn look_up(
        &mut self,
        pc: u64,
        anchor: Option<Location>,
        marks: u128,
        flags_are_live: bool,
        cold: fn(u32, State) -> Cold,
    ) {
        // Its stub may log, so no record can be left to grow.
        self.fields = None;
        // The shadow can shrink under a probe, which then faults and starts again.
        self.e.mark(State { fix: Fix::Copying, ..State::at(pc) });
        anchor.into_iter().for_each(|anchor| self.address_in(R11, anchor));
        self.holds = Holds::Junk;
        if flags_are_live {
            self.save_flags();
        }
        let failures = if anchor.is_some() {
            self.find_mark();
            self.if_marked(marks)
        } else {
            vec![self.e.branch(Branch::Jump)]
        };
        self.cold.push((failures, cold(self.e.offset(), self.e.state())));
        if flags_are_live {
            self.restore_flags();
        }
    }

    /// Checks one load, just before it.
    pub fn probe(&mut self, load: &Load, pc: u64, flags_are_live: bool) {
        let anchor = (!load.is_indirect()).then(|| load.at(load.size - 1));
        self.look_up(pc, anchor, (1 << load.marks()) - 1, flags_are_live, |back, state| Cold::Doubt { back, state });
    }

    pub fn probe_group(&mut self, group: &Group, pc: u64, flags_are_live: bool) {
        self.look_up(pc, Some(group.anchor), group.marks, flags_are_live, |_, state| Cold::Apart { state });
    }

    /// Emits the stub of a probe that has this state, but for the jump back.
    pub fn stub(&mut self, decoded: &Decoded, state: State) {
        let Reads::One(load) = decoded.reads else { return };
        self.holds = Holds::Junk;
        self.e.alu(Alu::Cmp, RSP, field::AWAITED);
        let is_muted = self.e.branch(Branch::If(Cc::BELOW_OR_EQUAL));
        if state.saved == Saved::ArithmeticFlags {
            self.e.load(RAX, field::spilled(RAX.0));
        }
        let usage = Usage { used: decoded.usage.used & !R11.bit(), ..Usage::default() };
        let scratch = self.borrow(&usage);
        let mut harmless = Vec::new();
        if load.value == Value::ReadBack && !load.is_indirect() {
            harmless = self.unless_bad(&load, scratch);
        }
        harmless.extend(self.log_load(decoded, &load, scratch));
        harmless.into_iter().for_each(|hole| self.e.bind_here(hole));
        unspill(self.e, scratch);
        self.e.bind_here(is_muted);
    }

    /// Clears the zero flag if the byte at the address in `scratch` is in no block. r11 becomes its mark's address.
    fn test_byte_at(&mut self, scratch: Reg) {
        self.e.load(R11, scratch);
        self.find_mark();
        self.e.alu_constant(Alu::And, Size::Dword, scratch, GRANULE as i32 - 1);
        self.e.alu(Alu::Add, scratch, R11.plus(0));
        self.e.test_dword(scratch, mark::ALL_BAD.into());
    }

    /// Gives the branches that a load takes whose bytes are all good, or that is aligned and begins with good ones.
    fn unless_bad(&mut self, load: &Load, scratch: Reg) -> Vec<Hole> {
        let (mut harmless, mut bad) = (Vec::new(), Vec::new());
        if load.size > 1 {
            self.address_in(scratch, load.at(0));
            self.test_byte_at(scratch);
            bad.push(self.e.branch(Branch::If(Cc::NOT_EQUAL)));
        }
        if load.size >= SMALLEST_WIDENED && load.size.is_power_of_two() {
            self.address_in(scratch, load.at(0));
            self.e.test_dword(scratch, u32::from(load.size) - 1);
            harmless.push(self.e.branch(Branch::If(Cc::EQUAL)));
        }
        self.address_in(scratch, load.at(load.size - 1));
        self.test_byte_at(scratch);
        bad.push(self.e.branch(Branch::If(Cc::NOT_EQUAL)));
        bad.extend(self.if_marked(((1 << ((load.size - 1) / GRANULE as u8)) - 1) << 1));
        harmless.push(self.e.branch(Branch::Jump));
        bad.into_iter().for_each(|hole| self.e.bind_here(hole));
        harmless
    }

    /// Gives a branch that is taken where the record turns out not to be needed.
    fn log_load(&mut self, decoded: &Decoded, load: &Load, scratch: Reg) -> Option<Hole> {
        let (instruction, location) = (&decoded.instruction, load.location);
        let direct = location.plain().filter(|it| it.base.is_some() && !it.short && load.bit_offset.is_none());
        let (scale, displacement) = direct.map_or((0, 0), |it| (it.index.map_or(0, |it| it.1), it.displacement));
        let layout = Store { scale, displacement, size: load.size, value: load.value, is_locked: false };
        let site = self.site(decoded.pc(), SiteKind::Load(layout));
        // From here on a fault is the one that the load itself is about to have.
        let fix = self.e.state().fix;
        self.e.amend(|state| state.fix = Fix::Nothing);
        if direct.is_none() {
            self.hold(Holds::Program);
            if let Some((offset, width)) = load.bit_offset {
                self.e.load_signed(width, scratch, offset);
                self.e.shift(Shift::RightSigned, scratch, (8 * load.size).ilog2());
                self.e.shift(Shift::Left, scratch, load.size.ilog2());
                location.add_to(self.e, scratch);
            } else {
                location.compute(self.e, scratch);
            }
        }
        let cursor = self.borrow(&Usage { used: decoded.usage.used, ..Usage::default() });
        let open = self.open_record_at(cursor, &decoded.usage, Stamping::Noted, header(record::SPECIAL, 0, site));
        self.e.store(open.at(4), direct.and_then(|it| it.base).unwrap_or(scratch));
        direct.and_then(|it| it.index).into_iter().for_each(|(index, _)| self.e.store(open.at(12), index));
        match load.value {
            Value::ReadBack => self.read_back(direct, scratch, &layout, open),
            Value::Scattered { lane, .. } if instruction.encoding() == EncodingKind::VEX => {
                self.log_gather_mask(instruction, lane, scratch, open.at(layout.extra_at()));
                let indices = instruction.memory_index();
                self.log_vector(instruction, indices, indices.size(), open.operand(layout.extra_at() + 8));
            }
            _ => self.log_source(instruction, Source::Nowhere, &layout, open),
        }
        self.e.amend(|state| state.fix = fix);
        self.holds = Holds::Junk;
        let unmarked = load.is_indirect().then(|| self.unless_any_marked(&layout, open, scratch, cursor));
        self.publish(open, layout.record_len());
        self.check_room();
        unmarked
    }

    fn log_gather_mask(&mut self, instruction: &Instruction, lane: u8, scratch: Reg, to: Mem) {
        let mask = instruction.op2_register();
        let code = match (lane, mask.is_ymm()) {
            (4, false) => Code::VEX_Vmovmskps_r32_xmm,
            (4, true) => Code::VEX_Vmovmskps_r32_ymm,
            (_, false) => Code::VEX_Vmovmskpd_r32_xmm,
            (_, true) => Code::VEX_Vmovmskpd_r32_ymm,
        };
        let signs = Instruction::with2(code, Register::full_register32(to_iced(scratch)), mask);
        assert!(signs.is_ok_and(|it| self.e.encode(&it)), "{code:?} cannot take {mask:?}");
        self.e.store(to, scratch);
    }

    /// Looks up the last byte of each lane in an open record. Gives the branch that drops the record.
    fn unless_any_marked(&mut self, layout: &Store, open: Open, scratch: Reg, cursor: Reg) -> Hole {
        let (lane, indices) = match layout.value {
            Value::Scattered { lane, index, scale } => (lane, Some((index, scale))),
            _ => (layout.size, None),
        };
        let mut marked = Vec::new();
        for number in 0..usize::from(layout.size / lane) {
            self.e.load(scratch, open.at(4));
            self.e.lea(scratch, scratch.plus(layout.displacement + i32::from(lane) - 1));
            if let Some((index, scale)) = indices {
                self.e.load(R11, open.at(layout.extra_at() + 8 + number * usize::from(index)));
                self.e.load_signed(if index == 4 { Size::Dword } else { Size::Qword }, R11, R11);
                self.e.lea(scratch, scratch.plus(0).indexed(R11, scale));
            }
            self.test_byte_at(scratch);
            marked.push(self.e.branch(Branch::If(Cc::NOT_EQUAL)));
        }
        let state = self.e.state();
        unspill(self.e, cursor);
        let unmarked = self.e.branch(Branch::Jump);
        self.e.mark(state);
        marked.into_iter().for_each(|hole| self.e.bind_here(hole));
        unmarked
    }
}
