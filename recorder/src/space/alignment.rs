//! Tells the program's own unaligned accesses from hunt's. The processor's fault gives no address.

use hunt_traces::{Address, Registers};
use iced_x86::{Decoder, InstructionInfoFactory, Register, UsedMemory};

use super::State;

const LONGEST_INSTRUCTION: usize = 15;

impl State {
    /// Whether the program's next instruction fails the alignment check, which spares vectors.
    pub fn is_misaligned(&self, registers: &Registers) -> bool {
        let bytes = self.memory.bytes(Address(registers.rip), LONGEST_INSTRUCTION);
        let instruction = Decoder::with_ip(64, &bytes, registers.rip, 0).decode();
        let value = |register: Register, _, _| match register {
            Register::FS => Some(registers.fs_base),
            _ if register.is_gpr() => Some(registers.general[register.full_register().number()]),
            _ => Some(0),
        };
        let is_misaligned = |access: &UsedMemory| {
            let size = access.memory_size().size() as u64;
            matches!(size, 2 | 4 | 8) && access.virtual_address(0, value).is_some_and(|address| address % size != 0)
        };
        InstructionInfoFactory::new().info(&instruction).used_memory().iter().any(is_misaligned)
    }
}
