//! Reduces a variable's location at one instruction to a base and an offset.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use gimli::{AttributeValue, Expression, LocationLists, Operation};
use hunt_traces::{Base, Portion, Storage};

use super::entry::{Entry, constant_bits};
use crate::Image;
use crate::sections::{Reader, Section};
use crate::unwind::general_register;

const RBP: u8 = 5;
/// DWARF's numbers for xmm0 to xmm15.
const VECTORS: Range<u16> = 17..33;

/// An image's location lists. They are large, and only variables need them, so they are read late.
pub(super) struct Lists {
    image: Arc<Image>,
    loaded: OnceCell<LocationLists<Reader>>,
}

impl Lists {
    pub fn new(image: &Arc<Image>) -> Lists {
        Lists { image: Arc::clone(image), loaded: OnceCell::new() }
    }

    /// Each of a variable's locations, with the code in which it holds. `scope` is where the variable exists.
    pub fn all(&self, variable: &Entry, scope: &[Range<u64>]) -> Vec<(Range<u64>, Expression<Reader>)> {
        let Some(value) = variable.value(gimli::DW_AT_location) else { return Vec::new() };
        if let Some(only) = value.exprloc_value() {
            return scope.iter().map(|code| (code.clone(), only.clone())).collect();
        }
        let Some(mut list) = self.open(variable, value) else { return Vec::new() };
        std::iter::from_fn(|| list.next().ok()?).map(|it| (it.range.begin..it.range.end, it.data)).collect()
    }

    fn open(&self, entry: &Entry, list: AttributeValue<Reader>) -> Option<gimli::LocListIter<Reader>> {
        let (unit, dwarf) = (&entry.unit.parsed, &entry.unit.file.dwarf);
        if dwarf.file_type == gimli::DwarfFileType::Dwo {
            return dwarf.attr_locations(unit, list).ok()?;
        }
        let whole = |name| Section::open(&self.image, name).whole();
        let lists =
            self.loaded.get_or_init(|| LocationLists::new(whole(".debug_loc").into(), whole(".debug_loclists").into()));
        let offset = match list {
            AttributeValue::LocationListsRef(offset) => offset,
            AttributeValue::DebugLocListsIndex(index) => {
                lists.get_offset(unit.encoding(), unit.loclists_base, index).ok()?
            }
            _ => return None,
        };
        lists.locations(offset, unit.encoding(), unit.low_pc, &dwarf.debug_addr, unit.addr_base).ok()
    }
}

/// Finds the variables of one function at one instruction.
pub(super) struct Finder<'a> {
    lists: &'a Lists,
    address: u64,
    cfa: Option<(u8, i64)>,
    frame_base: Option<(Base, i64)>,
}

