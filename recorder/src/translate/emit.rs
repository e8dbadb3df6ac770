//! A small typed assembler for the instructions that the translator adds. It also notes, for each stretch of code,
//! how to get the program's own state back from it.

use iced_x86::{Encoder, Instruction};

use super::state::{Mark, Pc, State};
use crate::log::layout::Field;

/// A general register, by the processor's own number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reg(pub u8);

pub const RAX: Reg = Reg(0);
pub const RCX: Reg = Reg(1);
pub const RDX: Reg = Reg(2);
pub const RBX: Reg = Reg(3);
pub const RSP: Reg = Reg(4);
pub const RBP: Reg = Reg(5);
pub const RSI: Reg = Reg(6);
pub const RDI: Reg = Reg(7);
pub const R8: Reg = Reg(8);
pub const R9: Reg = Reg(9);
pub const R10: Reg = Reg(10);
pub const R11: Reg = Reg(11);

impl Reg {
    pub const fn bit(self) -> u16 {
        1 << self.0
    }

    /// `[self + displacement]`
    pub fn plus(self, displacement: impl TryInto<i32>) -> Mem {
        let displacement = displacement.try_into().unwrap_or_else(|_| panic!("a displacement out of range"));
        Mem { base: Some(self), displacement, ..Mem::default() }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Mem {
    pub gs: bool,
    /// The address has 32 bits.
    pub short: bool,
    pub base: Option<Reg>,
    pub index: Option<(Reg, u8)>,
    pub displacement: i32,
}

impl Mem {
    pub fn indexed(self, index: Reg, scale: u8) -> Mem {
        Mem { index: Some((index, scale)), ..self }
    }
}

impl From<Field> for Mem {
    fn from(field: Field) -> Mem {
        Mem { gs: true, displacement: field.0 as i32, ..Mem::default() }
    }
}

/// An address within reach of the code cache.
#[derive(Clone, Copy, Debug)]
pub struct Near(pub u64);

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Reg(Reg),
    Mem(Mem),
    Near(u64),
}

impl From<Reg> for Operand {
    fn from(register: Reg) -> Operand {
        Operand::Reg(register)
    }
}

impl From<Mem> for Operand {
    fn from(memory: Mem) -> Operand {
        Operand::Mem(memory)
    }
}

impl From<Field> for Operand {
    fn from(field: Field) -> Operand {
        Operand::Mem(field.into())
    }
}

impl From<Near> for Operand {
    fn from(near: Near) -> Operand {
        Operand::Near(near.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Byte,
    Word,
    Dword,
    Qword,
}

#[derive(Clone, Copy)]
pub enum Alu {
    Add = 0,
    Or = 1,
    And = 4,
    Sub = 5,
    Cmp = 7,
}

#[derive(Clone, Copy)]
pub enum Shift {
    Left = 4,
    Right = 5,
    RightSigned = 7,
}

/// A condition, by its number in the opcode.
#[derive(Clone, Copy)]
pub struct Cc(pub u8);

impl Cc {
    pub const OVERFLOW: Cc = Cc(0);
    pub const BELOW: Cc = Cc(2);
    pub const ABOVE_OR_EQUAL: Cc = Cc(3);
    pub const EQUAL: Cc = Cc(4);
    pub const NOT_EQUAL: Cc = Cc(5);
    pub const BELOW_OR_EQUAL: Cc = Cc(6);
    pub const ABOVE: Cc = Cc(7);
    pub const SIGN: Cc = Cc(8);
}

#[derive(Clone, Copy)]
pub enum Branch {
    Jump,
    Call,
    If(Cc),
}

/// The 32-bit displacement of a branch, by its offset in the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hole(pub u32);

impl Hole {
    pub fn displacement_to(self, target: u32) -> u32 {
        target.wrapping_sub(self.0 + 4)
    }
}

/// The 8-bit displacement of a branch.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct ShortHole(pub u32);

/// Where the code holds an address of the program's, in 64 bits.
#[derive(Clone, Copy, Debug)]
pub struct Movable {
    pub offset: u32,
    pub is_negated: bool,
}

/// Offsets count from `base`, the start of the code segment.
pub struct Emitter {
    pub base: u64,
    pub start: u32,
    pub bytes: Vec<u8>,
    pub marks: Vec<Mark>,
    pub movables: Vec<Movable>,
    /// For the states from here on: see [`State::pending`].
    pub pending: u8,
    /// Made when it is first needed.
    encoder: Option<Encoder>,
}

impl Emitter {
    pub fn new(base: u64, start: u32) -> Emitter {
        Emitter {
            base,
            start,
            bytes: Vec::with_capacity(4096),
            marks: Vec::with_capacity(256),
            movables: Vec::new(),
            pending: 0,
            encoder: None,
        }
    }

    pub fn offset(&self) -> u32 {
        self.start + self.bytes.len() as u32
    }

    pub fn near(&self, offset: u32) -> Near {
        Near(self.base + u64::from(offset))
    }

    /// The state of the code so far.
    pub fn state(&self) -> State {
        self.marks.last().map(|mark| mark.state_at(self.offset())).unwrap_or_default()
    }

    /// The code from here on has this state.
    pub fn mark(&mut self, state: State) {
        let (offset, state) = (self.offset(), State { pending: self.pending, ..state });
        self.marks.pop_if(|mark| mark.offset == offset);
        if self.marks.last().is_none_or(|mark| mark.state_at(offset) != state) {
            self.marks.push(Mark { offset, state });
        }
    }

    /// Goes on with a state that other code has left.
    pub fn resume(&mut self, state: State) {
        self.pending = state.pending;
        self.mark(state);
    }

    pub fn set_pending(&mut self, pending: u8) {
        self.resume(State { pending, ..self.state() });
    }

    /// The program's instruction at `pc`, as it is.
    #[inline]
    pub fn copy(&mut self, pc: u64, bytes: &[u8]) {
        let (offset, state) = (self.offset(), State { pc: Pc::Copied, pending: self.pending, ..State::at(pc) });
        if self.marks.last().is_none_or(|mark| mark.state_at(offset) != state) {
            self.mark(state);
        }
        self.raw(bytes);
    }

    pub fn amend(&mut self, change: impl FnOnce(&mut State)) {
        let mut state = self.state();
        change(&mut state);
        self.mark(state);
    }

    /// The program's own bytes, or a table.
    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// An instruction that the methods here do not cover. Says whether it could be encoded.
    pub fn encode(&mut self, instruction: &Instruction) -> bool {
        let (rip, encoder) = (self.near(self.offset()).0, self.encoder.get_or_insert_with(|| Encoder::new(64)));
        let encoded = encoder.encode(instruction, rip).is_ok();
        let mut buffer = encoder.take_buffer();
        if encoded {
            self.bytes.extend_from_slice(&buffer);
        }
        buffer.clear();
        encoder.set_buffer(buffer);
        encoded
    }

    /// Prefixes, opcode, ModRM and displacement, followed by `immediate`.
    fn op(&mut self, size: Size, opcode: &[u8], reg: u8, operand: Operand, immediate: &[u8]) {
        let (mut index_bit, mut base_bit) = (0, 0);
        match operand {
            Operand::Reg(register) => base_bit = register.0 >> 3,
            Operand::Mem(memory) => {
                self.bytes.extend(memory.gs.then_some(0x65));
                self.bytes.extend(memory.short.then_some(0x67));
                base_bit = memory.base.map_or(0, |base| base.0 >> 3);
                index_bit = memory.index.map_or(0, |(index, _)| index.0 >> 3);
            }
            Operand::Near(_) => {}
        }
        self.bytes.extend((size == Size::Word).then_some(0x66));
        let rex = u8::from(size == Size::Qword) << 3 | (reg >> 3) << 2 | index_bit << 1 | base_bit;
        self.bytes.extend((rex != 0).then_some(0x40 | rex));
        self.raw(opcode);
        let reg = (reg & 7) << 3;
        match operand {
            Operand::Reg(register) => self.bytes.push(0xc0 | reg | register.0 & 7),
            Operand::Mem(memory) => self.memory(reg, memory),
            Operand::Near(address) => {
                self.bytes.push(reg | 5);
                let end = self.near(self.offset()).0 + 4 + immediate.len() as u64;
                self.raw(&(address.wrapping_sub(end) as u32).to_le_bytes());
            }
        }
        self.raw(immediate);
    }

    fn memory(&mut self, reg: u8, Mem { base, index, displacement, .. }: Mem) {
        let scaled_index = index.map_or(4 << 3, |(index, scale)| (scale.ilog2() as u8) << 6 | (index.0 & 7) << 3);
        let Some(base) = base.map(|base| base.0 & 7) else {
            self.raw(&[reg | 4, scaled_index | 5]);
            return self.raw(&displacement.to_le_bytes());
        };
        let (mode, len) = match displacement {
            0 if base != 5 => (0, 0),
            -128..=127 => (0x40, 1),
            _ => (0x80, 4),
        };
        if index.is_some() || base == 4 {
            self.raw(&[mode | reg | 4, scaled_index | base]);
        } else {
            self.bytes.push(mode | reg | base);
        }
        self.raw(&displacement.to_le_bytes()[..len]);
    }

    pub fn load(&mut self, to: Reg, from: impl Into<Operand>) {
        self.load_sized(Size::Qword, to, from);
    }

    /// Zero-extends. A byte must come from memory or from al, cl, dl or bl.
    pub fn load_sized(&mut self, size: Size, to: Reg, from: impl Into<Operand>) {
        match size {
            Size::Byte => self.op(Size::Dword, &[0x0f, 0xb6], to.0, from.into(), &[]),
            Size::Word => self.op(Size::Dword, &[0x0f, 0xb7], to.0, from.into(), &[]),
            _ => self.op(size, &[0x8b], to.0, from.into(), &[]),
        }
    }

    pub fn load_signed(&mut self, size: Size, to: Reg, from: Reg) {
        let opcode: &[u8] = match size {
            Size::Byte => &[0x0f, 0xbe],
            Size::Word => &[0x0f, 0xbf],
            Size::Dword => &[0x63],
            Size::Qword => &[0x8b],
        };
        self.op(Size::Qword, opcode, to.0, from.into(), &[]);
    }

    /// Replaces the low 16 bits of `to` and keeps the rest.
    pub fn merge_word(&mut self, to: Reg, from: Reg) {
        self.op(Size::Word, &[0x8b], to.0, from.into(), &[]);
    }

    /// Never by `xor`: the flags stay.
    pub fn load_constant(&mut self, to: Reg, value: u64) {
        let wide = value > u32::MAX.into();
        self.bytes.extend((wide || to.0 >= 8).then_some(0x40 | u8::from(wide) << 3 | to.0 >> 3));
        self.bytes.push(0xb8 | to.0 & 7);
        self.raw(&value.to_le_bytes()[..if wide { 8 } else { 4 }]);
    }

    /// An address that moves with the module that is being translated.
    pub fn load_address(&mut self, to: Reg, address: u64) {
        self.load_movable(to, address, false);
    }

    pub fn load_negated_address(&mut self, to: Reg, address: u64) {
        self.load_movable(to, address.wrapping_neg(), true);
    }

    fn load_movable(&mut self, to: Reg, value: u64, is_negated: bool) {
        self.load_constant(to, value);
        if value > u32::MAX.into() {
            self.movables.push(Movable { offset: self.offset() - 8, is_negated });
        }
    }

    pub fn store(&mut self, to: impl Into<Operand>, from: Reg) {
        self.op(Size::Qword, &[0x89], from.0, to.into(), &[]);
    }

    pub fn store_dword(&mut self, to: impl Into<Operand>, from: Reg) {
        self.op(Size::Dword, &[0x89], from.0, to.into(), &[]);
    }

    /// From al, cl, dl or bl.
    pub fn store_byte(&mut self, to: Mem, from: Reg) {
        self.op(Size::Byte, &[0x88], from.0, to.into(), &[]);
    }

    /// A qword is sign-extended.
    pub fn store_constant(&mut self, size: Size, to: impl Into<Operand>, value: u32) {
        match size {
            Size::Byte => self.op(size, &[0xc6], 0, to.into(), &[value as u8]),
            _ => self.op(size, &[0xc7], 0, to.into(), &value.to_le_bytes()),
        }
    }

    /// Any 64 bits, without a register.
    pub fn store_word(&mut self, to: Mem, value: u64) {
        self.store_constant(Size::Qword, to, value as u32);
        if i32::try_from(value as i64).is_err() {
            self.store_constant(Size::Dword, Mem { displacement: to.displacement + 4, ..to }, (value >> 32) as u32);
        }
    }

    /// `prefetchw`
    pub fn prepare_to_write(&mut self, memory: Mem) {
        self.op(Size::Dword, &[0x0f, 0x0d], 1, memory.into(), &[]);
    }

    pub fn lea(&mut self, to: Reg, address: impl Into<Operand>) {
        self.op(Size::Qword, &[0x8d], to.0, address.into(), &[]);
    }

    pub fn alu(&mut self, operation: Alu, to: Reg, from: impl Into<Operand>) {
        self.op(Size::Qword, &[(operation as u8) << 3 | 3], to.0, from.into(), &[]);
    }

    pub fn alu_constant(&mut self, operation: Alu, size: Size, to: impl Into<Operand>, value: i32) {
        let bytes = value.to_le_bytes();
        match size {
            Size::Byte => self.op(size, &[0x80], operation as u8, to.into(), &bytes[..1]),
            _ if i8::try_from(value).is_ok() => self.op(size, &[0x83], operation as u8, to.into(), &bytes[..1]),
            _ => self.op(size, &[0x81], operation as u8, to.into(), &bytes),
        }
    }

    /// To al, cl, dl or bl.
    pub fn add_byte(&mut self, to: Reg, from: Mem) {
        self.op(Size::Byte, &[0x02], to.0, from.into(), &[]);
    }

    pub fn test(&mut self, register: Reg) {
        self.op(Size::Qword, &[0x85], register.0, register.into(), &[]);
    }

    pub fn test_byte(&mut self, operand: impl Into<Operand>, bits: u8) {
        self.op(Size::Byte, &[0xf6], 0, operand.into(), &[bits]);
    }

    pub fn test_dword(&mut self, operand: impl Into<Operand>, bits: u32) {
        self.op(Size::Dword, &[0xf7], 0, operand.into(), &bits.to_le_bytes());
    }

    /// The carry flag becomes bit `index` of `bits`.
    pub fn test_bit(&mut self, bits: Reg, index: Reg) {
        self.op(Size::Dword, &[0x0f, 0xa3], index.0, bits.into(), &[]);
    }

    pub fn shift(&mut self, direction: Shift, register: Reg, count: u32) {
        self.op(Size::Qword, &[0xc1], direction as u8, register.into(), &[count as u8]);
    }

    pub fn shift_by_cl(&mut self, direction: Shift, register: Reg) {
        self.op(Size::Qword, &[0xd3], direction as u8, register.into(), &[]);
    }

    /// The register, which is not 0, becomes the number of its lowest bit. Older processors take `tzcnt` for `bsf`.
    pub fn lowest_bit(&mut self, register: Reg) {
        self.bytes.push(0xf3);
        self.op(Size::Qword, &[0x0f, 0xbc], register.0, register.into(), &[]);
    }

    pub fn multiply(&mut self, to: Reg, by: Reg) {
        self.op(Size::Qword, &[0x0f, 0xaf], to.0, by.into(), &[]);
    }

    pub fn not(&mut self, register: Reg) {
        self.op(Size::Qword, &[0xf7], 2, register.into(), &[]);
    }

    pub fn negate(&mut self, register: Reg) {
        self.op(Size::Qword, &[0xf7], 3, register.into(), &[]);
    }

    pub fn swap_bytes(&mut self, register: Reg) {
        self.raw(&[0x48 | register.0 >> 3, 0x0f, 0xc8 | register.0 & 7]);
    }

    pub fn move_if(&mut self, condition: Cc, to: Reg, from: Reg) {
        self.op(Size::Qword, &[0x0f, 0x40 | condition.0], to.0, from.into(), &[]);
    }

    pub fn set_if(&mut self, condition: Cc, to: impl Into<Operand>) {
        self.op(Size::Byte, &[0x0f, 0x90 | condition.0], 0, to.into(), &[]);
    }

    /// `lock xadd`
    pub fn fetch_add(&mut self, size: Size, to: Near, register: Reg) {
        self.bytes.push(0xf0);
        self.op(size, &[0x0f, 0xc1], register.0, to.into(), &[]);
    }

    pub fn push(&mut self, from: impl Into<Operand>) {
        self.op(Size::Dword, &[0xff], 6, from.into(), &[]);
    }

    pub fn pop(&mut self, to: impl Into<Operand>) {
        self.op(Size::Dword, &[0x8f], 0, to.into(), &[]);
    }

    pub fn jump_through(&mut self, target: impl Into<Operand>) {
        self.op(Size::Dword, &[0xff], 4, target.into(), &[]);
    }

    /// A branch whose target is filled in by [`Emitter::bind`].
    pub fn branch(&mut self, branch: Branch) -> Hole {
        match branch {
            Branch::Jump => self.bytes.push(0xe9),
            Branch::Call => self.bytes.push(0xe8),
            Branch::If(condition) => self.raw(&[0x0f, 0x80 | condition.0]),
        }
        self.raw(&[0; 4]);
        Hole(self.offset() - 4)
    }

    /// A branch whose target can be changed while other threads run it.
    pub fn patchable(&mut self, branch: Branch) -> Hole {
        let opcode_len = if matches!(branch, Branch::If(_)) { 2 } else { 1 };
        match (self.offset() + opcode_len) % 16 {
            13 => self.raw(&[0x0f, 0x1f, 0x00]),
            14 => self.raw(&[0x66, 0x90]),
            15 => self.raw(&[0x90]),
            _ => {}
        }
        self.branch(branch)
    }

    pub fn branch_to(&mut self, branch: Branch, target: u32) {
        let hole = self.branch(branch);
        self.bind(hole, target);
    }

    pub fn bind(&mut self, hole: Hole, target: u32) {
        self.bytes[(hole.0 - self.start) as usize..][..4].copy_from_slice(&hole.displacement_to(target).to_le_bytes());
    }

    pub fn bind_here(&mut self, hole: Hole) {
        self.bind(hole, self.offset());
    }

    /// `jrcxz`, the one branch on a value that leaves the flags alone.
    pub fn jump_if_rcx_zero(&mut self) -> ShortHole {
        self.short_branch(&[0xe3])
    }

    pub fn short_jump_if(&mut self, condition: Cc) -> ShortHole {
        self.short_branch(&[0x70 | condition.0])
    }

    pub fn short_jump(&mut self) -> ShortHole {
        self.short_branch(&[0xeb])
    }

    pub fn short_branch(&mut self, opcode: &[u8]) -> ShortHole {
        self.raw(opcode);
        self.bytes.push(0);
        ShortHole(self.offset() - 1)
    }

    pub fn bind_short_here(&mut self, hole: ShortHole) {
        let distance = self.offset() - hole.0 - 1;
        assert!(distance < 128, "a short branch out of range");
        self.bytes[(hole.0 - self.start) as usize] = distance as u8;
    }

    pub fn plain(&mut self, instruction: Plain) {
        self.raw(match instruction {
            Plain::Ret => &[0xc3],
            Plain::Syscall => &[0x0f, 0x05],
            Plain::Lahf => &[0x9f],
            Plain::Sahf => &[0x9e],
            Plain::Pushf => &[0x9c],
            Plain::Popf => &[0x9d],
            Plain::Cld => &[0xfc],
            Plain::Rdtsc => &[0x0f, 0x31],
            Plain::RepMovsb => &[0xf3, 0xa4],
            Plain::Pause => &[0xf3, 0x90],
        });
    }
}

/// Instructions without operands.
#[derive(Clone, Copy)]
pub enum Plain {
    Ret,
    Syscall,
    Lahf,
    Sahf,
    Pushf,
    Popf,
    Cld,
    Rdtsc,
    RepMovsb,
    Pause,
}
