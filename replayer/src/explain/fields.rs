//! Overflows inside a block: writes that start in an array member and run on into the next member.
//!
//! Lawful code crosses members all the time, when it copies or clears a structure. Only a string is never meant to. So
//! any other run of writes is a finding only where a crash has come from the member that it reached.

use std::ops::ControlFlow;

use hunt_traces::*;
use rustc_hash::FxHashSet;

use super::inquest::{Inquest, Writer};
use crate::scan::event::Seen;
use crate::types::members::Bounded;
use crate::{Direction, Finding, PATIENT, Recording, Search, Subject};

/// A run is followed for this many writes to its block on either side.
const MOST_WRITES: usize = 1 << 16;
/// One call's stores come in any order, but this many that adjoin nothing belong to a loop over many structures.
const MOST_PIECES: usize = 16;

/// The writes of one loop or one library call that adjoin each other.
struct Run {
    span: Span,
    first: Writer,
    last: EventId,
    count: u64,
}

impl Recording {
    /// The finding, if these bytes start in an array member and go beyond it. With it, that array.
    fn field_overflow(&self, block: Block, written: Span, call: Call, last: EventId) -> Option<(Finding, Bounded)> {
        let array = self.part_at(&block, written.start.0.checked_sub(block.span.start.0)?, 1)?.array?;
        let at = |offset: u64| block.span.start + offset;
        let illegal = Span { start: at(array.bytes.end), end: written.end.min(block.span.end) };
        // The padding behind an array is nobody's.
        let reaches_member = |offset: u64| self.part_at(&block, offset, 1).is_some();
        let mut beyond = (array.bytes.end..array.bytes.end.saturating_add(illegal.len())).take(64);
        let finding = Finding {
            last,
            offset: Some(array.bytes.end as i64),
            illegal,
            followed: [call.event..last.next(), Default::default()],
            ..Finding::unseen(call, FindingKind::FieldOverflow, written, Block { freed: None, ..block })
        };
        beyond.any(reaches_member).then_some((finding, array))
    }

    /// Whether correct code may put a string there: into a buffer that only starts with the structure, over a whole
    /// header of text, on into a trailing array, or into the spare bytes behind a structure such as `sockaddr`.
    fn may_be_meant(&self, copy: &TextCopy, array: &Bounded) -> bool {
        let written = copy.span.start.0 - copy.block.span.start.0..copy.span.end.0 - copy.block.span.start.0;
        let next = self.part_at(&copy.block, array.bytes.end, 1);
        self.layout(&copy.block).is_none_or(|it| !it.is_snug)
            || written == array.holder
            || next.is_some_and(|it| {
                it.bytes.end == u64::MAX || (array.is_last && matches!(it.of.kind, TypeKind::Array { .. }))
            })
    }

    /// The strings that outgrew a member. One that also left its block is an overflow of that.
    pub(super) fn text_overflows(&self, known: &[Finding]) -> Vec<Finding> {
        let overflows = known.iter().filter(|it| it.kind == FindingKind::Overflow);
        let overflows = FxHashSet::from_iter(overflows.filter_map(|it| Some((it.stack.callers, it.block?.id))));
        let of = |copy: &TextCopy| {
            let call = Call { event: copy.first, thread: copy.thread, stack: copy.stack, ..Call::default() };
            let found = self.field_overflow(copy.block, copy.span, call, copy.last);
            let (finding, _) = found.filter(|(_, array)| !self.may_be_meant(copy, array))?;
            Some(finding).filter(|_| !overflows.contains(&(copy.stack.callers, copy.block.id)))
        };
        let mut found = Vec::from_iter(self.tables().text_copies.values().filter_map(of));
        // A copy's stores come in any order, so its tail may have been noted as a string of its own.
        found.sort_by_key(|it| (it.event, it.access.start));
        found.dedup_by_key(|it| it.event);
        found
    }
}

