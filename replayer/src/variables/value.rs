//! Reads bytes as a value of a type.

use hunt_traces::{Address, Member, Type, TypeKind};

use crate::history::progress::Stopped;
use crate::{Placement, Recording};

/// Of a larger variable, only the start is read.
pub(super) const MOST_BYTES: u64 = 4096;
const MOST_ELEMENTS: u64 = 8;
const LONGEST_TEXT: usize = 64;
/// These two also end the reading of a damaged type that contains itself.
const DEEPEST: usize = 8;
const MOST_PARTS: usize = 1024;

/// What a variable, or a part of one, holds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Value<'a> {
    /// A signed integer, or an enumeration's value that has no name.
    Signed(i128),
    /// The same without a sign.
    Unsigned(u128),
    /// A `bool` that is 0 or 1.
    Bool(bool),
    /// A `char`.
    Char(u8),
    /// A `float`.
    Single(f32),
    /// A `double`, or a `long double` rounded to one.
    Double(f64),
    /// An enumeration's value, by name.
    Named(&'a str),
    /// A pointer or a reference, with the block that it points into or just past, and whether that is live.
    Pointer(Address, Option<(Placement, bool)>),
    /// An array of `char` up to its first NUL, and whether it goes on.
    Text(Vec<u8>, bool),
    /// The first elements, and whether there are more.
    Array(Vec<Value<'a>>, bool),
    /// The first members by name, and whether there are more.
    Struct(Vec<(&'a str, Value<'a>)>, bool),
    /// The trace does not have the bytes, or does not know where they are.
    NotRecorded,
    /// The compiler kept no value here.
    OptimisedOut,
    /// Nothing has written to it since its function was called.
    Unset,
    /// Its type is not one that hunt reads, or it lies too deep in another.
    NotShown,
}

impl Value<'_> {
    /// Whether there is a value to show.
    pub fn is_known(&self) -> bool {
        !matches!(self, Value::NotRecorded | Value::OptimisedOut | Value::Unset | Value::NotShown)
    }
}

/// The block that a pointer points into, and whether it is live.
type Target<'f> = &'f dyn Fn(Address) -> Result<Option<(Placement, bool)>, Stopped>;

/// Reads one variable.
pub(super) struct Decoder<'a, 'f> {
    recording: &'a Recording,
    target: Target<'f>,
    parts: usize,
}

impl<'a, 'f> Decoder<'a, 'f> {
    pub fn new(recording: &'a Recording, target: Target<'f>) -> Self {
        Decoder { recording, target, parts: 0 }
    }

