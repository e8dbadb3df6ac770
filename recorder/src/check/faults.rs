//! Finds the block that a faulting access was meant for.

use hunt_heap::{Entry, Verdict};
use hunt_traces::{Address, Blame, Registers, Span};
use iced_x86::{InstructionInfoFactory, OpAccess, Register, UsedMemory};

use super::model::Check;
use super::reads::Walks;
use crate::log::layout::PAGE;
use crate::log::notice::Signal;

/// A block ends less than a page before its mapping does, and an access may begin that far before the byte that faults.
const JUST_OUTSIDE: u64 = PAGE as u64 + WIDEST;
const WIDEST: u64 = 64;

fn value_of(register: Register, registers: &Registers) -> Option<u64> {
    match register {
        Register::FS => Some(registers.fs_base),
        _ if register.is_segment_register() => Some(0),
        _ => register.is_gpr().then(|| registers.general[register.full_register().number()]),
    }
}

/// The operand by which the interrupted instruction reaches `address`.
fn operand_at(signal: &Signal, address: Address) -> Option<UsedMemory> {
    let operands = InstructionInfoFactory::new().info(&signal.site.instruction()).used_memory().to_vec();
    let reaches = |operand: &UsedMemory| {
        let start = operand.virtual_address(0, |register, _, _| value_of(register, &signal.registers));
        start.is_none_or(|start| address.0.wrapping_sub(start) < WIDEST)
    };
    operands.into_iter().find(reaches)
}

impl Check<'_> {
    /// `walks` are the thread's.
    pub fn judge_fault(&self, signal: &Signal, address: Address, walks: &Walks) -> Option<Verdict> {
        let operand = operand_at(signal, address);
        let reads = operand.is_some_and(|it| matches!(it.access(), OpAccess::Read | OpAccess::CondRead));
        let walked = || walks.ending_at(address, self.caller.stack.top().path).filter(|_| reads);
        let verdict = match self.model.heap.judge_fault(address) {
            None if self.model.heap.at(address).is_none() => {
                walked().or_else(|| self.just_outside(address, &operand?, &signal.registers))
            }
            verdict => verdict,
        }?;
        Some(Verdict { kind: if reads { verdict.kind.as_read() } else { verdict.kind }, ..verdict })
    }

    /// A register that holds the block's start shows it from as far as the block is long.
    fn just_outside(&self, address: Address, operand: &UsedMemory, registers: &Registers) -> Option<Verdict> {
        let (heap, span) = (&self.model.heap, Span::at(address, 1));
        let distance = |entry: &Entry| entry.extent().hull(span).len() - entry.extent().len();
        let pointers = [operand.base(), operand.index()].into_iter().filter(|it| it.is_gpr() && *it != Register::RSP);
        let mut pointed = pointers.filter_map(|it| {
            let pointer = Address(value_of(it, registers)?);
            let entry = heap.at(pointer).map(|found| found.1).filter(|entry| entry.is_live())?;
            let reach = if pointer == entry.block.span.start { entry.extent().len() } else { 0 };
            (distance(entry) <= JUST_OUTSIDE + reach).then_some(entry)
        });
        if let Some(entry) = pointed.next() {
            return Some(Verdict::against(entry, span, Blame::BaseRegister));
        }
        // Only a block with pages of its own: a small one at the end of the heap is there by chance.
        let above = heap.at(address.align_down(PAGE as u64) + PAGE as u64 + WIDEST).map(|found| found.1);
        let near = [heap.live_below(address), above.filter(|_| address.0 % PAGE as u64 >= PAGE as u64 - WIDEST)];
        let is_beside =
            |entry: &&Entry| entry.is_live() && entry.extent().len() >= PAGE as u64 && distance(entry) <= JUST_OUTSIDE;
        let entry = near.into_iter().flatten().find(is_beside).filter(|_| operand.base() != Register::RSP)?;
        Some(Verdict::against(entry, span, Blame::Nearest))
    }
}
