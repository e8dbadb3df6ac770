//! Where a slice starts: the address of a fault, or the pointer of a free.

use std::cell::RefCell;

use hunt_traces::{Address, Crash, Span};
use iced_x86::{InstructionInfoFactory, OpKind, Register};
use rustc_hash::FxHashMap;

use super::function::Function;
use super::registers::{Known, RSP, number};
use super::{Call, MOST_STEPS, Place, Point, Slicer, Trail};
use crate::memory::view::number_in;
use crate::variables::Frames;
use crate::{PATIENT, Recording, StackFrame};

const SIGILL: i32 = 4;
const SIGBUS: i32 = 7;
const SIGSEGV: i32 = 11;
const MOST_CALLS: usize = 24;
/// Each may take a search of the history.
const MOST_READS: usize = 400;
/// rdi, rsi and rdx. A wrapper that jumps to `free` leaves no frame, and may have taken the pointer in any of them.
const ARGUMENTS: [usize; 3] = [7, 6, 2];
/// Such a wrapper may also step back over a header of its own.
const LONGEST_HEADER: u64 = 32;

/// Whether the processor refused an address or an instruction.
fn is_fault(crash: &Crash) -> bool {
    crash.code > 0 && [SIGSEGV, SIGBUS, SIGILL].contains(&crash.signal)
}

fn with_slicer<T>(recording: &Recording, crash: &Crash, act: impl FnOnce(&mut Slicer) -> Option<T>) -> Option<T> {
    let frames = Frames::of(recording, crash.event, crash.thread, crash.stack, PATIENT)?;
    let code = recording.tables().crash_code.get(&crash.event);
    let call_at = |(depth, stack): (usize, hunt_traces::StackId)| {
        let frame = StackFrame::all_at(recording.tables(), stack.frame).next()?;
        let pc = frame.pc?;
        let whole =
            code.into_iter().flat_map(|code| &code.functions).find(|it| Span::at(it.0, it.1.len() as u64).contains(pc));
        let whole =
            whole.map(|(start, bytes)| Function::decode(start.0, bytes, true)).filter(|it| it.index_of(pc.0).is_some());
        let function = whole.or_else(|| frame.code.map(|code| Function::decode(code.start.0, code.bytes, false)))?;
        let known = Known(std::array::from_fn(|register| frames.register(depth, register as u8).ok().flatten()));
        Some(Call { at: function.index_of(pc.0)?, function, known })
    };
    let calls = recording.stacks.calls(&recording.history.trace, crash.stack).take(MOST_CALLS);
    let stack = Span::at(crash.stack_start, crash.stack_bytes.len() as u64);
    let globals = code.into_iter().flat_map(|code| &code.globals).map(|it| (Span::at(it.0, 8), Some(it.1)));
    let (known, reads) = (RefCell::new(FxHashMap::from_iter(globals)), std::cell::Cell::new(0));
    let read = |span: Span| {
        *known.borrow_mut().entry(span).or_insert_with(|| {
            let is_address = (1 << 16..1 << 47).contains(&span.start.0);
            reads.set(reads.get() + usize::from(is_address && !stack.covers(span)));
            number_in(frames.read(Some(span).filter(|_| is_address && reads.get() <= MOST_READS)?).ok()?.into_iter())
        })
    };
    let (calls, factory) = (calls.enumerate().map(call_at).collect(), RefCell::new(InstructionInfoFactory::new()));
    act(&mut Slicer { calls, stack, read: &read, steps: MOST_STEPS.into(), factory })
}

/// The value that a fault's instruction used as an address, or jumped to.
pub(in crate::explain) fn fault_trail(recording: &Recording, crash: &Crash) -> Option<Trail> {
    let found = is_fault(crash).then(|| with_slicer(recording, crash, |slicer| slicer.fault(crash)))?;
    found.or(crash.address.map(|address| Trail::bare(address.0)))
}

/// The pointer that the call which died was given.
pub(in crate::explain) fn freed_trail(recording: &Recording, crash: &Crash, pointer: u64) -> Trail {
    let found = with_slicer(recording, crash, |slicer| {
        let points = (1..slicer.calls.len()).filter_map(|depth| slicer.start(depth));
        let mut tries = points.flat_map(|point| ARGUMENTS.map(|register| (point, register)));
        tries.find_map(|(point, register)| {
            let fits = |value: u64| value.wrapping_sub(pointer) <= LONGEST_HEADER;
            slicer.steps.set(MOST_STEPS / 8);
            slicer.trace(point, Place::Register(register), &fits, 0).filter(|trail| !trail.words.is_empty())
        })
    });
    Trail { value: pointer, ..found.unwrap_or_default() }
}

impl Slicer<'_> {
    pub(super) fn fault(&self, crash: &Crash) -> Option<Trail> {
        let (rip, mut known) = (crash.registers.rip, Known(crash.registers.general.map(Some)));
        if crash.address == Some(Address(rip)) || (crash.address.is_none() && self.start(0).is_none()) {
            // The call has pushed its return address and changed nothing else.
            known.0[RSP] = Some(crash.registers.rsp().0.wrapping_add(8));
            let call = self.start(1).map(|call| Point { known, ..call });
            let is_computed = |call: &Point| self.instruction(*call).is_some_and(|it| it.is_call_near_indirect());
            let target = call.filter(is_computed).and_then(|call| self.operand(call, 0, &|it| it == rip, 0));
            return target.or(Some(Trail::bare(rip)));
        }
        let point = self.start(0)?;
        let instruction = self.instruction(point)?;
        let mut factory = InstructionInfoFactory::new();
        let value_of = |register: Register| number(register).map_or(0, |it| crash.registers.general[it]);
        let faults = |memory: &&iced_x86::UsedMemory| {
            let address = memory.virtual_address(0, |register, _, _| Some(value_of(register))).unwrap_or(0);
            // A fault's address may be that of the access's second page.
            crash.address.map_or(address >> 47 != 0, |fault| fault.0.wrapping_sub(address) < 64)
        };
        let Some(memory) = factory.info(instruction).used_memory().iter().find(faults) else {
            let is_branch = instruction.is_call_near_indirect() || instruction.is_jmp_near_indirect();
            let has_target = is_branch && matches!(instruction.op0_kind(), OpKind::Register | OpKind::Memory);
            return has_target.then(|| self.operand(point, 0, &|target| target >> 47 != 0, 0))?;
        };
        let part = |register| number(register).and_then(|it| self.trace(point, Place::Register(it), &|_| true, 0));
        let (base, index) = (part(memory.base()).unwrap_or_default(), part(memory.index()).unwrap_or_default());
        // Of a base and an index, a sound one says nothing of the fault.
        let is_near =
            |it: &Trail| crash.address.map_or(it.value >> 47 != 0, |fault| fault.0.abs_diff(it.value) < 1 << 16);
        let (mut main, side) = if !is_near(&base) && is_near(&index) { (index, base) } else { (base, index) };
        main.others.extend(side.words.into_iter().chain(side.others));
        Some(main)
    }
}
