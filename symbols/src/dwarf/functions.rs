//! One unit's functions, and the calls that were inlined into them.

use std::cell::OnceCell;
use std::ops::Range;

use gimli::{AttributeValue, UnitOffset};

use super::entry::Entry;
use super::lines::Position;
use super::units::{Unit, live};
use crate::names;
use crate::sections::Reader;

/// An inlined call names its function by way of two or three other entries; a longer chain is a cycle.
const MOST_REFERENCES: usize = 16;

/// A function that has code, or one inlined call.
pub(super) struct Scope {
    entry: UnitOffset,
    /// Where the enclosing scope made this call.
    pub(super) call: Option<Position>,
    name: OnceCell<Option<String>>,
}

/// One range of a scope's code.
struct Piece {
    /// The scope that this one was inlined into.
    parent: Option<usize>,
    code: Range<u64>,
    scope: usize,
}

pub(super) struct Functions {
    unit: Unit,
    scopes: Vec<Scope>,
    /// By parent and then start, so that each step inwards is one binary search.
    pieces: Vec<Piece>,
}

impl Functions {
    pub(super) fn parse(unit: Unit) -> Functions {
        let mut functions = Functions { unit: unit.clone(), scopes: Vec::new(), pieces: Vec::new() };
        // The functions before any damage are still good.
        _ = functions.read_entries(unit.get());
        functions.pieces.sort_by_key(|piece| (piece.parent, piece.code.start));
        functions
    }

    /// The scopes that hold `address`, outermost first.
    pub(super) fn around(&self, address: u64) -> Vec<&Scope> {
        let mut scopes = Vec::new();
        let mut parent = None;
        loop {
            let after = self.pieces.partition_point(|piece| (piece.parent, piece.code.start) <= (parent, address));
            match self.pieces[..after].last() {
                Some(piece) if piece.parent == parent && piece.code.contains(&address) => {
                    scopes.push(&self.scopes[piece.scope]);
                    parent = Some(piece.scope);
                }
                _ => return scopes,
            }
        }
    }

    pub(super) fn entry(&self, scope: &Scope) -> Option<Entry> {
        Entry::at(self.unit.clone(), scope.entry)
    }

    pub(super) fn root(&self) -> Option<Entry> {
        Entry::at(self.unit.clone(), self.unit.parsed.header.root_offset())
    }

    pub(super) fn name(&self, scope: &Scope) -> Option<String> {
        scope.name.get_or_init(|| name_of(self.unit.clone(), scope.entry)).clone()
    }

    fn read_entries(&mut self, unit: gimli::UnitRef<'_, Reader>) -> gimli::Result<()> {
        let mut entries = unit.entries_raw(None)?;
        // The depth and index of each scope around the current entry.
        let mut open: Vec<(isize, usize)> = Vec::new();
        // GHC gives a function the range of its first basic block alone, and lists the others as lexical blocks.
        let language = unit.entry(unit.header.root_offset())?.attr_value(gimli::DW_AT_language);
        let is_haskell = language == Some(AttributeValue::Language(gimli::DW_LANG_Haskell));
        while !entries.is_empty() {
            let (depth, entry) = (entries.next_depth(), entries.next_offset());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            while open.pop_if(|(open_depth, _)| *open_depth >= depth).is_some() {}
            let (parent, extended) = match (abbreviation.tag(), open.last()) {
                // A nested function is called like any other, so it is no part of the one around it.
                (gimli::DW_TAG_subprogram, _) => (None, None),
                (gimli::DW_TAG_inlined_subroutine, Some(&(_, parent))) => (Some(parent), None),
                (gimli::DW_TAG_lexical_block, Some(&(_, function))) if is_haskell => (None, Some(function)),
                _ => {
                    entries.skip_attributes(abbreviation.attributes())?;
                    continue;
                }
            };
            let mut attributes = Attributes::default();
            for &specification in abbreviation.attributes() {
                attributes.note(&entries.read_attribute(specification)?);
            }
            let scope = extended.unwrap_or_else(|| {
                self.scopes.push(Scope { entry, call: attributes.call(), name: OnceCell::new() });
                self.scopes.len() - 1
            });
            open.push((depth, scope));
            // One unreadable range list costs only its own scope.
            _ = attributes.for_each_range(unit, |range| {
                self.pieces.extend(live(range).map(|code| Piece { parent, code, scope }));
            });
        }
        Ok(())
    }
}

/// What a scope's entry says about its code and its call.
#[derive(Default)]
struct Attributes {
    low: Option<AttributeValue<Reader>>,
    high: Option<AttributeValue<Reader>>,
    ranges: Option<AttributeValue<Reader>>,
    call_file: Option<u64>,
    call_line: Option<u64>,
    call_column: Option<u64>,
}

impl Attributes {
    fn note(&mut self, attribute: &gimli::Attribute<Reader>) {
        match attribute.name() {
            gimli::DW_AT_low_pc => self.low = Some(attribute.value()),
            gimli::DW_AT_high_pc => self.high = Some(attribute.value()),
            gimli::DW_AT_ranges => self.ranges = Some(attribute.value()),
            gimli::DW_AT_call_file => self.call_file = attribute.udata_value(),
            gimli::DW_AT_call_line => self.call_line = attribute.udata_value(),
            gimli::DW_AT_call_column => self.call_column = attribute.udata_value(),
            _ => {}
        }
    }

    fn call(&self) -> Option<Position> {
        Some(Position::new(self.call_file?, self.call_line.unwrap_or(0), self.call_column.unwrap_or(0)))
    }

    fn for_each_range(self, unit: gimli::UnitRef<'_, Reader>, mut visit: impl FnMut(gimli::Range)) -> Option<()> {
        if let Some(list) = self.ranges {
            let mut list = unit.attr_ranges(list).ok()??;
            while let Some(range) = list.next().ok()? {
                visit(range);
            }
        } else {
            let begin = unit.attr_address(self.low?).ok()??;
            let end = match self.high? {
                AttributeValue::Udata(size) => begin.checked_add(size)?,
                address => unit.attr_address(address).ok()??,
            };
            visit(gimli::Range { begin, end });
        }
        Some(())
    }
}

/// A mangled name is best, since it includes the class and namespace. Any other linkage name is the linker's business
/// (`__GI_abort`, `__grid_MOD_fill`) and the last resort.
fn name_of(mut unit: Unit, mut offset: UnitOffset) -> Option<String> {
    let (mut source_name, mut linkage_name) = (None, None);
    for _ in 0..MOST_REFERENCES {
        let Ok(entry) = unit.parsed.entry(offset) else { break };
        let text = |name| unit.get().attr_string(entry.attr_value(name)?).ok().filter(|text| !text.is_empty());
        let linkage = text(gimli::DW_AT_linkage_name).or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
        if let Some(demangled) = linkage.as_deref().and_then(names::demangle) {
            return Some(demangled);
        }
        linkage_name = linkage_name.or(linkage);
        source_name = source_name.or_else(|| text(gimli::DW_AT_name));
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification));
        let Some(next) = origin.and_then(|origin| unit.follow(origin)) else { break };
        (unit, offset) = next;
    }
    source_name.or(linkage_name).as_deref().map(names::plain)
}
