//! The machine code around a frame's instruction, as text.

use capstone::arch::x86::{ArchMode, ArchSyntax};
use capstone::prelude::*;
use hunt_replayer::{Address, StackFrame};

pub struct Instruction {
    pub address: Address,
    pub mnemonic: String,
    pub operands: String,
}

/// The instructions, and the index of the frame's own. There are none where the trace has no code.
pub fn around(frame: &StackFrame) -> (Vec<Instruction>, usize) {
    let decode = || {
        let code = frame.code?;
        let decoder = Capstone::new().x86().mode(ArchMode::Mode64).syntax(ArchSyntax::Intel).build().ok()?;
        let decoded = decoder.disasm_all(code.bytes, code.start.0).ok()?;
        let instructions = decoded.iter().map(|it| Instruction {
            address: Address(it.address()),
            mnemonic: it.mnemonic().unwrap_or_default().to_owned(),
            operands: it.op_str().unwrap_or_default().to_owned(),
        });
        Some(instructions.collect::<Vec<_>>())
    };
    let instructions = decode().unwrap_or_default();
    let own = instructions.partition_point(|it| Some(it.address) <= frame.pc).saturating_sub(1);
    (instructions, own)
}

/// How far the first and the last instruction are from the frame's own.
pub fn reach(frame: &StackFrame) -> (i64, i64) {
    let (instructions, own) = around(frame);
    (-(own as i64), instructions.len().saturating_sub(own + 1) as i64)
}
