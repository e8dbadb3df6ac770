//! The backward slice: which word did a register's value come from, and which word the pointer to that?
//!
//! A trace has registers only at a crash, and no branches at all. So the slice walks back through every way that the
//! crash's functions offer, and works out what each would have given from the memory at the crash. A way counts only if
//! that is the value which the program had. The price is that a word which has changed since its load is lost.

mod function;
mod registers;
mod seeds;
#[cfg(test)]
mod tests;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use hunt_traces::{Address, Span};
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;

use self::function::Function;
use self::registers::{Known, RSP, changed_by, is_call, number};
pub(super) use self::seeds::{fault_trail, freed_trail};

/// How many instructions are undone for one value, and how many may lie between it and a grounded one.
const MOST_STEPS: usize = 400_000;
const DEEPEST: usize = 14;

/// Bytes that were loaded from outside the stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Word {
    pub span: Span,
    pub value: u64,
}

/// A value, and where it came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Trail {
    pub value: u64,
    /// The word that it was loaded from, then the word that the pointer to that was loaded from, and so on.
    pub words: Vec<Word>,
    /// The other words that went into it, such as an index.
    pub others: Vec<Word>,
}

/// One of the calls on the crash's stack.
struct Call {
    function: Function,
    /// The instruction that it is at, and the registers before that.
    at: usize,
    known: Known,
}

/// Just before an instruction of the call at this depth.
#[derive(Clone, Copy)]
struct Point {
    depth: usize,
    at: usize,
    known: Known,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place {
    Register(usize),
    /// A word of the stack.
    Slot(u64),
}

/// Whether a value is the one that is looked for, or leads to it.
type Fits<'a> = &'a dyn Fn(u64) -> bool;

struct Slicer<'a> {
    /// Innermost first; `None` where the code is unknown.
    calls: Vec<Option<Call>>,
    stack: Span,
    /// Up to eight bytes as they were at the crash.
    read: &'a dyn Fn(Span) -> Option<u64>,
    steps: Cell<usize>,
    factory: RefCell<InstructionInfoFactory>,
}

fn cut(value: u64, len: usize) -> u64 {
    value & !u64::MAX.unbounded_shl(8 * len as u32)
}

fn sign_extend(value: u64, len: usize) -> u64 {
    let spare = 64 - 8 * len.clamp(1, 8) as u32;
    ((value << spare) as i64 >> spare) as u64
}

impl Trail {
    fn bare(value: u64) -> Trail {
        Trail { value, ..Trail::default() }
    }

    /// The result of both, which is a pointer into whatever the larger one points into.
    fn joined(self, other: Trail, value: u64) -> Trail {
        let is_address = |it: &Trail| it.value as i64 > 0;
        let (mut main, side) =
            if is_address(&other) && other.value > self.value { (other, self) } else { (self, other) };
        main.others.extend(side.words.into_iter().chain(side.others));
        Trail { value, ..main }
    }
}

