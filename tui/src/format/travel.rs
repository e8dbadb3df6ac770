//! What the status line says after a motion.

use hunt_replayer::{DeadEnd, Direction, Recording, Remark, Sought, Traveller};
use hunt_report::printable;
use hunt_report::words::grouped;

fn side(direction: Direction) -> &'static str {
    if direction == Direction::Backward { "earlier" } else { "later" }
}

pub fn remark(remark: Remark) -> String {
    match remark {
        Remark::NearestTo(id) => format!("The trace has no event {}; this is the nearest.", grouped(id.0)),
        Remark::ChainBegins => "The chain begins here; w again finds an earlier write of this byte.".to_owned(),
        Remark::Lead => "This is the first lead; e says why.".to_owned(),
        Remark::PassedRead(id) => {
            format!("The bad read at event {} saw what this wrote; N goes on to it.", grouped(id.0))
        }
        Remark::Faulted => "This access faulted, so it wrote nothing.".to_owned(),
        Remark::OnlyAllocator(direction) => {
            format!("The program made no {} write of this byte; this is the allocator's work.", side(direction))
        }
        Remark::DidTheDamage => "This write did the damage; w again finds the one before.".to_owned(),
        Remark::ChangedLater(id) => format!("The byte was changed again later, last at event {}.", grouped(id.0)),
        Remark::PassedAllocator(id) => {
            format!("Passed over the allocator's change at event {}; i unfolds those.", grouped(id.0))
        }
        Remark::Occupant(number, count) => format!("Number {number} of {count} at this address."),
    }
}

pub fn dead_end(&Traveller { recording, filter, .. }: &Traveller, why: DeadEnd) -> String {
    let thread = filter.thread.map(|thread| format!(" in thread {thread}"));
    let scope = thread.or(filter.process.map(|process| format!(" in process {process}"))).unwrap_or_default();
    match why {
        DeadEnd::NotFound(direction, what) => format!("No {} {}{scope}.", side(direction), sought(recording, what)),
        DeadEnd::IdleFunction(function) => {
            format!("{} made no recorded event{scope}.", printable(recording.function_name(function)))
        }
        DeadEnd::NoWatch => "Nothing is watched: press v at each end of a range.".to_owned(),
        DeadEnd::NoCursor => "The cursor is on no byte: try :0xADDRESS.".to_owned(),
        DeadEnd::OutsideBlocks => "The cursor is in no block.".to_owned(),
        DeadEnd::NeverFreed(id) => format!("Block {id} was never freed."),
        DeadEnd::NoBlock(id) => format!("There is no block {id}."),
        DeadEnd::NoOccupant(direction) => format!("No {} block lay here.", side(direction)),
        DeadEnd::IdleLine(line) => format!("Line {line} made no heap write, bad read, allocation, free or output."),
        DeadEnd::NoOutput => "The trace has no such output.".to_owned(),
        DeadEnd::NoFindings => "There are no findings.".to_owned(),
        DeadEnd::NoCrash => "The program did not crash.".to_owned(),
        DeadEnd::NoEvents => "The trace has no events.".to_owned(),
    }
}

fn sought(recording: &Recording, what: Sought) -> String {
    match what {
        Sought::Event => "event".to_owned(),
        Sought::OtherLine => "event on another line".to_owned(),
        Sought::AnyBlock => "allocation or free".to_owned(),
        Sought::Block(id) => format!("event of block {id}"),
        Sought::Function(function) => format!("visit to {}", printable(recording.function_name(function))),
        Sought::Finding => "finding".to_owned(),
        Sought::Output => "output with that text".to_owned(),
        Sought::Watched => "write to the watched range".to_owned(),
        Sought::Write => "write of this byte".to_owned(),
    }
}
