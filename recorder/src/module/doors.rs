//! Finds the copies of an allocator that the compiler has inlined into other functions.
//!
//! Such a copy makes no call that could be hooked. It is known by what it touches: the variables that the allocator's
//! own routines change.

use hunt_symbols::Image;
use iced_x86::{Decoder, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use rustc_hash::{FxHashMap, FxHashSet};

/// Larger code would take too long to search at every start.
const LARGEST_CODE: u64 = 16 << 20;
/// A store this many bytes of code behind a load of the same variable still belongs with it.
const LONGEST_UPDATE: u64 = 256;
/// How long a table without a symbol is taken to be.
const UNNAMED_TABLE: u64 = 256;

/// The variables that an allocator changes.
#[derive(Default)]
pub struct State {
    words: FxHashSet<u64>,
    /// Tables of pointers, as free lists are.
    tables: FxHashSet<u64>,
}

/// The fixed address in a memory operand, to which an index may be added.
fn fixed_address(instruction: &Instruction) -> Option<u64> {
    let is_fixed = matches!(instruction.memory_base(), Register::RIP | Register::None);
    Some(instruction.memory_displacement64()).filter(|it| is_fixed && *it != 0 && !instruction.has_segment_prefix())
}

/// Whether an instruction reads its memory operand, and whether it writes it.
fn access(factory: &mut InstructionInfoFactory, instruction: &Instruction) -> (bool, bool) {
    let operands = factory.info(instruction).used_memory().iter().filter(|it| it.base() != Register::RSP);
    operands.map(|it| it.access()).fold((false, false), |(reads, writes), access| match access {
        OpAccess::Read | OpAccess::CondRead => (true, writes),
        OpAccess::Write | OpAccess::CondWrite => (reads, true),
        OpAccess::ReadWrite | OpAccess::ReadCondWrite => (true, true),
        _ => (reads, writes),
    })
}

impl State {
    /// Adds what one of the allocator's functions changes.
    pub fn learn(&mut self, body: &[Instruction]) {
        let (mut factory, mut loaded) = (InstructionInfoFactory::new(), FxHashMap::default());
        for instruction in body {
            let address = fixed_address(instruction);
            if instruction.mnemonic() == Mnemonic::Lea {
                loaded.insert(instruction.op0_register(), address);
            } else if access(&mut factory, instruction).1 {
                let base = address.or_else(|| *loaded.get(&instruction.memory_base())?);
                match (instruction.memory_index(), instruction.memory_index_scale()) {
                    (Register::None, _) => self.words.extend(address),
                    (_, 8) => self.tables.extend(base),
                    _ => {}
                }
            }
        }
    }

    /// The instructions that update one of the words or take up one of the tables. To read or reset a word, as
    /// statistics do, serves no request.
    pub fn uses(&self, image: &Image) -> Vec<u64> {
        let is_empty = self.words.is_empty() && self.tables.is_empty();
        let Some((start, len)) = image.code_range().filter(|range| range.1 <= LARGEST_CODE && !is_empty) else {
            return Vec::new();
        };
        let code = image.bytes_at(start, len as usize).unwrap_or_default();
        let mut ends: FxHashMap<u64, u64> = self.tables.iter().map(|start| (*start, start + UNNAMED_TABLE)).collect();
        image.for_each_symbol(|it| {
            ends.get_mut(&it.address).filter(|_| it.size > 0).into_iter().for_each(|end| *end = it.address + it.size)
        });
        // With a constant size, the compiler picks the table's entry itself.
        let is_word =
            |at: u64| self.words.contains(&at) || ends.iter().any(|(start, end)| (*start..*end).contains(&at));
        let (mut factory, mut read_at, mut found) = (InstructionInfoFactory::new(), FxHashMap::default(), Vec::new());
        for instruction in Decoder::with_ip(64, &code, start, 0) {
            match fixed_address(&instruction) {
                Some(address) if self.tables.contains(&address) => found.push(instruction.ip()),
                Some(address) if is_word(address) => {
                    let (reads, writes) = access(&mut factory, &instruction);
                    read_at.extend(reads.then_some((address, instruction.ip())));
                    let follows_read = read_at.get(&address).is_some_and(|at| instruction.ip() - at <= LONGEST_UPDATE);
                    let is_reset =
                        instruction.mnemonic() == Mnemonic::Mov && instruction.op1_kind() != OpKind::Register;
                    found.extend((writes && follows_read && !is_reset).then_some(instruction.ip()));
                }
                _ if instruction.mnemonic() == Mnemonic::Ret => read_at.clear(),
                _ => {}
            }
        }
        found
    }
}
