//! The program's own map of the bytes that it should not read.
//!
//! Loads are too many to log, so each looks up one byte here first, and is logged only if that is marked. The
//! consumer's model alone judges it. So marks that are stale, damaged or another address's cost time or miss a read,
//! and never make a finding. The map is private memory, which `fork` copies, and addresses wrap around in it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hunt_traces::{Address, Span};

use super::layout::{PAGE, SHADOW};
use crate::memory::Memory;
use crate::procfs;

/// One byte of the shadow stands for this many.
pub const GRANULE: u64 = 8;
pub const LARGEST: u64 = 4 << 30;
pub const SMALLEST: u64 = 1 << 20;
/// On each side, so that a look at a few neighbours needs no check.
const MARGIN: u64 = PAGE as u64;
/// Up to this many bytes are sooner read than asked about.
const FEW: u64 = 64 << 10;

/// The parts of a byte of the shadow.
pub mod mark {
    /// How many of the granule's last bytes are in no block.
    pub const BAD: u8 = 0x0f;
    pub const ALL_BAD: u8 = 8;
    /// A live block begins here. The next higher bit says that one ends here.
    pub const START: u8 = 0x10;
    /// The same for a pool's object, which may lie in a block.
    pub const GUEST_START: u8 = 0x40;
}

pub struct Shadow {
    pub start: Address,
    /// A power of two.
    len: AtomicU64,
    memory: Arc<Memory>,
}

impl Shadow {
    /// That of the space at `base`.
    pub fn new(base: Address, len: u64, memory: Arc<Memory>) -> Shadow {
        Shadow { start: base + SHADOW, len: len.into(), memory }
    }

    pub fn len(&self) -> u64 {
        self.len.load(Ordering::Relaxed)
    }

    pub fn set_len(&self, len: u64) {
        self.len.store(len, Ordering::Relaxed);
    }

    /// Addresses that lie this far apart share their marks.
    pub fn period(&self) -> u64 {
        self.len() * GRANULE
    }

    pub fn mapping(&self) -> Span {
        Span { start: self.start - MARGIN, end: self.start + self.len() + MARGIN }
    }

    /// The bytes that stand for the whole granules of `span`.
    fn places(&self, span: Span) -> [Span; 2] {
        let (first, len) = (span.start.0.div_ceil(GRANULE), self.len());
        let (offset, count) = (first % len, (span.end.0 / GRANULE).saturating_sub(first).min(len));
        [
            Span::at(self.start + offset, count.min(len - offset)),
            Span::at(self.start, (offset + count).saturating_sub(len)),
        ]
    }

    /// Visits, in pieces, the bytes of `place` that are not all 0. `tid` is a thread of the space.
    fn for_each_used(&self, place: Span, tid: i32, mut visit: impl FnMut(Address, Vec<u8>)) {
        let touched = (place.len() > FEW).then(|| procfs::touched_pages(tid, place)).flatten();
        for part in touched.unwrap_or_else(|| place.into()).iter().map(|part| part.intersect(place)) {
            for start in (part.start.0..part.end.0).step_by(FEW as usize).map(Address) {
                let bytes = self.memory.bytes(start, Span::at(start, FEW).intersect(part).len() as usize);
                if bytes.iter().any(|byte| *byte != 0) {
                    visit(start, bytes);
                }
            }
        }
    }

    /// Takes these bits out of the marks of `span`. A process that has ended has none.
    pub fn clear(&self, span: Span, bits: u8, tid: i32) {
        for place in self.places(span) {
            self.for_each_used(place, tid, |start, mut bytes| {
                bytes.iter_mut().for_each(|byte| *byte &= !bits);
                _ = self.memory.write(start, &bytes);
            });
        }
    }

    pub fn forbid(&self, span: Span) {
        for place in self.places(span) {
            _ = self.memory.write(place.start, &vec![mark::ALL_BAD; place.len() as usize]);
        }
    }

    /// Moves all marks into the first `len` bytes.
    pub fn fold(&self, len: u64, tid: i32) {
        self.for_each_used(Span { start: self.start + len, end: self.start + self.len() }, tid, |start, bytes| {
            for (index, page) in bytes.chunks(PAGE).enumerate() {
                let to = self.start + (start.0 - self.start.0 + (index * PAGE) as u64) % len;
                let merged = std::iter::zip(self.memory.bytes(to, PAGE), page).map(|(kept, moved)| kept.max(*moved));
                _ = self.memory.write(to, &merged.collect::<Vec<_>>());
            }
        });
        self.set_len(len);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_wrap_around_and_outlast_a_fold() {
        let (pid, mut bytes) = (std::process::id() as i32, vec![0u8; 5 * PAGE]);
        let start = Address(bytes.as_mut_ptr().expose_provenance() as u64).align_up(PAGE as u64);
        let shadow = Shadow::new(start - SHADOW, 4 * PAGE as u64, Arc::new(Memory::open(pid).unwrap()));
        let marked = |len| {
            let bytes = shadow.memory.bytes(start, len);
            Vec::from_iter((0..len).filter(|at| bytes[*at] == mark::ALL_BAD))
        };
        shadow.forbid(Span::at(Address(3 * shadow.period() - 20), 40));
        assert_eq!(marked(4 * PAGE), [0, 1, 4 * PAGE - 2, 4 * PAGE - 1]);
        shadow.fold(PAGE as u64, pid);
        shadow.clear(Span::at(Address(8), 8), mark::BAD, pid);
        assert_eq!(marked(PAGE), [0, PAGE - 2, PAGE - 1]);
    }
}
