//! Reduces a variable's location at one instruction to a base and an offset.

use std::cell::OnceCell;
use std::sync::Arc;

use gimli::{AttributeValue, Expression, LocationLists, Operation};
use hunt_traces::{Base, Storage};

use super::entry::{Entry, constant_bits};
use crate::Image;
use crate::sections::{Reader, Section};
use crate::unwind::general_register;

const RBP: u8 = 5;

/// An image's location lists. They are large, and only variables need them, so they are read late.
pub(super) struct Lists {
    image: Arc<Image>,
    loaded: OnceCell<LocationLists<Reader>>,
}

impl Lists {
    pub fn new(image: &Arc<Image>) -> Lists {
        Lists { image: Arc::clone(image), loaded: OnceCell::new() }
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
        let Some(expression) = self.expression(entry, name) else { return Storage::OptimisedOut };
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
