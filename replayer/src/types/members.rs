//! The member that lies at an offset of a typed block.

use std::ops::Range;

use hunt_traces::{Member, Type, TypeId, TypeKind};

use super::layout::DEEPEST;
use crate::model::birth::Birth;
use crate::{Finding, Recording};

/// One step from a structure to a part of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Selector<'a> {
    /// A member, by name.
    Member(&'a str),
    /// An element of an array.
    Index(u64),
}

/// An array member of a fixed length, behind which some structure around it goes on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Bounded {
    pub bytes: Range<u64>,
    /// The innermost such structure.
    pub holder: Range<u64>,
    pub element: TypeId,
    /// It ends the structure that has it directly.
    pub is_last: bool,
}

/// The smallest part of a block's type that has some bytes. Offsets count from the block's start.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Part<'a> {
    /// The name of the block's type.
    pub owner: String,
    /// Which element, where the block has several.
    pub element: Option<u64>,
    /// The way from the structure to the part.
    pub path: Vec<Selector<'a>>,
    /// Where it lies.
    pub bytes: Range<u64>,
    /// What it is.
    pub of: &'a Type,
    /// The member itself, where it is a bit field.
    pub(crate) bit_field: Option<&'a Member>,
    /// The innermost such array on the way.
    pub(crate) array: Option<Bounded>,
    /// The innermost structure on the way that goes on behind the part.
    pub(crate) holder: Option<Range<u64>>,
}

impl Part<'_> {
    /// Such as `stats.errors`, without any index.
    pub fn field(&self) -> String {
        let names = self.path.iter().filter_map(|it| if let Selector::Member(name) = it { Some(*name) } else { None });
        Vec::from_iter(names).join(".")
    }

    /// Such as `lines[2].price`.
    pub fn selectors(&self) -> String {
        let step = |it: &Selector| match it {
            Selector::Member(name) => format!(".{name}"),
            Selector::Index(index) => format!("[{index}]"),
        };
        String::from_iter(self.path.iter().map(step)).trim_start_matches('.').to_owned()
    }
}

impl Recording {
    /// The part that has the byte at `offset`, and as many of the following `len` as one member has. There is none in
    /// padding, and a union is not entered unless only one of its members reaches there.
    pub fn part_at(&self, block: impl Into<Birth>, offset: u64, len: u64) -> Option<Part<'_>> {
        self.part_with(block.into(), offset, len, None)
    }

    /// The parts that have a byte: one, or its bit fields.
    pub(crate) fn parts_at(&self, block: Birth, offset: u64) -> Vec<Part<'_>> {
        let of_bit = |bit: u64| self.part_with(block, offset, 1, Some(bit));
        let mut parts = Vec::from_iter((0..8).filter_map(of_bit));
        parts.dedup();
        parts
    }

    fn part_with(&self, block: Birth, offset: u64, len: u64, bit: Option<u64>) -> Option<Part<'_>> {
        let layout = self.layout(block)?;
        let within = offset.checked_sub(layout.offset)?;
        let element = (layout.count > 1).then(|| within / layout.of.size);
        let start = layout.offset + element.unwrap_or(0) * layout.of.size;
        let (owner, bytes) = (layout.bare_name().to_owned(), start..start.saturating_add(layout.of.size));
        let mut part =
            Part { owner, element, path: Vec::new(), bytes, of: layout.of, bit_field: None, array: None, holder: None };
        let is_open_ended = layout.count == 1 && self.trailing_array(layout.of).is_some_and(|it| it <= within);
        for _ in 0..DEEPEST {
            if !self.descend(&mut part, (offset, bit), len, is_open_ended)? {
                break;
            }
        }
        Some(part).filter(|part| !part.path.is_empty())
    }

    /// Says whether there was a smaller part.
    fn descend<'a>(
        &'a self,
        part: &mut Part<'a>,
        (offset, bit): (u64, Option<u64>),
        len: u64,
        is_open_ended: bool,
    ) -> Option<bool> {
        let (types, start) = (&self.tables().types, part.bytes.start);
        if let TypeKind::Array { element, .. } = part.of.kind {
            let Some(element) = types.get(&element).filter(|it| it.size >= len && it.kind != TypeKind::Char) else {
                return Some(false);
            };
            let index = (offset - start).checked_div(element.size)?;
            let first = start + index * element.size;
            (part.of, part.bytes) = (element, first..first.saturating_add(element.size));
            part.path.push(Selector::Index(index));
            return Some(true);
        }
        let members = self.members_of(part.of);
        let placed = |(index, member): (usize, &'a Member)| {
            let (of, first) = (types.get(&member.type_id)?, start.saturating_add(member.bit_offset / 8));
            let size = member.bits.map_or(of.size, |bits| (member.bit_offset % 8 + u64::from(bits)).div_ceil(8));
            let is_last = index + 1 == members.len();
            let bytes = first..if is_open_ended && is_last { u64::MAX } else { first.saturating_add(size) };
            // An empty base class has one byte, and shares it.
            let is_empty = matches!(&of.kind, TypeKind::Struct { .. }) && self.is_empty(of, 0);
            (bytes.contains(&offset) && !is_empty).then_some((member, of, bytes))
        };
        let mut found = members.iter().enumerate().filter_map(placed);
        let Some((member, of, bytes)) = found.next() else { return members.is_empty().then_some(false) };
        // Of the bit fields in a byte, a store does not tell which it was meant for.
        let (member, of, bytes) = match (found.next(), bit) {
            (None, _) => (member, of, bytes),
            (Some(second), Some(bit)) if member.bits.is_some() => {
                let has_bit = |it: &Member| {
                    (offset * 8 + bit).wrapping_sub(start * 8).wrapping_sub(it.bit_offset)
                        < it.bits.map_or(0, u64::from)
                };
                [(member, of, bytes), second].into_iter().chain(found).find(|it| has_bit(it.0))?
            }
            _ => return Some(false),
        };
        if members.iter().any(|it| start.saturating_add(it.bit_offset / 8) >= bytes.end) {
            part.holder = Some(part.bytes.clone());
        }
        if let (&TypeKind::Array { count: 2.., element }, Some(holder)) = (&of.kind, part.holder.clone()) {
            part.array = Some(Bounded { bytes: bytes.clone(), is_last: holder != part.bytes, holder, element });
        }
        part.path.extend((!member.name.is_empty()).then_some(Selector::Member(&member.name)));
        (part.of, part.bytes, part.bit_field) = (of, bytes, member.bits.map(|_| member));
        Some(true)
    }

    fn is_empty(&self, of: &Type, depth: usize) -> bool {
        let is_empty =
            |it: &Member| self.tables().types.get(&it.type_id).is_some_and(|it| self.is_empty(it, depth + 1));
        matches!(of.kind, TypeKind::Struct { is_cut: false, .. })
            && of.size <= 1
            && depth < 4
            && self.members_of(of).iter().take(4).all(is_empty)
    }

    /// The member that a finding's access was meant for. That of a field overflow is the array.
    pub fn part_of(&self, finding: &Finding) -> Option<Part<'_>> {
        let (block, offset) = (finding.block?, u64::try_from(finding.offset?).ok()?);
        match finding.kind {
            kind if kind.is_free() => None,
            hunt_traces::FindingKind::FieldOverflow => {
                let mut part = self.part_at(&block, offset.checked_sub(1)?, 1)?;
                while part.path.pop_if(|it| matches!(it, Selector::Index(_))).is_some() {}
                Some(part)
            }
            _ => self.part_at(&block, offset, finding.access.len().min(finding.illegal.len())),
        }
    }
}
