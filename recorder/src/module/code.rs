//! What a module's machine code tells of its routines, with or without symbols.

use hunt_symbols::Image;
use iced_x86::{Decoder, FlowControl, Instruction, Mnemonic};
use rustc_hash::FxHashSet;

/// How much of one function is followed.
const MOST_INSTRUCTIONS: usize = 2000;
/// Code is read this many bytes at a time.
const STRETCH: usize = 256;
const LONGEST_INSTRUCTION: usize = 15;

/// The instructions from `address` on, as far as one stretch holds them.
fn stretch(image: &Image, address: u64) -> Vec<Instruction> {
    let code = image.bytes_at(address, STRETCH + LONGEST_INSTRUCTION).unwrap_or_default();
    let decoded = Decoder::with_ip(64, &code, address, 0).into_iter();
    decoded.take_while(|it| it.ip().wrapping_sub(address) < STRETCH as u64 && !it.is_invalid()).collect()
}

fn first_instruction(image: &Image, address: u64) -> Option<Instruction> {
    stretch(image, address).into_iter().find(|it| it.mnemonic() != Mnemonic::Endbr64)
}

/// Where a function leads that is nothing but a jump.
pub fn jump_target(image: &Image, address: u64) -> Option<u64> {
    first_instruction(image, address).filter(Instruction::is_jmp_short_or_near).map(|it| it.near_branch_target())
}

/// Whether this is an entry of the procedure linkage table, which leads to whichever module has the function.
fn is_stub(image: &Image, address: u64) -> bool {
    first_instruction(image, address).is_some_and(|it| it.is_jmp_near_indirect() && it.is_ip_rel_memory_operand())
}

/// Whether the first thing that a function does is to hand over to one that another module can replace.
pub fn forwards(image: &Image, address: u64) -> bool {
    let branch = stretch(image, address).into_iter().find(|it| it.flow_control() != FlowControl::Next);
    branch.is_some_and(|it| match it.flow_control() {
        FlowControl::Call | FlowControl::UnconditionalBranch => is_stub(image, it.near_branch_target()),
        FlowControl::IndirectCall | FlowControl::IndirectBranch => it.is_ip_rel_memory_operand(),
        _ => false,
    })
}

/// The module's own functions that one calls or ends by jumping to. `is_function` knows those that have symbols.
pub fn callees(image: &Image, entry: u64, is_function: &impl Fn(u64) -> bool) -> Vec<u64> {
    let (mut found, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![entry]);
    found.extend(jump_target(image, entry));
    while let Some(start) = pending.pop().filter(|_| seen.len() < MOST_INSTRUCTIONS) {
        let mut next = None;
        for instruction in stretch(image, start) {
            let (flow, target) = (instruction.flow_control(), instruction.near_branch_target());
            // A call that never returns is followed by the next function.
            next = (seen.insert(instruction.ip()) && (instruction.ip() == entry || !is_function(instruction.ip())))
                .then_some(instruction.next_ip());
            match flow {
                _ if next.is_none() || target == 0 => {}
                FlowControl::Call => found.push(target),
                _ if target != entry && is_function(target) => found.push(target),
                _ => pending.push(target),
            }
            use FlowControl::{Exception, IndirectBranch, Interrupt, Return, UnconditionalBranch};
            next =
                next.filter(|_| !matches!(flow, UnconditionalBranch | IndirectBranch | Return | Exception | Interrupt));
            if next.is_none() {
                break;
            }
        }
        pending.extend(next);
    }
    found.sort_unstable();
    found.dedup();
    found.retain(|target| !is_stub(image, *target));
    found
}
