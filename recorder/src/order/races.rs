//! Finds the bytes whose last write cannot be told from the order of events.
//!
//! A write is placed by the stamp that its thread took before it, and reaches memory later: after a preemption, or
//! when it leaves the processor's store buffer. Another thread's write to the same bytes, placed after it, may
//! meanwhile have come first. So a thread's last few writes stay *unsettled* until it takes a ticket, which drains that
//! buffer, or until the stamps are newer than the moment at which its records were seen. Bytes that another thread
//! writes before then become unknown. The price is that a handover by plain stores can lose some bytes too.
//!
//! Locked instructions meet on one word by design, so there the value is found: each draws a number afterwards and
//! then reads the word, and whoever has the highest has seen the work of all.

use std::ops::Range;

use arrayvec::ArrayVec;
use hunt_traces::write::{Batch, Row, Rows};
use hunt_traces::{Span, ThreadId};

use super::round::Window;
use crate::log::record::TICKET_BIT;
use crate::log::site::Aftermath;

/// With its part of a record, a write takes four entries of a store buffer or more, and none has more than 112.
const MOST_UNSETTLED: usize = 28;
const GRANULE: u64 = 8;
const NEAR_GRANULES: usize = 1 << 15;
/// The widest store ends this many granules after its first.
const REACH: u64 = 8;
/// Fewer writes than this are sooner compared outright than looked up.
const FEW_WRITES: usize = 96;

/// The writes of the trace so far, of which the latest can be listed.
pub trait Writes {
    fn count(&self) -> u64;
    fn since(&self, count: u64) -> impl Iterator<Item = Span>;
}

impl Writes for Batch {
    #[inline]
    fn count(&self) -> u64 {
        self.totals().writes
    }

    #[inline]
    fn since(&self, count: u64) -> impl Iterator<Item = Span> {
        self.rows_since(count).map(Row::span)
    }
}

/// For each granule, modulo their number: how far it is to the first that some spans touch, if a store can reach that.
/// It lets most writes pass at a glance.
struct Near {
    /// The more granules lie between, the less; 0 for too many.
    closeness: Box<[u8; NEAR_GRANULES]>,
    set: Vec<usize>,
}

impl Default for Near {
    fn default() -> Near {
        Near { closeness: Box::new([0; NEAR_GRANULES]), set: Vec::new() }
    }
}

impl Near {
    fn clear(&mut self) {
        self.set.drain(..).for_each(|granule| self.closeness[granule] = 0);
    }

    fn add(&mut self, span: Span) {
        let (first, end) = (span.start.0 / GRANULE, span.end.0.div_ceil(GRANULE));
        for granule in (first.saturating_sub(REACH)..end).take(NEAR_GRANULES + REACH as usize) {
            let closeness = &mut self.closeness[granule as usize % NEAR_GRANULES];
            self.set.extend((*closeness == 0).then_some(granule as usize % NEAR_GRANULES));
            *closeness = (*closeness).max((1 + REACH - first.saturating_sub(granule)) as u8);
        }
    }

    #[inline(always)]
    fn closeness(&self, address: u64) -> u8 {
        self.closeness[(address / GRANULE) as usize % NEAR_GRANULES]
    }

    #[inline]
    fn is_reached_by(&self, span: Span) -> bool {
        u64::from(self.closeness(span.start.0)) + (span.end.0 - 1) / GRANULE - span.start.0 / GRANULE > REACH
    }
}

/// The unsettled plain writes of one thread.
struct Tail {
    thread: ThreadId,
    spans: ArrayVec<Span, MOST_UNSETTLED>,
    /// The [`lines`] of them all.
    lines: u64,
    /// Whatever has a newer stamp than this is certainly later.
    until: u32,
}

/// A bit for each cache line of a span, modulo their number. Spans that share none do not overlap.
#[inline(always)]
fn lines(span: Span) -> u64 {
    let [first, last] = [span.start.0, span.end.0.wrapping_sub(1)].map(|address| 1 << (address / 64 % 64));
    if span.len() <= 64 { first | last } else { u64::MAX }
}

/// A locked instruction's write, until the stamps are newer than its end.
#[derive(Clone, Copy)]
struct Locked {
    thread: ThreadId,
    span: Span,
    after: Aftermath,
}

/// How things stood when a `rep stos` began.
pub struct Fill {
    began_at: u64,
    unsettled: Vec<Span>,
}

