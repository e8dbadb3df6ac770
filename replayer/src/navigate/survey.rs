//! What can be listed about the byte under the cursor: the writes of its word, and the pointers to its block.

use hunt_traces::{Address, Origin, Span};

use super::motion::DeadEnd;
use super::travel::Traveller;
use crate::Direction::{Backward, Forward};
use crate::history::progress::{Progress, Stopped, report};
use crate::{Action, Event, Placement, Pointer, Search, Subject};

const WORD: u64 = 8;
/// A history has at most this many writes on each side of the present.
const MOST_WRITES: usize = 500;

/// The writes of one word around an event.
#[derive(Clone, Debug)]
pub struct WordHistory {
    /// The word, or the part of it that the program uses as one number.
    pub span: Span,
    /// The block that it belongs to now.
    pub block: Option<Placement>,
    /// Oldest first, with the bytes just after each write. The allocations and frees of the blocks that were written
    /// are among them, and have no bytes.
    pub events: Vec<(Event, Option<Vec<Option<u8>>>)>,
    /// Whether there are more writes before these.
    pub has_earlier: bool,
    /// And after them.
    pub has_later: bool,
}

/// A block, and the words that point to it.
#[derive(Clone, Debug)]
pub struct Referrers {
    /// Live or dead.
    pub block: Placement,
    /// Oldest first.
    pub pointers: Vec<Pointer>,
}

impl Traveller<'_> {
    /// The history of the word under the cursor. `size` is that of the value on show, where a person has chosen one.
    pub fn word_history(&self, size: Option<u64>, progress: Progress) -> Result<Result<WordHistory, DeadEnd>, Stopped> {
        let Some(cursor) = self.cursor else { return Ok(Err(DeadEnd::NoCursor)) };
        let (recording, space, at) = (self.recording, self.space(), self.now.id);
        let size = match size {
            Some(size) => size,
            None => self.size_of_field(cursor, progress)?,
        };
        let span = Span::at(cursor.align_down(size), size);
        let search = Search { subject: Subject::Bytes(space, span), fold_allocator: false, ..self.filter };
        let mut writes = recording.find_many(&search, at.next(), Backward, MOST_WRITES + 1, progress)?;
        let mut later = recording.find_many(&search, at, Forward, MOST_WRITES + 1, progress)?;
        let [has_earlier, has_later] =
            [&mut writes, &mut later].map(|side| side.drain(side.len().min(MOST_WRITES)..).count() > 0);
        writes.reverse();
        writes.append(&mut later);

        let block = self.block(progress)?;
        let mut events = Vec::new();
        for occupant in recording.blocks_ever_at(space, span.start, progress)? {
            let first_since = writes.get(writes.partition_point(|write| write.id < occupant.allocated_at));
            if first_since.is_some_and(|it| occupant.is_live_at(it.id)) || block.is_some_and(|it| it.id == occupant.id)
            {
                let ends = [Some(occupant.allocated_at), occupant.freed_at()].into_iter().flatten();
                let is_listed = |id: &_| {
                    !(has_earlier && writes.first().is_some_and(|it| *id < it.id)
                        || has_later && writes.last().is_some_and(|it| it.id < *id))
                };
                events.extend(ends.filter(is_listed).filter_map(|id| Some((recording.event(id)?, None))));
            }
        }
        let count = writes.len();
        for (done, write) in writes.into_iter().enumerate() {
            report(progress, done, count)?;
            let bytes = recording.memory(space, write.id, span, &|_| progress(done as f32 / count as f32))?;
            events.push((write, Some(bytes)));
        }
        events.sort_by_key(|it| it.0.id);
        Ok(Ok(WordHistory { span, block, events, has_earlier, has_later }))
    }

    /// A count often shares its word with another field, which the size of the program's last write tells apart.
    fn size_of_field(&self, cursor: Address, progress: Progress) -> Result<u64, Stopped> {
        let search = Search { fold_allocator: true, ..Search::of(Subject::Bytes(self.space(), Span::at(cursor, 1))) };
        let nearest = match self.recording.find(&search, self.now.id.next(), Backward, progress)? {
            None => self.recording.find(&search, self.now.id, Forward, progress)?,
            earlier => earlier,
        };
        Ok(match nearest.filter(|event| self.recording.finding_of(event).is_none()).map(|event| event.action) {
            Some(Action::Write { span, origin: Origin::Program, .. })
                if matches!(span.len(), 2 | 4) && span.start.0.is_multiple_of(span.len()) =>
            {
                span.len()
            }
            _ => WORD,
        })
    }

    /// Who points to the block under the cursor now. On a chain, the story's dead block comes before it.
    pub fn referrers(&self, progress: Progress) -> Result<Result<Vec<Referrers>, DeadEnd>, Stopped> {
        let Some(cursor) = self.cursor else { return Ok(Err(DeadEnd::NoCursor)) };
        let mut blocks = Vec::new();
        if let Some(dead) = self.step.and_then(|step| self.recording.dead_block(step, cursor)) {
            blocks.extend(self.recording.placement(dead.id, progress)?);
        }
        blocks.extend(self.block(progress)?);
        blocks.dedup_by_key(|block| block.id);
        if blocks.is_empty() {
            return Ok(Err(DeadEnd::OutsideBlocks));
        }
        let of = |block: Placement| {
            Ok(Referrers { block, pointers: self.recording.pointers_to(block.id, self.now.id, progress)? })
        };
        blocks.into_iter().map(of).collect::<Result<_, _>>().map(Ok)
    }
}
