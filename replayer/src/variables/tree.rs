//! Objects in memory as trees, which a view opens a level at a time.

use std::ops::Range;
use std::sync::LazyLock;

use hunt_traces::{Address, EventId, Member, SpaceId, Span, Type, TypeId, TypeKind};

use super::value::{Decoder, MOST_BYTES, Value};
use crate::history::progress::{Progress, Stopped};
use crate::{Placement, Recording};

/// In a damaged trace a type can contain itself, so no more members are looked at for one object.
const MOST_MEMBERS: usize = 1 << 13;
/// Neighbours that lie within this many bytes are read at once.
const READ_AT_ONCE: u64 = 256 << 10;

/// A trace only names what a pointer points to, so it may lack these. The last two stand in for an unknown type.
static SCALARS: LazyLock<Vec<Type>> = LazyLock::new(|| {
    let (signed, unsigned) = (TypeKind::Integer { signed: true }, TypeKind::Integer { signed: false });
    let all = [
        ("char", 1, TypeKind::Char),
        ("float,f32", 4, TypeKind::Float),
        ("double,f64", 8, TypeKind::Float),
        ("signed char,int8_t", 1, signed.clone()),
        ("short,short int,int16_t", 2, signed.clone()),
        ("int,int32_t", 4, signed.clone()),
        ("long,long int,long long,long long int,int64_t,ssize_t", 8, signed),
        ("unsigned short,short unsigned int,uint16_t", 2, unsigned.clone()),
        ("unsigned int,uint32_t", 4, unsigned.clone()),
        (
            "unsigned long,long unsigned int,unsigned long long,long long unsigned int,uint64_t,size_t",
            8,
            unsigned.clone(),
        ),
        ("unsigned char,uint8_t,byte", 1, unsigned),
        ("word", 8, TypeKind::Pointer),
    ];
    let named = |(names, size, kind): (&'static str, u64, TypeKind)| {
        names.split(',').map(move |name| Type { id: TypeId(0), name: name.to_owned(), size, kind: kind.clone() })
    };
    all.into_iter().flat_map(named).collect()
});

/// A value of some type at some address, or several in a row.
#[derive(Clone, Copy, Debug)]
pub struct Object<'a> {
    /// Its type, or that of each element.
    pub of: &'a Type,
    /// Where it starts.
    pub address: Address,
    /// How many elements it has, if it is an array.
    pub count: Option<u64>,
    bit_field: Option<&'a Member>,
    /// An array of no stated length goes on up to here.
    limit: Address,
}

impl Object<'_> {
    /// Its bytes.
    pub fn span(&self) -> Span {
        let of_bits = self.bit_field.and_then(|it| Some((it.bit_offset % 8 + u64::from(it.bits?)).div_ceil(8)));
        Span::at(self.address, of_bits.unwrap_or(self.of.size.saturating_mul(self.count.unwrap_or(1))))
    }

    /// Whether it has members or elements.
    pub fn has_parts(&self) -> bool {
        self.count.map_or(matches!(self.of.kind, TypeKind::Struct { .. }), |count| count > 0)
    }
}

impl Recording {
    /// The object of this type at an address.
    pub fn object<'a>(&'a self, of: &'a Type, address: Address) -> Object<'a> {
        self.object_within(of, address, address)
    }

    fn object_within<'a>(&'a self, of: &'a Type, address: Address, limit: Address) -> Object<'a> {
        let one = Object { of, address, count: None, bit_field: None, limit };
        let TypeKind::Array { element, count } = of.kind else { return one };
        self.tables().types.get(&element).map_or(one, |of| {
            let room = Span { start: address, end: limit }.len().checked_div(of.size).unwrap_or(0);
            Object { of, count: Some(if count == 0 { room } else { count }), ..one }
        })
    }

