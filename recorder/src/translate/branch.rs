//! Translates the instructions that end a block, and the checks for room in the log.
//!
//! A call is a real `call` and a return a real `ret`, which keeps the processor's return predictor right. The callee's
//! entry moves the cache address from the stack into a table indexed by the slot, and the return takes it from there.
//! The table can be wrong after `longjmp` or deep recursion, so each landing checks the program's return address.

use hunt_traces::Address;
use iced_x86::{FlowControl, Mnemonic, OpKind};

use super::context::Entry;
use super::decode::Decoded;
use super::effect::Effect;
use super::emit::*;
use super::operand::{Location, general};
use super::region::{Cold, Exit, Holds, Link, Translator};
use super::routines::{control_word, jump_to_chain, looking_up, spill, unspill};
use super::state::{Fix, Pc, State};
use crate::log::layout::{Field, LIMITS, control, field};
use crate::log::record::{self, header};
use crate::log::site::SiteKind;

/// A check for room whose slow half still needs a place within a short jump.
pub(super) struct NearCheck {
    hole: ShortHole,
    back: u32,
    state: State,
}

/// Lets control pass if r11 is `pc`, and else takes a jump, which is returned with the gate. The flags may be live
/// where that leads. `between` may put code behind the jump.
pub fn gate(e: &mut Emitter, pc: u64, between: impl FnOnce(&mut Emitter)) -> (Hole, u32) {
    e.mark(looking_up());
    e.load_negated_address(RCX, pc);
    e.lea(RCX, RCX.plus(0).indexed(R11, 1));
    let matched = e.jump_if_rcx_zero();
    let (gate, otherwise) = (matched.0, e.patchable(Branch::Jump));
    between(e);
    e.bind_short_here(matched);
    e.mark(State { spilled: RCX.bit(), ..State::at(pc) });
    unspill(e, RCX);
    (otherwise, gate)
}

fn enter_room(e: &mut Emitter, room: u32, back: u32, state: State) {
    e.mark(state);
    e.store_constant(Size::Qword, field::FROM, back);
    e.branch_to(Branch::Jump, room);
}

impl NearCheck {
    fn place(check: Option<NearCheck>, e: &mut Emitter, room: u32) {
        if let Some(NearCheck { hole, back, state }) = check {
            e.bind_short_here(hole);
            enter_room(e, room, back, state);
        }
    }
}

