//! The ways to move, and what can come of them.

use hunt_traces::{Address, BlockId, EventId, SourceId};

use super::chain::StepId;
use crate::{Direction, Event, Function};

/// A way to another event. The cursor is the byte that the person has chosen.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Motion {
    /// By so many events.
    Step(Direction, usize),
    /// To the next step of the chain that the person is on, else to a write of the byte under the cursor.
    Write(Direction),
    /// To an event on another line of source.
    OtherLine(Direction),
    /// To an event of the block under the cursor.
    Block(Direction),
    /// To the allocation or the free of the block under the cursor.
    BlockEnd(Direction),
    /// To any allocation or free.
    AnyBlock(Direction),
    /// To the allocation of another block at the cursor's address.
    Occupant(Direction),
    /// To an event of a finding.
    Finding(Direction),
    /// To a write of the watched range.
    Watch(Direction),
    /// To this event or the nearest, with the cursor on this byte or on what the event touched.
    Event(EventId, Option<Address>),
    /// To the allocation of this block.
    Allocation(BlockId),
    /// To the latest event of this line, else to its next.
    Line(SourceId, u32),
    /// To the first finding.
    FirstFinding,
    /// To a step of a story's chain.
    Chain(StepId),
    /// To the latest event within this function, else to its next.
    Function(Function),
    /// To the nearest event within this function, beyond the run of such events that the person is in.
    OtherVisit(Function, Direction),
    /// To the latest output with the text that is sought, else to its next.
    Output,
    /// To the nearest such output.
    OtherOutput(Direction),
}

/// Where a motion has led.
#[derive(Clone, Debug)]
pub struct Arrival {
    /// The event.
    pub event: Event,
    /// The byte that the cursor moves to, if it moves.
    pub cursor: Option<Address>,
    /// The step that the event is, where the motion went along a chain.
    pub step: Option<StepId>,
    /// What the person would not expect.
    pub remark: Option<Remark>,
}

/// Something to know about an [`Arrival`]. Each view has its own words for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remark {
    /// The trace lacks this event, which was asked for.
    NearestTo(EventId),
    /// The motion stayed where it was and left the chain, which goes no further back.
    ChainBegins,
    /// The crash has no chain, and this is its first lead.
    Lead,
    /// The bad read at this event is a step too, and saw what this write left.
    PassedRead(EventId),
    /// The access faulted, and wrote nothing.
    Faulted,
    /// Only the allocator wrote the byte in this direction.
    OnlyAllocator(Direction),
    /// The motion stayed where it was, since this write did the damage.
    DidTheDamage,
    /// The damaged byte was written again, last at this event.
    ChangedLater(EventId),
    /// The allocator's write at this event was nearer.
    PassedAllocator(EventId),
    /// Of the blocks that ever lay at the cursor: this one's number, from 1, and how many there are.
    Occupant(usize, usize),
}

/// Why a motion leads nowhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeadEnd {
    /// No such event passes the filter in this direction.
    NotFound(Direction, Sought),
    /// No range is watched.
    NoWatch,
    /// The cursor is on no byte.
    NoCursor,
    /// The cursor is in no block.
    OutsideBlocks,
    /// The block was never freed.
    NeverFreed(BlockId),
    /// The trace has no such block.
    NoBlock(BlockId),
    /// No other block lay at the cursor in this direction.
    NoOccupant(Direction),
    /// The line made no event.
    IdleLine(u32),
    /// No event that passes the filter was made within the function.
    IdleFunction(Function),
    /// The program has not written the text that is sought.
    NoOutput,
    /// The trace has no findings.
    NoFindings,
    /// The program did not crash.
    NoCrash,
    /// The trace has no events.
    NoEvents,
}

/// The kind of event that a motion looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sought {
    /// Any event.
    Event,
    /// One on another line of source.
    OtherLine,
    /// An allocation or a free.
    AnyBlock,
    /// One of this block.
    Block(BlockId),
    /// One within this function.
    Function(Function),
    /// One of a finding.
    Finding,
    /// Output with the text that is sought.
    Output,
    /// A write of the watched range.
    Watched,
    /// A write of the byte under the cursor.
    Write,
}
