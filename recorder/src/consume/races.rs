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

use arrayvec::ArrayVec;
use hunt_traces::{Contents, IncidentKind, Span, ThreadId};

use super::ledger::MARGIN;
use super::merge::Window;
use super::read::Pause;
use super::state::Step;
use crate::log::layout::Ring;
use crate::log::record::TICKET_BIT;
use crate::log::site::Aftermath;

/// A write and its record take nine entries of a store buffer, and none has more than 112.
const MOST_UNSETTLED: usize = 13;
const LINE_SHIFT: u32 = 6;
const FILTER_WORDS: usize = 16;

/// A bit for each cache line, modulo its size. It lets most writes pass at a glance.
#[derive(Clone, Copy, Default)]
struct Filter([u64; FILTER_WORDS]);

impl Filter {
    #[inline]
    fn bits(span: Span) -> impl Iterator<Item = (usize, u64)> {
        let lines = span.start.0 >> LINE_SHIFT..span.end.0.div_ceil(1 << LINE_SHIFT);
        lines.take(64 * FILTER_WORDS).map(|line| (line as usize / 64 % FILTER_WORDS, 1 << (line % 64)))
    }

    fn add(&mut self, span: Span) {
        Filter::bits(span).for_each(|(word, bit)| self.0[word] |= bit);
    }

    #[inline]
    fn may_have(&self, span: Span) -> bool {
        Filter::bits(span).any(|(word, bit)| self.0[word] & bit != 0)
    }
}

/// The unsettled plain writes of one thread.
struct Tail {
    thread: ThreadId,
    spans: ArrayVec<Span, MOST_UNSETTLED>,
    filter: Filter,
    /// Whatever has a newer stamp than this is certainly later.
    until: u32,
}

/// A locked instruction's write, until the stamps are newer than its end.
#[derive(Clone, Copy)]
struct Locked {
    thread: ThreadId,
    span: Span,
    after: Aftermath,
}

/// Those of an address space. Positions count the writes of the whole trace.
#[derive(Default)]
pub struct Races {
    /// The space has several threads.
    are_possible: bool,
    tails: Vec<Tail>,
    locked: Vec<Locked>,
    /// The rest is of the turn under way. The filter has the other threads' writes.
    filter: Filter,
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

    /// The stamps that the fast loop may pass: it must stop where another thread's writes settle.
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
        let others = self.tails.iter().filter(|tail| tail.thread != thread).flat_map(|tail| &tail.spans);
        others.for_each(|other| contest(&mut self.contested, other.intersect(span)));
    }

    fn compare(&mut self, span: Span, thread: ThreadId) {
        self.compare_with_tails(span, thread);
        let others = self.locked.iter().filter(|it| it.thread != thread);
        others.for_each(|other| contest(&mut self.contested, other.span.intersect(span)));
    }
}

