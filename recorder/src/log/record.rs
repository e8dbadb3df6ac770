//! The records of a thread's log. Each starts with a 32-bit header and is a multiple of four bytes long.
//!
//! ```text
//! header   site (24 bits) | length / 4, or a control code (5 bits) | kind (3 bits)
//! STAMP    the header alone: counter (28 bits) | ticket (1 bit) | kind
//! STORE    base, [index], value            up to 8 bytes, or 16, 32 or 64
//! FIELDS   base, a word for each store     the sites follow each other, and have no index
//! CALL     rsp before the call
//! RETURN   rsp, rax, [stamp]
//! HOOK     rsp, pointer, size, count, [further words]
//! SPECIAL  as the site says
//! ```

use super::layout::{Ring, SEGMENT_LEN, SEGMENTS};

pub const KIND_MASK: u32 = 7;
pub const STORE: u32 = 0;
pub const STAMP: u32 = 1;
pub const HOOK: u32 = 2;
pub const CALL: u32 = 3;
pub const RETURN: u32 = 4;
pub const FIELDS: u32 = 5;
pub const SPECIAL: u32 = 6;
pub const CONTROL: u32 = 7;

/// The rest of the segment is unused. The next one is in the place of the site.
pub const END: u32 = CONTROL;
/// The next notice of the thread's queue belongs here.
pub const NOTICE: u32 = CONTROL | 1 << 3;
/// Address, the address of the whole output, a 32-bit length, and that many bytes. What the program has written to
/// descriptor 1 or 2 has that number, negated, in the place of the second address.
pub const BYTES: u32 = CONTROL | 2 << 3;
/// Start, end and value of a `rep stos`.
pub const FILL: u32 = CONTROL | 3 << 3;
/// The rsp that a signal handler returned to.
pub const RESUMED: u32 = CONTROL | 4 << 3;
/// Nothing but its stamp: the ticket of a system call.
pub const FENCE: u32 = CONTROL | 5 << 3;
/// Nothing but its stamp: a `rep stos` begins.
pub const FILLING: u32 = CONTROL | 6 << 3;
/// Address and length of a range that is read, and 32 bits with the number of the last system call.
pub const READ: u32 = CONTROL | 7 << 3;

/// A store of at most a word, without an index.
pub const SCALAR_LEN: usize = 20;
/// As many as a vector has words.
pub const MOST_FIELDS: usize = 4;
pub const BYTES_HEADER_LEN: usize = 24;
pub const READ_LEN: usize = 24;
pub const FILL_LEN: usize = 28;
pub const CALL_LEN: usize = 12;
pub const RETURN_LEN: usize = 20;
pub const RESUMED_LEN: usize = 12;
/// Long outputs are logged in pieces of this size.
pub const PIECE: usize = 8192;
/// Of what one call writes to descriptor 1 or 2, no more is kept: so much is data, and no message.
pub const MOST_OUTPUT: u64 = 1 << 20;
/// No record is longer, the bytes of a `BYTES` record aside.
pub const MAX_LEN: usize = 256;

pub const SITE_SHIFT: u32 = 8;
pub const MAX_SITES: usize = 1 << 24;

/// What a ticket adds to the counter.
pub const TICKET_STEP: u32 = 16;
/// Set in the stamp of a ticket, which sorts it after the stores that noted the same count.
pub const TICKET_BIT: u32 = 8;

pub const fn header(kind: u32, len: usize, site: u32) -> u32 {
    site << SITE_SHIFT | (len as u32 / 4) << 3 | kind
}

#[inline(always)]
pub const fn len_of(header: u32) -> usize {
    (header as usize >> 3 & 31) * 4
}

#[inline(always)]
pub const fn site_of(header: u32) -> usize {
    (header >> SITE_SHIFT) as usize
}

/// The length of a `FIELDS` record with this many stores.
pub const fn fields_len(count: usize) -> usize {
    SCALAR_LEN - 8 + 8 * count
}

/// How many whole stores this many bytes of such a record have.
pub const fn fields_in(len: usize) -> usize {
    len.saturating_sub(fields_len(0)) / 8
}

/// Where to go on, if the header at this offset ends its segment.
pub fn after_end(header: u32, offset: usize) -> Option<usize> {
    let (own, next) = (offset / SEGMENT_LEN, site_of(header));
    let follows = if next == 0 { own > 0 } else { next == own + 1 && next < SEGMENTS };
    (header % (1 << SITE_SHIFT) == END && follows).then_some(next * SEGMENT_LEN)
}

/// A record and whatever follows it, long enough for any fixed offset.
#[derive(Clone, Copy)]
pub struct Record<'a>(pub &'a [u8; MAX_LEN + 8]);

impl<'a> Record<'a> {
    /// Never out of range, whatever the offset.
    #[inline(always)]
    pub fn in_ring(ring: &'a Ring, offset: usize) -> Record<'a> {
        Record(ring[offset % (SEGMENTS * SEGMENT_LEN)..].first_chunk().expect("a page follows the segments"))
    }

    /// The record that one store of a `FIELDS` record would have alone.
    pub fn field(self, index: usize) -> [u8; MAX_LEN + 8] {
        let (site, mut alone) = (site_of(self.half_word(0)) + index, *self.0);
        alone[..4].copy_from_slice(&header(STORE, SCALAR_LEN, site as u32).to_le_bytes());
        alone.copy_within(fields_len(index)..fields_len(index + 1), fields_len(0));
        alone
    }

    /// How many stores a `FIELDS` record has, if its length is one that it can have.
    pub fn field_count(self) -> Option<usize> {
        let len = len_of(self.half_word(0));
        Some(fields_in(len)).filter(|count| (1..=MOST_FIELDS).contains(count) && fields_len(*count) == len)
    }

    #[inline(always)]
    pub fn bytes<const LEN: usize>(self, offset: usize) -> &'a [u8; LEN] {
        self.0[offset % (MAX_LEN / 2)..].first_chunk().expect("no value is that long")
    }

    #[inline(always)]
    pub fn half_word(self, offset: usize) -> u32 {
        self.word(offset) as u32
    }

    #[inline(always)]
    pub fn word(self, offset: usize) -> u64 {
        let mut word = [0; 8];
        word.copy_from_slice(&self.0[offset % MAX_LEN..][..8]);
        u64::from_le_bytes(word)
    }
}
