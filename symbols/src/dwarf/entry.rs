//! One entry of a unit, with the ways from it to others.

use std::ops::Range;
use std::rc::Rc;

use gimli::{AttributeValue, DwAt, DwTag, UnitOffset};

use super::units::Unit;
use crate::sections::Reader;

/// A longer chain of origins is a cycle.
const MOST_ORIGINS: usize = 8;

#[derive(Clone)]
pub(super) struct Entry {
    pub unit: Unit,
    pub raw: gimli::DebuggingInformationEntry<Reader>,
}

impl Entry {
    pub fn at(unit: Unit, offset: UnitOffset) -> Option<Entry> {
        Some(Entry { raw: unit.parsed.entry(offset).ok()?, unit })
    }

    pub fn tag(&self) -> DwTag {
        self.raw.tag()
    }

    pub fn value(&self, name: DwAt) -> Option<AttributeValue<Reader>> {
        self.raw.attr_value(name)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.raw.attr(name)?.udata_value()
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.raw.attr(name).is_some()
    }

    pub fn name(&self) -> Option<String> {
        let text = self.unit.get().attr_string(self.value(gimli::DW_AT_name)?).ok()?;
        Some(String::from_utf8_lossy(&text).into_owned())
    }

    /// A type that has a unit of its own may be reached through a stub, which holds only its signature.
    pub fn follow(&self, name: DwAt) -> Option<Entry> {
        let target = self.step(name)?;
        target.step(gimli::DW_AT_signature).or(Some(target))
    }

    fn step(&self, name: DwAt) -> Option<Entry> {
        let (unit, offset) = self.unit.follow(self.value(name)?)?;
        Entry::at(unit, offset)
    }

    /// Asks this entry, and then the abstract ones that it is an instance of.
    pub fn inherited<T>(&self, ask: impl Fn(&Entry) -> Option<T>) -> Option<T> {
        let origins = std::iter::successors(Some(self.clone()), |entry| entry.follow(gimli::DW_AT_abstract_origin));
        origins.take(MOST_ORIGINS).find_map(|entry| ask(&entry))
    }

    /// Those before any damage.
    pub fn children(&self) -> Vec<Entry> {
        let mut found = Vec::new();
        if let Ok(mut tree) = self.unit.parsed.entries_tree(Some(self.raw.offset()))
            && let Ok(root) = tree.root()
        {
            let mut children = root.children();
            while let Ok(Some(child)) = children.next() {
                found.push(Entry { unit: self.unit.clone(), raw: child.entry().clone() });
            }
        }
        found
    }

    pub fn ranges(&self) -> Vec<Range<u64>> {
        let Ok(mut ranges) = self.unit.get().die_ranges(&self.raw) else { return Vec::new() };
        std::iter::from_fn(|| ranges.next().ok()?).map(|range| range.begin..range.end).collect()
    }

    pub fn covers(&self, address: u64) -> bool {
        self.ranges().iter().any(|range| range.contains(&address))
    }

    /// The address of its unit and its offset in that, which tell it from all others while the unit is held.
    pub fn key(&self) -> (usize, usize) {
        (Rc::as_ptr(&self.unit.parsed).addr(), self.raw.offset().0)
    }
}

/// The bits of a constant. Compilers write a negative one as `sdata`, so the fixed sizes are not extended.
pub(super) fn constant_bits(value: &AttributeValue<Reader>) -> Option<u64> {
    match *value {
        AttributeValue::Sdata(number) => Some(number as u64),
        _ => value.udata_value(),
    }
}
