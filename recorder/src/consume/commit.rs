//! Makes events of the stretches that were read ahead, in their turn.
//!
//! This touches each allocation and free, and the program's own writes for one look at the model. Where that look
//! finds something amiss, the thread goes on from just there, a record at a time.

use hunt_traces::{Contents, IncidentKind};

use super::read::Pause;
use super::state::Turn;
use crate::ahead::{Locked, Mark, Place, Stretch};
use crate::log::layout::Ring;
use crate::log::record::TICKET_BIT;
use crate::order::{Window, Writes};
use crate::output::MARGIN;

/// What became of a stretch.
pub enum Committed {
    Whole,
    /// The thread is at the first record that was not.
    Partly,
}

impl Turn<'_> {
    pub fn commit(&mut self, stretch: &mut Stretch, ring: &Ring, window: Window) -> Result<Committed, Pause> {
        if stretch.edition != self.space.tables(self.ledger).edition() {
            self.retrace(stretch, ring);
            return Ok(Committed::Partly);
        }
        loop {
            while let Some(mark) =
                stretch.marks.get(stretch.done.marks as usize).filter(|it| it.offset == stretch.done.offset)
            {
                if !window.admits(mark.stamp) {
                    return Err(Pause::At(mark.stamp));
                }
                self.thread.key = mark.stamp;
                self.follow_races();
                stretch.done.marks += 1;
            }
            if stretch.done == stretch.end {
                let levels = &mut self.thread.stack.levels;
                levels.truncate(stretch.levels_kept);
                levels.extend_from_slice(&stretch.levels);
                self.thread.serial = stretch.serial;
                self.thread.move_to(stretch.end.offset as usize);
                return Ok(Committed::Whole);
            }
            let (to, locked) = self.plan_step(stretch, window);
            if !self.step(stretch, to, locked) {
                self.retrace(stretch, ring);
                self.follow_races();
                return Ok(Committed::Partly);
            }
        }
    }

    /// How far to go at once, and the locked write that this ends with if other threads may have a part in that.
    ///
    /// A ticket settles all of a thread's earlier writes. So of the tickets in a turn, only the last needs a halt.
    fn plan_step(&mut self, stretch: &Stretch, window: Window) -> (Place, Option<Locked>) {
        let (races, first) = (&mut self.space.races, stretch.done.marks as usize);
        let (window, marks) = (races.narrow(window), &stretch.marks[first..]);
        // A turn takes all of a stretch, or very little.
        let is_refused = |mark: &Mark| !window.admits(mark.stamp);
        let refused = marks.last().filter(|last| is_refused(last)).and_then(|_| marks.iter().position(is_refused));
        let admitted = &marks[..refused.unwrap_or(marks.len())];
        let last_ticket = admitted.iter().rposition(|mark| mark.stamp & TICKET_BIT != 0);
        let to = stretch.place_of(first + last_ticket.unwrap_or(admitted.len()));
        if !races.are_possible() {
            return (to, None);
        }
        let mut locked = &stretch.locked[stretch.done.locked as usize..to.locked as usize];
        let halt = locked.first().filter(|_| last_ticket.is_none());
        let rows = stretch.done.rows as usize..halt.map_or(to.rows, |it| it.end.rows - 1) as usize;
        let mut next = rows.start;
        while let Some(row) = races.first_near(&stretch.rows, next..rows.end) {
            let span = stretch.rows.get(row).span();
            locked = &locked[locked.partition_point(|it| it.end.rows as usize <= row)..];
            match locked.first().filter(|it| it.end.rows as usize == row + 1) {
                Some(write) if races.meets_locked(span) => return (write.end, Some(*write)),
                _ => races.compare(span),
            }
            next = row + 1;
        }
        (halt.map_or(to, |it| it.end), halt.copied())
    }

    /// Says whether it got there.
    fn step(&mut self, stretch: &mut Stretch, to: Place, locked: Option<Locked>) -> bool {
        let from = stretch.done;
        if self.ledger.batch.room() < (to.rows - from.rows + 2 * (to.changes - from.changes)) as usize + 2 * MARGIN {
            if self.space.races.are_possible() {
                self.space.races.extend_tail(&self.ledger.batch);
            }
            self.ledger.flush();
        }
        let passed = self.space.model.pass(stretch, to, self.ledger);
        stretch.done = passed.err().unwrap_or(to);
        let batch = &mut self.ledger.batch;
        batch.rows(&stretch.rows, stretch.end.rows as usize, from.rows as usize..stretch.done.rows as usize);
        let locked = locked.filter(|_| passed.is_ok());
        self.space.races.take_as_compared(batch.count() - u64::from(locked.is_some()));
        if passed.is_err() {
            return false;
        }
        if let Some(mark) = stretch.marks[from.marks as usize..to.marks as usize].last() {
            self.thread.key = mark.stamp;
        }
        if let Some(Locked { end, value, after }) = locked {
            let span = stretch.rows.get(end.rows as usize - 1).span();
            if let Some(word) = self.space.races.follow_locked(span, Some(value), after, &self.ledger.batch) {
                self.ledger.incident(None, IncidentKind::Memory { span, contents: Contents::Word(word) });
            }
        }
        self.follow_races();
        true
    }
}
