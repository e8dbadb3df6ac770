//! What an instruction reads.

use iced_x86::{Instruction, InstructionInfo, Mnemonic, OpAccess, Register, UsedMemory};

use super::emit::{RSP, Reg, Size};
use super::masked;
use super::operand::{Location, general};
use super::shadow::{THROUGH_RDI, THROUGH_RSI};
use crate::log::shadow::GRANULE;
use crate::log::site::Value;

/// Of the processor's saved state, only the start is checked.
const WIDEST: usize = 64;

#[derive(Clone, Copy)]
pub enum Reads {
    Nothing,
    One(Load),
    /// `cmps`, through rsi and then through rdi, or any `rep` instruction. It is checked afterwards.
    Strings {
        through: u32,
        width: u8,
    },
}

#[derive(Clone, Copy)]
pub struct Load {
    pub location: Location,
    pub size: u8,
    /// [`Value::ReadBack`] for a plain one; else how its lanes are chosen.
    pub value: Value,
    /// For `bt`: the register whose bit offset moves the address.
    pub bit_offset: Option<(Reg, Size)>,
}

impl Reads {
    /// What an instruction changes in place counts as written only, unless it may leave that as it is.
    pub fn of(instruction: &Instruction, info: &InstructionInfo) -> Reads {
        use Mnemonic::*;
        let may_only_compare = matches!(instruction.mnemonic(), Cmpxchg | Cmpxchg8b | Cmpxchg16b);
        let is_read =
            |memory: &&UsedMemory| may_only_compare || matches!(memory.access(), OpAccess::Read | OpAccess::CondRead);
        let mut read = info.used_memory().iter().filter(is_read).filter(|memory| memory.base() != Register::RSP);
        let Some(memory) = read.clone().next() else { return Reads::Nothing };
        let repeats = instruction.has_rep_prefix() || instruction.has_repne_prefix();
        if instruction.is_string_instruction() && (repeats || read.clone().count() > 1) {
            let through = read.by_ref().map(|it| if it.base() == Register::RSI { THROUGH_RSI } else { THROUGH_RDI });
            let is_plain = memory.base().is_gpr64() && !instruction.has_segment_prefix();
            let (through, width) = (through.sum(), instruction.memory_size().size() as u8);
            return if is_plain { Reads::Strings { through, width } } else { Reads::Nothing };
        }
        let only_touches =
            matches!(instruction.mnemonic(), Clflush | Clflushopt | Clwb | Monitor | Monitorx | Umonitor);
        // `leave` reads the stack, and the index of `xlat` is one byte of its register.
        if only_touches || matches!(instruction.mnemonic(), Leave | Enter | Xlatb) {
            return Reads::Nothing;
        }
        Location::of_used(memory).and_then(|it| Load::of(instruction, memory, it)).map_or(Reads::Nothing, Reads::One)
    }
}

impl Load {
    fn of(instruction: &Instruction, memory: &UsedMemory, location: Location) -> Option<Load> {
        use Mnemonic::*;
        // Compilers reach globals, their tables and thread-locals so. An absolute address is generated code's.
        let is_global = instruction.is_ip_rel_memory_operand()
            || location.segment.is_some()
            || (location.base.is_none() && location.index.is_some());
        let size = memory.memory_size().size();
        let overflows = location.registers() != 0 && i32::try_from(location.displacement + WIDEST as i64).is_err();
        if is_global || location.base == Some(RSP) || overflows {
            return None;
        }
        let size = if (1..=WIDEST).contains(&size) { size as u8 } else { 1 };
        let load = |value| Load { location, size, value, bit_offset: None };
        if let Some(wide_indices) = instruction.vsib() {
            let index = if wide_indices { 8 } else { 4 };
            let lanes =
                (instruction.memory_index().size() as u8 / index).min(instruction.op0_register().size() as u8 / size);
            let value = Value::Scattered { lane: size, index, scale: instruction.memory_index_scale() as u8 };
            return (lanes > 0 && !location.short).then(|| Load { size: lanes * size, ..load(value) });
        }
        Some(match instruction.mnemonic() {
            _ if instruction.op_mask() != Register::None => load(masked::value(instruction, size)),
            Vmaskmovps | Vpmaskmovd => load(Value::Signed { lane: 4 }),
            Vmaskmovpd | Vpmaskmovq => load(Value::Signed { lane: 8 }),
            Bt if location.short || location.registers() == 0 => return None,
            Bt => {
                let width = [Size::Word, Size::Dword, Size::Qword][usize::from(size / 4)];
                Load { bit_offset: general(instruction.op1_register()).map(|it| (it, width)), ..load(Value::ReadBack) }
            }
            _ => load(Value::ReadBack),
        })
    }

    /// Whether its addresses take more than a `lea`, so that all of its check is in its stub.
    pub fn is_indirect(&self) -> bool {
        self.bit_offset.is_some() || matches!(self.value, Value::Scattered { .. })
    }

    /// Whether its displacement shows that it may begin before a block and end in it.
    pub fn may_straddle(&self) -> bool {
        let (displacement, unit) = (self.location.displacement, u64::from(self.size).min(GRANULE));
        displacement < 0 && !displacement.unsigned_abs().is_multiple_of(unit)
    }

    /// How many marks its probe looks at, up to that of its last byte.
    pub fn marks(&self) -> u8 {
        self.size.div_ceil(GRANULE as u8) + u8::from(self.may_straddle())
    }

    /// The operand, `offset` bytes further on.
    pub fn at(&self, offset: u8) -> Location {
        Location { displacement: self.location.displacement.wrapping_add(offset.into()), ..self.location }
    }
}
