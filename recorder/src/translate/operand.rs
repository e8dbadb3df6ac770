//! The program's memory operands, and how to compute their addresses without touching the flags.

use iced_x86::{CodeSize, Instruction, Mnemonic, OpKind, Register, UsedMemory};

use super::emit::*;
use crate::log::layout::{Field, field};

pub const ARGUMENTS: [Reg; 6] = [RDI, RSI, RDX, RCX, R8, R9];

pub fn argument(index: Option<u8>) -> Option<Reg> {
    index.map(|index| ARGUMENTS[usize::from(index)])
}

/// The whole register that `register` is a part of, if it is a general one.
pub fn general(register: Register) -> Option<Reg> {
    register.is_gpr().then(|| Reg(register.full_register().number() as u8))
}

pub fn to_iced(register: Reg) -> Register {
    Register::RAX + u32::from(register.0)
}

/// Whether the operand would mean something else in the cache: it is relative to rip, or to the borrowed `gs`.
pub fn needs_relocation(instruction: &Instruction) -> bool {
    let accesses = || instruction.mnemonic() != Mnemonic::Lea && instruction.op_kinds().any(|it| it == OpKind::Memory);
    instruction.is_ip_rel_memory_operand() || (instruction.segment_prefix() == Register::GS && accesses())
}

/// Whether the operand is a wide address that stays where it is when the instruction moves, or does not move with it
/// in all its bits.
pub fn is_pinned(instruction: &Instruction) -> bool {
    let is_absolute = || {
        !instruction.memory_index().is_gpr()
            && instruction.memory_displacement64() > u32::MAX.into()
            && instruction.op_kinds().any(|kind| kind == OpKind::Memory)
            && Segment::of(instruction.segment_prefix()).is_none()
    };
    match instruction.memory_base() {
        Register::None => is_absolute(),
        base => base == Register::EIP,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Segment {
    Fs,
    Gs,
}

impl Segment {
    fn of(register: Register) -> Option<Segment> {
        match register {
            Register::FS => Some(Segment::Fs),
            Register::GS => Some(Segment::Gs),
            _ => None,
        }
    }

    pub fn base(self) -> Field {
        if self == Segment::Fs { field::FS_BASE } else { field::GS_BASE }
    }
}

/// A memory operand. One that is relative to rip has its address as the displacement, and no register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    pub segment: Option<Segment>,
    pub base: Option<Reg>,
    pub index: Option<(Reg, u8)>,
    pub displacement: i64,
    /// The address has 32 bits.
    pub short: bool,
}

impl Location {
    pub fn of_used(memory: &UsedMemory) -> Option<Location> {
        let short = memory.address_size() == CodeSize::Code32;
        Location::new(memory.segment(), memory.base(), (memory.index(), memory.scale()), memory.displacement(), short)
    }

    pub fn of_operand(instruction: &Instruction) -> Option<Location> {
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let short = base.is_gpr32() || index.is_gpr32();
        let index = (index, instruction.memory_index_scale());
        Location::new(instruction.segment_prefix(), base, index, instruction.memory_displacement64(), short)
    }

    /// `None` for the few forms with a segment whose address one register cannot compute.
    fn new(
        segment: Register,
        base: Register,
        (index, scale): (Register, u32),
        displacement: u64,
        short: bool,
    ) -> Option<Location> {
        let (segment, base, index) =
            (Segment::of(segment), general(base), general(index).map(|index| (index, scale as u8)));
        let short = short && (base.is_some() || index.is_some());
        let displacement = if short { i64::from(displacement as i32) } else { displacement as i64 };
        let computable = segment.is_none() || (!short && i32::try_from(displacement).is_ok());
        computable.then_some(Location { segment, base, index, displacement, short })
    }

    /// The operand without its segment; `None` where it is an address too large for a displacement.
    pub fn plain(&self) -> Option<Mem> {
        let displacement = self.displacement.try_into().ok()?;
        Some(Mem { gs: false, short: self.short, base: self.base, index: self.index, displacement })
    }

    pub fn registers(&self) -> u16 {
        self.base.map_or(0, Reg::bit) | self.index.map_or(0, |(index, _)| index.bit())
    }

    /// Puts the address in `to`. With a segment, `to` must be none of the operand's registers.
    pub fn compute(&self, e: &mut Emitter, to: Reg) {
        match (self.segment, self.plain()) {
            (Some(segment), _) => {
                e.load(to, segment.base());
                self.add_to(e, to);
            }
            (None, Some(memory)) if self.registers() != 0 => e.lea(to, memory),
            (None, _) => e.load_address(to, self.displacement as u64),
        }
    }

    /// Adds all but the segment's base to `to`. The displacement must fit in 32 bits.
    pub fn add_to(&self, e: &mut Emitter, to: Reg) {
        let displacement = self.displacement as i32;
        e.lea(to, self.base.map_or(to.plus(displacement), |base| base.plus(displacement).indexed(to, 1)));
        if let Some((index, scale)) = self.index {
            e.lea(to, to.plus(0).indexed(index, scale));
        }
    }
}

/// The instruction with `[base + displacement]` as its memory operand, and no segment.
pub fn redirect(instruction: &Instruction, base: Reg, displacement: usize) -> Instruction {
    let mut redirected = *instruction;
    redirected.set_segment_prefix(Register::None);
    redirected.set_memory_base(to_iced(base));
    redirected.set_memory_index(Register::None);
    redirected.set_memory_index_scale(1);
    redirected.set_memory_displacement64(displacement as u64);
    redirected.set_memory_displ_size(u32::from(displacement != 0));
    redirected
}
