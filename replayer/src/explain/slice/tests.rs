use std::collections::HashMap;

use hunt_traces::{Crash, Registers};

use super::*;

const CODE: u64 = 0x1000;
const STACK: u64 = 0x7000_0000;
const WILD: u64 = 0x4141_4141_4141_4141;

/// The addresses of the words behind a fault in the last instruction of `code`.
fn words(code: &[&[u8]], registers: &[(usize, u64)], memory: &[(u64, u64)]) -> Vec<u64> {
    let function = Function::decode(CODE, &code.concat(), true);
    let mut general = [0; 16];
    registers.iter().for_each(|&(number, value)| general[number] = value);
    let at = function.instructions.len() - 1;
    let registers = Registers { general, rip: function.instructions[at].ip(), ..Registers::default() };
    let memory = HashMap::<u64, u64>::from_iter(memory.iter().copied());
    let slicer = Slicer {
        calls: vec![Some(Call { function, at, known: Known(general.map(Some)) })],
        stack: Span::at(Address(STACK), 4096),
        read: &|span| memory.get(&span.start.0).copied(),
        steps: MOST_STEPS.into(),
        factory: InstructionInfoFactory::new().into(),
    };
    let trail = slicer.fault(&Crash { registers, ..Crash::default() }).unwrap();
    trail.words.iter().map(|word| word.span.start.0).collect()
}

const RAX_FROM_RBX_8: &[u8] = &[0x48, 0x8b, 0x43, 0x08];
const RAX_FROM_RAX_16: &[u8] = &[0x48, 0x8b, 0x40, 0x10];
const RDX_FROM_RAX: &[u8] = &[0x48, 0x8b, 0x10];

#[test]
fn a_load_that_replaced_its_own_base_is_found_through_the_load_before() {
    let (code, registers) = ([RAX_FROM_RBX_8, RAX_FROM_RAX_16, RDX_FROM_RAX], [(0, WILD), (3, 0x5000)]);
    assert_eq!(words(&code, &registers, &[(0x5008, 0x6000), (0x6010, WILD)]), [0x6010, 0x5008]);
    assert_eq!(words(&code, &registers, &[(0x5008, 0x6000), (0x6010, 7)]), [0; 0], "the word must hold the value");
}

#[test]
fn a_value_is_followed_through_a_local() {
    let (to_local, from_local): (&[u8], &[u8]) = (&[0x48, 0x89, 0x45, 0xf8], &[0x48, 0x8b, 0x45, 0xf8]);
    let code = [RAX_FROM_RBX_8, to_local, &[0x31, 0xc0], from_local, RDX_FROM_RAX];
    let registers = [(0, WILD), (3, 0x5000), (5, STACK + 64)];
    assert_eq!(words(&code, &registers, &[(0x5008, WILD), (STACK + 56, WILD)]), [0x5008]);
}

#[test]
fn a_loop_is_unrolled_until_the_values_agree() {
    let jump_back: &[u8] = &[0x75, 0xfa];
    let code = [RAX_FROM_RBX_8, RAX_FROM_RAX_16, jump_back, RDX_FROM_RAX];
    let list = [(0x5008, 0x6000), (0x6010, 0x6100), (0x6110, 0x6200), (0x6210, WILD)];
    assert_eq!(words(&code, &[(0, WILD), (3, 0x5000)], &list), [0x6210, 0x6110, 0x6010, 0x5008]);
}
