//! The machine code around a frame's instruction, as text.

use hunt_replayer::StackFrame;
use hunt_report::words::{Instruction, disassemble};

/// The instructions, and the index of the frame's own. There are none where the trace has no code.
pub fn around(frame: &StackFrame) -> (Vec<Instruction>, usize) {
    let instructions = frame.code.map(|code| disassemble(code.start, code.bytes)).unwrap_or_default();
    let own = instructions.partition_point(|it| Some(it.address) <= frame.pc).saturating_sub(1);
    (instructions, own)
}

/// How far the first and the last instruction are from the frame's own.
pub fn reach(frame: &StackFrame) -> (i64, i64) {
    let (instructions, own) = around(frame);
    (-(own as i64), instructions.len().saturating_sub(own + 1) as i64)
}
