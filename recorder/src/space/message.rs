//! Reads the program's `iovec`s and `msghdr`s.

use hunt_traces::{Address, Span};
use libc::{SCM_RIGHTS, SOL_SOCKET};

use super::call::Call;
use crate::memory::Memory;

/// The kernel takes no more `iovec`s or messages than this.
pub const MOST: u64 = 1024;
/// The size of an `mmsghdr`, and where it has the message's length.
pub const ENTRY_LEN: u64 = 64;
pub const LEN_AT: u64 = 56;
/// Where a `msghdr` has the length of its control messages, and behind that its flags.
pub const CONTROL_LEN_AT: u64 = 40;
const CONTROL_HEADER_LEN: u64 = 16;

/// The parts of a `msghdr` that lead to data.
#[derive(Clone, Copy)]
pub struct Header {
    pub vectors: Address,
    pub count: u64,
    pub control: Span,
}

impl Header {
    pub fn at(address: Address, memory: &Memory) -> Option<Header> {
        let [_, _, vectors, count, control, len] = memory.words(address)?;
        Some(Header { vectors: Address(vectors), count, control: Span::at(Address(control), len) })
    }
}

/// What an array of `iovec` names.
pub fn buffers(vectors: Address, count: u64, memory: &Memory) -> Vec<Span> {
    let bytes = memory.bytes(vectors, 16 * count.min(MOST) as usize);
    let pairs = bytes.as_chunks().0.iter().map(|pair| u128::from_le_bytes(*pair));
    pairs.map(|pair| Span::at(Address(pair as u64), (pair >> 64) as u64)).collect()
}

/// The descriptors that a successful `recvmsg` has brought.
pub fn descriptors(call: &Call, memory: &Memory) -> Vec<u32> {
    let mut rest = Header::at(call.pointer(1), memory).map(|header| header.control).unwrap_or_default();
    let mut found = Vec::new();
    while rest.len() >= CONTROL_HEADER_LEN
        && let Some([len, kind]) = memory.words(rest.start).filter(|[len, _]| *len >= CONTROL_HEADER_LEN)
    {
        let len = len.min(rest.len());
        if (kind as i32, (kind >> 32) as i32) == (SOL_SOCKET, SCM_RIGHTS) {
            found.extend((CONTROL_HEADER_LEN..len).step_by(4).map_while(|at| memory.half_word(rest.start + at)));
        }
        rest.start = rest.start + len.next_multiple_of(8).min(rest.len());
    }
    found
}
