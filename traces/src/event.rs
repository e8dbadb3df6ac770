//! The events of a trace: writes, the life of blocks, and the rarer incidents.

use serde::{Deserialize, Serialize};

use crate::{Address, BlockId, EventId, RoutineId, SiteId, Span, StackId, ThreadId};

/// Who made a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Origin {
    Program,
    Allocator,
    Kernel,
}

impl Origin {
    pub fn name(self) -> &'static str {
        match self {
            Origin::Program => "program",
            Origin::Allocator => "allocator",
            Origin::Kernel => "kernel",
        }
    }
}

/// How the writes of one site are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape {
    /// A value of 1 to 8 bytes.
    Scalar(u8),
    /// Two words, which are often two pointers and compress as such.
    Pair,
    /// Any number of bytes.
    Bytes,
    /// Any number of bytes that repeat one word.
    Fill,
}

/// The bytes of a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Data<'a> {
    /// The word's little-endian bytes, over and over.
    Word(u64),
    Bytes(&'a [u8]),
}

impl Data<'_> {
    /// Up to eight of the `len` bytes from `offset` on, as a number.
    #[inline]
    pub fn word_at(self, offset: u64, len: u64) -> u64 {
        let mut word = [0; 8];
        self.copy_to(offset, &mut word[..len.min(8) as usize]);
        u64::from_le_bytes(word)
    }

    /// Fills `out` with the write's bytes from `offset` on. The range must lie inside the write.
    pub fn copy_to(self, offset: u64, out: &mut [u8]) {
        match self {
            Data::Bytes(bytes) => out.copy_from_slice(&bytes[offset as usize..][..out.len()]),
            Data::Word(word) => {
                let pattern = word.rotate_right((offset % 8 * 8) as u32).to_le_bytes();
                for piece in out.chunks_mut(8) {
                    piece.copy_from_slice(&pattern[..piece.len()]);
                }
            }
        }
    }
}

/// One store, one piece of a string instruction, or one output of a system call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write<'a> {
    pub event: EventId,
    pub thread: ThreadId,
    pub site: SiteId,
    pub stack: StackId,
    pub origin: Origin,
    pub span: Span,
    pub data: Data<'a>,
}

impl Write<'_> {
    /// A copy of all the bytes written.
    pub fn bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.span.len() as usize];
        self.data.copy_to(0, &mut bytes);
        bytes
    }
}

/// A step in the life of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BlockEvent {
    pub event: EventId,
    pub thread: ThreadId,
    pub block: BlockId,
    pub routine: RoutineId,
    pub stack: StackId,
    pub change: BlockChange,
}

/// What happened to a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockChange {
    Allocated {
        span: Span,
        resized_from: Option<BlockId>,
    },
    Freed,
    /// The program asked for the block's usable size, and may now write all of it.
    Widened {
        size: u64,
    },
}

/// What a range of memory holds after a change that was no store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Contents {
    Zero,
    Unknown,
    /// What the range starting at `from` held just after `as_of`.
    Moved {
        from: Address,
        as_of: EventId,
    },
    /// The low bytes of this word: what several threads' locked instructions left there together.
    Word(u64),
}

/// An event that is neither a write nor part of a block's life.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incident {
    pub event: EventId,
    pub thread: ThreadId,
    pub stack: Option<StackId>,
    pub kind: IncidentKind,
}

/// What an incident is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum IncidentKind {
    ThreadStarted,
    ThreadEnded,
    /// Pages came, went or moved.
    Memory {
        span: Span,
        contents: Contents,
    },
    /// A call that released no block: a double or an invalid free.
    BadFree {
        routine: RoutineId,
        address: Address,
    },
    /// `error` is the routine's status code, where it has one.
    FailedAllocation {
        routine: RoutineId,
        size: u64,
        error: Option<i32>,
    },
    Signal {
        number: i32,
    },
    /// A load, or all that a routine or a system call reads of one argument. `bytes` are what a plain load saw; for
    /// any other read they are empty, and the history has them.
    BadRead {
        span: Span,
        bytes: Vec<u8>,
    },
    /// What a system call has written to descriptor 1 or 2, or a piece of that.
    Output {
        descriptor: u8,
        bytes: Vec<u8>,
    },
}