    /// All of a block: by its type, else as words or bytes.
    pub fn object_of_block(&self, block: &Placement) -> Object<'_> {
        match self.layout(block) {
            Some(layout) => {
                let one = self.object_within(layout.of, block.span.start + layout.offset, block.span.end);
                Object { count: (layout.count > 1).then_some(layout.count), ..one }
            }
            None => self.untyped(block.span),
        }
    }

    fn untyped(&self, span: Span) -> Object<'_> {
        let of = &SCALARS[SCALARS.len() - if (span.start.0 | span.end.0).is_multiple_of(8) { 1 } else { 2 }];
        Object { count: Some(span.len() / of.size), ..self.object(of, span.start) }
    }

    /// What a pointer of the type with this name points to. In a block, that goes on to the block's end.
    pub fn object_behind_pointer(
        &self,
        type_name: &str,
        address: Address,
        block: Option<&Placement>,
    ) -> Option<Object<'_>> {
        let pointee = self.pointee(type_name).filter(|it| it.size > 0);
        let is_struct = |of: &Type| matches!(of.kind, TypeKind::Struct { .. });
        let Some(block) = block else { return pointee.filter(|of| is_struct(of)).map(|of| self.object(of, address)) };
        let (whole, rest) = (self.object_of_block(block), Span { start: address, end: block.span.end });
        let offset =
            address.0.checked_sub(whole.address.0).filter(|_| is_struct(whole.of) && pointee.is_none_or(is_struct));
        Some(match (offset, pointee) {
            (Some(0), _) => whole,
            (Some(offset), _) if whole.count.is_some() && offset.is_multiple_of(whole.of.size) => {
                Object { address, count: None, ..whole }
            }
            (_, Some(of)) if is_struct(of) => self.object_within(of, address, rest.end),
            (_, Some(of)) => Object { of, count: Some(rest.len() / of.size), ..self.untyped(rest) },
            (_, None) => self.untyped(rest),
        })
    }

    /// The one type that has the name without its last `*` or `&`.
    fn pointee(&self, pointer: &str) -> Option<&Type> {
        let name = pointer.trim_end_matches("const").trim_end().strip_suffix(['*', '&'])?.trim_end();
        let name = name.strip_prefix("const ").unwrap_or(name);
        let mut named = self.tables().types.values().filter(|it| it.name == name && it.kind != TypeKind::Other);
        let first = named.next().filter(|first| named.all(|it| (it.size, &it.kind) == (first.size, &first.kind)));
        first.or_else(|| SCALARS.iter().find(|it| it.name == name && !["byte", "word"].contains(&name)))
    }

    /// Its members, with those of its bases and anonymous parts, or these of its elements.
    pub fn parts_of_object<'a>(&'a self, object: &Object<'a>, indices: Range<u64>) -> Vec<(String, Object<'a>)> {
        if let Some(count) = object.count {
            let element = |index: u64| self.object(object.of, object.address + index.saturating_mul(object.of.size));
            return (indices.start..indices.end.min(count))
                .map(|index| (format!("[{index}]"), element(index)))
                .collect();
        }
        let members = |of: &'a Type, at: Address| {
            let members = if let TypeKind::Struct { members, .. } = &of.kind { &members[..] } else { &[] };
            members.iter().rev().map(move |member| (member, at + member.bit_offset / 8))
        };
        let (mut open, mut parts) = (Vec::from_iter(members(object.of, object.address)), Vec::new());
        for _ in 0..MOST_MEMBERS {
            let Some((member, address)) = open.pop() else { break };
            match self.tables().types.get(&member.type_id) {
                Some(of) if member.name.is_empty() => {
                    open.extend(members(of, address).take(MOST_MEMBERS - open.len().min(MOST_MEMBERS)))
                }
                Some(of) => {
                    let part = self.object_within(of, address, object.limit);
                    parts.push((member.name.clone(), Object { bit_field: member.bits.map(|_| member), ..part }));
                }
                None => {}
            }
        }
        parts
    }

    /// As [`Recording::memory`], with the stack that a crash at this event has kept.
    pub fn memory_with_stack(
        &self,
        (space, at): (SpaceId, EventId),
        span: Span,
        progress: Progress,
    ) -> Result<Vec<Option<u8>>, Stopped> {
        let mut bytes = self.memory(space, at, span, progress)?;
        let crashes = self.tables().crashes.iter();
        for crash in crashes.filter(|it| it.event == at && self.space_of(it.thread) == Some(space)) {
            for (address, byte) in (span.start.0..span.end.0).zip(&mut bytes) {
                *byte = crash.stack_bytes.get(address.wrapping_sub(crash.stack_start.0) as usize).copied().or(*byte);
            }
        }
        Ok(bytes)
    }

    /// What each object holds just after an event.
    pub fn values_of<'a>(
        &'a self,
        moment: (SpaceId, EventId),
        objects: &[Object<'a>],
        progress: Progress,
    ) -> Result<Vec<Value<'a>>, Stopped> {
        let start_of = |it: &Object| Span::at(it.address, it.span().len().min(MOST_BYTES));
        let hull = objects.iter().map(start_of).reduce(Span::hull).filter(|hull| hull.len() <= READ_AT_ONCE);
        let all = hull.map(|hull| self.memory_with_stack(moment, hull, progress)).transpose()?;
        let target = |address| self.target_of_pointer(moment, address, progress);
        let value = |object: &Object<'a>| {
            let span = start_of(object);
            let known = hull.zip(all.as_ref()).and_then(|(hull, all)| {
                Some(all.get(span.start.0.checked_sub(hull.start.0)? as usize..)?.get(..span.len() as usize)?.to_vec())
            });
            let bytes = known.map_or_else(|| self.memory_with_stack(moment, span, progress), Ok)?;
            match object.count {
                Some(_) if !bytes.is_empty() && bytes.iter().all(Option::is_none) => Ok(Value::NotRecorded),
                Some(count) => Decoder::new(self, &target).array(object.of, count, &bytes, 0),
                None => Decoder::new(self, &target).member(object.of, object.bit_field, &bytes),
            }
        };
        objects.iter().map(value).collect()
    }
}
