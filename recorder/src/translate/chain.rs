//! Translates a region's instructions, a *chain* at a time: blocks that follow each other, of which only the first can
//! be reached in any other way. So the later ones can rely on its probes and on its check for room.

use std::sync::Arc;

use iced_x86::{FlowControl, Mnemonic};

use super::context::Context;
use super::decode::{Decoded, sets_all_flags};
use super::effect::Effect;
use super::group::Group;
use super::load::Reads;
use super::region::{EXCERPT_BEFORE, Holds, Translator};
use super::state::State;
use crate::log::site::Value;
use crate::module::Reader;
use crate::tables::hooks::Hook;

/// With the longest record, this bounds what is logged between two checks for room.
const MAX_CHAIN_LEN: usize = 48;

/// What the region's first instruction is the entry of.
pub(super) type Routine<'a> = (Option<Arc<Hook>>, Option<&'a Reader>);

/// The chain under way. The masks have a bit for each of its instructions.
struct Chain<'a> {
    all: &'a [Decoded],
    /// Their loads have been probed.
    covered: u64,
    has_checked_room: bool,
}

fn logs(decoded: &Decoded) -> bool {
    let calls_or_returns = matches!(decoded.flow, FlowControl::Call | FlowControl::IndirectCall | FlowControl::Return);
    !matches!(decoded.effect, Effect::None) || (calls_or_returns && decoded.instruction.mnemonic() != Mnemonic::Syscall)
}

/// Whether the flags are dead before an instruction, if it alone tells.
fn kills_flags(decoded: &Decoded) -> Option<bool> {
    let is_killer = sets_all_flags(&decoded.instruction);
    (is_killer || decoded.instruction.rflags_read() != 0).then_some(is_killer)
}

impl<'a> Translator<'a> {
    pub(super) fn chains(&mut self, all: &'a [Decoded], mut routine: Routine) {
        let is_volatile = self.reader.code.is_volatile();
        let continues = |pair: &&[Decoded]| {
            // In code that can change, a store may rewrite the very next instruction.
            let goes_on = match is_volatile {
                true => !pair[0].ends_block() && matches!(pair[0].effect, Effect::None),
                false => !pair[0].ends_block() || pair[0].instruction.is_jcc_short_or_near(),
            };
            goes_on && pair[0].next_pc() == pair[1].pc() && !pair[1].is_target
        };
        let mut first = 0;
        while first < all.len() {
            let end = first + 1 + all[first..].windows(2).take(MAX_CHAIN_LEN - 1).take_while(continues).count();
            let mut chain = Chain { all: &all[first..end], covered: 0, has_checked_room: false };
            self.region.blocks.insert(all[first].pc(), self.e.offset());
            self.holds = Holds::Junk;
            let mut start = first;
            for block in chain.all.split_inclusive(Decoded::ends_block) {
                let lead_in = all[..=start].windows(2).rev().take(EXCERPT_BEFORE);
                let lead_in = lead_in.take_while(|it| it[0].next_pc() == it[1].pc()).count();
                self.shown = (&all[start - lead_in..start + block.len()], None);
                self.following = &all[start + block.len()..];
                self.region.starts.push(block[0].pc());
                if is_volatile {
                    self.e.mark(State::at(block[0].pc()));
                    self.check_bytes(block);
                }
                // An exact block may have been entered before the check of the one that it stands in for.
                let has_logged = routine.0.is_some() || (self.context == Context::Exact && start == 0);
                if !self.enter_routine(block[0].pc(), std::mem::take(&mut routine)) {
                    return;
                }
                self.block(&mut chain, start - first..start - first + block.len(), has_logged);
                start += block.len();
            }
            first = end;
        }
    }

    /// Says whether the routine's own code is to run.
    fn enter_routine(&mut self, pc: u64, (hook, reader): Routine) -> bool {
        if hook.is_some() || reader.is_some() {
            self.e.mark(State::at(pc));
        }
        if let Some(other) = hook.and_then(|hook| self.enter_hook(pc, hook)) {
            self.go_to(other, None);
            return false;
        }
        reader.into_iter().for_each(|reader| self.await_reader(pc, reader));
        true
    }

    /// Whether the flags are dead behind the last instruction of the block under way.
    fn flags_dead_after(&mut self, last: &Decoded) -> bool {
        let mut pc = last.next_pc();
        // Code that can change is checked a block at a time.
        for decoded in self.following.iter().filter(|_| !self.reader.code.is_volatile()) {
            match kills_flags(decoded) {
                _ if decoded.pc() != pc => break,
                Some(are_dead) => return are_dead,
                None if decoded.ends_block() => break,
                None => pc = decoded.next_pc(),
            }
        }
        self.reader.flags_dead_at(pc)
    }