impl Step<'_> {
    /// Reads the thread's records as far as the window goes.
    pub fn take_turn(&mut self, ring: &Ring, window: Window) -> Pause {
        if !self.space.races.are_possible {
            return self.read(ring, window);
        }
        let (races, now, thread) = (&mut self.space.races, self.ledger.batch.totals().writes, self.thread.fact.id);
        (races.compared, races.unsettled, races.key, races.newest) = (now, now, self.thread.key, window.newest());
        races.filter = Filter::default();
        for tail in races.tails.iter().filter(|tail| tail.thread != thread) {
            races.filter.0.iter_mut().zip(tail.filter.0).for_each(|(all, bits)| *all |= bits);
        }
        races.locked.iter().filter(|it| it.thread != thread).for_each(|it| races.filter.add(it.span));
        races.find_until(thread);

        let pause = self.read(ring, window);
        self.follow_races();
        self.extend_tail();
        while let Some(span) = self.space.races.contested.pop() {
            self.ledger.incident(None, IncidentKind::Memory { span, contents: Contents::Unknown });
        }
        pause
    }

    /// Takes the thread's writes since the last time, and its stamp.
    #[inline]
    pub fn follow_races(&mut self) {
        if !self.space.races.are_possible {
            return;
        }
        let (races, batch) = (&mut self.space.races, &self.ledger.batch);
        let (thread, key, now) = (self.thread.fact.id, self.thread.key, batch.totals().writes);
        let first = std::mem::replace(&mut races.compared, now);
        if first < now && races.until.is_some() {
            for span in batch.spans_since(first) {
                if races.filter.may_have(span) {
                    races.compare(span, thread);
                }
            }
        }
        if std::mem::replace(&mut races.key, key) != key {
            let has_ticket = key & TICKET_BIT != 0;
            races.unsettled = if has_ticket { now } else { races.unsettled };
            races.tails.retain(|tail| !(is_newer(key, tail.until) || (has_ticket && tail.thread == thread)));
            races.locked.retain(|it| !is_newer(key, it.after.stamp));
            if races.until.is_some_and(|until| is_newer(key, until)) {
                races.find_until(thread);
            }
        }
        // The batch is about to be sent off with them.
        if batch.room() < 3 * MARGIN {
            self.extend_tail();
        }
    }

    /// A locked instruction has just left `value` in these bytes, as far as its record knows.
    pub fn follow_locked(&mut self, span: Span, value: Option<u64>, after: Aftermath) {
        let (races, now, thread) = (&mut self.space.races, self.ledger.batch.totals().writes, self.thread.fact.id);
        // Outside the heap, it was not kept.
        if !races.are_possible || races.compared == now {
            return;
        }
        (races.compared, races.unsettled) = (now, now);
        races.compare_with_tails(span, thread);
        let mut last: Option<Aftermath> = None;
        for other in races.locked.iter().filter(|it| it.thread != thread && it.span.overlaps(span)) {
            if other.span == span && value.is_some() {
                last = [last.unwrap_or(after), other.after]
                    .into_iter()
                    .reduce(|a, b| if is_newer(b.number, a.number) { b } else { a });
            } else {
                contest(&mut races.contested, other.span.intersect(span));
            }
        }
        races.locked.push(Locked { thread, span, after });
        let low_bytes = |word: u64| word & !u64::MAX.unbounded_shl(8 * span.len() as u32);
        if let Some(word) = last.map(|it| low_bytes(it.word)).filter(|word| Some(*word) != value.map(low_bytes)) {
            self.ledger.incident(None, IncidentKind::Memory { span, contents: Contents::Word(word) });
        }
    }

    /// A `rep stos` is logged when it is done. What other threads have written since it began may have been later.
    pub fn follow_fill(&mut self, span: Span) {
        let (races, batch) = (&mut self.space.races, &self.ledger.batch);
        let Some(began_at) = self.thread.filling_since.filter(|_| races.are_possible) else { return };
        let mut seen = 0;
        for written in batch.spans_since(began_at) {
            seen += 1;
            contest(&mut races.contested, written.intersect(span));
        }
        if began_at + seen < batch.totals().writes {
            contest(&mut races.contested, span);
        }
    }

    /// Adds the turn's unsettled writes to the thread's tail.
    fn extend_tail(&mut self) {
        let (races, batch, thread) = (&mut self.space.races, &self.ledger.batch, self.thread.fact.id);
        let now = batch.totals().writes;
        let first = std::mem::replace(&mut races.unsettled, now).max(now.saturating_sub(MOST_UNSETTLED as u64));
        if first == now {
            return;
        }
        let older = races.tails.iter().position(|tail| tail.thread == thread).map(|at| races.tails.swap_remove(at));
        let mut spans: ArrayVec<_, MOST_UNSETTLED> = batch.spans_since(first).collect();
        let room = spans.remaining_capacity();
        older.iter().flat_map(|tail| tail.spans.iter().rev()).take(room).for_each(|span| spans.insert(0, *span));
        let mut filter = Filter::default();
        spans.iter().for_each(|span| filter.add(*span));
        races.tails.push(Tail { thread, spans, filter, until: races.newest });
    }
}