    /// As [`Decoder::decode`], for a member that may be a bit field or an array of no stated length.
    pub fn member(
        &mut self,
        of: &'a Type,
        bit_field: Option<&Member>,
        bytes: &[Option<u8>],
    ) -> Result<Value<'a>, Stopped> {
        match (bit_field.and_then(|it| Some((it.bit_offset % 8, it.bits?))), &of.kind) {
            (Some((skipped, bits)), _) => self.scalar(of, bytes, skipped, bits.into()),
            (_, TypeKind::Array { element, .. })
                if self.recording.tables().types.get(element).is_some_and(|it| it.kind == TypeKind::Char) =>
            {
                Ok(text(bytes, bytes.len() as u64))
            }
            _ => self.decode(of, bytes, 0),
        }
    }

    /// `bytes` start with the value, and may end before it does.
    pub fn decode(&mut self, its_type: &'a Type, bytes: &[Option<u8>], depth: usize) -> Result<Value<'a>, Stopped> {
        self.parts += 1;
        if depth > DEEPEST || (depth > 0 && bytes.is_empty()) {
            return Ok(Value::NotShown);
        }
        let bytes = &bytes[..bytes.len().min(its_type.size as usize)];
        match &its_type.kind {
            TypeKind::Other => Ok(Value::NotShown),
            _ if !bytes.is_empty() && bytes.iter().all(Option::is_none) => Ok(Value::NotRecorded),
            TypeKind::Struct { members, is_cut } => self.structure(members, *is_cut, bytes, depth),
            TypeKind::Array { element, count } => match self.recording.tables().types.get(element) {
                Some(element) => self.array(element, *count, bytes, depth),
                None => Ok(Value::NotShown),
            },
            _ => self.scalar(its_type, bytes, 0, its_type.size.saturating_mul(8)),
        }
    }

    fn structure(
        &mut self,
        members: &'a [Member],
        mut is_cut: bool,
        bytes: &[Option<u8>],
        depth: usize,
    ) -> Result<Value<'a>, Stopped> {
        let mut fields = Vec::new();
        for member in members {
            let its_type = self.recording.tables().types.get(&member.type_id);
            let Some(its_type) = its_type.filter(|_| self.parts < MOST_PARTS) else {
                return Ok(Value::Struct(fields, true));
            };
            let bytes = bytes.get((member.bit_offset / 8) as usize..).unwrap_or_default();
            let value = match member.bits {
                Some(bits) => {
                    self.parts += 1;
                    self.scalar(its_type, bytes, member.bit_offset % 8, bits.into())?
                }
                None => self.decode(its_type, bytes, depth + 1)?,
            };
            match value {
                // The source names the members of a base class or an anonymous union as the structure's own.
                Value::Struct(inner, has_more) if member.name.is_empty() => {
                    fields.extend(inner);
                    is_cut |= has_more;
                }
                _ if member.name.is_empty() => is_cut = true,
                value => fields.push((member.name.as_str(), value)),
            }
        }
        Ok(Value::Struct(fields, is_cut))
    }

    pub fn array(
        &mut self,
        element: &'a Type,
        count: u64,
        bytes: &[Option<u8>],
        depth: usize,
    ) -> Result<Value<'a>, Stopped> {
        if element.kind == TypeKind::Char {
            return Ok(text(bytes, count));
        }
        let mut elements = Vec::new();
        for index in 0..count.min(MOST_ELEMENTS) {
            let rest = bytes.get(index.saturating_mul(element.size) as usize..);
            let Some(rest) = rest.filter(|_| self.parts < MOST_PARTS) else { break };
            elements.push(self.decode(element, rest, depth + 1)?);
        }
        let has_more = (elements.len() as u64) < count;
        Ok(Value::Array(elements, has_more))
    }

    /// The value in `width` bits, after the first `skipped`.
    fn scalar(&self, its_type: &'a Type, bytes: &[Option<u8>], skipped: u64, width: u64) -> Result<Value<'a>, Stopped> {
        if width == 0 || width > 128 - skipped {
            return Ok(Value::NotShown);
        }
        // A `long double` is padded from 80 bits, and nothing writes the rest.
        let width = if its_type.kind == TypeKind::Float { width.min(80) } else { width };
        let bytes = bytes.get(..(skipped + width).div_ceil(8) as usize);
        let word =
            bytes.and_then(|it| it.iter().rev().try_fold(0, |word, byte| Some(word << 8 | u128::from((*byte)?))));
        let Some(word) = word else { return Ok(Value::NotRecorded) };
        let (at_top, spare) = (word >> skipped << (128 - width), 128 - width);
        let bits = at_top >> spare;
        let integer = |signed| if signed { Value::Signed(at_top as i128 >> spare) } else { Value::Unsigned(bits) };
        Ok(match (&its_type.kind, width) {
            (TypeKind::Integer { signed }, _) => integer(*signed),
            (TypeKind::Bool, _) if bits <= 1 => Value::Bool(bits == 1),
            (TypeKind::Char, 8) => Value::Char(bits as u8),
            (TypeKind::Bool | TypeKind::Char, _) => integer(false),
            (TypeKind::Float, 32) => Value::Single(f32::from_bits(bits as u32)),
            (TypeKind::Float, 64) => Value::Double(f64::from_bits(bits as u64)),
            (TypeKind::Float, 80) => extended(bits).map_or(Value::NotShown, Value::Double),
            (TypeKind::Enum { signed, names }, _) => {
                let name = names.iter().find(|(value, _)| u128::from(*value) == bits);
                name.map_or(integer(*signed), |(_, name)| Value::Named(name))
            }
            (TypeKind::Pointer, 64) if bits == 0 => Value::Pointer(Address(0), None),
            (TypeKind::Pointer, 64) => Value::Pointer(Address(bits as u64), (self.target)(Address(bits as u64))?),
            _ => Value::NotShown,
        })
    }
}

fn text(bytes: &[Option<u8>], count: u64) -> Value<'static> {
    let text: Vec<u8> = bytes.iter().map_while(|byte| byte.filter(|byte| *byte != 0)).take(LONGEST_TEXT).collect();
    let goes_on = (text.len() as u64) < count && bytes.get(text.len()) != Some(&Some(0));
    Value::Text(text, goes_on)
}

/// An x87 number, where a `double` has its range.
fn extended(bits: u128) -> Option<f64> {
    const BIAS: i32 = 16383;
    let (mantissa, exponent) = (bits as u64, (bits >> 64) as i32 & 0x7fff);
    let size = mantissa as f64 / 2_f64.powi(63) * 2_f64.powi(exponent - BIAS);
    (size.is_normal() || (mantissa, exponent) == (0, 0)).then_some(if bits >> 79 == 1 { -size } else { size })
}
