//! Works out what `what()` returns. The process can run no more, so the function is interpreted.
//!
//! Nearly every one returns a constant or a string's bytes, which takes few kinds of instruction even unoptimised. At
//! any other kind there is no answer.

use hunt_traces::Address;
use iced_x86::{ConditionCode, Decoder, Instruction, Mnemonic, OpKind, Register};
use rustc_hash::FxHashMap;

use crate::memory::Memory;

/// It follows the two destructors in the vtable.
const WHAT: u64 = 16;
const MOST_STEPS: usize = 1000;
const LONGEST_INSTRUCTION: usize = 15;
/// No process has memory here. It is the top of the stack, and the address to return to.
const NOWHERE: u64 = 1 << 62;
const RAX: usize = 0;
const RSP: usize = 4;
const RBP: usize = 5;
const RDI: usize = 7;

struct Machine<'a> {
    memory: &'a Memory,
    registers: [u64; 16],
    /// The process's own memory stays as it is.
    written: FxHashMap<u64, u8>,
    /// The zero flag, the only one that is kept.
    is_zero: bool,
}

/// The text of the `std::exception` at `this`.
pub fn call_what(memory: &Memory, this: Address) -> Option<Address> {
    let mut machine = Machine { memory, registers: [0; 16], written: FxHashMap::default(), is_zero: false };
    (machine.registers[RDI], machine.registers[RSP]) = (this.0, NOWHERE);
    machine.push(NOWHERE);
    let mut pc = memory.word(Address(memory.word(this)?) + WHAT)?;
    for _ in 0..MOST_STEPS {
        pc = machine.step(&Decoder::with_ip(64, &memory.bytes(Address(pc), LONGEST_INSTRUCTION), pc, 0).decode())?;
        if pc == NOWHERE {
            return Some(Address(machine.registers[RAX]));
        }
    }
    None
}

fn mask(size: usize) -> u64 {
    u64::MAX >> (64 - 8 * size.clamp(1, 8))
}

/// The number of a general register, unless it is a high byte.
fn number(register: Register) -> Option<usize> {
    let is_high = (Register::AH..=Register::BH).contains(&register);
    (register.is_gpr() && !is_high).then(|| register.full_register().number())
}

impl Machine<'_> {
    /// Gives the next instruction's address.
    fn step(&mut self, it: &Instruction) -> Option<u64> {
        use Mnemonic::*;
        match it.mnemonic() {
            Nop | Endbr64 => {}
            Mov | Movzx => self.set(it, self.get(it, 1)?)?,
            Lea => self.set(it, self.address(it)?)?,
            Push => self.push(self.get(it, 0)?),
            Pop => self.pop().and_then(|value| self.set(it, value))?,
            Leave => {
                self.registers[RSP] = self.registers[RBP];
                self.registers[RBP] = self.pop()?;
            }
            Ret => return self.pop(),
            Jmp => return self.get(it, 0),
            Call => return self.get(it, 0).inspect(|_| self.push(it.next_ip())),
            Je | Jne => return if self.holds(it) { self.get(it, 0) } else { Some(it.next_ip()) },
            Cmove | Cmovne => self.set(it, self.get(it, u32::from(self.holds(it)))?)?,
            Sete | Setne => self.set(it, self.holds(it).into())?,
            Add | Sub | Cmp | And | Test | Xor | Inc => {
                let (a, b) = (self.get(it, 0)?, if it.mnemonic() == Inc { 1 } else { self.get(it, 1)? });
                let result = match it.mnemonic() {
                    Add | Inc => a.wrapping_add(b),
                    Sub | Cmp => a.wrapping_sub(b),
                    Xor => a ^ b,
                    _ => a & b,
                };
                let size =
                    if it.op0_kind() == OpKind::Memory { it.memory_size().size() } else { it.op0_register().size() };
                self.is_zero = result & mask(size) == 0;
                if !matches!(it.mnemonic(), Cmp | Test) {
                    self.set(it, result)?;
                }
            }
            _ => return None,
        }
        Some(it.next_ip())
    }

    fn holds(&self, it: &Instruction) -> bool {
        (it.condition_code() == ConditionCode::e) == self.is_zero
    }

    fn register(&self, register: Register) -> Option<u64> {
        Some(self.registers[number(register)?] & mask(register.size()))
    }

    fn address(&self, it: &Instruction) -> Option<u64> {
        let operand = (0..it.op_count()).find(|operand| it.op_kind(*operand) == OpKind::Memory)?;
        it.virtual_address(operand, 0, |register, _, _| match register {
            Register::DS | Register::SS | Register::CS | Register::ES => Some(0),
            _ => self.register(register),
        })
    }

    fn get(&self, it: &Instruction, operand: u32) -> Option<u64> {
        match it.op_kind(operand) {
            OpKind::Register => self.register(it.op_register(operand)),
            OpKind::Memory => self.load(self.address(it)?, it.memory_size().size()),
            OpKind::NearBranch64 => Some(it.near_branch_target()),
            _ => it.try_immediate(operand).ok(),
        }
    }

    /// Writes the first operand.
    fn set(&mut self, it: &Instruction, value: u64) -> Option<()> {
        if it.op0_kind() == OpKind::Memory {
            return self.address(it).map(|address| self.store(address, it.memory_size().size(), value));
        }
        let (register, size) = (&mut self.registers[number(it.op0_register())?], it.op0_register().size());
        *register = (value & mask(size)) | if size < 4 { *register & !mask(size) } else { 0 };
        Some(())
    }

    fn load(&self, address: u64, size: usize) -> Option<u64> {
        let real = self.memory.bytes(Address(address), size);
        (0..size).rev().try_fold(0, |value, index| {
            let byte = self.written.get(&address.wrapping_add(index as u64)).or(real.get(index))?;
            Some(value << 8 | u64::from(*byte))
        })
    }

    fn store(&mut self, address: u64, size: usize, value: u64) {
        self.written.extend((0..size as u64).map(|index| address.wrapping_add(index)).zip(value.to_le_bytes()));
    }

    fn push(&mut self, value: u64) {
        self.registers[RSP] = self.registers[RSP].wrapping_sub(8);
        self.store(self.registers[RSP], 8, value);
    }

    fn pop(&mut self) -> Option<u64> {
        self.load(self.registers[RSP], 8).inspect(|_| self.registers[RSP] = self.registers[RSP].wrapping_add(8))
    }
}
