//! What the registers and the frame's slots are known to hold.

use hunt_traces::Base;
use iced_x86::{Instruction, InstructionInfoFactory, OpAccess, OpKind, Register};

use crate::dwarf::Pointee;

pub(super) const RAX: u8 = 0;
pub(super) const RSI: u8 = 6;
pub(super) const RDI: u8 = 7;
const RSP: u8 = 4;
/// The registers that a call may change.
const CLOBBERED: [u8; 9] = [0, 1, 2, 6, 7, 8, 9, 10, 11];

#[derive(Clone)]
pub(super) enum Held {
    /// The call's result, plus this.
    Result(i32),
    /// Some other pointer, to this offset in a type.
    Typed(Pointee, i32),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Home {
    Register(u8),
    Slot(Base, i64),
}

#[derive(Clone)]
pub(super) struct State {
    held: Vec<(Home, Held)>,
    /// The result has gone to memory outside the frame.
    pub is_stored: bool,
}

pub(super) fn number(register: Register) -> Option<u8> {
    register.is_gpr64().then(|| register.number() as u8)
}

impl Held {
    pub fn plus(self, added: Option<i32>) -> Option<Held> {
        Some(match self {
            Held::Result(offset) => Held::Result(offset.checked_add(added?)?),
            Held::Typed(pointee, offset) => Held::Typed(pointee, offset.checked_add(added?)?),
        })
    }
}

impl Home {
    /// That of an operand which is a whole register or a word of the frame.
    pub fn of(instruction: &Instruction, operand: u32, cfa: Option<(u8, i64)>) -> Option<Home> {
        match instruction.try_op_kind(operand).ok().filter(|_| operand < instruction.op_count())? {
            OpKind::Register => number(instruction.op_register(operand)).map(Home::Register),
            OpKind::Memory if instruction.memory_index() == Register::None => {
                let (base, offset) = (number(instruction.memory_base())?, instruction.memory_displacement64() as i64);
                match cfa {
                    Some((own, distance)) if own == base => Some(Home::Slot(Base::Cfa, offset.wrapping_sub(distance))),
                    _ => (base == RSP).then_some(Home::Slot(Base::Register(RSP), offset)),
                }
            }
            _ => None,
        }
    }
}

impl State {
    pub fn with_result() -> State {
        State { held: vec![(Home::Register(RAX), Held::Result(0))], is_stored: false }
    }

    pub fn get(&self, home: Home) -> Option<&Held> {
        self.held.iter().find(|it| it.0 == home).map(|it| &it.1)
    }

    pub fn set(&mut self, home: Home, held: Option<Held>) {
        self.held.retain(|it| it.0 != home);
        self.held.extend(held.map(|held| (home, held)));
    }

    pub fn has_result(&self) -> bool {
        self.held.iter().any(|it| matches!(it.1, Held::Result(_)))
    }

    pub fn result_in(&self, register: u8) -> Option<i32> {
        if let Held::Result(offset) = self.get(Home::Register(register))? { Some(*offset) } else { None }
    }

    pub fn call(&mut self) {
        CLOBBERED.into_iter().for_each(|register| self.set(Home::Register(register), None));
    }

    pub fn forget_written(
        &mut self,
        instruction: &Instruction,
        cfa: Option<(u8, i64)>,
        factory: &mut InstructionInfoFactory,
    ) {
        let is_write =
            |access| !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess | OpAccess::None);
        let info = factory.info(instruction);
        let registers = info.used_registers().iter().filter(|it| is_write(it.access()));
        let registers = registers.filter_map(|it| number(it.register().full_register())).map(Home::Register);
        let slot = Home::of(instruction, 0, cfa).filter(|_| is_write(info.op0_access()));
        registers.chain(slot).for_each(|home| self.set(home, None));
    }
}
