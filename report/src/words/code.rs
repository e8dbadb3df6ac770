//! Machine code as text.

use capstone::arch::x86::{ArchMode, ArchSyntax};
use capstone::prelude::*;
use hunt_replayer::Address;

/// One instruction, in Intel's syntax.
pub struct Instruction {
    /// Where it starts.
    pub address: Address,
    /// Its machine code.
    pub bytes: Vec<u8>,
    /// Its name, with any prefixes.
    pub mnemonic: String,
    /// They may be none.
    pub operands: String,
}

/// The instructions from `start` on, up to the first that is cut off or invalid.
pub fn disassemble(start: Address, bytes: &[u8]) -> Vec<Instruction> {
    let decode = || {
        let decoder = Capstone::new().x86().mode(ArchMode::Mode64).syntax(ArchSyntax::Intel).build().ok()?;
        let decoded = decoder.disasm_all(bytes, start.0).ok()?;
        let instructions = decoded.iter().map(|it| Instruction {
            address: Address(it.address()),
            bytes: it.bytes().to_vec(),
            mnemonic: it.mnemonic().unwrap_or_default().to_owned(),
            operands: it.op_str().unwrap_or_default().to_owned(),
        });
        Some(instructions.collect())
    };
    decode().unwrap_or_default()
}
