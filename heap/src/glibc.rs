//! The layout of glibc's chunks, which has been the same from 2.31 on, but for safe-linking in 2.32.
//!
//! ```text
//! pointer - 16   the previous chunk's last word; its size, once it is free
//! pointer - 8    size | flags
//! pointer        the block; once freed, a link
//! pointer + 8    once freed, a back link, or the thread cache's key
//! ```

use hunt_traces::Address;

/// The bytes of a size field, which lies just before its block.
pub const WORD: u64 = 8;
/// Blocks start at multiples of this.
pub const ALIGNMENT: u64 = 16;
/// No chunk is smaller.
pub const SMALLEST_CHUNK: u64 = 32;

/// The size of the chunk that serves a request, unless it is mapped or a remainder was too small to split off.
pub fn chunk_size(request: u64) -> u64 {
    (request.saturating_add(WORD + ALIGNMENT - 1) & !(ALIGNMENT - 1)).max(SMALLEST_CHUNK)
}

/// The word before a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SizeField(pub u64);

impl SizeField {
    pub fn size(self) -> u64 {
        self.0 & !7
    }

    pub fn is_previous_in_use(self) -> bool {
        self.0 & 1 != 0
    }

    /// The chunk is a mapping of its own, so no chunk follows it.
    pub fn is_mapped(self) -> bool {
        self.0 & 2 != 0
    }

    pub fn is_in_thread_arena(self) -> bool {
        self.0 & 4 != 0
    }

    /// Whether glibc could have written it.
    pub fn is_plausible(self) -> bool {
        self.size().is_multiple_of(ALIGNMENT) && (ALIGNMENT..1 << 46).contains(&self.size())
    }
}

/// The first word of a freed block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    End,
    To(Address),
    /// It leads nowhere that glibc would link to.
    Broken,
}

impl Link {
    /// Reads the link at `place`. The thread cache and the fast bins mask theirs with the bits of that address.
    pub fn decode(place: Address, value: u64) -> Link {
        let is_pointer = |it: u64| it.is_multiple_of(ALIGNMENT) && (1 << 16..1 << 47).contains(&it);
        let unmasked = value ^ (place.0 >> 12);
        // Both readings can be aligned. The true target is the nearer, or else in glibc's own data.
        let nearest = [unmasked, value].into_iter().filter(|it| is_pointer(*it)).min_by_key(|it| it.abs_diff(place.0));
        match nearest {
            _ if value == 0 || unmasked == 0 => Link::End,
            Some(target) if target.abs_diff(place.0) < 1 << 30 || !is_pointer(value) => Link::To(Address(target)),
            Some(_) => Link::To(Address(value)),
            None => Link::Broken,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_gets_its_size_field_and_is_rounded_up() {
        assert_eq!([0, 24, 25, 400, 408, 409].map(chunk_size), [32, 32, 48, 416, 416, 432]);
    }

    #[test]
    fn links_are_read_with_and_without_their_mask() {
        let (place, next, bin) = (Address(0x55d0_c0a0_12a0), 0x55d0_c0a0_1440, 0x7f11_2233_4cc0);
        let mask = place.0 >> 12;
        assert_eq!(Link::decode(place, mask), Link::End);
        assert_eq!(Link::decode(place, 0), Link::End);
        assert_eq!(Link::decode(place, next ^ mask), Link::To(Address(next)));
        assert_eq!(Link::decode(place, next), Link::To(Address(next)));
        assert_eq!(Link::decode(place, bin), Link::To(Address(bin)));
        assert_eq!(Link::decode(place, 0x4141_4141_4141_4141), Link::Broken);
    }
}
