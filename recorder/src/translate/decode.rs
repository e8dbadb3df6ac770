//! Finds the instructions of a region: all that direct jumps reach from one address, calls aside.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind};
use rustc_hash::FxHashSet;

use super::effect::{Effect, Usage};
use super::load::Reads;
use super::{Code, Mode};
use crate::log::layout::PAGE;

const MAX_INSTRUCTION_LEN: usize = 15;
/// Each miss is a round trip to the recorder, so regions are large; but much of a region never runs.
const REGION_LEN: usize = 1000;
/// Code that changes is thrown away a region at a time.
const VOLATILE_REGION_LEN: usize = 120;
/// How far to look for an instruction that sets all flags.
const FLAGS_LOOKAHEAD: usize = 12;

/// An instruction of the program, with what the translator must know about it.
pub struct Decoded {
    pub instruction: Instruction,
    bytes: [u8; MAX_INSTRUCTION_LEN],
    pub usage: Usage,
    pub effect: Effect,
    pub reads: Reads,
}

impl Decoded {
    /// The next instruction of a decoder of `bytes`.
    pub fn next(decoder: &mut Decoder, bytes: &[u8], factory: &mut InstructionInfoFactory, mode: Mode) -> Decoded {
        let (position, instruction) = (decoder.position(), decoder.decode());
        let mut own = [0; MAX_INSTRUCTION_LEN];
        own[..instruction.len()].copy_from_slice(&bytes[position..][..instruction.len()]);
        let info = factory.info(&instruction);
        let effect = Effect::of(&instruction, info, mode);
        let is_checked = mode.reads && !matches!(effect, Effect::Unsupported);
        let reads = if is_checked { Reads::of(&instruction, info) } else { Reads::Nothing };
        Decoded { instruction, bytes: own, usage: Usage::of(info), effect, reads }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.instruction.len()]
    }

    pub fn pc(&self) -> u64 {
        self.instruction.ip()
    }

    pub fn next_pc(&self) -> u64 {
        self.instruction.next_ip()
    }

    pub fn ends_block(&self) -> bool {
        self.instruction.flow_control() != FlowControl::Next || matches!(self.effect, Effect::Unsupported)
    }
}

/// Reads code, and remembers the pages that the translation depends on.
pub struct Reader<'a> {
    pub code: &'a mut dyn Code,
    pub pages: Vec<u64>,
}

impl Reader<'_> {
    pub fn fetch(&mut self, pc: u64) -> &[u8] {
        for page in [pc, pc.saturating_add(MAX_INSTRUCTION_LEN as u64 - 1)].map(|at| at / PAGE as u64) {
            if !self.pages.contains(&page) {
                self.pages.push(page);
            }
        }
        self.code.fetch(pc)
    }

    /// Whether the code at `pc` sets all arithmetic flags before it reads any.
    pub fn flags_dead_at(&mut self, mut pc: u64) -> bool {
        if self.code.is_volatile() {
            return false;
        }
        for _ in 0..FLAGS_LOOKAHEAD {
            let instruction = Decoder::with_ip(64, self.fetch(pc), pc, DecoderOptions::NONE).decode();
            pc = match instruction.flow_control() {
                _ if sets_all_flags(&instruction) => return true,
                _ if instruction.rflags_read() != 0 => return false,
                FlowControl::Next => instruction.next_ip(),
                _ if instruction.op0_kind() == OpKind::NearBranch64 => instruction.near_branch_target(),
                _ => return false,
            };
            if instruction.is_jcx_short() || instruction.is_loop() {
                return false;
            }
        }
        false
    }
}

/// Only instructions that write every flag on every processor: "undefined" flags are sometimes kept.
pub fn sets_all_flags(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    let compares_floats =
        matches!(instruction.mnemonic(), Comisd | Comiss | Ucomisd | Ucomiss | Vcomisd | Vcomiss | Vucomisd | Vucomiss);
    compares_floats || matches!(instruction.mnemonic(), Add | Sub | Cmp | Neg | And | Or | Xor | Test)
}

/// The instructions of a region in order of address, and the addresses that branches lead to.
pub fn discover(
    reader: &mut Reader,
    start: u64,
    mode: Mode,
    known: &dyn Fn(u64) -> bool,
) -> (Vec<Decoded>, FxHashSet<u64>) {
    let most = if reader.code.is_volatile() { VOLATILE_REGION_LEN } else { REGION_LEN };
    let mut factory = InstructionInfoFactory::new();
    let mut found: Vec<Decoded> = Vec::with_capacity(128);
    let (mut seen, mut leaders) = (FxHashSet::default(), FxHashSet::from_iter([start]));
    let mut pending = vec![start];
    while let Some(pc) = pending.pop().filter(|_| found.len() < most) {
        if seen.contains(&pc) || (pc != start && known(pc)) {
            continue;
        }
        let bytes = reader.fetch(pc);
        let mut decoder = Decoder::with_ip(64, bytes, pc, DecoderOptions::NONE);
        while decoder.can_decode() && found.len() < most {
            let (position, next_pc) = (decoder.position(), decoder.ip());
            if position > 0 && next_pc / PAGE as u64 != pc / PAGE as u64 {
                pending.push(next_pc);
                break;
            }
            if !seen.insert(next_pc) {
                break;
            }
            let decoded = Decoded::next(&mut decoder, bytes, &mut factory, mode);
            let (ends_block, successors) = (decoded.ends_block(), successors(&decoded));
            found.push(decoded);
            if ends_block {
                for successor in successors.into_iter().flatten() {
                    leaders.insert(successor);
                    pending.push(successor);
                }
                break;
            }
        }
    }
    found.sort_by_key(Decoded::pc);
    (found, leaders)
}

/// Where a block's last instruction leads within the region; the fall-through last, so that it is followed first.
fn successors(decoded: &Decoded) -> [Option<u64>; 2] {
    let (target, next) = (Some(decoded.instruction.near_branch_target()), Some(decoded.next_pc()));
    match decoded.instruction.flow_control() {
        _ if matches!(decoded.effect, Effect::Unsupported) => [None, None],
        FlowControl::UnconditionalBranch => [target, None],
        FlowControl::ConditionalBranch => [target, next],
        FlowControl::Call | FlowControl::IndirectCall => [None, next],
        _ => [None, None],
    }
}