    /// A bit for each instruction of a block before which the flags are dead. Beyond the block it looks only if one
    /// of `wanted` depends on that.
    fn dead_flags(&mut self, block: &[Decoded], wanted: impl Fn(&Decoded) -> bool) -> u64 {
        let last = &block[block.len() - 1];
        let is_open = block.iter().rev().take_while(|it| kills_flags(it).is_none()).any(wanted);
        let mut are_dead = is_open
            && match last.flow {
                FlowControl::Next => self.flags_dead_after(last),
                FlowControl::Call | FlowControl::UnconditionalBranch => self.reader.flags_dead_at(last.pc()),
                _ => false,
            };
        block.iter().rev().fold(0, |mask, decoded| {
            are_dead = kills_flags(decoded).unwrap_or(are_dead);
            mask << 1 | u64::from(are_dead)
        })
    }

    /// The groups of loads that begin in a block, each with the index of the instruction that its probe precedes.
    /// `dead` is by those indices.
    fn groups(&self, chain: &mut Chain, block: std::ops::Range<usize>, dead: u64) -> Vec<(usize, Group)> {
        let mut groups = Vec::new();
        if self.context == Context::Exact || self.reader.code.is_volatile() {
            return groups;
        }
        for first in block.clone() {
            let is_due = matches!(chain.all[first].reads, Reads::One(_)) && chain.covered >> first & 1 == 0;
            let Some(group) = is_due.then(|| Group::at(chain.all, first, chain.covered)).flatten() else { continue };
            // Saving the flags costs more than the probe, so that moves up to where they are dead.
            let is_passed = |at: &usize| {
                let decoded = &chain.all[*at];
                *at == first || (decoded.is_quiet() && decoded.usage.written & group.anchor.registers() == 0)
            };
            let at = (block.start..=first).rev().take_while(is_passed).find(|at| dead >> at & 1 != 0).unwrap_or(first);
            if at < first || group.members.count_ones() > 1 {
                chain.covered |= group.members;
                groups.push((at, group));
            }
        }
        groups
    }

    /// Gives the load at `index` a probe of its own, which also serves later loads of the same bytes in the block.
    fn probe_alone(&mut self, chain: &mut Chain, index: usize, flags_are_live: bool) {
        let Reads::One(load) = &chain.all[index].reads else { return };
        self.probe(load, chain.all[index].pc(), flags_are_live);
        let is_same = |decoded: &Decoded| {
            matches!(&decoded.reads, Reads::One(other) if [load, other].iter().all(|it| it.value == Value::ReadBack && !it.is_indirect())
                && (other.location, other.size) == (load.location, load.size))
        };
        for (at, decoded) in chain.all.iter().enumerate().skip(index) {
            chain.covered |= u64::from(is_same(decoded)) << at;
            if decoded.ends_block() || decoded.usage.written & load.location.registers() != 0 {
                break;
            }
        }
    }

    fn block(&mut self, chain: &mut Chain, range: std::ops::Range<usize>, has_logged: bool) {
        let all = chain.all;
        let (block, last) = (&all[range.clone()], &all[range.end - 1]);
        let mut check_due = !chain.has_checked_room && (has_logged || block.iter().any(logs));
        chain.has_checked_room |= check_due;
        let is_load = |decoded: &Decoded| matches!(decoded.reads, Reads::One(_));
        let has_killer = block.iter().any(|it| sets_all_flags(&it.instruction));
        let dead = self.dead_flags(block, |it| is_load(it) || (check_due && !has_killer)) << range.start;
        let groups = self.groups(chain, range.clone(), dead);
        let following = self.following.first().map(Decoded::pc);
        for index in range.clone() {
            let (decoded, are_dead) = (&all[index], dead >> index & 1 != 0);
            for (_, group) in groups.iter().filter(|it| it.0 == index) {
                self.probe_group(group, decoded.pc(), !are_dead);
            }
            if is_load(decoded) && chain.covered >> index & 1 == 0 {
                self.probe_alone(chain, index, !are_dead);
            }
            let has_cursor = self.e.pending == 0 && (self.holds == Holds::Cursor || logs(decoded));
            if check_due && are_dead && (has_cursor || dead >> index == 1) {
                self.e.mark(State::at(decoded.pc()));
                self.check_room();
                check_due = false;
            }
            if !decoded.ends_block() {
                self.instruction(&all[index..range.end]);
            }
        }
        if last.ends_block() {
            self.e.mark(State::at(last.pc()));
            let switched = block.iter().any(|it| matches!(it.effect, Effect::Switch));
            self.terminator(last, check_due, switched).into_iter().for_each(|next| self.go_to(next, following));
            return;
        }
        if check_due {
            self.e.mark(State::at(last.next_pc()));
            self.check_room_before(last.next_pc());
        }
        self.go_to(last.next_pc(), following);
    }
}