/// Those of an address space. Positions count the writes of the whole trace.
#[derive(Default)]
pub struct Races {
    /// The space has several threads.
    are_possible: bool,
    tails: Vec<Tail>,
    locked: Vec<Locked>,
    /// The rest is of the turn under way.
    thread: ThreadId,
    /// The other threads' writes, once that is needed.
    near: Near,
    is_near_known: bool,
    /// The oldest stamp at which one of those settles.
    until: Option<u32>,
    /// How far the turn's writes have been compared with those, and from where they are unsettled.
    compared: u64,
    unsettled: u64,
    /// The newest stamp that there was when the turn's records had been published.
    newest: u32,
    /// The last stamp that was taken into account.
    key: u32,
    contested: Vec<Span>,
}

fn is_newer(number: u32, than: u32) -> bool {
    (number.wrapping_sub(than) as i32) > 0
}

fn contest(contested: &mut Vec<Span>, span: Span) {
    if !span.is_empty() && contested.last() != Some(&span) {
        contested.push(span);
    }
}

impl Races {
    pub fn set_possible(&mut self, are_possible: bool) {
        if std::mem::replace(&mut self.are_possible, are_possible) != are_possible {
            *self = Races { are_possible, ..Races::default() };
        }
    }

    /// The stamps that may be passed in one step: that must end where another thread's writes settle.
    #[inline]
    pub fn narrow(&self, window: Window) -> Window {
        self.until.map_or(window, |until| window.up_to(until))
    }

    fn find_until(&mut self, thread: ThreadId) {
        let tails = self.tails.iter().map(|tail| (tail.thread, tail.until));
        let others = tails.chain(self.locked.iter().map(|it| (it.thread, it.after.stamp))).filter(|it| it.0 != thread);
        self.until = others.map(|it| it.1).reduce(|a, b| if is_newer(a, b) { b } else { a });
    }

    fn compare_with_tails(&mut self, span: Span, thread: ThreadId) {
        let own_lines = lines(span);
        for tail in self.tails.iter().filter(|tail| tail.lines & own_lines != 0 && tail.thread != thread) {
            let overlapping = tail.spans.iter().filter(|other| other.overlaps(span));
            overlapping.for_each(|other| contest(&mut self.contested, other.intersect(span)));
        }
    }

    /// Takes a write of the turn's that is no locked one, or [meets](Races::meets_locked) none.
    pub fn compare(&mut self, span: Span) {
        let thread = self.thread;
        self.compare_with_tails(span, thread);
        let others = self.locked.iter().filter(|it| it.thread != thread);
        others.for_each(|other| contest(&mut self.contested, other.span.intersect(span)));
    }

    /// The first of these rows that may touch another thread's unsettled bytes.
    #[inline]
    pub fn first_near(&mut self, from: &Rows, rows: Range<usize>) -> Option<usize> {
        self.until.filter(|_| !rows.is_empty())?;
        if !self.is_near_known {
            if rows.len() < FEW_WRITES {
                return Some(rows.start);
            }
            self.near.clear();
            let tails = self.tails.iter().filter(|tail| tail.thread != self.thread).flat_map(|tail| &tail.spans);
            let locked = self.locked.iter().filter(|it| it.thread != self.thread).map(|it| &it.span);
            tails.chain(locked).for_each(|span| self.near.add(*span));
            self.is_near_known = true;
        }
        let (near, mut start) = (&self.near, rows.start);
        let first_reaching = |mut rows: Range<usize>| rows.find(|row| near.is_reached_by(from.get(*row).span()));
        for group in from.addresses(rows.clone()).as_chunks::<8>().0 {
            if group.iter().fold(0, |any, address| any | near.closeness(*address)) != 0
                && let Some(row) = first_reaching(start..start + group.len())
            {
                return Some(row);
            }
            start += group.len();
        }
        first_reaching(start..rows.end)
    }

    /// Whether another thread's locked instruction may be under way on these bytes.
    pub fn meets_locked(&self, span: Span) -> bool {
        self.locked.iter().any(|it| it.thread != self.thread && it.span.overlaps(span))
    }

    /// The trace's first `count` writes need no more comparing.
    pub fn take_as_compared(&mut self, count: u64) {
        self.compared = count;
    }

    #[inline]
    pub fn are_possible(&self) -> bool {
        self.are_possible
    }

    /// A turn begins for `thread`, whose last stamp is `key`.
    pub fn begin_turn(&mut self, thread: ThreadId, key: u32, window: Window, writes: &impl Writes) {
        let now = writes.count();
        (self.thread, self.compared, self.unsettled, self.key, self.newest) = (thread, now, now, key, window.newest());
        self.is_near_known = false;
        self.find_until(thread);
    }