impl Slicer<'_> {
    fn start(&self, depth: usize) -> Option<Point> {
        self.calls.get(depth)?.as_ref().map(|call| Point { depth, at: call.at, known: call.known })
    }

    fn instruction(&self, point: Point) -> Option<&Instruction> {
        self.calls[point.depth].as_ref()?.function.instructions.get(point.at)
    }

    /// Gives one question a part of the steps that are left. An interpreter's loop would take all for the first.
    fn with_share<T>(&self, parts: usize, ask: impl FnOnce() -> T) -> T {
        let kept = self.steps.get() - self.steps.get() / parts;
        self.steps.set(self.steps.get() - kept);
        let answer = ask();
        self.steps.set(self.steps.get() + kept);
        answer
    }

    /// What a place held at a point.
    fn trace(&self, point: Point, place: Place, fits: Fits, level: usize) -> Option<Trail> {
        match place {
            Place::Register(register) if point.known.0[register].is_some() => {
                let value = point.known.0[register].filter(|value| fits(*value))?;
                let has_origin = register != RSP && (level == 0 || !self.stack.contains(Address(value)));
                let found = has_origin
                    .then(|| self.with_share(2, || self.search(point, place, &|it| it == value, level)))
                    .flatten();
                found.or(Some(Trail::bare(value)))
            }
            Place::Register(_) => self.search(point, place, fits, level),
            Place::Slot(address) => {
                let held = (self.read)(Span::at(Address(address), 8)).filter(|value| fits(*value));
                let fits = |it| held.map_or_else(|| fits(it), |held| it == held);
                let found = self.with_share(2, || self.search(point, place, &fits, level));
                found.or(held.map(Trail::bare))
            }
        }
    }

    /// Finds the nearest instruction that has set the place to a value which fits. One that shows a word is preferred.
    fn search(&self, from: Point, place: Place, fits: Fits, level: usize) -> Option<Trail> {
        let (mut open, mut seen, mut bare) = (VecDeque::from([from]), FxHashSet::default(), None);
        while let Some(point) = open.pop_front().filter(|_| level < DEEPEST) {
            let function = &self.calls[point.depth].as_ref()?.function;
            open.extend(self.start(point.depth + 1).filter(|_| point.at == 0 && function.is_whole));
            for &at in function.before[point.at].iter().filter(|at| seen.insert((point.depth, **at))) {
                let Some(left) = self.steps.get().checked_sub(1) else { return bare };
                self.steps.set(left);
                let instruction = &function.instructions[at];
                let changed = changed_by(instruction, &mut self.factory.borrow_mut());
                let before = Point { at, known: point.known.undo(instruction, changed), ..point };
                let found = match place {
                    Place::Register(register) if changed >> register & 1 != 0 => {
                        self.with_share(2, || self.result(before, register, fits, level + 1))
                    }
                    Place::Slot(slot) if self.target_of(before, instruction) == Some(slot) => {
                        self.operand(before, u32::from(instruction.mnemonic() != Mnemonic::Push), fits, level + 1)
                    }
                    _ => {
                        open.push_back(before);
                        continue;
                    }
                };
                match found {
                    Some(trail) if !trail.words.is_empty() => return Some(trail),
                    found => bare = bare.or(found),
                }
            }
        }
        bare
    }

    /// The word that the instruction stores to.
    fn target_of(&self, point: Point, instruction: &Instruction) -> Option<u64> {
        match instruction.mnemonic() {
            Mnemonic::Push => point.known.0[RSP].map(|rsp| rsp.wrapping_sub(8)),
            Mnemonic::Mov if instruction.op0_kind() == OpKind::Memory && instruction.memory_size().size() == 8 => {
                point.known.address(instruction)
            }
            _ => None,
        }
    }

    /// What the instruction at a point leaves in a register.
    fn result(&self, point: Point, register: usize, fits: Fits, level: usize) -> Option<Trail> {
        use Mnemonic::*;
        let instruction = self.instruction(point).filter(|it| !is_call(it))?;
        let (mnemonic, len) = (instruction.mnemonic(), instruction.op0_register().size());
        let through = |source: &dyn Fn(Fits) -> Option<Trail>, change: &dyn Fn(u64) -> u64| {
            source(&|value| fits(change(value))).map(|trail| Trail { value: change(trail.value), ..trail })
        };
        let operand = |index| move |fits: Fits| self.operand(point, index, fits, level);
        let source_len = || match instruction.op1_kind() {
            OpKind::Memory => instruction.memory_size().size(),
            _ => instruction.op1_register().size(),
        };
        if mnemonic == Cdqe {
            return through(&|fits| self.trace(point, Place::Register(register), fits, level), &|it| {
                sign_extend(it, 4)
            });
        } else if number(instruction.op0_register()) != Some(register) || len < 4 {
            return None;
        }
        let combine: fn(u64, u64) -> u64 = match mnemonic {
            Mov | Movzx => return through(&operand(1), &|it| cut(it, len)),
            Movsx | Movsxd => return through(&operand(1), &|it| cut(sign_extend(it, source_len()), len)),
            Pop => return self.trace(point, Place::Slot(point.known.0[RSP]?), fits, level),
            Lea => return through(&|fits| self.address(point, fits, level), &|it| cut(it, len)),
            Xor if instruction.op0_register() == instruction.op1_register() => return fits(0).then(Trail::default),
            _ if instruction.condition_code() != iced_x86::ConditionCode::None => {
                return [1, 0].into_iter().find_map(|index| through(&operand(index), &|it| cut(it, len)));
            }
            Add => u64::wrapping_add,
            Sub => u64::wrapping_sub,
            Imul => u64::wrapping_mul,
            And => |a, b| a & b,
            Or => |a, b| a | b,
            Xor => |a, b| a ^ b,
            Shl => |a, b| a.wrapping_shl(b as u32),
            Shr => |a, b| a.wrapping_shr(b as u32),
            _ => return None,
        };
        let last = instruction.op_count().checked_sub(1).filter(|last| *last > 0)?;
        // Either operand may be the pointer, and only one of them can be held to the result.
        [(last - 1, last), (last, last - 1)].into_iter().find_map(|(main, side)| {
            let other = self.with_share(8, || self.operand(point, side, &|_| true, level))?;
            let result = |it| cut(if main < side { combine(it, other.value) } else { combine(other.value, it) }, len);
            let found = self.operand(point, main, &|it| fits(result(it)), level)?;
            let value = result(found.value);
            Some(found.joined(other, value))
        })
    }

    fn operand(&self, point: Point, index: u32, fits: Fits, level: usize) -> Option<Trail> {
        let instruction = self.instruction(point)?;
        match instruction.op_kind(index) {
            OpKind::Register => {
                let register = instruction.op_register(index);
                let trail =
                    self.trace(point, Place::Register(number(register)?), &|it| fits(cut(it, register.size())), level)?;
                Some(Trail { value: cut(trail.value, register.size()), ..trail })
            }
            OpKind::Memory => self.load(point, fits, level),
            _ => instruction.try_immediate(index).ok().filter(|value| fits(*value)).map(Trail::bare),
        }
    }

    /// What the instruction at a point reads through its memory operand.
    fn load(&self, point: Point, fits: Fits, level: usize) -> Option<Trail> {
        let instruction = self.instruction(point)?;
        let len = Some(instruction.memory_size().size() as u64).filter(|len| (1..=8).contains(len))?;
        if let Some(slot) = point.known.address(instruction).filter(|it| len == 8 && self.stack.contains(Address(*it)))
        {
            return self.trace(point, Place::Slot(slot), fits, level);
        }
        let read = |address| (self.read)(Span::at(Address(address), len));
        let mut trail = self.address(point, &|address| read(address).is_some_and(fits), level)?;
        let word = Word { span: Span::at(Address(trail.value), len), value: read(trail.value)? };
        if self.stack.contains(word.span.start) {
            return Some(Trail::bare(word.value));
        }
        trail.words.insert(0, word);
        Some(Trail { value: word.value, ..trail })
    }

    /// The address of the memory operand of the instruction at a point.
    fn address(&self, point: Point, fits: Fits, level: usize) -> Option<Trail> {
        let instruction = self.instruction(point).filter(|it| !it.has_segment_prefix())?;
        let (displacement, scale) = (instruction.memory_displacement64(), u64::from(instruction.memory_index_scale()));
        let part = |register: Register, fits: Fits| match number(register) {
            Some(register) => self.trace(point, Place::Register(register), fits, level),
            None => fits(0).then(Trail::default),
        };
        let index = self.with_share(8, || part(instruction.memory_index(), &|_| true))?;
        let added = index.value.wrapping_mul(scale).wrapping_add(displacement);
        let base = part(instruction.memory_base(), &|base| fits(base.wrapping_add(added)))?;
        let value = base.value.wrapping_add(added);
        Some(base.joined(index, value))
    }
}
