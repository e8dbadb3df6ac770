//! Finds what a call's result is taken to point to, which is the only place where a block has a type.
//!
//! DWARF says nothing of a call's result. But it names the variables, members and functions that the result goes to.
//! So the code behind the call is followed along every way, for as long as anything holds the pointer. The price is
//! that a pointer which no typed name ever holds gives no answer.

mod state;

use std::collections::HashSet;

use hunt_traces::{Base, Receipt, Storage, Use};
use iced_x86::{Decoder, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};

use self::state::{Held, Home, RAX, RDI, RSI, State, number};
use crate::code::Code;
use crate::dwarf::{DebugInfo, Pointee, Types};

const MOST_INSTRUCTIONS: usize = 400;
const MOST_USES: usize = 8;
const LONGEST_INSTRUCTION: u64 = 15;
const FETCHED: usize = 512;

pub(crate) struct Walk<'a> {
    pub module: &'a Code,
    pub dwarf: Option<&'a mut DebugInfo>,
    pub types: &'a mut Types,
    pub receipt: Receipt,
    /// The code that was read last, with its address.
    pub code: (u64, Vec<u8>),
}

impl Walk<'_> {
    /// `call` is the address of the call, and `next` the one that it returns to.
    pub fn run(mut self, call: u64, next: u64) -> Receipt {
        let in_container = self.dwarf.as_mut().and_then(|dwarf| dwarf.asked_for(next.wrapping_sub(1)));
        if let Some((pointee, is_array)) = in_container {
            self.note(&pointee, 0, is_array);
        }
        let (mut open, mut seen) = (vec![(next, State::with_result())], HashSet::from([call]));
        let (mut factory, mut row) = (InstructionInfoFactory::new(), (0..0, None));
        while let Some((pc, mut state)) = open.pop().filter(|_| seen.len() < MOST_INSTRUCTIONS) {
            let Some(instruction) = self.decode(pc).filter(|_| state.has_result() && seen.insert(pc)) else { continue };
            if !row.0.contains(&pc) {
                row = self.module.row_at(pc).map_or((0..0, None), |row| (row.code, row.cfa));
            }
            let cfa = row.1;
            self.read_variables(pc, cfa, &mut state);
            match instruction.flow_control() {
                FlowControl::Return => self.on_return(pc, state.result_in(RAX)),
                FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch | FlowControl::IndirectBranch => {
                    let target =
                        Some(instruction.near_branch_target()).filter(|it| self.module.is_same_function(pc, *it));
                    // A function that ends in `memset` returns what it passes.
                    if target.is_none() && !instruction.is_jcc_short_or_near() && self.is_opaque(&instruction) {
                        self.on_return(pc, state.result_in(RDI).filter(|_| !state.is_stored));
                    }
                    open.extend(target.map(|target| (target, state.clone())));
                    open.extend(instruction.is_jcc_short_or_near().then_some((instruction.next_ip(), state)));
                }
                FlowControl::Call | FlowControl::IndirectCall => {
                    self.on_call(&instruction, &mut state);
                    // What lies behind a call that never returns may be another function.
                    let next = instruction.next_ip();
                    open.extend(self.module.is_same_function(pc, next).then_some((next, state)));
                }
                FlowControl::Next => {
                    self.step(&instruction, cfa, &mut state, &mut factory);
                    open.push((instruction.next_ip(), state));
                }
                _ => {}
            }
        }
        self.receipt
    }

    fn decode(&mut self, pc: u64) -> Option<Instruction> {
        if pc < self.code.0 || pc - self.code.0 + LONGEST_INSTRUCTION > self.code.1.len() as u64 {
            // The segment may end sooner.
            self.code = (pc, [FETCHED, 64, 16, 8, 4, 2, 1].into_iter().find_map(|len| self.module.bytes_at(pc, len))?);
        }
        Some(Decoder::with_ip(64, &self.code.1[(pc - self.code.0) as usize..], pc, 0).decode())
            .filter(|it| !it.is_invalid())
    }

    fn note(&mut self, pointee: &Pointee, offset: i32, is_array: bool) {
        let Some((type_id, inner)) = pointee.structure(self.types) else { return };
        let new = Use { type_id, offset: offset.saturating_add(inner), is_array };
        let is_known = self.receipt.uses.iter().any(|it| (it.type_id, it.offset) == (new.type_id, new.offset));
        if !is_known && self.receipt.uses.len() < MOST_USES {
            self.receipt.uses.push(new);
        }
    }

    /// A variable gives its type to the result, or to whatever else it holds.
    fn read_variables(&mut self, pc: u64, cfa: Option<(u8, i64)>, state: &mut State) {
        for (storage, pointee) in self.dwarf.as_mut().map(|dwarf| dwarf.pointers_at(pc, cfa)).unwrap_or_default() {
            let home = match storage {
                Storage::Value(Base::Register(register), 0) => Home::Register(register),
                Storage::Memory(base, offset) => Home::Slot(base, offset),
                _ => continue,
            };
            match state.get(home) {
                Some(&Held::Result(offset)) => self.note(&pointee, offset, false),
                _ => state.set(home, Some(Held::Typed(pointee, 0))),
            }
        }
    }

    fn on_return(&mut self, pc: u64, result: Option<i32>) {
        let Some(offset) = result else { return };
        self.receipt.returned = self.receipt.returned.or(result);
        if let Some(pointee) = self.dwarf.as_mut().and_then(|dwarf| dwarf.returned_at(pc)) {
            self.note(&pointee, offset, false);
        }
    }

    /// Whether nothing is known of the function that a branch goes to.
    fn is_opaque(&mut self, branch: &Instruction) -> bool {
        let is_table = branch.op0_kind() == OpKind::Register || branch.memory_index() != Register::None;
        !is_table && self.dwarf.as_mut().is_none_or(|dwarf| !dwarf.has_function_at(branch.near_branch_target()))
    }

    fn on_call(&mut self, call: &Instruction, state: &mut State) {
        let passed = state.result_in(RDI);
        for (index, register) in [RDI, RSI].into_iter().enumerate() {
            let Some(offset) = state.result_in(register) else { continue };
            let parameter = self.dwarf.as_mut().and_then(|it| it.parameter(call.near_branch_target(), index, register));
            parameter.inspect(|pointee| self.note(pointee, offset, false));
        }
        state.call();
        // A compiler keeps no copy of what it gives to `memset`, since that returns it.
        if let Some(offset) = passed.filter(|_| !state.has_result() && !state.is_stored && self.is_opaque(call)) {
            state.set(Home::Register(RAX), Some(Held::Result(offset)));
        }
    }

    /// What the pointer in the instruction's memory operand points to, by the type of the member or global there.
    fn pointee_of_operand(&mut self, instruction: &Instruction, state: &State) -> Option<Pointee> {
        let displacement = instruction.memory_displacement64();
        match number(instruction.memory_base()) {
            None => self.dwarf.as_mut()?.global_at(instruction.ip(), displacement),
            Some(base) => {
                let Held::Typed(holder, offset) = state.get(Home::Register(base))? else { return None };
                holder.pointer_at(displacement.wrapping_add_signed((*offset).into()))
            }
        }
    }

    fn step(
        &mut self,
        it: &Instruction,
        cfa: Option<(u8, i64)>,
        state: &mut State,
        factory: &mut InstructionInfoFactory,
    ) {
        let home = |operand| Home::of(it, operand, cfa);
        let held = |operand| home(operand).and_then(|home| state.get(home)).cloned();
        let constant = it.try_immediate(1).ok().map(|constant| constant as i32);
        let moved = match it.mnemonic() {
            Mnemonic::Mov if home(1).is_none() && it.op1_kind() == OpKind::Memory && home(0).is_some() => {
                self.pointee_of_operand(it, state).map(|pointee| Held::Typed(pointee, 0))
            }
            Mnemonic::Mov => held(1),
            Mnemonic::Add => held(0).and_then(|held| held.plus(constant)),
            Mnemonic::Sub => held(0).zip(constant).and_then(|(held, constant)| held.plus(constant.checked_neg())),
            Mnemonic::Lea if it.memory_index() == Register::None => {
                let base = number(it.memory_base()).and_then(|base| state.get(Home::Register(base))).cloned();
                base.and_then(|held| held.plus(Some(it.memory_displacement64() as i32)))
            }
            _ if it.condition_code() != iced_x86::ConditionCode::None && it.op_count() == 2 => {
                [held(0), held(1)].into_iter().flatten().find(|held| matches!(held, Held::Result(_)))
            }
            _ => None,
        };
        if let (Some(Held::Result(offset)), None) = (&moved, home(0)) {
            state.is_stored = true;
            self.pointee_of_operand(it, state).inspect(|pointee| self.note(pointee, *offset, false));
        }
        state.forget_written(it, cfa, factory);
        home(0).filter(|_| moved.is_some()).into_iter().for_each(|home| state.set(home, moved.clone()));
    }
}
