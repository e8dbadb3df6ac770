//! Takes a trace apart and puts it together again with valid checksums, so that nonsense gets past them.
//!
//! The framing here follows `docs/trace-format.md`, and shares no code with the crate's own.

#![allow(dead_code, reason = "each test binary uses its own part")]

use fastrand::Rng;
use hunt_traces::Fact;

pub const FACTS: u8 = 1;
pub const PATHS: u8 = 2;
pub const EVENTS: u8 = 3;
pub const CHECKPOINT: u8 = 4;
pub const PADDING: u8 = 5;
pub const HORIZON: u8 = 6;
pub const SUMMARY: u8 = 7;
pub const CHUNK_MAGIC: &[u8; 4] = b"\xc4HNK";

/// A chunk with its sections unpacked.
#[derive(Clone, Debug, Default)]
pub struct Piece {
    pub kind: u8,
    pub count: u32,
    pub first: u64,
    pub first_block: u64,
    pub sections: Vec<Vec<u8>>,
}

pub fn file_header(version: u32) -> Vec<u8> {
    let mut bytes = [&b"\x89HUNT\r\n\x1a"[..], &version.to_le_bytes()].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// The chunks of an intact file.
pub fn take_apart(file: &[u8]) -> Vec<Piece> {
    let (mut rest, mut pieces) = (&file[16..], Vec::new());
    while !rest.is_empty() {
        let number = |at: usize, len| rest[at..at + len].iter().rev().fold(0, |sum, byte| sum << 8 | u64::from(*byte));
        let (kind, count, first, first_block) = (rest[4], number(6, 4) as u32, number(10, 8), number(18, 8));
        let mut end = 30 + 12 * usize::from(rest[5]);
        let unpack = |index: usize| {
            let start = end;
            end += number(30 + 12 * index, 4) as usize;
            zstd::bulk::decompress(&rest[start..end], number(26 + 12 * index, 4) as usize).unwrap()
        };
        pieces.push(Piece { kind, count, first, first_block, sections: (0..rest[5].into()).map(unpack).collect() });
        rest = &rest[if kind == PADDING { first as usize } else { end }..];
    }
    pieces
}

/// A file of these chunks, without any padding.
pub fn assemble(pieces: &[Piece]) -> Vec<u8> {
    let chunks = pieces.iter().filter(|piece| piece.kind != PADDING).map(|piece| piece.to_bytes(uncompressed));
    [file_header(1)].into_iter().chain(chunks).collect::<Vec<_>>().concat()
}

/// A zstd frame of raw blocks, which is quick to make and within the limit on compression.
pub fn uncompressed(section: &[u8]) -> Vec<u8> {
    const LONGEST_BLOCK: usize = 128 << 10;
    let mut frame = [&b"\x28\xb5\x2f\xfd\xa0"[..], &(section.len() as u32).to_le_bytes()].concat();
    for block in section.chunks(LONGEST_BLOCK) {
        frame.extend(&(block.len() << 3).to_le_bytes()[..3]);
        frame.extend_from_slice(block);
    }
    frame.extend([1, 0, 0]);
    frame
}

impl Piece {
    pub fn facts(number: u64, facts: &[Fact]) -> Piece {
        Piece { kind: FACTS, first: number, sections: vec![postcard::to_stdvec(facts).unwrap()], ..Piece::default() }
    }

    /// The header's three numbers.
    pub fn numbers(&self) -> Vec<u8> {
        [&self.count.to_le_bytes()[..], &self.first.to_le_bytes(), &self.first_block.to_le_bytes()].concat()
    }

    pub fn to_bytes(&self, pack: impl Fn(&[u8]) -> Vec<u8>) -> Vec<u8> {
        let mut header = [&CHUNK_MAGIC[..], &[self.kind, self.sections.len() as u8], &self.numbers()].concat();
        let mut body = Vec::new();
        for section in &self.sections {
            let stored = if section.is_empty() { Vec::new() } else { pack(section) };
            let entry = [section.len() as u32, stored.len() as u32, crc32fast::hash(&stored)];
            header.extend(entry.map(u32::to_le_bytes).as_flattened());
            body.extend_from_slice(&stored);
        }
        header.extend(crc32fast::hash(&header).to_le_bytes());
        [header, body].concat()
    }
}

/// Says that the chunk may free any of the first 4,096 blocks, and that one block of it is left.
fn summary_of(events: &Piece) -> Option<Piece> {
    let changed = [&[6, 0, 1, 0][..], &[0xff; 8]].concat();
    let remains = postcard::to_stdvec(&(16u64, events.first, 1u64, 1u64 << 12, 1u64 << 47)).unwrap();
    let sections = [events.sections.get(..2)?, &[changed.clone(), changed, remains]].concat();
    let last = events.first.wrapping_add(events.count.into()).wrapping_sub(1);
    Some(Piece { kind: SUMMARY, count: 1, first: events.first, first_block: last, sections })
}

/// Changes one number of a trace, mostly so that it still decodes.
pub fn twist(pieces: &mut Vec<Piece>, random: &mut Rng) {
    if random.u8(..3) > 0 {
        return twist_fact(pieces, random);
    }
    let kind = [EVENTS, EVENTS, EVENTS, EVENTS, PATHS, CHECKPOINT, HORIZON, SUMMARY, SUMMARY][random.usize(..9)];
    // The samples are too short to have any.
    if kind == SUMMARY && pieces.iter().all(|piece| piece.kind != SUMMARY) {
        pieces.extend(Vec::from_iter(pieces.iter().filter(|piece| piece.kind == EVENTS).filter_map(summary_of)));
    }
    let Some(piece) = pick(pieces.iter_mut().filter(|piece| piece.kind == kind), random) else { return };
    match random.u8(..12) {
        0 => piece.first = extreme(piece.first, random),
        1 => piece.first_block = extreme(piece.first_block, random),
        2 => piece.count = extreme(piece.count.into(), random) as u32,
        _ => pick(piece.sections.iter_mut(), random).into_iter().for_each(|section| twist_varint(section, random)),
    }
}

/// Each kind of fact is as likely as any other, though places and sources have most of the bytes.
fn twist_fact(pieces: &mut [Piece], random: &mut Rng) {
    let decode = |piece: &Piece| postcard::from_bytes::<Vec<Fact>>(piece.sections.first()?).ok();
    let mut lists: Vec<_> =
        pieces.iter_mut().filter(|it| it.kind == FACTS).filter_map(|piece| Some((decode(piece)?, piece))).collect();
    let mut kinds = Vec::new();
    for kind in lists.iter().flat_map(|list| &list.0).map(std::mem::discriminant) {
        if !kinds.contains(&kind) {
            kinds.push(kind);
        }
    }
    let kind = random.choice(kinds);
    let facts = lists.iter_mut().flat_map(|list| &mut list.0);
    let Some(fact) = pick(facts.filter(|fact| Some(std::mem::discriminant(&**fact)) == kind), random) else { return };
    let twisted = (0..20).find_map(|_| {
        let mut bytes = postcard::to_stdvec(fact).unwrap();
        twist_varint(&mut bytes, random);
        postcard::from_bytes(&bytes).ok()
    });
    *fact = twisted.unwrap_or(Fact::End);
    for (facts, piece) in lists {
        *piece = Piece::facts(piece.first, &facts);
    }
}

fn pick<T>(items: impl Iterator<Item = T>, random: &mut Rng) -> Option<T> {
    random.choice(items.collect::<Vec<_>>())
}

fn twist_varint(bytes: &mut Vec<u8>, random: &mut Rng) {
    // What follows the first numbers of a fact is mostly text or memory.
    let reach = if random.bool() { 48 } else { usize::MAX };
    let ends: Vec<_> = (1..=bytes.len()).filter(|end| bytes[end - 1] < 0x80).take(reach).collect();
    let Some(index) = random.choice(0..ends.len()) else { return };
    let place = index.checked_sub(1).map_or(0, |previous| ends[previous])..ends[index];
    let old = postcard::from_bytes(&bytes[place.clone()]).unwrap_or(0);
    bytes.splice(place, postcard::to_stdvec(&extreme(old, random)).unwrap());
}

/// A number at the edge of some range, or beside the old one.
fn extreme(old: u64, random: &mut Rng) -> u64 {
    let edge = [0, 0, 0, 1 << 16, 1 << 31, 1 << 32, 1 << 47, 1 << 60, 1 << 63, old, old][random.usize(..11)];
    edge.wrapping_add_signed([-4096, -9, -1, -1, 0, 0, 1, 2, 8][random.usize(..9)])
}
