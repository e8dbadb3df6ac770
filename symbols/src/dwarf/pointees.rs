//! What the pointers of a program point to: its variables, members, globals, parameters and results.

use std::ops::Range;

use gimli::Expression;
use hunt_traces::TypeId;

use super::entry::Entry;
use super::storage::Lists;
use super::types::{Types, bare, has_bytes, is_pointer, is_structure, offset_of, size_of, template_argument};
use crate::sections::Reader;

/// Of blocks within blocks, and of members within members.
const DEEPEST: usize = 64;
/// What `make_shared` allocates in libstdc++ and in libc++: counts, and then the object.
const SHARED: [&str; 2] = ["_Sp_counted_ptr_inplace<", "__shared_ptr_emplace<"];

/// The type that a pointer points to.
#[derive(Clone)]
pub(crate) struct Pointee(Entry);

/// A pointer variable, with one of its locations and the code in which that holds.
pub(super) struct Stay {
    pub code: Range<u64>,
    pub variable: Entry,
    pub location: Expression<Reader>,
    pub pointee: Pointee,
}

impl Pointee {
    /// That of a variable, member or function, if its type is a pointer to something that has members or is a pointer.
    pub(super) fn of(entry: &Entry) -> Option<Pointee> {
        let declared = |it: &Entry| {
            it.follow(gimli::DW_AT_type).or_else(|| it.follow(gimli::DW_AT_specification)?.follow(gimli::DW_AT_type))
        };
        Pointee::of_type(&entry.inherited(declared)?)
    }

    fn of_type(its_type: &Entry) -> Option<Pointee> {
        Pointee::to(&bare(its_type).filter(is_pointer)?.follow(gimli::DW_AT_type)?)
    }

    pub(super) fn to(target: &Entry) -> Option<Pointee> {
        bare(target).filter(|it| is_structure(it) || is_pointer(it)).map(|_| Pointee(target.clone()))
    }

    /// The structure that the program means by it, with its offset in what was allocated.
    pub fn structure(&self, types: &mut Types) -> Option<(TypeId, i32)> {
        let whole = bare(&self.0).filter(|it| is_structure(it) && it.has(gimli::DW_AT_byte_size))?;
        if whole.name().is_some_and(|name| SHARED.iter().any(|it| name.starts_with(it))) {
            let object = template_argument(&whole).filter(|it| bare(it).is_some_and(|it| is_structure(&it)))?;
            let storage = whole.children().into_iter().rfind(|it| it.tag() == gimli::DW_TAG_member && has_bytes(it))?;
            return Some((types.id_of(&object, 0), offset_of(&storage)?.try_into().ok()?));
        }
        // A structure without a tag is known by its typedef.
        Some((types.id_of(if whole.name().is_some() { &whole } else { &self.0 }, 0), 0))
    }

    /// What the pointer at an offset in it points to.
    pub fn pointer_at(&self, offset: u64) -> Option<Pointee> {
        pointer_in(&self.0, offset)
    }
}

fn pointer_in(its_type: &Entry, mut offset: u64) -> Option<Pointee> {
    let mut its_type = bare(its_type)?;
    for _ in 0..DEEPEST {
        if is_pointer(&its_type) {
            return Pointee::of_type(&its_type).filter(|_| offset.is_multiple_of(8));
        } else if its_type.tag() == gimli::DW_TAG_array_type {
            its_type = bare(&its_type.follow(gimli::DW_AT_type)?)?;
            offset = offset.checked_rem(size_of(&its_type, 0)?)?;
            continue;
        }
        let placed = |member: Entry| {
            let (inner, within) = (bare(&member.follow(gimli::DW_AT_type)?)?, offset.checked_sub(offset_of(&member)?)?);
            // An empty base class has one byte, and shares it.
            size_of(&inner, 0).is_none_or(|size| within < size && size >= 8).then_some((inner, within))
        };
        let mut members = its_type.children().into_iter().filter(has_bytes).filter_map(placed);
        // Which member of a union is meant, nothing says.
        (its_type, offset) = members.next().filter(|_| members.next().is_none())?;
    }
    None
}

/// The pointer at an offset in a global.
pub(super) fn in_global(variable: &Entry, offset: u64) -> Option<Pointee> {
    let its_type = variable
        .follow(gimli::DW_AT_type)
        .or_else(|| variable.follow(gimli::DW_AT_specification)?.follow(gimli::DW_AT_type))?;
    pointer_in(&its_type, offset).filter(|_| size_of(&its_type, 0).is_some_and(|size| offset < size))
}

/// Those of a function, and of the calls that were inlined into it.
pub(super) fn stays(function: &Entry, lists: &Lists) -> Vec<Stay> {
    let (mut found, mut open) = (Vec::new(), vec![(function.clone(), function.ranges(), 0)]);
    while let Some((block, ranges, depth)) = open.pop() {
        for child in block.children() {
            match child.tag() {
                gimli::DW_TAG_lexical_block | gimli::DW_TAG_inlined_subroutine if depth < DEEPEST => {
                    let own = Some(child.ranges()).filter(|it| !it.is_empty()).unwrap_or_else(|| ranges.clone());
                    open.push((child, own, depth + 1));
                }
                gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter if child.has(gimli::DW_AT_location) => {
                    let Some(pointee) = Pointee::of(&child) else { continue };
                    let stay =
                        |(code, location)| Stay { code, variable: child.clone(), location, pointee: pointee.clone() };
                    found.extend(lists.all(&child, &ranges).into_iter().map(stay));
                }
                _ => {}
            }
        }
    }
    found
}

/// For a function of a standard library's container: what it allocates if that is a structure, and whether an array.
pub(super) fn asked_for(name: &str, function: &Entry) -> Option<Option<(Pointee, bool)>> {
    let of_declaration = |it: &Entry| template_argument(&it.follow(gimli::DW_AT_specification)?);
    let argument = || Pointee::to(&function.inherited(|it| template_argument(it).or_else(|| of_declaration(it)))?);
    let is_vector = name.starts_with("alloc::raw_vec::RawVec<") || name.starts_with("alloc::vec::Vec<");
    Some(match () {
        _ if name.ends_with("::allocate") => Pointee::of(function).map(|it| (it, true)),
        _ if is_vector => argument().map(|it| (it, true)),
        _ if name.starts_with("alloc::boxed::Box<") || name.contains("::make_unique<") => {
            argument().map(|it| (it, false))
        }
        _ => return None,
    })
}
