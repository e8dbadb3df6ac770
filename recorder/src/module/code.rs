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

/// A function's instructions, as far as direct jumps reach. `is_function` knows the functions that have symbols.
pub fn body(image: &Image, entry: u64, is_function: &impl Fn(u64) -> bool) -> Vec<Instruction> {
    use FlowControl::{Call, Exception, IndirectBranch, Interrupt, Return, UnconditionalBranch};
    let (mut found, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![entry]);
    while let Some(start) = pending.pop().filter(|_| found.len() < MOST_INSTRUCTIONS) {
        let mut next = None;
        for instruction in stretch(image, start) {
            let (pc, flow, target) = (instruction.ip(), instruction.flow_control(), instruction.near_branch_target());
            next = None;
            // A call that never returns is followed by the next function.
            if !seen.insert(pc) || (pc != entry && is_function(pc)) {
                break;
            }
            found.push(instruction);
            pending.extend((target != 0 && flow != Call).then_some(target));
            if matches!(flow, UnconditionalBranch | IndirectBranch | Return | Exception | Interrupt) {
                break;
            }
            next = Some(instruction.next_ip());
        }
        pending.extend(next);
    }
    found
}

/// Whether an instruction may lead to another module.
pub fn leads_out(image: &Image, instruction: &Instruction) -> bool {
    match instruction.flow_control() {
        FlowControl::Call | FlowControl::UnconditionalBranch => is_stub(image, instruction.near_branch_target()),
        flow => matches!(flow, FlowControl::IndirectCall | FlowControl::IndirectBranch),
    }
}

/// The module's own functions that one calls or ends by jumping to.
pub fn callees(image: &Image, entry: u64, is_function: &impl Fn(u64) -> bool) -> Vec<u64> {
    let callee = |instruction: Instruction| {
        let (target, is_call) = (instruction.near_branch_target(), instruction.flow_control() == FlowControl::Call);
        (target != 0 && (is_call || (target != entry && is_function(target)))).then_some(target)
    };
    let mut found: Vec<u64> = body(image, entry, is_function).into_iter().filter_map(callee).collect();
    found.extend(jump_target(image, entry));
    found.sort_unstable();
    found.dedup();
    found.retain(|target| !is_stub(image, *target));
    found
}