    /// Takes the thread's writes since the last time, and then its stamp.
    #[inline]
    pub fn follow(&mut self, key: u32, writes: &impl Writes) {
        let (thread, now) = (self.thread, writes.count());
        let first = std::mem::replace(&mut self.compared, now);
        if first < now && self.until.is_some() {
            writes.since(first).for_each(|span| self.compare(span));
        }
        if std::mem::replace(&mut self.key, key) != key {
            let has_ticket = key & TICKET_BIT != 0;
            self.unsettled = if has_ticket { now } else { self.unsettled };
            self.tails.retain(|tail| !(is_newer(key, tail.until) || (has_ticket && tail.thread == thread)));
            self.locked.retain(|it| !is_newer(key, it.after.stamp));
            if self.until.is_some_and(|until| is_newer(key, until)) {
                self.find_until(thread);
            }
        }
    }

    /// A locked instruction has just left `value` in these bytes, as far as its record knows. Gives what they hold in
    /// fact, if that is something else.
    pub fn follow_locked(
        &mut self,
        span: Span,
        value: Option<u64>,
        after: Aftermath,
        writes: &impl Writes,
    ) -> Option<u64> {
        let (thread, now) = (self.thread, writes.count());
        // Outside the heap, it was not kept.
        if !self.are_possible || self.compared == now {
            return None;
        }
        (self.compared, self.unsettled) = (now, now);
        self.compare_with_tails(span, thread);
        let mut last: Option<Aftermath> = None;
        for other in self.locked.iter().filter(|it| it.thread != thread && it.span.overlaps(span)) {
            if other.span == span && value.is_some() {
                last = [last.unwrap_or(after), other.after]
                    .into_iter()
                    .reduce(|a, b| if is_newer(b.number, a.number) { b } else { a });
            } else {
                contest(&mut self.contested, other.span.intersect(span));
            }
        }
        self.locked.push(Locked { thread, span, after });
        let low_bytes = |word: u64| word & !u64::MAX.unbounded_shl(8 * span.len() as u32);
        last.map(|it| low_bytes(it.word)).filter(|word| Some(*word) != value.map(low_bytes))
    }

    /// The thread of the turn begins a `rep stos`.
    pub fn begin_fill(&self, writes: &impl Writes) -> Fill {
        let tails = self.tails.iter().filter(|tail| tail.thread != self.thread).flat_map(|tail| &tail.spans);
        let locked = self.locked.iter().filter(|it| it.thread != self.thread).map(|it| &it.span);
        Fill { began_at: writes.count(), unsettled: tails.chain(locked).copied().collect() }
    }

    /// It is logged when it is done. What other threads have written since it began may have been later, and so may
    /// what was unsettled then.
    pub fn follow_fill(&mut self, span: Span, begun: Option<&Fill>, writes: &impl Writes) {
        let Some(&Fill { began_at, ref unsettled }) = begun.filter(|_| self.are_possible) else { return };
        unsettled.iter().for_each(|written| contest(&mut self.contested, written.intersect(span)));
        let mut seen = 0;
        for written in writes.since(began_at) {
            seen += 1;
            contest(&mut self.contested, written.intersect(span));
        }
        if began_at + seen < writes.count() {
            contest(&mut self.contested, span);
        }
    }

    /// Keeps the turn's unsettled writes: at its end, and before `writes` forgets them.
    pub fn extend_tail(&mut self, writes: &impl Writes) {
        let (thread, now) = (self.thread, writes.count());
        let first = std::mem::replace(&mut self.unsettled, now).max(now.saturating_sub(MOST_UNSETTLED as u64));
        if first == now {
            return;
        }
        let own = self.tails.iter().position(|tail| tail.thread == thread).unwrap_or_else(|| {
            self.tails.push(Tail { thread, spans: ArrayVec::new(), lines: 0, until: 0 });
            self.tails.len() - 1
        });
        let tail = &mut self.tails[own];
        tail.spans.drain(..(tail.spans.len() + (now - first) as usize).saturating_sub(MOST_UNSETTLED));
        writes.since(first).for_each(|span| tail.spans.push(span));
        (tail.lines, tail.until) = (tail.spans.iter().fold(0, |all, span| all | lines(*span)), self.newest);
    }

    /// Some bytes that have become unknown.
    pub fn pop_contested(&mut self) -> Option<Span> {
        self.contested.pop()
    }
}
