//! The facts from which every attempt to explain a crash starts.

use std::cell::Cell;
use std::ops::ControlFlow;

use hunt_traces::*;

use crate::history::lineage::Lineage;
use crate::memory::view::PAGE;
use crate::scan::event::Seen;
use crate::{Direction, Finding, PATIENT, Placement, Recording, Search, Subject};

/// Each needs a look at the history, so of more findings than this only the likeliest are tried.
pub(super) const MOST_TRIED: usize = 200;
/// A search that no index helps reads this many events before the crash, unless it is told to read all.
const MOST_SEARCHED: u64 = 1 << 25;
/// Where that is not all, the search can rule nothing out. So a doubt about a proven cause gets only this many.
const MOST_IN_DOUBT: u64 = 1 << 22;
/// Addresses below this are a null pointer and an offset.
pub(super) const NULL_PAGES: u64 = 1 << 16;

/// A crash, and the findings that came before it in its address space. Each has its index among all that were recorded.
pub(super) struct Inquest<'a> {
    pub recording: &'a Recording,
    pub crash: &'a Crash,
    pub space: SpaceId,
    pub all: &'a [Finding],
    /// The bad writes and frees.
    pub findings: Vec<(usize, &'a Finding)>,
    /// These stand apart, so that no number of them can crowd out a write.
    pub reads: Vec<(usize, &'a Finding)>,
    pub is_cut_short: Cell<bool>,
}

/// A write without its bytes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Writer {
    pub event: EventId,
    pub thread: ThreadId,
    pub stack: StackId,
    pub origin: Origin,
    pub span: Span,
    /// The finding that it is part of.
    pub finding: Option<usize>,
}

pub(super) fn is_pointer(word: &u64) -> bool {
    (NULL_PAGES..1 << 47).contains(word)
}

impl<'a> Inquest<'a> {
    pub fn new(recording: &'a Recording, crash: &'a Crash, all: &'a [Finding]) -> Inquest<'a> {
        let space = recording.space_of(crash.thread).unwrap_or_default();
        let lineage = Lineage::of(recording.tables(), space);
        let is_earlier = |(_, it): &(usize, &Finding)| it.event <= crash.event && lineage.has_felt(it.thread, it.event);
        let (reads, findings) = all.iter().enumerate().filter(is_earlier).partition(|(_, it)| it.kind.is_read());
        Inquest { recording, crash, space, all, findings, reads, is_cut_short: false.into() }
    }

    pub fn first(&self, test: impl Fn(&Finding) -> bool) -> Option<(usize, &Finding)> {
        self.findings.iter().copied().find(|(_, finding)| test(finding))
    }

    /// Of any kind, in order.
    pub fn earlier(&self) -> Vec<(usize, &'a Finding)> {
        let mut all = [&self.findings[..], &self.reads].concat();
        all.sort_by_key(|it| it.0);
        all
    }

    /// The bad free that was running.
    pub fn fatal_free(&self) -> Option<(usize, &Finding)> {
        let is_running = |part: &FindingPart| part.thread == self.crash.thread && part.last > self.crash.entered_at;
        self.first(|it| self.crash.inside.is_some() && it.kind.is_free() && self.recording.parts_of(it).any(is_running))
    }

    pub fn lineage(&self) -> Lineage<'_> {
        Lineage::of(self.recording.tables(), self.space)
    }

    /// Where a search through all events begins.
    pub fn horizon(&self) -> EventId {
        let start = self.lineage().start;
        let limit = EventId(self.crash.event.0.saturating_sub(if self.recording.searches_all {
            u64::MAX
        } else {
            MOST_SEARCHED
        }));
        self.is_cut_short.set(self.is_cut_short.get() || limit > start);
        start.max(limit)
    }

    /// Where the search for a rival of a proven cause begins.
    pub fn horizon_of_doubt(&self) -> EventId {
        let horizon = self.horizon();
        if horizon > self.lineage().start { EventId(self.crash.event.0 - MOST_IN_DOUBT) } else { horizon }
    }

    pub fn is_out_of_stack(&self) -> bool {
        let rsp = self.crash.registers.rsp();
        // A stack pointer that was itself spoilt is far from the calls on its stack.
        let is_on_stack = self.crash.return_slots.first().is_none_or(|slot| slot.0.abs_diff(rsp.0) < 1 << 30);
        // A jump to a local faults near the stack pointer too.
        let is_below = |fault: Address| fault.0.abs_diff(rsp.0) < PAGE && fault.0 != self.crash.registers.rip;
        is_on_stack && self.crash.address.is_some_and(is_below)
    }

    /// The block that has an address just after an event, or had it last.
    pub fn block_at(&self, address: Address, at: EventId) -> Option<Placement> {
        let blocks = self.recording.blocks_in(self.space, at, Span::at(address, 1), PATIENT).ok()?;
        blocks.into_iter().rfind(|block| block.extent().contains(address))
    }

    /// The block as it was at the crash.
    pub fn block(&self, placement: Placement) -> Option<Block> {
        let block = self.recording.life_of(placement)?.block;
        Some(Block { freed: block.freed.filter(|free| free.event <= self.crash.event), ..block })
    }

    /// The last write to any of these bytes within the events, unless their pages have changed since.
    pub fn last_write(&self, span: Span, events: (EventId, EventId), skips_allocator: bool) -> Option<Writer> {
        let (search, mut found) = (Search::of(Subject::Bytes(self.space, span)), None);
        _ = self.recording.scan(&search, events, Direction::Backward, PATIENT, |seen| {
            match seen {
                Seen::Write(write) if skips_allocator && write.origin == Origin::Allocator => {
                    return ControlFlow::Continue(());
                }
                Seen::Write(Write { event, thread, stack, origin, span, .. }) => {
                    let has_it = |it: &Finding| {
                        (it.event..=it.last).contains(&event)
                            && (it.has_followed(event, thread, span)
                                || self.recording.parts_of(it).any(|part| seen.is_of_part(part)))
                    };
                    found =
                        Some(Writer { event, thread, stack, origin, span, finding: self.first(has_it).map(|it| it.0) });
                }
                _ => {}
            }
            ControlFlow::Break(())
        });
        found
    }
}
