//! Works out which value a program died on, from the instruction that faulted and its registers.

use hunt_traces::{Address, Crash, Registers};
use iced_x86::{Decoder, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};

use crate::Code;

const SIGILL: i32 = 4;
const SIGBUS: i32 = 7;
const SIGSEGV: i32 = 11;

/// A value that was used as an address and was none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Suspect {
    pub value: u64,
    /// Where the instructions just before read it.
    pub loaded_from: Option<Address>,
}

fn value_of(registers: &Registers, register: Register) -> Option<u64> {
    match register {
        Register::FS => Some(registers.fs_base),
        _ if register.is_segment_register() => Some(0),
        _ if register.is_gpr() => {
            Some(registers.general[register.full_register().number()] & (u64::MAX >> (64 - 8 * register.size())))
        }
        _ => None,
    }
}

fn is_canonical(address: u64) -> bool {
    address >> 47 == 0
}

/// Whether the processor refused an address or an instruction.
pub(super) fn is_fault(crash: &Crash) -> bool {
    crash.code > 0 && [SIGSEGV, SIGBUS, SIGILL].contains(&crash.signal)
}

/// `code` is that around the crash's instruction.
pub(super) fn suspects(crash: &Crash, code: Option<Code>) -> Vec<Suspect> {
    if !is_fault(crash) {
        return Vec::new();
    }
    let registers = &crash.registers;
    let bare = |value| Suspect { value, loaded_from: None };
    if crash.address == Some(Address(registers.rip)) {
        return vec![bare(registers.rip)];
    }
    let decode = |code: Code| {
        Decoder::with_ip(64, code.bytes, code.start.0, 0)
            .into_iter()
            .take_while(|it| it.ip() <= registers.rip)
            .collect()
    };
    let mut before: Vec<Instruction> = code.map(decode).unwrap_or_default();
    let Some(faulting) = before.pop().filter(|it| it.ip() == registers.rip) else {
        return crash.address.map(|it| bare(it.0)).into_iter().collect();
    };

    let mut factory = InstructionInfoFactory::new();
    let mut pointers = Vec::new();
    for memory in factory.info(&faulting).used_memory() {
        let Some(address) = memory.virtual_address(0, |register, _, _| value_of(registers, register)) else { continue };
        // A fault's address may be that of the access's second page.
        if crash.address.map_or(!is_canonical(address), |fault| fault.0.wrapping_sub(address) < 64) {
            pointers.push(memory.base());
            pointers.extend((memory.scale() == 1).then_some(memory.index()));
        }
    }
    let is_branch = faulting.is_call_near_indirect() || faulting.is_jmp_near_indirect();
    pointers.extend(is_branch.then(|| faulting.op0_register()));
    pointers.retain(|register| register.is_gpr64() && *register != Register::RSP);
    let suspect = |register| {
        Some(Suspect { value: value_of(registers, register)?, loaded_from: load_of(register, &before, registers) })
    };
    pointers.into_iter().filter_map(suspect).collect()
}

/// The address from which `register` was last loaded, if the registers that made it up are still the same.
fn load_of(register: Register, before: &[Instruction], registers: &Registers) -> Option<Address> {
    let (mut factory, mut changed) = (InstructionInfoFactory::new(), Vec::new());
    for instruction in before.iter().rev().take_while(|it| !it.is_call_near() && !it.is_call_near_indirect()) {
        let used = factory.info(instruction).used_registers().iter();
        changed.extend(
            used.filter(|it| !matches!(it.access(), OpAccess::Read | OpAccess::CondRead))
                .map(|it| it.register().full_register()),
        );
        if changed.contains(&register) {
            let is_load = instruction.mnemonic() == Mnemonic::Mov && instruction.op1_kind() == OpKind::Memory;
            let unchanged =
                |part: Register, _, _| value_of(registers, part).filter(|_| !changed.contains(&part.full_register()));
            return is_load.then(|| instruction.virtual_address(1, 0, unchanged)).flatten().map(Address);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use iced_x86::{Code as Op, Encoder, MemoryOperand};

    use super::*;

    const START: u64 = 0x1000;

    fn at_last_of(instructions: &[Instruction], general: &[(usize, u64)], address: Option<u64>) -> Vec<Suspect> {
        let (mut encoder, mut registers, mut end) = (Encoder::new(64), Registers::default(), START);
        for instruction in instructions {
            registers.rip = end;
            end += encoder.encode(instruction, end).unwrap() as u64;
        }
        general.iter().for_each(|&(number, value)| registers.general[number] = value);
        let crash = Crash { signal: SIGSEGV, code: 1, address: address.map(Address), registers, ..Crash::default() };
        suspects(&crash, Some(Code { start: Address(START), bytes: &encoder.take_buffer() }))
    }

    fn load(to: Register, base: Register, displacement: i64) -> Instruction {
        Instruction::with2(Op::Mov_r64_rm64, to, MemoryOperand::with_base_displ(base, displacement)).unwrap()
    }

    #[test]
    fn the_base_register_is_traced_to_its_load() {
        let code = [load(Register::RAX, Register::RBX, 8), load(Register::RDX, Register::RAX, 16)];
        let found = at_last_of(&code, &[(0, 0x40), (3, 0x5000)], Some(0x50));
        assert_eq!(found, [Suspect { value: 0x40, loaded_from: Some(Address(0x5008)) }]);
    }

    #[test]
    fn a_load_that_replaced_its_own_base_has_no_known_address() {
        let code = [load(Register::RAX, Register::RAX, 8), load(Register::RDX, Register::RAX, 0)];
        let found = at_last_of(&code, &[(0, 0x4141 << 48)], None);
        assert_eq!(found, [Suspect { value: 0x4141 << 48, loaded_from: None }]);
    }
}