impl<'a> Finder<'a> {
    /// `cfa` is the register and the offset whose sum is the CFA at `address`.
    pub fn new(lists: &'a Lists, function: &Entry, address: u64, cfa: Option<(u8, i64)>) -> Finder<'a> {
        let mut finder = Finder { lists, address, cfa, frame_base: None };
        finder.frame_base = match finder.locate(function, gimli::DW_AT_frame_base) {
            // clang names rbp for the whole function, but in the prologue it is still the caller's.
            Storage::Value(Base::Register(RBP), _) if cfa.is_some() => None,
            Storage::Memory(base, offset) | Storage::Value(base, offset) => Some((base, offset)),
            _ => None,
        };
        finder
    }

    pub fn storage(&self, variable: &Entry) -> Storage {
        if variable.has(gimli::DW_AT_location) {
            return self.locate(variable, gimli::DW_AT_location);
        }
        match variable.inherited(|entry| entry.value(gimli::DW_AT_const_value)) {
            Some(AttributeValue::Block(bytes)) => Storage::Constant(bytes.to_vec()),
            Some(value) => constant_bits(&value).map_or(Storage::Elsewhere, constant),
            None => Storage::OptimisedOut,
        }
    }

    fn locate(&self, entry: &Entry, name: gimli::DwAt) -> Storage {
        self.expression(entry, name).map_or(Storage::OptimisedOut, |expression| self.evaluate(entry, expression))
    }

    pub fn evaluate(&self, entry: &Entry, expression: Expression<Reader>) -> Storage {
        let mut operations = expression.operations(entry.unit.parsed.encoding());
        let operations: Result<Vec<_>, _> = std::iter::from_fn(|| operations.next().transpose()).collect();
        operations.ok().and_then(|operations| self.reduce(entry, &operations)).unwrap_or(Storage::Elsewhere)
    }

    fn expression(&self, entry: &Entry, name: gimli::DwAt) -> Option<Expression<Reader>> {
        let value = entry.value(name)?;
        value.exprloc_value().or_else(|| {
            let mut list = self.lists.open(entry, value)?;
            let mut entries = std::iter::from_fn(|| list.next().ok()?);
            entries.find(|it| (it.range.begin..it.range.end).contains(&self.address)).map(|it| it.data)
        })
    }

    fn reduce(&self, entry: &Entry, operations: &[Operation<Reader>]) -> Option<Storage> {
        use Operation::*;
        Some(match operations {
            [.., Piece { .. }] => {
                let pieces = operations.split_inclusive(|it| matches!(it, Piece { .. }));
                Storage::Pieces(pieces.map(|piece| self.piece(entry, piece)).collect::<Option<_>>()?)
            }
            [Register { register }] if VECTORS.contains(&register.0) => {
                Storage::Vector((register.0 - VECTORS.start) as u8)
            }
            [Register { register }] => {
                let (base, offset) = self.in_register(*register, 0)?;
                Storage::Value(base, offset)
            }
            [ImplicitValue { data }] => Storage::Constant(data.to_vec()),
            [UnsignedConstant { value }, StackValue] => constant(*value),
            [SignedConstant { value }, StackValue] => constant(*value as u64),
            // The value is gone, and DWARF only says how it could be worked out.
            [] | [ImplicitPointer { .. }] | [EntryValue { .. }, ..] | [_, _, .., StackValue] => Storage::OptimisedOut,
            [only] => self.sum(entry, only).map(|(base, offset)| Storage::Memory(base, offset))?,
            [only, StackValue] => self.sum(entry, only).map(|(base, offset)| Storage::Value(base, offset))?,
            _ => return None,
        })
    }

    fn piece(&self, entry: &Entry, operations: &[Operation<Reader>]) -> Option<(Portion, u64)> {
        let (&Operation::Piece { size_in_bits, bit_offset: None }, place) = operations.split_last()? else {
            return None;
        };
        let piece = match self.reduce(entry, place) {
            Some(Storage::Memory(base, offset)) => Portion::Memory(base, offset),
            Some(Storage::Value(base, offset)) => Portion::Value(base, offset),
            Some(Storage::Vector(register)) => Portion::Vector(register),
            Some(Storage::Constant(bytes)) if bytes.len() <= 8 => {
                Portion::Constant(bytes.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)))
            }
            _ => Portion::Unknown,
        };
        size_in_bits.is_multiple_of(8).then_some((piece, size_in_bits / 8))
    }

    fn sum(&self, entry: &Entry, operation: &Operation<Reader>) -> Option<(Base, i64)> {
        // The linker leaves 0 for a variable that it dropped.
        let in_module = |address: u64| (address != 0).then_some((Base::Module, address as i64));
        match *operation {
            Operation::CallFrameCFA => Some((Base::Cfa, 0)),
            Operation::FrameOffset { offset } => {
                self.frame_base.map(|(base, start)| (base, start.wrapping_add(offset)))
            }
            Operation::RegisterOffset { register, offset, .. } => self.in_register(register, offset),
            Operation::Address { address } => in_module(address),
            Operation::AddressIndex { index } => in_module(entry.unit.get().address(index).ok()?),
            _ => None,
        }
    }

    /// Registers are known only at a crash, so the CFA is the better base wherever it will do.
    fn in_register(&self, register: gimli::Register, offset: i64) -> Option<(Base, i64)> {
        let register = general_register(register)?;
        Some(match self.cfa {
            Some((own, distance)) if own == register => (Base::Cfa, offset.wrapping_sub(distance)),
            _ => (Base::Register(register), offset),
        })
    }
}

fn constant(bits: u64) -> Storage {
    Storage::Constant(bits.to_le_bytes().to_vec())
}
