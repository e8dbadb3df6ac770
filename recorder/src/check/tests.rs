use hunt_traces::FindingKind::{self, *};
use hunt_traces::{Address, BlockId, Data, EventId, Shape, SpaceId, Span};

use super::*;
use crate::allocators::Allocators;
use crate::allocators::tests::{enter, routine};
use crate::log::site::SiteKind;
use crate::sites::dummy::Dummy;
use crate::tables::hooks::Role;
use crate::threads::{DetailId, Written};

const HEAP: u64 = 0x10_0000;

/// A thread with a heap, and one instruction that writes.
struct Program {
    thread: Dummy,
    model: Model,
    allocators: Allocators,
    store: (usize, DetailId),
    recent: Option<Recent>,
}

impl Program {
    fn new() -> Program {
        let (mut thread, mut model) = (Dummy::new(), Model::new(SpaceId(1), EventId(1), None, "app".into()));
        model.heap.own(Span::at(Address(HEAP), 1 << 16));
        let store = thread.add_site(SiteKind::String(1));
        Program { thread, model, allocators: Allocators::default(), store, recent: None }
    }

    fn check(&mut self) -> Check<'_> {
        let (caller, ledger) = self.thread.split();
        Check { model: &mut self.model, allocators: &mut self.allocators, ledger, caller }
    }

    fn call(&mut self, role: Role, pointer: u64, size: u64, result: u64) {
        let mut call = enter(&mut self.thread, &self.allocators, routine(role), [pointer, size, 1]);
        let mut check = self.check();
        if pointer != 0 {
            let release = check.allocators.release(check.caller, &call);
            check.begin_release(&mut call, release);
        }
        let change = check.allocators.close(check.caller, &call, result, Span::default(), &check.model.heap);
        check.apply(&call, change);
    }

    fn malloc(&mut self, offset: u64, size: u64) {
        self.call(Role::Allocate, 0, size, HEAP + offset);
    }

    fn free(&mut self, offset: u64) {
        self.call(Role::Free, HEAP + offset, 0, 0);
    }

    /// What is wrong with a write of eight bytes, and which block it is held against.
    fn write(&mut self, offset: u64) -> Option<(FindingKind, BlockId)> {
        let ((number, site), span, mut recent) = (self.store, Span::at(Address(HEAP + offset), 8), self.recent);
        let (shape, data, pointers) = (Shape::Scalar(8), Data::Word(0), [None; 2]);
        let written = Written { number: Some(number), site, shape, kernel: false, span, data, pointers };
        let ruling = self.check().rule_on(&written, true, &mut recent);
        self.recent = recent;
        self.thread.sites.hot[number].labels[0] = hunt_traces::write::Label::new(hunt_traces::SiteId(1), shape);
        self.thread.ledger.batch.scalar(hunt_traces::SiteId(1), hunt_traces::PathId::ROOT, span.start, 8, 0);
        if let Ruling::Bad(verdict) = ruling { Some((verdict.kind, verdict.block.unwrap().id)) } else { None }
    }

    fn findings(&mut self) -> Vec<(FindingKind, Span)> {
        self.thread.ledger.findings.take_new().map(|part| (part.kind, part.illegal)).collect()
    }
}

#[test]
fn a_loop_that_has_left_its_block_stays_bad_in_the_next_until_it_loses_its_pace() {
    let mut program = Program::new();
    [16, 48].into_iter().for_each(|offset| program.malloc(offset, 24));
    let overflow = Some((Overflow, BlockId(1)));
    assert_eq!([32, 40, 48, 56].map(|offset| program.write(offset)), [None, overflow, overflow, overflow]);
    assert_eq!(program.write(16), None);
    assert_eq!(program.write(64), None);
}

#[test]
fn a_second_free_and_one_of_no_block_are_findings() {
    let mut program = Program::new();
    program.malloc(16, 24);
    program.free(16);
    assert_eq!(program.findings(), []);
    [16, 4096].into_iter().for_each(|offset| program.free(offset));
    assert_eq!(program.findings().iter().map(|it| it.0).collect::<Vec<_>>(), [DoubleFree, InvalidFree]);
}

#[test]
fn realloc_frees_the_old_block_unless_it_fails() {
    let mut program = Program::new();
    program.malloc(16, 24);
    program.call(Role::Resize, HEAP + 16, 1 << 40, 0);
    assert_eq!(program.write(16), None);
    program.call(Role::Resize, HEAP + 16, 200, HEAP + 4096);
    assert_eq!([16, 4096].map(|offset| program.write(offset)), [Some((UseAfterFree, BlockId(1))), None]);
}

#[test]
fn nothing_is_judged_inside_an_allocator_or_while_a_thread_runs_unseen() {
    let mut program = Program::new();
    program.malloc(16, 24);
    let call = enter(&mut program.thread, &program.allocators, routine(Role::Allocate), [0, 8, 1]);
    program.thread.stack.calls.push(call);
    assert_eq!(program.write(40), None);
    program.thread.stack.calls.clear();
    program.model.go_blind(&mut program.thread.ledger);
    assert_eq!(program.write(40), None);
    program.model.take_back_blindness(&mut program.thread.ledger);
    assert_eq!(program.write(40), Some((Overflow, BlockId(1))));
}

#[test]
fn a_stack_that_outgrows_its_block_underflows_it_and_is_vacated_with_it() {
    let (mut program, span) = (Program::new(), |offset, len| Span::at(Address(HEAP + offset), len));
    program.malloc(4096, 1024);
    program.thread.stack.ground = program.check().ground_at(HEAP + 5120);
    let stack = program.thread.at(program.store.1);
    program.check().grow_stack(span(4000, 200), stack);
    assert_eq!(program.findings(), [(Underflow, span(4000, 96))]);
    program.free(4096);
    assert_eq!(program.model.vacated, [span(4096, 1024)]);
}
