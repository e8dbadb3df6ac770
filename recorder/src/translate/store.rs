//! Translates instructions that write.
//!
//! The record is filled in before the instruction and published after it, so a store that faults leaves no trace,
//! but for the lanes that a scatter has finished.
//! The stores of a block are published together: until then their records are *pending*, and the code's state says so.

use iced_x86::{Code, EncodingKind, Instruction, MemoryOperand, Register};

use super::decode::Decoded;
use super::effect::{Effect, Source, StorePlan, Usage, is_locked};
use super::emit::*;
use super::operand::{Location, general, redirect, to_iced};
use super::region::{Holds, Translator};
use super::routines::{control_word, publish_up_to, spill, unspill};
use super::state::{Fix, State};
use crate::log::layout::{Owed, control, field};
use crate::log::record::{self, header};
use crate::log::site::{FRAME_LEN, SWITCH_LEN, SiteKind, Store, Value};

/// Up to here, a record is within reach of a short displacement.
const MOST_PENDING: usize = 112;
const MOST_STORES_TO_A_STAMP: u8 = 4;

/// A record that is being filled in.
#[derive(Clone, Copy)]
pub(super) struct Open {
    /// Holds the cursor: r11, unless the instruction needs that.
    cursor: Reg,
    /// Where the record starts, behind its stamp.
    start: usize,
}

impl Open {
    pub fn at(self, offset: usize) -> Mem {
        self.cursor.plus(self.start + offset)
    }

    pub fn operand(self, offset: usize) -> MemoryOperand {
        MemoryOperand::with_base_displ(to_iced(self.cursor), (self.start + offset) as i64)
    }
}

/// A pending record of stores through one base, which is logged once. Its header is patched as it grows.
#[derive(Clone, Copy)]
pub(super) struct Fields {
    /// Where the code has the header, and where the record starts.
    header_at: usize,
    start: usize,
    base: Reg,
    first_site: u32,
    count: usize,
}

/// How a record is ordered against other threads'.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stamping {
    Unordered,
    /// It notes the counter.
    Noted,
    /// It advances the counter.
    Ticket,
}

/// The widest load that reads no more than `len` bytes.
fn size_of_load(len: usize) -> Size {
    [Size::Byte, Size::Word, Size::Dword, Size::Qword][len.min(8).ilog2() as usize]
}

