//! Finds the bytes whose last write cannot be told.
//!
//! A write is placed by the stamp that its thread took before it, and reaches memory later: after a preemption, or
//! when it leaves the processor's store buffer. Another thread's write to the same bytes, placed after it, may
//! meanwhile have come first. So a thread's last few writes stay *unsettled* until it takes a ticket, which drains that
//! buffer, or until the stamps are newer than the moment at which its records were seen. Bytes that another thread
//! writes before then become unknown. The price is that a handover by plain stores can lose some bytes too.

use arrayvec::ArrayVec;
use hunt_traces::{Contents, IncidentKind, Span, ThreadId};

use super::ledger::MARGIN;
use super::merge::Window;
use super::read::Pause;
use super::state::Step;
use crate::log::layout::Ring;
use crate::log::record::TICKET_BIT;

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

    #[inline]
    fn may_have(&self, span: Span) -> bool {
        Filter::bits(span).any(|(word, bit)| self.0[word] & bit != 0)
    }
}

/// The unsettled writes of one thread.
struct Tail {
    thread: ThreadId,
    spans: ArrayVec<Span, MOST_UNSETTLED>,
    filter: Filter,
    /// Whatever has a newer stamp than this is certainly later.
    until: u32,
}

/// Those of an address space. Positions count the writes of the whole trace.
#[derive(Default)]
pub struct Races {
    /// The space has several threads.
    are_possible: bool,
    tails: Vec<Tail>,
    /// Of the other threads' tails, during a turn.
    filter: Filter,
    /// How far the turn's writes have been compared with those, and from where they are unsettled.
    compared: u64,
    unsettled: u64,
    /// The newest stamp that there was when the turn's records had been published.
    newest: u32,
    /// The turn's last ticket.
    ticket: u32,
    /// A locked instruction is the turn's last write, and had ended when the counter was this.
    locked_until: Option<(u64, u32)>,
    /// Where the turn began in the thread's log.
    resumed_at: usize,
    contested: Vec<Span>,
}

fn is_newer(stamp: u32, than: u32) -> bool {
    (stamp.wrapping_sub(than) as i32) > 0
}

impl Races {
    pub fn set_possible(&mut self, are_possible: bool) {
        self.are_possible = are_possible;
        self.tails.retain(|_| are_possible);
    }

    fn contest(&mut self, span: Span) {
        if !span.is_empty() && !self.contested.contains(&span) {
            self.contested.push(span);
        }
    }

    fn refilter(&mut self, thread: ThreadId) {
        self.filter = Filter::default();
        for tail in self.tails.iter().filter(|tail| tail.thread != thread) {
            self.filter.0.iter_mut().zip(tail.filter.0).for_each(|(all, bits)| *all |= bits);
        }
    }
}

impl Step<'_> {
    pub fn take_turn(&mut self, ring: &Ring, window: Window) -> Pause {
        if !self.space.races.are_possible {
            return self.read(ring, window);
        }
        self.begin_turn(window);
        let pause = self.read(ring, window);
        self.end_turn();
        pause
    }

    fn begin_turn(&mut self, window: Window) {
        let (races, now) = (&mut self.space.races, self.ledger.batch.totals().writes);
        (races.compared, races.unsettled, races.ticket, races.locked_until) = (now, now, self.thread.key, None);
        (races.resumed_at, races.newest) = (self.thread.at, window.newest());
        races.refilter(self.thread.fact.id);
    }

    /// The stamps that the fast loop may pass: it must stop where another thread's writes settle.
    #[inline]
    pub fn unsettled_window(&self, window: Window) -> Window {
        let others = self.space.races.tails.iter().filter(|tail| tail.thread != self.thread.fact.id);
        others.fold(window, |window, tail| window.up_to(tail.until))
    }

    /// Takes the thread's writes since the last time, and its stamp.
    #[inline]
    pub fn follow_races(&mut self) {
        if !self.space.races.are_possible {
            return;
        }
        let (races, batch, thread, key) =
            (&mut self.space.races, &self.ledger.batch, self.thread.fact.id, self.thread.key);
        let now = batch.totals().writes;
        if races.tails.iter().any(|tail| tail.thread != thread) {
            let filter = races.filter;
            for span in batch.spans_since(races.compared).filter(|span| filter.may_have(*span)) {
                for index in 0..races.tails.len() {
                    let tail = &races.tails[index];
                    let spans = if tail.thread == thread { ArrayVec::new() } else { tail.spans.clone() };
                    spans.into_iter().for_each(|other| races.contest(other.intersect(span)));
                }
            }
        }
        races.compared = now;
        let has_ticket = key & TICKET_BIT != 0 && std::mem::replace(&mut races.ticket, key) != key;
        if has_ticket {
            races.unsettled = now;
        }
        races.tails.retain(|tail| !(is_newer(key, tail.until) || (has_ticket && tail.thread == thread)));
        // The batch is about to be sent off with them.
        if batch.room() < 3 * MARGIN {
            self.extend_tail();
        }
    }

    /// The last write was by a locked instruction, after which the counter was `stamp`.
    pub fn note_locked(&mut self, stamp: u32) {
        self.space.races.locked_until = Some((self.ledger.batch.totals().writes, stamp));
    }

    /// A `rep stos` is logged when it is done. What other threads have written since it began may have been later.
    pub fn contest_fill(&mut self, span: Span) {
        let races = &mut self.space.races;
        // Only its stamp lies between the last turn and this record.
        if races.are_possible && self.thread.at == races.resumed_at + 4 {
            self.ledger.batch.spans_since(self.thread.paused_at).for_each(|other| races.contest(other.intersect(span)));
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
        spans.iter().flat_map(|span| Filter::bits(*span)).for_each(|(word, bit)| filter.0[word] |= bit);
        let until = races.locked_until.filter(|locked| locked.0 == now).map_or(races.newest, |locked| locked.1);
        races.tails.push(Tail { thread, spans, filter, until });
    }

    fn end_turn(&mut self) {
        self.follow_races();
        self.extend_tail();
        self.thread.paused_at = self.ledger.batch.totals().writes;
        while let Some(span) = self.space.races.contested.pop() {
            self.ledger.incident(None, IncidentKind::Memory { span, contents: Contents::Unknown });
        }
    }
}
