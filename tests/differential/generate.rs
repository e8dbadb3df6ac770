//! Turns a seed into sequences of random steps, and those into an assembly file.

use std::ops::Range;

use crate::builder::{Builder, Sequence};
use crate::random::Random;
use crate::vector::vector_len;
use crate::{flow, integer, loads, vector};

const MAX_DEPTH: usize = 2;

enum Needs {
    Nothing,
    /// Vector registers of this many bytes.
    Vectors(usize),
    /// Room for other steps inside it.
    Depth,
}

type Step = fn(&mut Builder);

/// Each kind of step, after how often it is chosen.
const STEPS: [(usize, Needs, Step); 40] = [
    (12, Needs::Nothing, integer::compute),
    (4, Needs::Nothing, integer::load),
    (10, Needs::Nothing, loads::integer),
    (6, Needs::Nothing, loads::fields),
    (1, Needs::Nothing, loads::distant_bit),
    (3, Needs::Nothing, loads::string),
    (4, Needs::Nothing, loads::wide),
    (2, Needs::Vectors(32), loads::sign_masked),
    (2, Needs::Vectors(32), loads::gather),
    (3, Needs::Vectors(64), loads::masked),
    (3, Needs::Vectors(64), loads::masked_otherwise),
    (12, Needs::Nothing, integer::store),
    (10, Needs::Nothing, integer::modify),
    (3, Needs::Nothing, integer::high_byte),
    (4, Needs::Nothing, integer::compare_exchange),
    (3, Needs::Nothing, integer::distant_bit),
    (5, Needs::Nothing, integer::string),
    (1, Needs::Nothing, integer::absolute),
    (2, Needs::Nothing, integer::through_stack),
    (2, Needs::Nothing, integer::kept_aside),
    (1, Needs::Nothing, integer::switch_stack),
    (1, Needs::Nothing, integer::walk),
    (2, Needs::Nothing, vector::x87),
    (1, Needs::Nothing, vector::control_word),
    (1, Needs::Nothing, vector::state_image),
    (1, Needs::Nothing, vector::mmx),
    (4, Needs::Nothing, vector::whole),
    (4, Needs::Nothing, vector::part),
    (1, Needs::Nothing, vector::byte_masked),
    (2, Needs::Vectors(32), vector::sign_masked),
    (5, Needs::Vectors(64), vector::masked),
    (2, Needs::Vectors(64), vector::compress),
    (2, Needs::Vectors(64), vector::scatter),
    (1, Needs::Vectors(64), vector::mask_register),
    (5, Needs::Depth, flow::skip),
    (2, Needs::Depth, flow::skip_by_count),
    (2, Needs::Depth, flow::repeat),
    (6, Needs::Depth, flow::call),
    (3, Needs::Nothing, flow::jump),
    (2, Needs::Nothing, flow::unpaired),
];

/// Adds a number of random steps.
pub fn steps(b: &mut Builder, count: Range<usize>) {
    let possible = STEPS.iter().filter(|(_, needs, _)| match needs {
        Needs::Nothing => true,
        Needs::Vectors(len) => *len <= vector_len(),
        Needs::Depth => b.depth < MAX_DEPTH,
    });
    let weighted: Vec<Step> = possible.flat_map(|&(weight, _, step)| std::iter::repeat_n(step, weight)).collect();
    for _ in 0..b.random.within(count) {
        b.random.pick(&weighted)(b);
    }
}

/// Most are short, so that a failure is easy to read. Some are longer than a block of the translator's.
pub fn sequences(seed: u64, count: usize) -> Vec<Sequence> {
    let mut random = Random(seed);
    let sequence = |number| {
        let mut builder = Builder::new(&mut random, number);
        steps(&mut builder, if number + 10 < count { 1..8 } else { 30..60 });
        builder.sequence
    };
    (0..count).map(sequence).collect()
}

/// The sequences, the driver's table of them, and the code that enters them.
pub fn assembly(sequences: &[Sequence]) -> String {
    let mut text = format!(".set VECTOR_LEN, {}\n{}\n.text\n", vector_len(), include_str!("switch.s"));
    let mut table = String::new();
    for (number, Sequence { assembly, general, flags, .. }) in sequences.iter().enumerate() {
        text += &format!("sequence_{number}:\n{assembly}    ret\n");
        table += &format!(".quad sequence_{number}, {}, {flags}\n", general.map(|it| format!("{it:#x}")).join(", "));
    }
    text + &format!(".data\n.balign 8\n.globl sequences, sequences_end\nsequences:\n{table}sequences_end:\n")
}
