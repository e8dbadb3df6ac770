//! What is known of the general registers, one instruction earlier.

use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

/// By the processor's own numbers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Known(pub [Option<u64>; 16]);

pub(super) const RSP: usize = 4;
/// A bit for each register that a call may change.
const CLOBBERED: u16 = 0b1111_1100_0111;

pub(super) fn number(register: Register) -> Option<usize> {
    let is_high_byte = matches!(register, Register::AH | Register::BH | Register::CH | Register::DH);
    (register.is_gpr() && !is_high_byte).then(|| register.full_register().number())
}

pub(super) fn is_call(instruction: &Instruction) -> bool {
    matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
}

/// A bit for each register that differs after the instruction, or after the call that it makes has returned.
pub(super) fn changed_by(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> u16 {
    if is_call(instruction) {
        return CLOBBERED;
    }
    let used = factory.info(instruction).used_registers().iter();
    let written =
        used.filter(|it| it.register().is_gpr() && !matches!(it.access(), OpAccess::Read | OpAccess::CondRead));
    written.fold(0, |bits, it| bits | 1 << it.register().full_register().number())
}

impl Known {
    /// The address of the instruction's memory operand.
    pub fn address(&self, instruction: &Instruction) -> Option<u64> {
        let operand = (0..instruction.op_count()).find(|it| instruction.op_kind(*it) == OpKind::Memory)?;
        instruction.virtual_address(operand, 0, |register, _, _| match register {
            Register::FS | Register::GS => None,
            _ if register.is_segment_register() => Some(0),
            _ => self.0[number(register)?],
        })
    }

    /// Before an instruction that has changed these registers.
    pub fn undo(self, instruction: &Instruction, changed: u16) -> Known {
        let mut before = Known(std::array::from_fn(|index| self.0[index].filter(|_| changed >> index & 1 == 0)));
        let whole = |register: Register| number(register).filter(|_| register.is_gpr64());
        let (to, constant) = (whole(instruction.op0_register()), instruction.try_immediate(1).ok());
        let source = match (instruction.mnemonic(), to, constant) {
            (Mnemonic::Push | Mnemonic::Pop, ..) if to != Some(RSP) => {
                Some((RSP, RSP, i64::from(instruction.stack_pointer_increment()) as u64))
            }
            (Mnemonic::Add, Some(to), Some(constant)) => Some((to, to, constant)),
            (Mnemonic::Sub, Some(to), Some(constant)) => Some((to, to, constant.wrapping_neg())),
            (Mnemonic::Mov, Some(to), _) => whole(instruction.op1_register()).map(|from| (from, to, 0)),
            (Mnemonic::Lea, Some(to), _) if instruction.memory_index() == Register::None => {
                whole(instruction.memory_base()).map(|from| (from, to, instruction.memory_displacement64()))
            }
            _ => None,
        };
        if let Some((from, to, added)) = source {
            before.0[from] = before.0[from].or(self.0[to].map(|value| value.wrapping_sub(added)));
        }
        before
    }
}
