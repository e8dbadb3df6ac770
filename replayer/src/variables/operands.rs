//! The registers at an access that are known from the access itself.

use hunt_traces::Span;
use iced_x86::{Decoder, Mnemonic, OpKind, Register};

use crate::StackFrame;

/// The base register follows from the address, and the register that is stored from the bytes.
pub(super) fn known(frame: &StackFrame, access: Span, written: Option<&[u8]>) -> Vec<(u8, u64)> {
    let code =
        frame.code.zip(frame.pc).and_then(|(code, pc)| code.bytes.get(pc.0.checked_sub(code.start.0)? as usize..));
    let instruction = Decoder::new(64, code.unwrap_or_default(), 0).decode();
    let number = |register: Register| register.is_gpr().then(|| register.full_register().number() as u8);
    let is_plain = instruction.memory_index() == Register::None
        && !instruction.has_segment_prefix()
        && instruction.memory_size().size() as u64 == access.len();
    let base = number(instruction.memory_base()).filter(|_| is_plain && instruction.memory_base().is_gpr64());
    let base = base.map(|base| (base, access.start.0.wrapping_sub(instruction.memory_displacement64())));
    // A narrower store shows only a part of its register.
    let is_whole = instruction.mnemonic() == Mnemonic::Mov && instruction.op1_kind() == OpKind::Register;
    let word = written.and_then(|bytes| bytes.try_into().ok()).map(u64::from_le_bytes).filter(|_| is_whole);
    base.into_iter().chain(number(instruction.op1_register()).zip(word)).collect()
}
