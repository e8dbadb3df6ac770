//! What an explanation says: the finding that caused a crash, the evidence for that, and the leads where none did.

use hunt_traces::{Address, Block, EventId, RoutineId, Span, StackId, ThreadId};

use super::field::Field;
use super::index::Placement;
use super::pointer::Pointer;

/// The finding that caused a crash.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cause {
    /// An index into [`Recording::findings`](crate::Recording::findings).
    pub finding: usize,
    /// What ties it to the crash.
    pub evidence: Evidence,
    /// The damaged word that the program or its allocator tripped over.
    pub hit: Option<Hit>,
    /// For a bad read, the value that led to the crash.
    pub loaded: Option<Loaded>,
}

impl Cause {
    pub(crate) fn of(finding: usize, evidence: Evidence) -> Cause {
        Cause { finding, evidence, hit: None, loaded: None }
    }
}

/// A value that a bad read gave the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loaded {
    /// The read.
    pub event: EventId,
    /// Where the value lay.
    pub address: Address,
    /// At most a word of it.
    pub value: u64,
}

/// What ties a finding to a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Evidence {
    /// The program died inside the bad free itself.
    InsideBadFree,
    /// The bad access is the one that faulted, or that libc stopped.
    Faulted,
    /// The same code went on writing or reading until it left mapped memory.
    RanOff,
    /// It changed the allocator's data, and the program died inside the allocator.
    Rejected(Link),
    /// It overwrote a pointer, which the program then followed.
    PointerFollowed,
    /// It cleared a pointer, and the program then followed a null pointer that may be another.
    NullFollowed,
    /// It overwrote a pointer, which the program then freed.
    PointerFreed,
    /// The allocator took the bad free without a word, and nothing else is known to have damaged it.
    AcceptedBadFree,
    /// It read the value that the program then used as an address.
    ReadFollowed,
    /// It read the pointer that the program then freed.
    ReadFreed,
    /// It read a null pointer, and the program then followed a null pointer that may be another.
    NullRead,
    /// Its block's address was given out again, and the crash came through those bytes.
    StalePointer,
    /// The program died on a word that it reached through a pointer which is older than the word's block.
    OlderPointer,
    /// The program died on a word that it reached through a pointer into another block.
    OtherBlock,
    /// The program died on a word beyond its block, which the same overrun reached.
    Overrun,
    /// The program died on a word just beyond its block, whose last write looked lawful.
    Beside,
    /// It is the first finding that can have done harm, and the crash has no other origin.
    FirstHarm,
    /// Just before the fault, it read bytes of a freed block that had changed since the free.
    StaleRead,
}

impl Evidence {
    /// Whether it rests on there being no other candidate.
    pub fn is_circumstantial(self) -> bool {
        matches!(self, Evidence::AcceptedBadFree | Evidence::NullFollowed | Evidence::Rejected(Link::OnlyDamage))
            || matches!(self, Evidence::NullRead | Evidence::StaleRead | Evidence::Beside | Evidence::FirstHarm)
            || self == Evidence::OtherBlock
    }
}

/// How damage to the allocator's data bears on the call that died, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Link {
    /// Nothing else damaged the allocator's data.
    OnlyDamage,
    /// The same, and glibc has said that its data is corrupt.
    OnlyWay,
    /// The allocator had the damaged word or its address in hand.
    InHand,
    /// It is part of a free chunk, and the allocator died going through its lists.
    List,
    /// It lies beside the block that was being freed.
    Beside,
    /// It is the size of the top chunk, which the allocator complained of.
    Top,
    /// It is the size of the chunk after the one that was being freed.
    NextSize,
    /// It is the size of the chunk that was being freed.
    OwnSize,
}

/// What some bytes were for when they were hit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Target {
    /// Slack behind a block, which nobody reads.
    Padding,
    /// A word of glibc's, with the block that it belongs to where that is known.
    Field(Field, Option<Placement>),
    /// The size of the free space at the heap's end.
    TopSize,
    /// The data of a live block.
    Block(Placement),
    /// The data of a freed block.
    Freed(Placement),
    /// Memory that no block has had.
    Unused,
}

/// One thing that a finding hit.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hit {
    /// From the first to the last byte written.
    pub span: Span,
    /// What was there.
    pub target: Target,
    /// Where it lies within one aligned word: that word before and after, if known.
    pub word: Option<(u64, u64)>,
    /// The last of the finding's writes to it.
    pub event: EventId,
    /// Whether any byte is known to have changed, or may have.
    pub changed: bool,
}

/// An event that may have led to a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lead {
    /// When.
    pub event: EventId,
    /// Who.
    pub thread: ThreadId,
    /// Where.
    pub stack: StackId,
    /// Why it is a lead.
    pub reason: Reason,
}

/// Why an event is a lead.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// An allocation failed, and the program then used a null pointer.
    FailedAllocation {
        /// The routine called.
        routine: RoutineId,
        /// What was asked for.
        size: u64,
        /// Its status code, where it has one.
        error: Option<i32>,
    },
    /// Memory ran out, and the blocks of this allocation's stack had most of it.
    Growth {
        /// How many were live.
        blocks: u64,
        /// The sum of their sizes.
        bytes: u64,
        /// That of all live blocks.
        heap_bytes: u64,
        /// The kernel killed the process; else an allocation failed.
        was_killed: bool,
    },
    /// The event probably used a pointer to a dead block.
    Stale {
        /// The block that the pointer was made for.
        block: Block,
        /// The block that had its address by then.
        owner: Option<Placement>,
        /// The word that kept the pointer.
        kept: Option<Pointer>,
    },
    /// The program died on the value of a word that nothing had written since its block was allocated.
    Uninitialised {
        /// The word.
        address: Address,
        /// Its block.
        block: Block,
    },
    /// The write left the value in a word.
    Stored {
        /// The word.
        address: Address,
        /// The value.
        value: u64,
        /// What the word held before, if that is known.
        old: Option<u64>,
        /// The instructions before the crash read this very word.
        was_loaded: bool,
        /// The word still held it at the crash.
        lasted: bool,
        /// The block, live or dead, that has the word.
        block: Option<Block>,
    },
}

impl Lead {
    /// The word that it is about.
    pub fn address(&self) -> Option<Address> {
        match self.reason {
            Reason::Stored { address, .. } | Reason::Uninitialised { address, .. } => Some(address),
            Reason::Stale { block, .. } => Some(block.span.start),
            Reason::FailedAllocation { .. } | Reason::Growth { .. } => None,
        }
    }

    /// The block that it is about.
    pub fn block(&self) -> Option<Block> {
        match self.reason {
            Reason::Stored { block, .. } => block,
            Reason::Uninitialised { block, .. } | Reason::Stale { block, .. } => Some(block),
            Reason::FailedAllocation { .. } | Reason::Growth { .. } => None,
        }
    }
}
