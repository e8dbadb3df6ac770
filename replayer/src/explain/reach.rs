//! How far a library call's overflow really went. Its stores that fell wholly into a live neighbour looked legal.

use std::ops::ControlFlow;

use hunt_traces::{
    Address, Blame, Block, EventId, FindingKind, Incident, IncidentKind, Span, SpanSet, StackId, ThreadId, Write,
};
use rustc_hash::FxHashMap;

use crate::scan::event::Seen;
use crate::{Direction, Finding, PATIENT, Recording, Search};

/// Each needs a look at the events, so only the first few findings are followed.
const MOST_FOLLOWED: usize = 20;
/// A copy's stores lie within four vectors of those before.
const WIDEST_STEP: u64 = 256;
const MOST_STORES: u64 = 1 << 20;

struct Store {
    event: EventId,
    stack: StackId,
    span: Span,
}

impl Finding {
    /// Whether the write is one of those that [`Recording::follow_overflows`] takes in.
    pub(crate) fn has_followed(&self, event: EventId, thread: ThreadId, span: Span) -> bool {
        thread == self.thread && span.overlaps(self.illegal) && self.followed.iter().any(|it| it.contains(&event))
    }
}

impl Recording {
    /// Lengthens the overflows of library calls, and takes in the findings that turn out to be their further writes.
    pub(crate) fn follow_overflows(&self, findings: &mut Vec<Finding>) {
        let reads: Vec<_> = findings.extract_if(.., |it| it.kind.is_read()).collect();
        for index in 0..MOST_FOLLOWED {
            let Some(mut finding) = findings.get(index).cloned() else { break };
            self.follow_overflow(&mut finding);
            // The parts of a routine that the user calls directly are joined already, so others are of another call.
            let stack = self.stack(finding.stack);
            let is_nested = stack.frames.iter().take(stack.user.unwrap_or(0)).filter(|it| !it.inlined).count() > 1;
            let is_taken_in = |later: &mut Finding| {
                let has = |event| finding.has_followed(event, later.thread, later.illegal);
                (is_nested || later.stack.callers != finding.stack.callers) && has(later.event) && has(later.last)
            };
            let parts: Vec<_> = findings.extract_if(index + 1.., is_taken_in).flat_map(|later| later.parts).collect();
            finding.parts.extend(parts);
            findings[index] = finding;
        }
        findings.extend(reads);
    }

    /// The return addresses that lead to the user's call of a library routine.
    fn users_call(&self, stack: StackId) -> Option<Vec<Option<Address>>> {
        let stack = Some(self.stack(stack)).filter(|stack| stack.ends_in_library())?;
        Some(stack.frames[stack.user?..].iter().map(|frame| frame.pc).collect())
    }

    /// Takes in the stores of the same call that come just before and after the finding's, and carry it on.
    fn follow_overflow(&self, finding: &mut Finding) {
        let is_copy = finding.kind == FindingKind::Overflow
            && !finding.faulted
            && self.brief_stack(finding.stack).ends_in_library();
        // Within a library's own code, a far write need not be a copy's.
        let is_from_end =
            |block: &Block| finding.illegal.start <= block.span.end + WIDEST_STEP || finding.blame > Blame::Habit;
        let Some(block) = finding.block.filter(|it| is_copy && is_from_end(it)) else { return };
        let (first, last) = (finding.event, finding.last);
        let mut end = finding.illegal.end;
        let sides = [Direction::Backward, Direction::Forward]
            .map(|side| self.stores_beyond(finding, block.span, side, &mut end));
        // One call leaves no byte out. Beyond a gap, the same line has been run again for another block.
        let mut written = SpanSet::from(finding.illegal.hull(Span::at(block.span.end, 1)));
        sides.iter().flatten().for_each(|store| written.insert(store.span));
        let whole = written.iter().find(|span| span.contains(block.span.end)).unwrap_or_default();
        for store in sides.iter().flat_map(|side| side.iter().take_while(|store| whole.covers(store.span))) {
            if store.event < finding.event {
                (finding.event, finding.stack, finding.access) = (store.event, store.stack, store.span);
            }
            (finding.last, finding.illegal) = (finding.last.max(store.event), finding.illegal.hull(store.span));
            finding.count = finding.count.saturating_add(1);
        }
        finding.followed = [finding.event..first, last.next()..finding.last.next()];
    }

    /// The stores past the block that the finding's line made through a library, from the finding on in one direction.
    /// `end` is the furthest that any has gone.
    fn stores_beyond(&self, finding: &Finding, block: Span, direction: Direction, end: &mut Address) -> Vec<Store> {
        let range = match direction {
            Direction::Backward => (EventId(finding.event.0.saturating_sub(MOST_STORES)), finding.event.previous()),
            Direction::Forward => (finding.last.next(), EventId(finding.last.0.saturating_add(MOST_STORES))),
        };
        let (search, call) =
            (Search { thread: Some(finding.thread), ..Search::default() }, self.users_call(finding.stack));
        let (mut stores, mut is_of_call) = (Vec::new(), FxHashMap::default());
        _ = self.scan(&search, range, direction, PATIENT, |seen| {
            if matches!(seen, Seen::Incident(Incident { kind: IncidentKind::BadRead { .. }, .. })) {
                return ControlFlow::Continue(());
            }
            let Seen::Write(Write { event, stack, span, .. }) = seen else { return ControlFlow::Break(()) };
            // `sprintf` writes through several inner calls, one piece after another.
            let is_same_call = stack.callers == finding.stack.callers
                || *is_of_call.entry(stack).or_insert_with(|| call.is_some() && self.users_call(stack) == call);
            let is_beyond = (block.end..*end + WIDEST_STEP).contains(&span.start);
            if is_same_call && is_beyond {
                *end = span.end.max(*end);
                stores.push(Store { event, stack, span });
            }
            // A copy keeps its first and last vectors for the end.
            if is_same_call && (is_beyond || block.covers(span)) {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        });
        stores
    }
}
