//! Reduces DWARF's types to the few kinds that a trace knows.

use std::collections::HashMap;

use gimli::AttributeValue;
use hunt_traces::{Member, Type, TypeId, TypeKind};

use super::entry::{Entry, constant_bits};
use super::type_names::{dimensions, name_of};
use super::units::Unit;

const MOST_MEMBERS: usize = 4096;
const BUFFERS: [&str; 2] = ["__aligned_membuf<", "__aligned_buffer<"];
const MOST_ENUMERATORS: usize = 1024;
/// Of members within members, and of typedefs of typedefs.
const DEEPEST: usize = 24;

/// Numbers the types of all images of one trace.
#[derive(Default)]
pub struct Types {
    /// By the address of the unit and the offset in it. Holding the unit keeps its address from being used again.
    known: HashMap<(usize, usize), (TypeId, Unit)>,
    alike: HashMap<(String, u64, TypeKind), TypeId>,
    new: Vec<Type>,
    /// The ids up to this one are taken.
    taken: TypeId,
}

impl Types {
    pub(crate) fn after(taken: TypeId) -> Types {
        Types { taken, ..Types::default() }
    }

    /// The types that were numbered since the last call.
    pub fn take_new(&mut self) -> Vec<Type> {
        std::mem::take(&mut self.new)
    }

    /// `depth` counts the types that hold this one. What a pointer points to is only named, never described.
    pub(super) fn id_of(&mut self, entry: &Entry, depth: usize) -> TypeId {
        if let Some((id, _)) = self.known.get(&entry.key()) {
            return *id;
        }
        // A damaged type can contain itself, and is then cut off by an id that no type has.
        self.known.insert(entry.key(), (TypeId(0), entry.unit.clone()));
        let name = name_of(entry);
        let described = bare(entry).filter(|_| depth < DEEPEST).and_then(|bare| self.describe(&bare, &name, depth + 1));
        let (size, kind) = described.unwrap_or((0, TypeKind::Other));
        let id = self.intern(name, size, kind);
        self.known.insert(entry.key(), (id, entry.unit.clone()));
        id
    }

    /// Every unit describes its types anew, and the trace has each once.
    fn intern(&mut self, name: String, size: u64, kind: TypeKind) -> TypeId {
        let id = TypeId(self.taken.0.saturating_add(self.alike.len() as u32 + 1));
        *self.alike.entry((name, size, kind)).or_insert_with_key(|(name, size, kind)| {
            self.new.push(Type { id, name: name.clone(), size: *size, kind: kind.clone() });
            id
        })
    }

    fn describe(&mut self, entry: &Entry, name: &str, depth: usize) -> Option<(u64, TypeKind)> {
        let size = size_of(entry, 0).or((entry.tag() == gimli::DW_TAG_array_type).then_some(0))?;
        let kind = match entry.tag() {
            gimli::DW_TAG_base_type => match encoding(entry)? {
                gimli::DW_ATE_boolean => TypeKind::Bool,
                gimli::DW_ATE_float if size <= 8 || entry.name()? == "long double" => TypeKind::Float,
                // `uint8_t` and its like are characters only to the compiler.
                gimli::DW_ATE_signed_char | gimli::DW_ATE_unsigned_char if is_character(name) => TypeKind::Char,
                gimli::DW_ATE_signed | gimli::DW_ATE_signed_char => TypeKind::Integer { signed: true },
                gimli::DW_ATE_unsigned | gimli::DW_ATE_unsigned_char | gimli::DW_ATE_UTF => {
                    TypeKind::Integer { signed: false }
                }
                _ => return None,
            },
            gimli::DW_TAG_enumeration_type => enumeration(entry, size),
            _ if is_structure(entry) => self.structure(entry, depth),
            gimli::DW_TAG_array_type => self.array(entry, depth)?,
            _ if is_pointer(entry) => TypeKind::Pointer,
            _ => return None,
        };
        Some((size, kind))
    }

    fn structure(&mut self, entry: &Entry, depth: usize) -> TypeKind {
        let children = entry.children();
        let fields = children.iter().filter(|it| has_bytes(it));
        let members: Vec<_> = fields.clone().take(MOST_MEMBERS).filter_map(|it| self.member(it, depth)).collect();
        let has_variants = children.iter().any(|child| child.tag() == gimli::DW_TAG_variant_part);
        TypeKind::Struct { is_cut: has_variants || members.len() < fields.count(), members }
    }

