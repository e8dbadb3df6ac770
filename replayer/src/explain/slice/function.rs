//! A function's instructions, and the ways that lead to each.

use iced_x86::{Decoder, FlowControl, Instruction};

pub(super) struct Function {
    pub instructions: Vec<Instruction>,
    /// For each instruction, those that can run just before it.
    pub before: Vec<Vec<usize>>,
    /// Its first instruction is its entry. Otherwise it is a stretch from its midst.
    pub is_whole: bool,
}

/// An interpreter has hundreds of cases and jumps from each to any, and a few of those ways show what all do.
const MOST_COMPUTED_JUMPS: usize = 4;

impl Function {
    pub fn decode(start: u64, code: &[u8], is_whole: bool) -> Function {
        let instructions = Vec::from_iter(Decoder::with_ip(64, code, start, 0));
        let mut function = Function { before: vec![Vec::new(); instructions.len()], instructions, is_whole };
        let mut computed = Vec::new();
        for (index, instruction) in function.instructions.iter().enumerate() {
            use FlowControl::*;
            let flow = instruction.flow_control();
            let is_padding =
                instruction.mnemonic() == iced_x86::Mnemonic::Nop && index > 0 && function.before[index].is_empty();
            if !matches!(flow, UnconditionalBranch | IndirectBranch | Return | Exception) && !is_padding {
                function.before.get_mut(index + 1).into_iter().for_each(|before| before.insert(0, index));
            }
            if let (ConditionalBranch | UnconditionalBranch, Some(target)) =
                (flow, function.index_of(instruction.near_branch_target()))
            {
                function.before[target].push(index);
            }
            computed.extend((flow == IndirectBranch && computed.len() < MOST_COMPUTED_JUMPS).then_some(index));
        }
        function.before.iter_mut().skip(1).filter(|it| it.is_empty()).for_each(|before| before.clone_from(&computed));
        function
    }

    pub fn index_of(&self, address: u64) -> Option<usize> {
        self.instructions.binary_search_by_key(&address, Instruction::ip).ok()
    }
}
