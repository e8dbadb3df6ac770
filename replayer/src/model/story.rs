//! All that is said of one crash. Every view renders this, and works nothing out itself.

use hunt_traces::{Address, Block, Crash, EventId, Origin, StackId, ThreadId};

use super::evidence::{Cause, Lead, Reason};
use super::index::Placement;
use super::pointer::Pointer;

/// How a crash came about.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Story {
    /// The crash.
    pub crash: Crash,
    /// The finding that it came from, unless that is suppressed.
    pub cause: Option<Cause>,
    /// The same where it is suppressed. Its index is into [`Recording::suppressed`](crate::Recording::suppressed).
    pub suppressed_cause: Option<Cause>,
    /// Whether what the story leads with is proven: the cause, or a stack overflow. A stale lead never is.
    pub is_certain: bool,
    /// Where it is not: what else it could be.
    pub rival: Option<Rival>,
    /// The findings that only follow from the cause, by index.
    pub consequences: Vec<usize>,
    /// The events that may have led to the crash, likeliest first.
    pub leads: Vec<Lead>,
    /// From the crash back to its origin. The first step is the crash.
    pub chain: Vec<Step>,
    /// The thread had used up its stack.
    pub is_stack_overflow: bool,
    /// A search ended at its limit, or at dropped history, before it had an answer.
    pub is_cut_short: bool,
}

impl Story {
    /// That of a crash which was not looked into.
    pub(crate) fn untold(crash: &Crash) -> Story {
        let kind = StepKind::Crashed { value: None, block: None };
        let chain = vec![Step { event: crash.event, thread: crash.thread, stack: crash.stack, address: None, kind }];
        let (cause, suppressed_cause, rival, consequences, leads, is_certain, is_stack_overflow) = Default::default();
        Story {
            crash: crash.clone(),
            cause,
            suppressed_cause,
            is_certain,
            rival,
            consequences,
            leads,
            chain,
            is_stack_overflow,
            is_cut_short: true,
        }
    }

    /// A stale pointer that is likely and not proven. It comes before the cause, which would only follow from it.
    pub fn stale_lead(&self) -> Option<&Lead> {
        self.leads.first().filter(|lead| matches!(lead.reason, Reason::Stale { .. }))
    }
}

/// The next best explanation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rival {
    /// A finding, by index.
    Finding(usize),
    /// A stale pointer to this dead block.
    Stale(Block),
    /// The write with this stack was meant for the block that it reached, and only its value is wrong.
    Meant(StackId),
}

/// One event of a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// When.
    pub event: EventId,
    /// Who.
    pub thread: ThreadId,
    /// Where.
    pub stack: StackId,
    /// The word that a view should show there.
    pub address: Option<Address>,
    /// What happened.
    pub kind: StepKind,
}

/// What a step is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StepKind {
    /// The crash. With an address, it came from the value in that word.
    Crashed {
        /// The value that the program or its allocator tripped over.
        value: Option<u64>,
        /// The block, live or dead, that has the word.
        block: Option<Placement>,
    },
    /// A bad read, write or free, by its index among the findings, or among the suppressed ones.
    Finding {
        /// The index.
        index: usize,
        /// Which list it is into.
        is_suppressed: bool,
    },
    /// A write that is no finding left the value in the word. The allocator's is a link of its lists.
    Wrote {
        /// The word afterwards, if that is known.
        value: Option<u64>,
        /// The block, live or dead, that has the word.
        block: Option<Placement>,
        /// Who wrote.
        origin: Origin,
    },
    /// A pointer that was made for `dead` was used on the block that had its address by then.
    StaleUse {
        /// The block that was meant.
        dead: Block,
        /// The block that was reached.
        owner: Option<Placement>,
    },
    /// The block was allocated where `dead` had been.
    Reused {
        /// The earlier block.
        dead: Block,
        /// The new one.
        owner: Placement,
    },
    /// The block was freed.
    Freed(Block),
    /// A pointer to the block was stored, and was still there after its free.
    Kept(Block, Pointer),
    /// The block was allocated.
    Allocated(Block),
    /// The block was allocated, and nothing wrote the word from then on.
    NeverSet(Block),
}
