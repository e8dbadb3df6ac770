//! What ended threads leave as roots: their registers, and their stacks less the frames that have returned.

use std::collections::{BTreeMap, BTreeSet};

use hunt_traces::{Address, Registers, Span};

use crate::log::notice::Parting;
use crate::maps::Line;
use crate::sites::Caller;
use crate::threads::{RED_ZONE, Use};

#[derive(Default)]
pub struct Stacks {
    /// By the top of a stack: where its live frames begin, once its thread has ended.
    live_from: BTreeMap<Address, Option<Address>>,
    /// Where each `mmap` began. The kernel joins neighbours, so its list does not tell where a stack ends.
    mapped_at: BTreeSet<Address>,
    pub registers: Vec<u64>,
}

impl Stacks {
    /// Those of a forked child, for which the parent's other threads are plain memory.
    pub fn fork(&self) -> Stacks {
        Stacks { mapped_at: self.mapped_at.clone(), ..Stacks::default() }
    }

    pub fn on_started(&mut self, top: Address) {
        self.live_from.insert(top, None);
    }

    pub fn on_mapped(&mut self, span: Span) {
        self.mapped_at.insert(span.start);
    }

    pub fn on_unmapped(&mut self, span: Span) {
        while let Some(&start) = self.mapped_at.range(span.start..).next().filter(|it| span.contains(**it)) {
            self.mapped_at.remove(&start);
        }
        while let Some((&top, _)) = self.live_from.range(span.start..).next().filter(|it| span.contains(*it.0)) {
            self.live_from.remove(&top);
        }
    }

    pub fn on_parting(&mut self, caller: Caller, registers: &Registers, how: Parting) {
        let (top, is_home) = (Address(caller.stack.high()), caller.stack.used_by == Use::Thread);
        // Once `main` has returned, all that the frames of `exit` hold of the program's is what it left in their gaps.
        let is_libcs = |site| caller.module(site).is_some_and(|it| it.has_libc && it.is_library);
        let mut calls = caller.stack.call_sites().rev().skip(1).peekable();
        let has_returned = is_home && caller.is_first && calls.peek().is_some() && calls.all(is_libcs);
        let live_from = match how {
            Parting::Alone => top,
            Parting::WithAll if has_returned => top,
            Parting::WithAll => registers.rsp(),
            Parting::Taken => registers.rsp() - RED_ZONE,
        };
        if live_from != top {
            self.registers.extend(registers.general);
        }
        self.registers.extend((how != Parting::Alone).then_some(registers.fs_base));
        if is_home && registers.rsp() <= top {
            self.live_from.entry(top).and_modify(|it| *it = Some(live_from));
        }
    }

    /// The part of a mapping that only returned frames have used. `below` is the mapping before it.
    pub fn dead_part(&self, line: &Line, below: Option<&Line>) -> Option<Span> {
        let (&top, &live_from) = self.live_from.range(line.span.start..).next().filter(|it| *it.0 <= line.span.end)?;
        // Without a guard page of its own, a stack may lie above any other data.
        let is_guarded = below.is_some_and(|it| it.span.end == line.span.start && it.permissions.starts_with(b"---"))
            && self.mapped_at.range(line.span.start..top).next().is_none();
        (is_guarded || line.name == b"[stack]").then_some(Span { start: line.span.start, end: live_from? })
    }
}
