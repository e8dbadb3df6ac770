//! Translates the entry of an allocator's routine: its record, and the changes that `--guard` makes to its arguments.

use std::sync::Arc;

use hunt_traces::{Allocator, Pool};

use super::effect::Usage;
use super::emit::*;
use super::operand::{ARGUMENTS, argument};
use super::region::Translator;
use super::routines::{control_word, spill, unspill};
use super::store::Stamping;
use crate::log::layout::{QUARANTINE_LEN, control, field};
use crate::log::record::{self, header};
use crate::log::shadow::mark;
use crate::log::site::{HOOK_LEN, SiteKind};
use crate::tables::hooks::{ArenaRole, Contract, Hook, Padding, Role, Word};

/// `--guard` adds this to a request, and its size again up to `MOST_PADDING`.
const LEAST_PADDING: i32 = 64;
const MOST_PADDING: u64 = 4096;
/// glibc's larger chunks are freed at once, which bounds the quarantine's size in bytes.
const LARGEST_HELD: i32 = 64 << 10;
/// Other allocators do not show a block's size, so fewer of theirs are held.
const SHORT_QUARANTINE_LEN: usize = 8 * 256;

impl Translator<'_> {
    /// Gives the routine that is to run in this one's place, if any.
    pub fn enter_hook(&mut self, pc: u64, hook: Arc<Hook>) -> Option<u64> {
        let site = self.site(pc, SiteKind::Hook(hook.clone()));
        let contract = hook.contract;
        // Another thread can be given the address before a free returns, so it is ordered at its entry.
        let releases = matches!(contract.role, Role::Free | Role::Resize | Role::Reset)
            && (!hook.labels_only || hook.is_replacement);
        let order = if releases { Stamping::Ticket } else { Stamping::Unordered };
        let open = self.open_record(&Usage::default(), order, header(record::HOOK, 0, site));
        self.e.store(open.at(4), RSP);
        let words = [
            (12, contract.pointer.or(contract.out), 0),
            (20, contract.size, contract.fixed_size),
            (28, contract.count, contract.unit),
        ];
        for (offset, index, otherwise) in words {
            match argument(index) {
                Some(register) => self.e.store(open.at(offset), register),
                None => self.e.store_word(open.at(offset), otherwise),
            }
        }
        let further = contract.further.words();
        further.iter().enumerate().for_each(|(index, word)| self.log_word(*word, open.at(HOOK_LEN + 8 * index)));
        self.publish(open, HOOK_LEN + 8 * further.len());
        self.await_allocator(&hook);
        let is_guarded = self.mode.guard && contract.pool == Pool::Malloc && !hook.labels_only;
        is_guarded.then(|| self.guard(pc, &hook)).flatten()
    }

    /// By the calling convention the flags are dead at the entry of a routine that has a structure to read.
    fn log_word(&mut self, word: Word, to: Mem) {
        let from = match word {
            Word::Constant(value) => return self.e.store_word(to, value.into()),
            Word::Argument(index) => return self.e.store(to, ARGUMENTS[usize::from(index)]),
            Word::Stacked(offset) => RSP.plus(8 + u32::from(offset)),
            Word::Field(offset) => RDI.plus(offset),
        };
        spill(self.e, RAX);
        self.e.load(RAX, from.base.unwrap_or(RSP));
        // The routine answers a null pointer with an error.
        self.e.test(RAX);
        let is_null = self.e.branch(Branch::If(Cc::EQUAL));
        self.e.load(RAX, from);
        self.e.bind_here(is_null);
        self.e.store(to, RAX);
        unspill(self.e, RAX);
    }

    /// By the calling convention the flags are dead here. Gives the routine that is to run in this one's place.
    fn guard(&mut self, pc: u64, hook: &Hook) -> Option<u64> {
        let Contract { role, pointer, size, count, .. } = hook.contract;
        match (role, hook.padding, argument(size)) {
            // A free that is held back could outlive its arena.
            (Role::Reset | Role::Arena(ArenaRole::Open), ..) => {
                self.e.store_constant(Size::Dword, control_word(self.e, control::QUARANTINE_ENDED), 1);
            }
            (_, Padding::RunTwin(distance), _) => return Some(pc.wrapping_add_signed(distance)),
            (Role::Allocate | Role::Resize | Role::Free, Padding::Add, Some(size)) => self.pad(size, argument(count)),
            (Role::Free, _, None) if pointer == Some(0) && *self.guarded_free.get_or_insert(pc) == pc => {
                self.quarantine(hook.allocator == Allocator::Glibc);
            }
            _ => {}
        }
        None
    }

    /// The registers keep their new values. A signal that comes after this has the entry run again, which is harmless.
    fn keep(&mut self, registers: u16) {
        self.e.amend(|state| state.spilled &= !registers);
    }

    /// Enlarges a request, or the size that is passed back with its block. Zero and absurd sizes stay as they are.
    fn pad(&mut self, size: Reg, count: Option<Reg>) {
        let changed = count.into_iter().chain([size]);
        [RAX, R10].into_iter().chain(changed.clone()).for_each(|register| spill(self.e, register));
        let mut unchanged = Vec::new();
        self.e.load(RAX, size);
        if let Some(count) = count {
            // The product is signed, and that of two huge factors would be small.
            self.e.alu(Alu::Or, RAX, count);
            unchanged.push(self.e.branch(Branch::If(Cc::SIGN)));
            self.e.load(RAX, size);
            self.e.multiply(RAX, count);
            unchanged.push(self.e.branch(Branch::If(Cc::OVERFLOW)));
        }
        self.e.test(RAX);
        unchanged.extend([Cc::EQUAL, Cc::SIGN].map(|condition| self.e.branch(Branch::If(condition))));
        self.e.load_constant(R10, MOST_PADDING);
        self.e.alu(Alu::Cmp, RAX, R10);
        self.e.move_if(Cc::BELOW, R10, RAX);
        self.e.lea(size, RAX.plus(LEAST_PADDING).indexed(R10, 1));
        count.into_iter().for_each(|count| self.e.load_constant(count, 1));
        unchanged.into_iter().for_each(|hole| self.e.bind_here(hole));
        self.keep(changed.map(Reg::bit).sum());
        [RAX, R10].into_iter().for_each(|register| unspill(self.e, register));
    }

    /// Swaps the pointer for the one that has waited longest, or for null. An interruption can leak one, but never
    /// free one twice.
    fn quarantine(&mut self, glibc: bool) {
        [RAX, R10, RDI].into_iter().for_each(|register| spill(self.e, register));
        let before = self.e.state();
        self.e.test(RDI);
        let mut at_once = vec![self.e.branch(Branch::If(Cc::EQUAL))];
        self.e.alu_constant(Alu::Cmp, Size::Dword, control_word(self.e, control::QUARANTINE_ENDED), 0);
        at_once.push(self.e.branch(Branch::If(Cc::NOT_EQUAL)));
        // A bad free that was held would abort much later, in an innocent call. A second free is dropped, since the
        // block may still be waiting, and any other bad pointer goes to the allocator now.
        self.e.test_dword(field::operand(3), mark::START.into());
        let is_block = self.e.branch(Branch::If(Cc::NOT_EQUAL));
        self.e.alu_constant(Alu::Cmp, Size::Dword, field::operand(3), mark::ALL_BAD.into());
        at_once.push(self.e.branch(Branch::If(Cc::NOT_EQUAL)));
        self.e.load_constant(RDI, 0);
        self.keep(RDI.bit());
        at_once.push(self.e.branch(Branch::Jump));
        self.e.mark(before);
        self.e.bind_here(is_block);
        if glibc {
            self.e.alu_constant(Alu::Cmp, Size::Qword, RDI.plus(-8), LARGEST_HELD);
            at_once.push(self.e.branch(Branch::If(Cc::ABOVE)));
        }
        let place = Mem { base: Some(RAX), ..field::QUARANTINE.into() };
        self.e.load(RAX, field::QUARANTINE_AT);
        self.e.load(R10, RDI);
        self.e.load(RDI, place);
        self.e.store_constant(Size::Qword, place, 0);
        self.keep(RDI.bit());
        self.e.store(place, R10);
        self.e.alu_constant(Alu::Add, Size::Dword, RAX, 8);
        self.e.alu_constant(
            Alu::And,
            Size::Dword,
            RAX,
            if glibc { QUARANTINE_LEN } else { SHORT_QUARANTINE_LEN } as i32 - 1,
        );
        self.e.store(field::QUARANTINE_AT, RAX);
        at_once.into_iter().for_each(|hole| self.e.bind_here(hole));
        [RAX, R10].into_iter().for_each(|register| unspill(self.e, register));
    }
}
