//! Translates the calls of the runtime that keep the shadow, and that check what is read in one go.
//!
//! By the calling convention the flags are dead at a routine's entry and at its return.

use hunt_traces::{Allocator, Pool};

use super::decode::Decoded;
use super::emit::*;
use super::load::Reads;
use super::operand::argument;
use super::region::{Holds, Translator};
use super::state::State;
use crate::log::layout::{awaited, field};
use crate::log::site::SiteKind;
use crate::module::Reader;
use crate::tables::hooks::{Contract, Hook, Role};
use crate::tables::readers::{Extent, Operand};

impl Translator<'_> {
    fn pass(&mut self, operand: usize, index: Option<u8>, otherwise: u64) {
        match argument(index) {
            Some(register) => self.e.store(field::operand(operand), register),
            None => self.e.store_word(field::operand(operand).into(), otherwise),
        }
    }

    pub fn await_allocator(&mut self, hook: &Hook) {
        let Contract { role, pool, pointer, out, size, count, fixed_size, unit, .. } = hook.contract;
        let action = match role {
            _ if pool == Pool::Device || (hook.labels_only && !hook.is_replacement) => return,
            Role::Allocate if out.is_some() => awaited::ALLOCATE_THROUGH,
            Role::Allocate => awaited::ALLOCATE,
            Role::Resize if out.is_none() => awaited::RESIZE,
            Role::Free => awaited::FREE,
            Role::Measure => awaited::MEASURE,
            role if role.serves() => awaited::SERVE,
            _ => return,
        };
        // A replaced `new` may cut its objects from blocks.
        let layer = match (pool, hook.allocator) {
            (Pool::Malloc, Allocator::Glibc) if !hook.labels_only => awaited::GLIBC,
            (Pool::Malloc, _) if !hook.labels_only => 0,
            _ => awaited::GUEST,
        };
        self.pass(0, pointer.or(out), 0);
        self.pass(1, size, fixed_size);
        self.pass(2, count, unit);
        self.e.store_constant(Size::Dword, field::ORDER, action | layer);
        self.detour(self.runtime.enter_allocator);
    }

    pub fn await_reader(&mut self, pc: u64, reader: Reader) {
        let (reading, site) = (reader.reading, self.site(pc, SiteKind::Reader(Some(reader.name))));
        for (index, Operand { pointer, limit }) in [reading.first].into_iter().chain(reading.second).enumerate() {
            self.pass(2 * index, Some(pointer), 0);
            self.pass(2 * index + 1, limit, u64::MAX);
        }
        let action = match reading.extent {
            Extent::Nothing => awaited::MUTE,
            Extent::All => awaited::ALL,
            Extent::Common => awaited::COMMON,
            Extent::Counted => awaited::COUNTED,
            Extent::Found => awaited::FOUND,
            Extent::FoundLast => awaited::FOUND_LAST,
        };
        let bits = [
            (reading.is_text, awaited::TEXT),
            (reading.is_wide, awaited::WIDE),
            (reading.ignores_case, awaited::ANY_CASE),
            (reading.second.is_some(), awaited::SECOND),
        ];
        let order = bits.into_iter().filter(|it| it.0).fold(action, |order, (_, bit)| order | bit);
        self.e.store_constant(Size::Dword, field::ORDER, order);
        self.e.store_constant(Size::Dword, field::READER, site);
        self.detour(self.runtime.enter_reader);
    }

    /// Before a return, with rcx spilled. A routine that ends by a jump into a module without any is not seen to
    /// return, and is forgotten when the stack is next found to be above it.
    pub fn watch_return(&mut self) {
        if self.module.as_ref().is_some_and(|it| !(it.0.hooks.is_empty() && it.0.readers.is_empty())) {
            self.hold(Holds::Cursor);
            let is_awaited = self.jump_if_equal(field::AWAITED, RSP, 0);
            let is_other = self.e.short_jump();
            self.e.bind_short_here(is_awaited);
            self.detour(self.runtime.returned);
            self.e.bind_short_here(is_other);
        }
    }

    /// Emits a string instruction, and the check of what it has read.
    pub fn repeat(&mut self, decoded: &Decoded) {
        if let Reads::Strings { through, width } = decoded.reads {
            let site = self.site(decoded.pc(), SiteKind::Reader(None));
            self.e.store(field::operand(0), RSI);
            self.e.store(field::operand(1), RDI);
            self.e.store_constant(Size::Qword, field::operand(2), width.into());
            self.e.store_constant(Size::Dword, field::READER, site);
            self.e.store_constant(Size::Qword, field::REPEATING, through);
        }
        self.e.raw(decoded.bytes());
        self.e.mark(State::at(decoded.next_pc()));
        if matches!(decoded.reads, Reads::Strings { .. }) {
            self.detour(self.runtime.repeated);
        }
    }
}