impl Inquest<'_> {
    fn run_of(&self, writer: Writer, block: Span) -> Run {
        let line = |stack| {
            let stack = self.recording.stack(stack);
            let callers = stack.frames.len().saturating_sub(stack.user.unwrap_or(0) + 1);
            (
                stack.lead().map(|it| (it.file(), it.line, it.pc.filter(|_| it.line.is_none()))),
                callers,
                stack.ends_in_library(),
            )
        };
        let (own, mut writes) = (line(writer.stack), vec![writer]);
        let search = Search::of(Subject::Bytes(self.space, block));
        let sides = [
            (Direction::Backward, (EventId(1), writer.event.previous())),
            (Direction::Forward, (writer.event.next(), self.crash.event)),
        ];
        for (direction, events) in sides {
            let (mut written, mut left) = (SpanSet::from(writer.span), MOST_WRITES);
            _ = self.recording.scan(&search, events, direction, PATIENT, |seen| {
                let Seen::Write(Write { event, thread, stack, origin, span, .. }) = seen else {
                    return ControlFlow::Break(());
                };
                left -= 1;
                let is_own = thread == writer.thread && (stack == writer.stack || line(stack) == own);
                // A store that adds nothing is of another pass, though a library's vectors do overlap.
                let is_new = !written.within(span).any(|it| it.covers(span))
                    || (own.2 && writes.len() < MOST_PIECES && writes.iter().all(|it| it.stack != stack));
                if is_own && is_new {
                    written.insert(span);
                    writes.push(Writer { event, thread, stack, origin, span, finding: None });
                }
                let is_scattered = written.iter().nth(MOST_PIECES).is_some();
                if left > 0 && origin != Origin::Allocator && (is_new || !is_own) && !is_scattered {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            });
        }
        let mut all = SpanSet::default();
        writes.iter().for_each(|it| all.insert(it.span));
        let span = all.iter().find(|it| it.covers(writer.span)).unwrap_or(writer.span);
        writes.retain(|it| span.covers(it.span));
        let first = writes.iter().copied().min_by_key(|it| it.event).unwrap_or(writer);
        Run {
            span,
            first,
            last: writes.iter().map(|it| it.event).max().unwrap_or(writer.event),
            count: writes.len() as u64,
        }
    }

    /// The overflow that a lawful-looking write to a word was a part of.
    pub(super) fn field_overflow_by(&self, writer: Writer, word: Span, block: Block) -> Option<Finding> {
        let layout = self.recording.layout(&block).filter(|_| writer.origin != Origin::Allocator)?;
        let run = self.run_of(writer, block.span);
        let call = Call { event: run.first.event, thread: writer.thread, stack: run.first.stack, ..Call::default() };
        let (finding, array) = self.recording.field_overflow(block, run.span, call, run.last)?;
        let offset_of = |address: Address| address.0.saturating_sub(block.span.start.0);
        let written = offset_of(run.span.start)..offset_of(run.span.end);
        let part_at = |offset: u64| self.recording.part_at(&block, offset, 1);
        // Whatever is meant to cross members ends where one does.
        let ends_in_member = part_at(written.end).is_some_and(|it| it.bytes.start < written.end);
        let is_library_call =
            self.recording.brief_stack(writer.stack).ends_in_library() || writer.origin == Origin::Kernel;
        // Several assignments on one line, or merged into one store, are no loop.
        let is_loop = run.count > 1 && run.first.stack == writer.stack;
        let may_be_address =
            self.recording.word_at(self.space, run.last, word.start).is_none_or(|value| value >> 47 == 0);
        let is_head = written.start == array.holder.start && may_be_address;
        // A whole copy also brings along what was spoilt in its source. A file has no pointers to bring.
        let is_to_the_end = written.end == array.holder.end
            || written.end.wrapping_sub(layout.offset).is_multiple_of(layout.of.size)
            || run.span.end == block.span.end;
        let is_whole = is_head || (is_to_the_end && (may_be_address || writer.origin != Origin::Kernel));
        // Nobody copies a structure by the elements of its first array, unless those are bytes.
        let element = self.recording.tables().types.get(&array.element)?;
        let is_by_elements = element.size > 1
            && element.size == writer.span.len()
            && !is_library_call
            && part_at(offset_of(word.start)).is_some_and(|it| it.of.name != element.name);
        let is_overrun = ends_in_member || (is_loop && is_by_elements) || ((is_library_call || is_loop) && !is_whole);
        (is_overrun && finding.illegal.overlaps(word)).then_some(Finding { count: run.count, ..finding })
    }
}
