//! Chooses a block's type among those that its callers took it for.
//!
//! A pointer is also taken for its base class, its first member or a union around it. The block's size tells which was
//! meant, and where it does not, the block has no type: a wrong one would mislead.

use hunt_traces::{StackId, Type, TypeId, TypeKind, Use};

use crate::Recording;
use crate::model::birth::Birth;

const MOST_CALLS: usize = 12;
/// Allocators' wrappers round sizes up to this.
const ROUNDING: u64 = 8;
const SMALLEST_CHUNK: u64 = 512;
/// In a damaged trace a type can contain itself.
pub(super) const DEEPEST: usize = 24;

/// What a block holds.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Layout<'a> {
    /// A structure.
    pub of: &'a Type,
    /// Where the first begins, behind a wrapper's header or a container's counts.
    pub offset: u64,
    /// How many there are.
    pub count: u64,
    /// The block has room for just that. Else it may be a buffer or a pool that only starts so.
    pub(crate) is_snug: bool,
}

/// How a structure's size bears on a block's, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    /// The block is too short or has a body behind it, and was taken for nothing else.
    Only,
    Many,
    Trailing,
    Rounded,
    Exact,
}

impl Layout<'_> {
    /// The type's name without `struct`, as a variable of it might be called.
    pub fn bare_name(&self) -> &str {
        let name = self.of.name.trim_start_matches("const ");
        ["struct ", "class ", "union "].iter().find_map(|keyword| name.strip_prefix(keyword)).unwrap_or(name)
    }
}

impl Recording {
    /// What the block holds, where the debug information shows it.
    pub fn layout(&self, block: impl Into<Birth>) -> Option<Layout<'_>> {
        let birth = block.into();
        let chosen = (!self.tables().receipts.is_empty()).then(|| self.layouts.get(birth, || self.choose(birth)))?;
        let (id, offset, count, is_snug) = (*chosen)?;
        Some(Layout { of: self.tables().types.get(&id)?, offset, count, is_snug })
    }

    /// From the innermost call outward, for as long as each returns the block.
    fn uses(&self, stack: StackId) -> Vec<Use> {
        let (mut uses, mut added) = (Vec::new(), 0_i32);
        for call in self.stacks.calls(&self.history.trace, stack).skip(1).take(MOST_CALLS) {
            let receipt = self.tables().frames.get(&call.frame).and_then(|it| self.tables().receipts.get(&it.place));
            let Some(receipt) = receipt else { break };
            uses.extend(receipt.uses.iter().map(|it| Use { offset: it.offset.saturating_add(added), ..*it }));
            let Some(more) = receipt.returned else { break };
            added = added.saturating_add(more);
        }
        uses
    }

    fn choose(&self, birth: Birth) -> Option<(TypeId, u64, u64, bool)> {
        let is_one_object = self.routine_name(birth.routine) == Some("new");
        let is_new_array = self.routine_name(birth.routine) == Some("new[]");
        let uses = self.uses(birth.stack);
        // A container knows what it asked for. Its pointer to the block is often one to a base class.
        let uses = uses.iter().find(|it| it.is_array).map_or(uses.clone(), |asked| vec![*asked]);
        let lowest = uses.iter().map(|it| it.offset).filter(|offset| *offset >= 0).min()?;
        let typed = uses
            .iter()
            .filter(|it| it.offset == lowest)
            .filter_map(|it| Some((it, self.tables().types.get(&it.type_id)?)));
        let typed = Vec::from_iter(typed.filter(|it| it.1.size > 0));
        let room = birth.size.checked_sub(lowest as u64)?;
        let fit = |&(used, of): &(&Use, &Type)| match room {
            _ if room == of.size => Some(Fit::Exact),
            _ if used.is_array && room.is_multiple_of(of.size) => Some(Fit::Exact),
            _ if used.is_array => (room < of.size.next_multiple_of(2 * ROUNDING)).then_some(Fit::Only),
            _ if is_one_object => None,
            _ if room > of.size && self.has_virtuals(of) && !is_new_array => None,
            _ if lowest > 0 && room == of.size.next_multiple_of(ROUNDING) => Some(Fit::Rounded),
            _ if self.trailing_array(of).is_some_and(|start| start <= room) => Some(Fit::Trailing),
            _ if room > 0 && room.is_multiple_of(of.size) && (is_new_array || !self.may_head(of, room)) => {
                Some(Fit::Many)
            }
            _ => (typed.len() == 1 && !self.is_union(of)).then_some(Fit::Only),
        };
        // Of equals, a derived class is larger than its base or holds it.
        let rank = |it: &(&Use, &Type)| Some((fit(it)?, !self.is_union(it.1), it.1.size, self.starts_of(it.1).count()));
        let ranked = typed.iter().rev().filter_map(|it| Some((rank(it)?, *it)));
        let ((fit, is_struct, ..), (used, of)) = ranked.clone().max_by_key(|it| it.0)?;
        // Two branches may take one block for unrelated types.
        let mut equals = ranked.filter(|it| (it.0.0, it.0.1, it.0.2) == (fit, is_struct, of.size));
        if equals.any(|(_, (_, other))| !self.starts_of(of).any(|it| it.kind == other.kind || it.name == other.name)) {
            return None;
        }
        let count = if fit == Fit::Many || used.is_array { (room / of.size).max(1) } else { 1 };
        Some((of.id, lowest as u64, count, fit > Fit::Many))
    }

    /// A pool's chunk or page is often a multiple of its header by chance. Such a header links to the next one.
    fn may_head(&self, of: &Type, room: u64) -> bool {
        let is_link = |it: &Type| it.name.strip_suffix('*').is_some_and(|name| name.trim_end() == of.name);
        let mut members = self.members_of(of).iter().filter_map(|it| self.tables().types.get(&it.type_id));
        room >= SMALLEST_CHUNK && room.is_power_of_two() && members.any(is_link)
    }

    pub(super) fn members_of<'a>(&self, of: &'a Type) -> &'a [hunt_traces::Member] {
        if let TypeKind::Struct { members, .. } = &of.kind { members } else { &[] }
    }

    /// Such a class is more likely a base than an element.
    fn has_virtuals(&self, of: &Type) -> bool {
        self.starts_of(of).any(|it| self.members_of(it).first().is_some_and(|first| first.name.starts_with("_vptr")))
    }

    fn is_union(&self, of: &Type) -> bool {
        let named = || self.members_of(of).iter().filter(|it| !it.name.is_empty());
        named().count() > 1 && named().all(|it| it.bit_offset == 0)
    }

    /// The types that lie within each other at its start.
    fn starts_of<'a>(&'a self, of: &'a Type) -> impl Iterator<Item = &'a Type> {
        let first = |of: &&'a Type| self.tables().types.get(&self.members_of(of).first()?.type_id);
        std::iter::successors(Some(of), first).take(DEEPEST)
    }

    /// The offset of the array that ends a structure, if the block's size decides its length.
    pub(super) fn trailing_array(&self, of: &Type) -> Option<u64> {
        let last = |&(start, of): &(u64, &Type)| {
            let member = self.members_of(of).last()?;
            Some((start.saturating_add(member.bit_offset / 8), self.tables().types.get(&member.type_id)?))
        };
        let (start, of) = std::iter::successors(Some((0, of)), last).take(DEEPEST).last()?;
        matches!(of.kind, TypeKind::Array { count: 0 | 1, .. }).then_some(start)
    }
}
