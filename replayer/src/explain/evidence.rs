//! What an explanation says: the finding that caused a crash, and why it is known to have.

use super::damage::Hit;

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
    /// A later finding that only follows from this one: the invalid free of an overwritten pointer.
    pub consequence: Option<usize>,
}

/// What ties a finding to a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Evidence {
    /// The program died inside the bad free itself.
    InsideBadFree,
    /// The bad access is the one that faulted, or that libc stopped.
    Faulted,
    /// The same code went on writing until it left mapped memory.
    RanOff,
    /// It changed the allocator's data, and the program died inside the allocator.
    Rejected(Tie),
    /// It overwrote a pointer, which the program then followed.
    PointerFollowed,
    /// It cleared a pointer, and the program then followed a null pointer that may be another.
    NullFollowed,
    /// It overwrote a pointer, which the program then freed.
    PointerFreed,
    /// The allocator took the bad free without a word, and nothing else is known to have damaged it.
    AcceptedBadFree,
}

impl Evidence {
    /// Whether it rests on there being no other candidate.
    pub fn is_circumstantial(self) -> bool {
        matches!(self, Evidence::AcceptedBadFree | Evidence::NullFollowed | Evidence::Rejected(Tie::OnlyDamage))
    }
}

/// How damage to the allocator's data bears on the call that died, weakest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Tie {
    /// Nothing else damaged the allocator's data.
    OnlyDamage,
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