impl Translator<'_> {
    pub(super) fn open_record(&mut self, usage: &Usage, order: Stamping, header: u32) -> Open {
        let cursor = if usage.uses(R11) { self.borrow(&Usage { high_byte: false, ..*usage }) } else { R11 };
        self.open_record_at(cursor, usage, order, header)
    }

    /// `cursor` is r11, or a register that is borrowed.
    pub(super) fn open_record_at(&mut self, cursor: Reg, usage: &Usage, order: Stamping, header: u32) -> Open {
        if cursor == R11 {
            self.hold(Holds::Cursor);
        } else {
            self.e.load(cursor, field::CURSOR);
            self.hold(Holds::Program);
        }
        let counter = control_word(self.e, control::COUNTER);
        let order = if self.mode.stamped { order } else { Stamping::Unordered };
        let pending = usize::from(self.e.pending);
        match order {
            Stamping::Unordered => {}
            Stamping::Noted => self.note_counter(usage, cursor.plus(pending)),
            Stamping::Ticket => {
                self.save_flags();
                self.e.load_constant(RAX, record::TICKET_STEP.into());
                self.e.fetch_add(Size::Dword, counter, RAX);
                self.e.alu_constant(Alu::Or, Size::Dword, RAX, record::TICKET_BIT as i32);
                self.e.store_dword(cursor.plus(pending), RAX);
                self.restore_flags();
            }
        }
        let open = Open { cursor, start: pending + if order == Stamping::Unordered { 0 } else { 4 } };
        self.e.store_constant(Size::Dword, open.at(0), header);
        open
    }

    fn note_counter(&mut self, usage: &Usage, to: Mem) {
        let stamp = self.borrow(&Usage { used: usage.used, ..Usage::default() });
        self.e.load_sized(Size::Dword, stamp, control_word(self.e, control::COUNTER));
        self.e.store_dword(to, stamp);
        unspill(self.e, stamp);
    }

    pub(super) fn publish_at(&mut self, end: Reg) {
        publish_up_to(self.e, end, Fix::Nothing);
        if self.mode.stamped {
            self.e.store(field::ONCE_PUBLISHED, end);
        }
    }

    /// The reader's core has the log's lines when the cursor comes round again, and each that is not asked for in time
    /// stalls the thread. The cursor has moved by about `len`.
    pub(super) fn prepare_log(&mut self, cursor: Reg, len: usize) {
        const AHEAD: usize = 1536;
        (0..len).step_by(48).for_each(|back| self.e.prepare_to_write(cursor.plus(AHEAD - back)));
    }

    pub(super) fn publish(&mut self, open: Open, len: usize) {
        self.fields = None;
        self.e.lea(open.cursor, open.at(len));
        self.prepare_log(open.cursor, open.start + len);
        self.publish_at(open.cursor);
        if open.cursor != R11 {
            unspill(self.e, open.cursor);
        }
    }

    /// Publishes the pending records, if any.
    pub fn commit(&mut self) {
        if self.e.pending != 0 {
            self.hold(Holds::Cursor);
            self.publish(Open { cursor: R11, start: self.e.pending.into() }, 0);
        }
    }

    /// Whether the record of a store may wait for that of the next one in `following`, and share its stamp.
    fn is_followed(&self, decoded: &Decoded, following: &[Decoded]) -> bool {
        let Some(next) = following.iter().position(|it| !it.is_quiet()) else { return false };
        let is_ordered = |it: &Decoded| it.usage.may_observe || is_locked(&it.instruction);
        let shares_stamp = || {
            self.stores_pending < MOST_STORES_TO_A_STAMP
                && !is_ordered(decoded)
                && !following[..=next].iter().any(is_ordered)
        };
        matches!(following[next].effect, Effect::Store(_)) && (!self.mode.stamped || shares_stamp())
    }

    /// Adds a store through `base` to the pending record of fields, if it can be. Gives where its own record would
    /// have to start for its value to lie right.
    fn join_fields(&mut self, base: Option<Reg>, site: u32) -> Option<Open> {
        let pending = usize::from(self.e.pending);
        let fields = self.fields.as_mut().filter(|it| {
            let is_next = pending == it.start + record::fields_len(it.count) && site == it.first_site + it.count as u32;
            is_next && base == Some(it.base) && it.count < record::MOST_FIELDS
        })?;
        fields.count += 1;
        let header = header(record::FIELDS, record::fields_len(fields.count), fields.first_site);
        self.e.bytes[fields.header_at..][..4].copy_from_slice(&header.to_le_bytes());
        Some(Open { cursor: R11, start: fields.start + 8 * (fields.count - 1) })
    }

    /// `following` is the rest of the block.
    pub fn store(&mut self, decoded: &Decoded, plan: StorePlan, following: &[Decoded]) {
        let (instruction, usage, location) = (&decoded.instruction, &decoded.usage, plan.location);
        let read_back = plan.value == Value::ReadBack;
        // Where it can, the record holds the registers and not their sum, since the base tells which block was meant.
        let direct =
            location.plain().filter(|_| location.segment.is_none() && !location.short && plan.bit_offset.is_none());
        let direct =
            direct.filter(|_| location.registers() != 0 && !(read_back && usage.written & location.registers() != 0));
        let (base, index, scale) = match direct.map(|memory| (memory.base, memory.index)) {
            Some((None, Some((index, scale)))) => (Some(index), Some(index).filter(|_| scale > 1), scale - 1),
            Some((base, index)) => (base, index.map(|(index, _)| index), index.map_or(0, |(_, scale)| scale)),
            None => (None, None, 0),
        };
        let displacement = direct.map_or(0, |memory| memory.displacement);
        let is_locked = is_locked(instruction) && self.mode.stamped;
        let store = Store { scale, displacement, size: plan.size, value: plan.value, is_locked };
        let site = self.site(decoded.pc(), SiteKind::Store(store));
        let is_first = self.e.pending == 0;
        self.stores_pending = if is_first { 1 } else { self.stores_pending + 1 };
        let order = match (is_locked, is_first) {
            (true, _) => Stamping::Ticket,
            (false, true) => Stamping::Noted,
            (false, false) => Stamping::Unordered,
        };
        let is_scalar = store.header(0) == header(record::STORE, record::SCALAR_LEN, 0) && !usage.uses(R11);
        let shared_base = base.filter(|_| is_scalar);
        let joined = self.join_fields(shared_base, site).inspect(|_| self.hold(Holds::Cursor));
        let open = joined.unwrap_or_else(|| {
            let open = self.open_record(usage, order, store.header(site));
            let header_at = self.e.bytes.len() - 4;
            self.fields =
                shared_base.map(|base| Fields { header_at, start: open.start, base, first_site: site, count: 1 });
            open
        });
        let written =
            following.iter().take_while(|it| it.is_quiet()).fold(usage.written, |all, it| all | it.usage.written);
        self.fields.take_if(|fields| written & fields.base.bit() != 0);

        let scratch =
            (read_back || is_locked || base.is_none()).then(|| self.borrow(&Usage { high_byte: false, ..*usage }));
        if let (None, Some(scratch)) = (base, scratch) {
            self.compute_address(&plan, scratch);
        }
        for (offset, register) in [(4, base.or(scratch).filter(|_| joined.is_none())), (12, index)] {
            register.into_iter().for_each(|register| self.e.store(open.at(offset), register));
        }
        self.log_source(instruction, plan.source, &store, open);
        if self.mode.stamped && is_first {
            // The store may hand a block to another thread, so the merge must not pass this stamp until it is published.
            self.e.store(field::BEGUN, open.cursor);
        }
        if matches!(store.value, Value::Scattered { .. }) {
            self.e.amend(|state| state.fix = Fix::Scatter);
        }
        self.execute(decoded, Fix::Publish);
        match (store.value, scratch) {
            (Value::ReadBack, Some(scratch)) => self.read_back(direct, scratch, &store, open),
            (Value::IfEqual, _) => self.e.set_if(Cc::EQUAL, open.at(store.extra_at())),
            (Value::Sum { register }, _) => self.e.store(open.at(store.extra_at()), Reg(register)),
            _ => {}
        }
        if let Some(scratch) = scratch.filter(|_| is_locked) {
            self.log_aftermath(scratch, &store, open);
        }
        let end = open.start + store.record_len();
        if end <= MOST_PENDING && self.is_followed(decoded, following) {
            self.e.resume(State { fix: Fix::Nothing, pending: end as u8, ..self.e.state() });
            if open.cursor != R11 {
                unspill(self.e, open.cursor);
            }
        } else {
            self.publish(open, store.record_len());
        }
        scratch.into_iter().for_each(|scratch| unspill(self.e, scratch));
    }

    /// The instruction may have changed the registers of its address, so that is taken from the record.
    fn log_aftermath(&mut self, scratch: Reg, store: &Store, open: Open) {
        self.save_flags();
        self.e.load_constant(RAX, 1 << (8 * (control::LOCKED - control::COUNTER)));
        self.e.fetch_add(Size::Qword, control_word(self.e, control::COUNTER), RAX);
        self.e.store(open.at(store.aftermath_at()), RAX);
        self.e.load(scratch, open.at(4));
        let mut operand = scratch.plus(store.displacement);
        if store.scale != 0 {
            self.e.load(RAX, open.at(12));
            // An index without a base is logged twice, with one less than its scale.
            let whole = store.scale.next_power_of_two();
            if whole != store.scale {
                self.e.load_constant(scratch, 0);
            }
            operand = operand.indexed(RAX, whole);
        }
        self.e.load_sized(size_of_load(store.size.into()), scratch, operand);
        self.e.store(open.at(store.aftermath_at() + 8), scratch);
        self.restore_flags();
    }

    fn compute_address(&mut self, plan: &StorePlan, to: Reg) {
        let location = plan.location;
        let Some((offset, width)) = plan.bit_offset else { return location.compute(self.e, to) };
        self.e.load_signed(width, to, offset);
        self.save_flags();
        self.e.shift(Shift::RightSigned, to, (8 * plan.size).ilog2());
        self.e.shift(Shift::Left, to, plan.size.ilog2());
        if let Some(segment) = location.segment {
            self.e.alu(Alu::Add, to, segment.base());
        }
        let absolute = location.registers() == 0;
        if absolute {
            match location.segment {
                Some(_) => self.e.load_constant(RAX, location.displacement as u64),
                None => self.e.load_address(RAX, location.displacement as u64),
            }
            self.e.alu(Alu::Add, to, RAX);
        }
        self.restore_flags();
        if !absolute {
            location.add_to(self.e, to);
        }
        if location.short {
            self.e.load_sized(Size::Dword, to, to);
        }
    }

    /// Copies the stored bytes into the record. Without `direct`, the address is the one in the record.
    pub fn read_back(&mut self, direct: Option<Mem>, scratch: Reg, store: &Store, open: Open) {
        let len = usize::from(store.size);
        let step = 1 << len.min(8).ilog2();
        for at in (0..len).step_by(step).map(|at| at.min(len - step)) {
            let moved = direct.and_then(|it| Some(Mem { displacement: it.displacement.checked_add(at as i32)?, ..it }));
            let from = moved.unwrap_or_else(|| {
                match direct {
                    Some(memory) => self.e.lea(scratch, memory),
                    None => self.e.load(scratch, open.at(4)),
                }
                scratch.plus(at)
            });
            self.e.load_sized(size_of_load(len), scratch, from);
            self.e.store(open.at(store.value_at() + at), scratch);
        }
    }

    pub fn log_source(&mut self, instruction: &Instruction, source: Source, store: &Store, open: Open) {
        let (value, extra) = (store.value_at(), store.extra_at());
        match source {
            Source::Nowhere => {}
            Source::Constant(constant) => self.e.store_constant(Size::Qword, open.at(value), constant),
            Source::General(register) => self.e.store(open.at(value), register),
            Source::Halves(low, high) => {
                self.e.store(open.at(value), low);
                self.e.store(open.at(value + usize::from(store.size) / 2), high);
            }
            Source::Vector(register) => self.log_vector(instruction, register, store.size.into(), open.operand(value)),
            Source::Rehearsal => _ = self.e.encode(&redirect(instruction, open.cursor, open.start + value)),
        }
        match store.value {
            Value::Masked { lane, .. } | Value::Broadcast { lane, .. } | Value::Scattered { lane, .. } => {
                let copies = if let Value::Broadcast { copies, .. } = store.value { copies } else { 1 };
                // Only a processor that has more than 16 lanes can store more than 16 bits of a mask.
                let code =
                    if store.size / lane * copies > 16 { Code::VEX_Kmovq_m64_kr } else { Code::VEX_Kmovw_m16_kr };
                self.emit_store(code, open.operand(extra), instruction.op_mask());
                if matches!(store.value, Value::Scattered { .. }) {
                    let indices = instruction.memory_index();
                    self.log_vector(instruction, indices, indices.size(), open.operand(extra + 8));
                }
            }
            Value::Signed { lane } => {
                let mask = instruction.op_register(if lane == 1 { 2 } else { 1 });
                self.log_vector(instruction, mask, store.size.into(), open.operand(extra));
            }
            _ => {}
        }
    }

    /// Stores the low `len` bytes of a vector, in the encoding of the program's instruction: mixing them is slow.
    pub fn log_vector(&mut self, instruction: &Instruction, register: Register, len: usize, to: MemoryOperand) {
        if register.is_mm() {
            return self.emit_store(Code::Movq_mmm64_mm, to, register);
        }
        let number = register.number() as u32;
        let legacy = instruction.encoding() == EncodingKind::Legacy;
        let pick = |old, vex, evex| {
            if legacy {
                old
            } else if number < 16 {
                vex
            } else {
                evex
            }
        };
        let (code, first) = match len {
            ..=8 => {
                (pick(Code::Movq_xmmm64_xmm, Code::VEX_Vmovq_xmmm64_xmm, Code::EVEX_Vmovq_xmmm64_xmm), Register::XMM0)
            }
            16 => (
                pick(Code::Movups_xmmm128_xmm, Code::VEX_Vmovups_xmmm128_xmm, Code::EVEX_Vmovups_xmmm128_k1z_xmm),
                Register::XMM0,
            ),
            32 => {
                (pick(Code::INVALID, Code::VEX_Vmovups_ymmm256_ymm, Code::EVEX_Vmovups_ymmm256_k1z_ymm), Register::YMM0)
            }
            _ => (Code::EVEX_Vmovups_zmmm512_k1z_zmm, Register::ZMM0),
        };
        self.emit_store(code, to, first + number);
    }

    fn emit_store(&mut self, code: Code, to: MemoryOperand, from: Register) {
        let encoded = Instruction::with2(code, to, from).is_ok_and(|store| self.e.encode(&store));
        assert!(encoded, "{code:?} cannot store {from:?}");
    }

    /// How far a `rep` goes is known only afterwards, and the runtime logs it then.
    pub fn string(&mut self, decoded: &Decoded, owed: Owed, width: u8) {
        let site = self.site(decoded.pc(), SiteKind::String(width));
        if owed == Owed::Fill && self.mode.stamped {
            let open = self.open_record(&decoded.usage, Stamping::Noted, record::FILLING);
            self.publish(open, 4);
        }
        self.e.store(field::START, RDI);
        self.e.store_constant(Size::Qword, field::SITE, site);
        self.e.store_constant(Size::Qword, field::WIDTH, width.into());
        self.e.store_constant(Size::Qword, field::OWED, owed as u32);
        self.repeat(decoded);
        self.detour(self.runtime.string);
    }

    /// Saving the processor's state to the heap is so rare that the recorder logs it.
    pub fn image(&mut self, decoded: &Decoded, location: Location, kind: SiteKind) {
        let site = self.site(decoded.pc(), kind);
        if decoded.usage.needs_r11 {
            self.hold(Holds::Program);
        }
        let scratch = self.borrow(&decoded.usage);
        location.compute(self.e, scratch);
        self.e.store(field::START, scratch);
        unspill(self.e, scratch);
        self.e.store_constant(Size::Qword, field::SITE, site);
        self.e.store_constant(Size::Qword, field::OWED, Owed::Image as u32);
        self.execute(decoded, Fix::Nothing);
        self.e.mark(State::at(decoded.next_pc()));
        self.detour(self.runtime.settle);
    }

    /// Logs a `sub` from rsp, unless the thread is on its own stack. The instruction sets all flags.
    pub fn frame(&mut self, decoded: &Decoded) {
        let site = self.site(decoded.pc(), SiteKind::Frame);
        self.hold(Holds::Cursor);
        self.e.alu_constant(Alu::Cmp, Size::Qword, field::IS_HOME, 0);
        let is_home = self.e.branch(Branch::If(Cc::NOT_EQUAL));
        let open = self.open_record(&Usage::default(), Stamping::Unordered, header(record::SPECIAL, 0, site));
        self.e.store(open.at(4), RSP);
        match general(decoded.instruction.op1_register()) {
            Some(R11) => {
                spill(self.e, RAX);
                self.e.load(RAX, field::R11);
                self.e.store(open.at(12), RAX);
                unspill(self.e, RAX);
            }
            Some(register) => self.e.store(open.at(12), register),
            None => self.e.store_word(open.at(12), decoded.instruction.immediate(1)),
        }
        self.publish(open, FRAME_LEN);
        self.e.bind_here(is_home);
        self.execute(decoded, Fix::Nothing);
    }

    /// Logs rsp before and after an instruction, or just as it is.
    pub fn switch(&mut self, pc: u64, decoded: Option<&Decoded>) {
        let site = self.site(pc, SiteKind::Switch);
        self.e.store_constant(Size::Qword, field::IS_HOME, 0);
        if self.mode.reads {
            // A jump or an exception may leave an awaited call.
            self.e.store_constant(Size::Qword, field::AWAITED, 0);
        }
        let usage = decoded.map(|decoded| decoded.usage).unwrap_or_default();
        let open = self.open_record(&usage, Stamping::Unordered, header(record::SPECIAL, 0, site));
        self.e.store(open.at(4), RSP);
        decoded.into_iter().for_each(|decoded| self.execute(decoded, Fix::Publish));
        self.e.store(open.at(12), RSP);
        self.publish(open, SWITCH_LEN);
    }
}
