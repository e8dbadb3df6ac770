//! The usual cases of keeping the shadow and of looking a range up in it, in line.
//!
//! Each piece changes rcx, rdx, r11 and the flags. Where a case is not the usual one it changes nothing else, and
//! takes one of the branches that it gives; the runtime's routines then do all the work.

use super::emit::*;
use super::region::Translator;
use crate::log::shadow::{GRANULE, mark};

/// Longer blocks and ranges are left to the runtime. Their marks fit in the shadow's margin.
const LONGEST: i32 = 4096;
const END: u8 = mark::START << 1;

/// Words in the code cache, since no instruction can hold them.
pub mod constant {
    use super::{END, mark};

    pub const BAD: u32 = 0;
    pub const BAD_BUT_FIRST: u32 = 8;
    pub const ENDS: u32 = 16;
    pub const ALL: [[u8; 8]; 3] =
        [[mark::BAD; 8], (u64::from_le_bytes([mark::BAD; 8]) << 8).to_le_bytes(), [mark::START | END; 8]];
}

impl Translator<'_> {
    fn constant(&self, offset: u32) -> Near {
        self.e.near(self.runtime.constants + offset)
    }

    /// Branches unless rdx is the offset of the last byte of something short.
    fn unless_short(&mut self) -> Hole {
        self.e.alu_constant(Alu::Cmp, Size::Qword, RDX, LONGEST);
        self.e.branch(Branch::If(Cc::ABOVE_OR_EQUAL))
    }

    /// Sets the marks from r11 to r11 + rdx, the first one first. Its neighbours may be another thread's.
    fn fill(&mut self, value: u8) {
        let (value, last) = (u32::from_le_bytes([value; 4]), |back: i32| R11.plus(-back).indexed(RDX, 1));
        let e = &mut *self.e;
        e.alu_constant(Alu::Cmp, Size::Dword, RDX, 3);
        let is_long = e.short_jump_if(Cc::ABOVE_OR_EQUAL);
        e.load_sized(Size::Dword, RCX, RDX);
        e.shift(Shift::Right, RCX, 1);
        for place in [R11.plus(0), R11.plus(0).indexed(RCX, 1), last(0)] {
            e.store_constant(Size::Byte, place, value);
        }
        let done = e.short_jump();
        e.bind_short_here(is_long);
        e.store_constant(Size::Dword, R11.plus(0), value);
        e.store_constant(Size::Dword, last(3), value);
        e.lea(RCX, RDX.plus(-8));
        e.test(RCX);
        let is_covered = e.short_jump_if(Cc::SIGN);
        e.store_constant(Size::Dword, R11.plus(4), value);
        let top = e.offset();
        e.store_constant(Size::Dword, R11.plus(1).indexed(RCX, 1), value);
        e.store_constant(Size::Dword, R11.plus(5).indexed(RCX, 1), value);
        e.alu_constant(Alu::Sub, Size::Dword, RCX, 8);
        e.branch_to(Branch::If(Cc::ABOVE_OR_EQUAL), top);
        [done, is_covered].into_iter().for_each(|hole| e.bind_short_here(hole));
    }

    /// Marks the block at rax as live.
    pub fn open_block(&mut self, size: impl Into<Operand> + Copy) -> Vec<Hole> {
        self.e.load(RDX, size);
        self.e.alu_constant(Alu::Sub, Size::Qword, RDX, 1);
        let mut unusual = vec![self.unless_short()];
        self.e.test(RAX);
        unusual.push(self.e.branch(Branch::If(Cc::EQUAL)));
        self.e.test_byte(RAX, GRANULE as u8 - 1);
        unusual.push(self.e.branch(Branch::If(Cc::NOT_EQUAL)));
        self.e.load(R11, RAX);
        self.find_mark();
        self.e.shift(Shift::Right, RDX, GRANULE.ilog2());
        // Memory that has no marks yet needs a fence.
        for neighbour in [R11.plus(-1), R11.plus(1).indexed(RDX, 1)] {
            self.e.alu_constant(Alu::Cmp, Size::Byte, neighbour, 0);
            unusual.push(self.e.branch(Branch::If(Cc::EQUAL)));
        }
        self.fill(0);
        self.e.load(RCX, size);
        self.e.negate(RCX);
        self.e.alu_constant(Alu::And, Size::Dword, RCX, GRANULE as i32 - 1);
        self.e.alu_constant(Alu::Or, Size::Dword, RCX, END.into());
        self.e.store_byte(R11.plus(0).indexed(RDX, 1), RCX);
        self.e.alu_constant(Alu::Or, Size::Byte, R11.plus(0), mark::START.into());
        unusual
    }

    /// Marks the block at r11 as freed.
    pub fn close_block(&mut self) -> Vec<Hole> {
        self.find_mark();
        self.e.load(RCX, R11.plus(0));
        self.e.test_byte(RCX, mark::START);
        let mut unusual = vec![self.e.branch(Branch::If(Cc::EQUAL))];
        self.e.alu_constant(Alu::Sub, Size::Qword, RCX, mark::START.into());
        self.e.load_constant(RDX, 0);
        self.e.alu(Alu::And, RCX, self.constant(constant::ENDS));
        let found = self.e.short_jump_if(Cc::NOT_EQUAL);
        let top = self.e.offset();
        self.e.alu_constant(Alu::Add, Size::Dword, RDX, 8);
        self.e.alu_constant(Alu::Cmp, Size::Dword, RDX, LONGEST / GRANULE as i32);
        unusual.push(self.e.branch(Branch::If(Cc::ABOVE_OR_EQUAL)));
        self.e.load(RCX, R11.plus(0).indexed(RDX, 1));
        self.e.alu(Alu::And, RCX, self.constant(constant::ENDS));
        self.e.branch_to(Branch::If(Cc::EQUAL), top);
        self.e.bind_short_here(found);
        self.e.lowest_bit(RCX);
        // The bit of an end has an odd number. The next block's start shows that this one's end is lost.
        const { assert!(END.ilog2() % 2 == 1) };
        self.e.test_byte(RCX, 1);
        unusual.push(self.e.branch(Branch::If(Cc::EQUAL)));
        self.e.shift(Shift::Right, RCX, 3);
        self.e.alu(Alu::Add, RDX, RCX);
        self.fill(mark::ALL_BAD);
        unusual
    }

    /// Goes on only if the bytes from r11 to r11 + rdx are all unmarked.
    pub fn unless_clean(&mut self) -> Vec<Hole> {
        let mut unusual = vec![self.unless_short()];
        self.e.load_sized(Size::Dword, RCX, R11);
        self.e.alu_constant(Alu::And, Size::Dword, RCX, GRANULE as i32 - 1);
        self.e.alu(Alu::Add, RDX, RCX);
        self.find_mark();
        self.e.load_sized(Size::Dword, RCX, RDX);
        self.e.alu_constant(Alu::And, Size::Dword, RCX, GRANULE as i32 - 1);
        self.e.shift(Shift::Right, RDX, GRANULE.ilog2());
        self.e.add_byte(RCX, R11.plus(0).indexed(RDX, 1));
        self.e.test_byte(RCX, mark::ALL_BAD);
        unusual.push(self.e.branch(Branch::If(Cc::NOT_EQUAL)));
        // The rdx granules before the last must be whole.
        self.e.alu_constant(Alu::Sub, Size::Dword, RDX, 8);
        let are_few = self.e.short_jump_if(Cc::BELOW);
        let top = self.e.offset();
        self.e.load(RCX, R11.plus(0).indexed(RDX, 1));
        self.e.alu(Alu::And, RCX, self.constant(constant::BAD));
        unusual.push(self.e.branch(Branch::If(Cc::NOT_EQUAL)));
        self.e.alu_constant(Alu::Sub, Size::Dword, RDX, 8);
        self.e.branch_to(Branch::If(Cc::ABOVE_OR_EQUAL), top);
        self.e.bind_short_here(are_few);
        // The marks beyond those that are left are shifted out, by 8 * (7 - their count) bits.
        self.e.load(R11, R11.plus(-1));
        self.e.alu(Alu::And, R11, self.constant(constant::BAD_BUT_FIRST));
        self.e.not(RDX);
        self.e.lea(RCX, Mem::default().indexed(RDX, 8));
        self.e.shift_by_cl(Shift::Left, R11);
        self.e.test(R11);
        unusual.push(self.e.branch(Branch::If(Cc::NOT_EQUAL)));
        unusual
    }
}