impl Translator<'_> {
    fn limits(&self) -> (Field, Field, usize) {
        LIMITS[usize::from(self.context.is_muted())]
    }

    /// Checks for room where the flags are dead.
    pub fn check_room(&mut self) {
        self.commit();
        self.hold(Holds::Cursor);
        self.e.alu(Alu::Cmp, R11, self.limits().0);
        let full = self.e.branch(Branch::If(Cc::ABOVE_OR_EQUAL));
        self.cold.push((vec![full], Cold::MakeRoom { back: self.e.offset(), state: self.e.state() }));
    }

    pub fn make_room(&mut self, back: u32, state: State) {
        enter_room(self.e, self.runtime.room, back, state);
    }

    /// rcx, which must be spilled, becomes the cursor's distance from the limit.
    fn distance_from_limit(&mut self) {
        self.hold(Holds::Cursor);
        self.e.load(RCX, self.limits().1);
        self.e.lea(RCX, RCX.plus(0).indexed(R11, 1));
    }

    fn jump_unless_negative(&mut self) -> ShortHole {
        self.e.swap_bytes(RCX);
        self.e.load_sized(Size::Byte, RCX, RCX);
        self.e.jump_if_rcx_zero()
    }

    /// Checks for room, with rcx spilled, and keeps the flags.
    fn check_room_near(&mut self) -> NearCheck {
        self.distance_from_limit();
        NearCheck { hole: self.jump_unless_negative(), back: self.e.offset(), state: self.e.state() }
    }

    /// Checks for room on the way to `pc`.
    pub fn check_room_before(&mut self, pc: u64) {
        if self.reader.flags_dead_at(pc) {
            return self.check_room();
        }
        self.check_room_anywhere();
    }

    fn check_room_anywhere(&mut self) {
        spill(self.e, RCX);
        self.distance_from_limit();
        self.e.not(RCX);
        let has_room = self.jump_unless_negative();
        let full = self.e.branch(Branch::Jump);
        self.e.bind_short_here(has_room);
        self.cold.push((vec![full], Cold::MakeRoom { back: self.e.offset(), state: self.e.state() }));
        unspill(self.e, RCX);
    }

    /// Goes on to `pc`; by falling through if that is the block that follows.
    pub fn go_to(&mut self, pc: u64, following: Option<u64>) {
        if following != Some(pc) {
            self.e.mark(State::at(pc));
            self.jumps.push((self.e.patchable(Branch::Jump), pc, true));
        }
    }

    /// Translates a block's last instruction, and says where it goes on if that is still to be emitted.
    pub fn terminator(&mut self, decoded: &Decoded, check_due: bool, switched: bool) -> Option<u64> {
        let (instruction, pc, next) = (&decoded.instruction, decoded.pc(), decoded.next_pc());
        let target = instruction.near_branch_target();
        let flow = decoded.flow;
        match flow {
            FlowControl::Call | FlowControl::IndirectCall if instruction.mnemonic() != Mnemonic::Syscall => {
                self.call(decoded, check_due);
                return Some(next);
            }
            FlowControl::Return => {
                self.ret(decoded, check_due);
                return None;
            }
            FlowControl::UnconditionalBranch if check_due => self.check_room_before(target),
            _ if check_due => self.check_room_anywhere(),
            _ => {}
        }
        match flow {
            FlowControl::UnconditionalBranch => return Some(target),
            FlowControl::ConditionalBranch => self.conditional(decoded),
            FlowControl::IndirectBranch => {
                if switched {
                    // The unwinder pops its target after loading rsp, so only now is the stack what it will be.
                    self.switch(pc, None);
                }
                self.load_target(decoded);
                spill(self.e, RCX);
                jump_to_chain(self.e);
                return None;
            }
            FlowControl::Call => {
                let site = self.site(pc, SiteKind::Syscall);
                self.e.load_address(R11, next);
                self.e.store(field::TARGET, R11);
                self.e.store_constant(Size::Qword, field::SITE, site);
                self.e.branch_to(Branch::Jump, self.runtime.syscall);
                return None;
            }
            _ if matches!(decoded.effect, Effect::Unsupported) => {
                self.detour(self.runtime.link);
                self.region.exits.push((self.e.offset(), pc, Exit::Unsupported));
                self.leave_cache(pc);
                return None;
            }
            // A transaction may abort at any time, and logging inside one would only make it do so.
            _ if instruction.mnemonic() == Mnemonic::Xbegin => {
                self.e.load_constant(RAX, 0);
                return Some(target);
            }
            _ => self.execute(decoded, Fix::Nothing),
        }
        Some(next)
    }

    fn conditional(&mut self, decoded: &Decoded) {
        let (instruction, target) = (&decoded.instruction, decoded.instruction.near_branch_target());
        if instruction.is_jcc_short_or_near() {
            let hole = self.e.branch(Branch::If(Cc(instruction.condition_code() as u8 - 1)));
            return self.jumps.push((hole, target, false));
        }
        // `loop` and `jrcxz` reach only 127 bytes.
        let taken = self.e.short_branch(&decoded.bytes()[..instruction.len() - 1]);
        self.e.mark(State::at(decoded.next_pc()));
        let not_taken = self.e.branch(Branch::Jump);
        self.e.bind_short_here(taken);
        self.go_to(target, None);
        self.e.bind_here(not_taken);
    }

    /// r11 becomes the target of an indirect branch.
    fn load_target(&mut self, decoded: &Decoded) {
        let instruction = &decoded.instruction;
        if decoded.usage.needs_r11 {
            self.hold(Holds::Program);
        }
        self.holds = Holds::Junk;
        if let Some(register) = general(instruction.op0_register()) {
            return self.e.load(R11, register);
        }
        let Some(location) = Location::of_operand(instruction) else { return self.leave_cache(decoded.pc()) };
        match location.plain().filter(|_| location.segment.is_none()) {
            Some(memory) => self.e.load(R11, memory),
            None => {
                location.compute(self.e, R11);
                self.e.load(R11, R11.plus(0));
            }
        }
    }

    /// Moves the cursor and publishes nothing.
    fn advance(&mut self, len: i32) {
        self.e.lea(R11, R11.plus(len));
        self.e.store(field::CURSOR, R11);
    }

    /// Jumps if a word equals `register + offset`. rcx must be spilled.
    pub fn jump_if_equal(&mut self, word: impl Into<Operand>, register: Reg, offset: i32) -> ShortHole {
        self.e.load(RCX, word);
        self.e.not(RCX);
        self.e.lea(RCX, register.plus(offset + 1).indexed(RCX, 1));
        self.e.jump_if_rcx_zero()
    }

    /// The records of calls and returns go first. If a signal rolls the instruction back, logging it twice is harmless.
    fn call(&mut self, decoded: &Decoded, check_due: bool) {
        let (instruction, next) = (&decoded.instruction, decoded.next_pc());
        let direct = (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch_target());
        if direct == Some(next) {
            // No call at all: code that wants its own address.
            if check_due {
                self.check_room_anywhere();
            }
            self.hold(Holds::Junk);
            self.e.load_address(R11, next);
            return self.e.push(R11);
        }
        if direct.is_none() {
            self.load_target(decoded);
            self.e.store(field::TARGET, R11);
        }
        let mut check = None;
        if check_due {
            spill(self.e, RCX);
            check = Some(self.check_room_near());
            unspill(self.e, RCX);
        }
        self.hold(Holds::Cursor);
        let site = self.site(decoded.pc(), SiteKind::Call { return_to: Address(next) });
        self.e.store_constant(Size::Dword, R11.plus(0), header(record::CALL, record::CALL_LEN, site));
        self.e.store(R11.plus(4), RSP);
        self.advance(record::CALL_LEN as i32);
        self.prepare_log(R11, record::CALL_LEN + record::RETURN_LEN);
        if self.mode.all_writes {
            self.e.store(field::PUBLISHED, R11);
        }
        if i32::try_from(next).is_ok() {
            self.e.store_constant(Size::Qword, field::RETURN, next as u32);
        } else {
            self.e.load_address(R11, next);
            self.e.store(field::RETURN, R11);
        }
        match direct {
            Some(pc) => {
                let goal = self.context.goal(pc, Entry::Call);
                self.region.links.push(Link { hole: self.e.patchable(Branch::Call), goal });
            }
            None => self.e.branch_to(Branch::Call, self.runtime.call_indirect),
        }

        // What lies below the stack pointer is garbage, but it should be the program's own garbage.
        self.e.mark(State { fix: Fix::Returned, ..looking_up() });
        self.e.store(RSP.plus(-8), R11);
        let room = self.runtime.room;
        let (elsewhere, gate) = gate(self.e, next, |e| NearCheck::place(check, e, room));
        self.e.bind(elsewhere, self.runtime.lookup);
        self.region.gates.push(gate);
        self.holds = Holds::Junk;
    }

    /// Most calls log nothing before they return. Their record is taken back, and the consumer sees neither.
    fn ret(&mut self, decoded: &Decoded, check_due: bool) {
        spill(self.e, RCX);
        if self.mode.has_shadow() {
            self.watch_return();
        }
        self.hold(Holds::Cursor);
        let known = self.mode.stamped.then(|| self.jump_if_equal(field::ONCE_PUBLISHED, R11, 0));
        let published = self.jump_if_equal(field::PUBLISHED, R11, 0);
        self.e.load(RCX, field::IS_HOME);
        let elsewhere = self.e.jump_if_rcx_zero();
        let own_call = self.jump_if_equal(R11.plus(-8), RSP, 8);
        known.into_iter().chain([published, elsewhere]).for_each(|hole| self.e.bind_short_here(hole));
        let check = check_due.then(|| self.check_room_near());
        let len = record::RETURN_LEN + if self.mode.stamped { 4 } else { 0 };
        self.e.store_constant(Size::Dword, R11.plus(0), header(record::RETURN, len, 0));
        self.e.store(R11.plus(4), RSP);
        self.e.store(R11.plus(12), RAX);
        if self.mode.stamped {
            self.e.load_sized(Size::Dword, RCX, control_word(self.e, control::COUNTER));
            self.e.store_dword(R11.plus(record::RETURN_LEN), RCX);
        }
        self.e.lea(R11, R11.plus(len));
        self.publish_at(R11);
        // Stepping forward and back again is quicker than a jump.
        self.e.lea(R11, R11.plus(record::CALL_LEN));
        self.e.bind_short_here(own_call);
        self.advance(-(record::CALL_LEN as i32));
        self.e.load(R11, RSP.plus(0));
        if decoded.instruction.op_count() > 0 {
            self.e.lea(RSP, RSP.plus(8 + u32::from(decoded.instruction.immediate16())));
            jump_to_chain(self.e);
        } else {
            self.e.mark(State { fix: Fix::Pop, pc: Pc::InR11, ..looking_up() });
            self.e.load_sized(Size::Word, RCX, RSP);
            self.e.load(RCX, Mem { base: Some(RCX), ..field::RETURNS.into() });
            self.e.store(RSP.plus(0), RCX);
            self.e.plain(Plain::Ret);
        }
        NearCheck::place(check, self.e, self.runtime.room);
    }
}