    fn member(&mut self, entry: &Entry, depth: usize) -> Option<Member> {
        let its_type = entry.follow(gimli::DW_AT_type)?;
        // libstdc++'s nodes keep their element in bytes.
        let is_buffer = |it: &Entry| it.name().is_some_and(|name| BUFFERS.iter().any(|it| name.starts_with(it)));
        let its_type = bare(&its_type).filter(is_buffer).and_then(|it| template_argument(&it)).unwrap_or(its_type);
        let start = offset_of(entry)?.checked_mul(8)?;
        let bits = entry.number(gimli::DW_AT_bit_size);
        let bit_offset = match entry.value(gimli::DW_AT_bit_offset) {
            // The older form counts from the most significant bit of the field's storage unit.
            Some(from_top) => {
                let unit = entry.number(gimli::DW_AT_byte_size).or_else(|| size_of(&its_type, 0))?.checked_mul(8)?;
                start.wrapping_add(unit).wrapping_sub(constant_bits(&from_top)?).wrapping_sub(bits?)
            }
            None => entry.number(gimli::DW_AT_data_bit_offset).unwrap_or(start),
        };
        let bits = bits.map(u8::try_from).transpose().ok()?;
        let is_signed_char = bare(&its_type).and_then(|it| encoding(&it)) == Some(gimli::DW_ATE_signed_char);
        let type_id = if bits.is_some() && is_signed_char {
            // A few bits are no character, and as a number they need their sign.
            self.intern(name_of(&its_type), 1, TypeKind::Integer { signed: true })
        } else {
            self.id_of(&its_type, depth)
        };
        Some(Member { name: entry.name().unwrap_or_default(), type_id, bit_offset, bits })
    }

    /// Each dimension after the first becomes a type without a name.
    fn array(&mut self, entry: &Entry, depth: usize) -> Option<TypeKind> {
        let innermost = entry.follow(gimli::DW_AT_type)?;
        let counts = dimensions(entry);
        let (count, inner) = counts.split_first()?;
        let (count, inner) = (count.unwrap_or(0), inner.iter().copied().collect::<Option<Vec<_>>>()?);
        let (mut element, mut size) = (self.id_of(&innermost, depth), size_of(&innermost, 0)?);
        for &count in inner.iter().rev() {
            size = size.checked_mul(count)?;
            element = self.intern(String::new(), size, TypeKind::Array { element, count });
        }
        Some(TypeKind::Array { element, count })
    }
}

/// A member's offset in bytes. DWARF 2 has it as an expression that adds to the structure's address.
pub(super) fn offset_of(member: &Entry) -> Option<u64> {
    let Some(location) = member.value(gimli::DW_AT_data_member_location) else { return Some(0) };
    let Some(expression) = location.exprloc_value() else { return location.udata_value() };
    let mut operations = expression.operations(member.unit.parsed.encoding());
    match (operations.next().ok()??, operations.next().ok()?) {
        (gimli::Operation::PlusConstant { value }, None) => Some(value),
        _ => None,
    }
}

fn is_character(name: &str) -> bool {
    name.contains("char") && !name.split(' ').any(|word| word == "signed")
}

/// The type behind typedefs and qualifiers.
pub(super) fn bare(entry: &Entry) -> Option<Entry> {
    let is_alias = |entry: &Entry| {
        matches!(
            entry.tag(),
            gimli::DW_TAG_typedef
                | gimli::DW_TAG_const_type
                | gimli::DW_TAG_volatile_type
                | gimli::DW_TAG_restrict_type
                | gimli::DW_TAG_atomic_type
        )
    };
    let chain = std::iter::successors(Some(entry.clone()), |entry| entry.follow(gimli::DW_AT_type));
    chain.take(DEEPEST).find(|entry| !is_alias(entry))
}

pub(super) fn is_structure(entry: &Entry) -> bool {
    matches!(entry.tag(), gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type)
}

/// Whether a structure's child is a member or a base class that each object has.
pub(super) fn has_bytes(child: &Entry) -> bool {
    matches!(child.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance) && !child.has(gimli::DW_AT_declaration)
}

/// The first type that a template was given.
pub(super) fn template_argument(entry: &Entry) -> Option<Entry> {
    entry.children().iter().find(|it| it.tag() == gimli::DW_TAG_template_type_parameter)?.follow(gimli::DW_AT_type)
}

pub(super) fn is_pointer(entry: &Entry) -> bool {
    matches!(
        entry.tag(),
        gimli::DW_TAG_pointer_type | gimli::DW_TAG_reference_type | gimli::DW_TAG_rvalue_reference_type
    )
}

pub(super) fn size_of(entry: &Entry, depth: usize) -> Option<u64> {
    let entry = bare(entry).filter(|_| depth < DEEPEST)?;
    match entry.number(gimli::DW_AT_byte_size) {
        Some(size) => Some(size),
        None if is_pointer(&entry) => Some(8),
        None => {
            let element = size_of(&entry.follow(gimli::DW_AT_type)?, depth + 1)?;
            dimensions(&entry).into_iter().try_fold(element, |size, count| size.checked_mul(count?))
        }
    }
}

fn encoding(entry: &Entry) -> Option<gimli::DwAte> {
    if let AttributeValue::Encoding(encoding) = entry.value(gimli::DW_AT_encoding)? { Some(encoding) } else { None }
}

fn enumeration(entry: &Entry, size: u64) -> TypeKind {
    let underlying = entry.follow(gimli::DW_AT_type).and_then(|it| encoding(&bare(&it)?));
    let signed = matches!(underlying, None | Some(gimli::DW_ATE_signed | gimli::DW_ATE_signed_char));
    let mask = u64::MAX >> (64 - 8 * size.clamp(1, 8));
    let named = |child: &Entry| Some((constant_bits(&child.value(gimli::DW_AT_const_value)?)? & mask, child.name()?));
    TypeKind::Enum { signed, names: entry.children().iter().filter_map(named).take(MOST_ENUMERATORS).collect() }
}
