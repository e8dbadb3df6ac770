//! Finds the instructions of a region: all that direct jumps reach from one address, calls aside.

use iced_x86::{Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpKind};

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
const FLAGS_LOOKAHEAD: usize = 16;
/// A region lies within this many bytes around its start. What compilers put further away hardly ever runs.
const WINDOW: u64 = 1 << 15;

/// An instruction of the program, with what the translator must know about it.
#[derive(Clone, Copy)]
pub struct Decoded {
    pub instruction: Instruction,
    bytes: [u8; MAX_INSTRUCTION_LEN],
    pub usage: Usage,
    pub effect: Effect,
    pub reads: Reads,
    pub flow: FlowControl,
    /// A branch of its region leads to it.
    pub is_target: bool,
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
        let flow =
            if matches!(effect, Effect::Unsupported) { FlowControl::Exception } else { instruction.flow_control() };
        Decoded { instruction, bytes: own, usage: Usage::of(info), effect, reads, flow, is_target: false }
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
        self.flow != FlowControl::Next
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
                // What is kept for another process is checked against all of its pages.
                self.code.fetch(page * PAGE as u64);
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

/// A set of the addresses around a region's start.
struct Nearby {
    lowest: u64,
    bits: [u64; WINDOW as usize / 64],
}

impl Nearby {
    fn around(start: u64) -> Nearby {
        Nearby { lowest: start.wrapping_sub(WINDOW / 2), bits: [0; _] }
    }

    /// Says whether the address is near and was not in the set.
    fn insert(&mut self, pc: u64) -> bool {
        let at = pc.wrapping_sub(self.lowest);
        let Some(word) = self.bits.get_mut((at / 64) as usize) else { return false };
        std::mem::replace(word, *word | 1 << (at % 64)) >> (at % 64) & 1 == 0
    }

    fn contains(&self, pc: u64) -> bool {
        let at = pc.wrapping_sub(self.lowest);
        self.bits.get((at / 64) as usize).is_some_and(|word| word >> (at % 64) & 1 != 0)
    }
}

/// How far a region goes.
pub struct Bounds<'a> {
    /// It is a single block.
    pub is_block: bool,
    /// Whether a block that is translated begins at an address.
    pub is_known: &'a dyn Fn(u64) -> bool,
    /// Whether an instruction must be the first of its region.
    pub is_hooked: Option<&'a dyn Fn(u64) -> bool>,
}

/// The instructions of a region: from its start on in order of address, and then those before it.
pub fn discover(reader: &mut Reader, start: u64, mode: Mode, bounds: Bounds) -> Vec<Decoded> {
    let most = if reader.code.is_volatile() { VOLATILE_REGION_LEN } else { REGION_LEN };
    let mut factory = InstructionInfoFactory::new();
    let (mut found, mut runs) = (Vec::<Decoded>::with_capacity(128), Vec::new());
    let (mut seen, mut targets) = (Nearby::around(start), Nearby::around(start));
    let is_hooked = |pc| pc != start && bounds.is_hooked.is_some_and(|is_hooked| is_hooked(pc));
    let mut pending = vec![start];
    while let Some(pc) = pending.pop().filter(|_| found.len() < most) {
        if seen.contains(pc) || (pc != start && (bounds.is_known)(pc)) {
            continue;
        }
        let (bytes, first) = (reader.fetch(pc), found.len());
        let mut decoder = Decoder::with_ip(64, bytes, pc, DecoderOptions::NONE);
        while decoder.can_decode() && found.len() < most {
            let at = decoder.ip();
            if at / PAGE as u64 != pc / PAGE as u64 {
                pending.push(at);
                break;
            }
            if is_hooked(at) || !seen.insert(at) {
                break;
            }
            found.push(Decoded::next(&mut decoder, bytes, &mut factory, mode));
            let decoded = &found[found.len() - 1];
            if decoded.ends_block() {
                let [target, next] = if bounds.is_block { [None; 2] } else { successors(decoded) };
                pending.extend(target.inspect(|target| _ = targets.insert(*target)));
                if next.is_none_or(bounds.is_known) {
                    break;
                }
            }
        }
        runs.extend((first < found.len()).then_some((pc.wrapping_sub(start), first..found.len())));
    }
    found.iter_mut().for_each(|decoded| decoded.is_target = targets.contains(decoded.pc()));
    if runs.is_sorted_by_key(|run| run.0) {
        return found;
    }
    runs.sort_unstable_by_key(|run| run.0);
    let mut sorted = Vec::with_capacity(found.len());
    runs.into_iter().for_each(|(_, run)| sorted.extend_from_slice(&found[run]));
    sorted
}

/// Where a block's last instruction leads within the region: its target, and the next instruction.
fn successors(decoded: &Decoded) -> [Option<u64>; 2] {
    let (target, next) = (Some(decoded.instruction.near_branch_target()), Some(decoded.next_pc()));
    match decoded.flow {
        FlowControl::UnconditionalBranch => [target, None],
        FlowControl::ConditionalBranch => [target, next],
        FlowControl::Call | FlowControl::IndirectCall => [None, next],
        _ => [None, None],
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::translate::emit::Emitter;

    pub fn decoded(emit: impl FnOnce(&mut Emitter)) -> Vec<Decoded> {
        let (mut e, mut factory) = (Emitter::new(0, 0), InstructionInfoFactory::new());
        emit(&mut e);
        let (mut decoder, mode) = (Decoder::new(64, &e.bytes, 0), Mode { reads: true, ..Mode::default() });
        let next = || decoder.can_decode().then(|| Decoded::next(&mut decoder, &e.bytes, &mut factory, mode));
        std::iter::from_fn(next).collect()
    }
}
