//! Rebuilds memory as it was at an event, by going back to each byte's last write.
//!
//! Nothing is replayed from the start, so any event is as near as any other. Footprints let most chunks be passed by.

use hunt_traces::{Address, Contents, EventId, IncidentKind, SpaceId, Span, SpanSet, ThreadId, Write};
use rustc_hash::FxHashMap;

use crate::Recording;
use crate::history::chunks::Touch;
use crate::history::effort::Effort;
use crate::history::lineage::Lineage;
use crate::history::progress::{Progress, Stopped, report};
use crate::history::sifter::Sifter;
use crate::scan::event::Seen;

/// Up to this many bytes, the search narrows to those that are still open after each chunk.
const NARROWED: usize = 1 << 16;

/// Bytes that have been moved more often than this are unknown. Each move costs a search of its own.
const MOST_MOVES: usize = 1024;

/// Some addresses, and where their bytes go in the answer.
#[derive(Clone, Copy)]
struct Piece {
    span: Span,
    index: usize,
}

/// Bytes to look for. Those that `mremap` brought make a quest of their own, at their old addresses.
struct Quest {
    space: SpaceId,
    at: EventId,
    /// Sorted, and apart.
    pieces: Vec<Piece>,
    moves: usize,
}

struct Canvas {
    bytes: Vec<Option<u8>>,
    open: Vec<bool>,
    open_count: usize,
    /// Bytes that this thread wrote in the tie that starts at `tie`. They stay open until the search has left the tie,
    /// since another thread's write there may have been the last.
    tied: FxHashMap<usize, ThreadId>,
    tie: EventId,
}

/// The parts of `pieces` that lie in `span`.
fn within(pieces: &[Piece], span: Span) -> impl Iterator<Item = Piece> {
    let from = &pieces[pieces.partition_point(|piece| piece.span.end <= span.start)..];
    from.iter().take_while(move |piece| piece.span.start < span.end).map(move |piece| {
        let part = piece.span.intersect(span);
        Piece { span: part, index: piece.index + (part.start.0 - piece.span.start.0) as usize }
    })
}

impl Canvas {
    fn settle(&mut self, pieces: &[Piece], span: Span, value: impl Fn(Address) -> Option<u8>) {
        for piece in within(pieces, span) {
            for offset in 0..piece.span.len() {
                let index = piece.index + offset as usize;
                if std::mem::take(&mut self.open[index]) {
                    // What is in the same tie as a write may have come after it.
                    let is_tied = !self.tied.is_empty() && self.tied.remove(&index).is_some();
                    self.bytes[index] = value(piece.span.start + offset).filter(|_| !is_tied);
                    self.open_count -= 1;
                }
            }
        }
    }

    /// `tie` is the start of the tie that the write is in, if any.
    fn take_write(&mut self, pieces: &[Piece], write: &Write, tie: Option<EventId>) {
        let byte_at = |address: Address| {
            let mut byte = [0];
            write.data.copy_to(address.0 - write.span.start.0, &mut byte);
            Some(byte[0])
        };
        self.go_back_to(write.event);
        let Some(tie) = tie.or((!self.tied.is_empty()).then_some(self.tie)) else {
            return self.settle(pieces, write.span, byte_at);
        };
        self.tie = tie;
        for piece in within(pieces, write.span) {
            for (index, offset) in (piece.index..).zip(0..piece.span.len()).filter(|(index, _)| self.open[*index]) {
                let byte = byte_at(piece.span.start + offset);
                match self.tied.insert(index, write.thread) {
                    None => self.bytes[index] = byte,
                    Some(later) if later != write.thread && self.bytes[index] != byte => self.bytes[index] = None,
                    Some(_) => {}
                }
            }
        }
    }

    /// Before its tie, nothing can change a byte that was written in it.
    fn go_back_to(&mut self, event: EventId) {
        if event < self.tie && !self.tied.is_empty() {
            self.open_count -= self.tied.len();
            self.tied.drain().for_each(|(index, _)| self.open[index] = false);
        }
    }

    fn still_open(&self, pieces: impl Iterator<Item = Piece>) -> Vec<Piece> {
        let mut open = Vec::new();
        for mut piece in pieces {
            for run in self.open[piece.index..][..piece.span.len() as usize].chunk_by(|a, b| a == b) {
                open.extend(run[0].then_some(Piece { span: Span::at(piece.span.start, run.len() as u64), ..piece }));
                (piece.span.start, piece.index) = (piece.span.start + run.len() as u64, piece.index + run.len());
            }
        }
        open
    }
}

impl Recording {
    /// The bytes of `span` just after the event `at`. A byte that the trace cannot know is `None`.
    pub fn memory(
        &self,
        space: SpaceId,
        at: EventId,
        span: Span,
        progress: Progress,
    ) -> Result<Vec<Option<u8>>, Stopped> {
        self.recall((space, at), span, &mut Effort::full(), progress)
    }

    /// As [`Recording::memory`], but the bytes that take more than `effort` to find are `None` too.
    pub fn recall(
        &self,
        (space, at): (SpaceId, EventId),
        span: Span,
        effort: &mut Effort,
        progress: Progress,
    ) -> Result<Vec<Option<u8>>, Stopped> {
        let Some(glimpsed) = self.glimpsed(space, at, span) else {
            return self.memory_of(space, at, &[span], effort, progress);
        };
        let (mut rest, mut bytes) = (SpanSet::from(span), vec![None; span.len() as usize]);
        let indices = |part: Span| (part.start.0 - span.start.0) as usize..(part.end.0 - span.start.0) as usize;
        for (part, known) in glimpsed {
            rest.remove(part);
            indices(part).zip(known).for_each(|(index, byte)| bytes[index] = Some(*byte));
        }
        let searched = self.memory_of(space, at, &Vec::from_iter(rest.iter()), effort, progress)?;
        rest.iter().flat_map(indices).zip(searched).for_each(|(index, byte)| bytes[index] = byte);
        Ok(bytes)
    }

    /// For bytes that only add detail to an answer.
    pub(crate) fn effort_for_detail(&self) -> Effort {
        if self.searches_all { Effort::full() } else { Effort::brief() }
    }

    /// As [`Recording::memory`], for sorted spans that do not overlap, one after another.
    pub(crate) fn memory_of(
        &self,
        space: SpaceId,
        at: EventId,
        spans: &[Span],
        effort: &mut Effort,
        progress: Progress,
    ) -> Result<Vec<Option<u8>>, Stopped> {
        let mut len = 0;
        let place = |span: &Span| {
            len += span.len() as usize;
            Piece { span: *span, index: len - span.len() as usize }
        };
        let pieces = spans.iter().filter(|span| !span.is_empty()).map(place).collect();
        if self.tables().lacks_opaque {
            return Ok(vec![None; len]);
        }
        let mut canvas = Canvas {
            bytes: vec![None; len],
            open: vec![false; len],
            open_count: 0,
            tied: FxHashMap::default(),
            tie: EventId(0),
        };
        let mut quests = vec![Quest { space, at: at.min(self.last_event()), pieces, moves: 0 }];
        while let Some(quest) = quests.pop() {
            self.pursue(quest, &mut canvas, &mut quests, effort, progress)?;
        }
        Ok(canvas.bytes)
    }

    fn pursue(
        &self,
        quest: Quest,
        canvas: &mut Canvas,
        quests: &mut Vec<Quest>,
        effort: &mut Effort,
        progress: Progress,
    ) -> Result<(), Stopped> {
        let Quest { space, mut at, mut pieces, moves } = quest;
        canvas.open_count = pieces.iter().map(|piece| piece.span.len() as usize).sum();
        pieces.iter().for_each(|piece| canvas.open[piece.index..][..piece.span.len() as usize].fill(true));
        let (Some(first), Some(last)) = (pieces.first(), pieces.last()) else { return Ok(()) };
        let (hull, narrows) = (first.span.hull(last.span), canvas.open_count <= NARROWED);
        let spans = self.tables().opaque.range((space, EventId(0), Address(0))..=(space, at, Address(u64::MAX)));
        for (_, opaque) in spans.filter(|(_, opaque)| opaque.until.is_none_or(|until| at < until)) {
            canvas.settle(&pieces, opaque.span, |_| None);
        }

        let lineage = Lineage::of(self.tables(), space);
        let (count, mut sifter) = (self.history.count_through(at), Sifter::default());
        for (number, range) in self.history.ranges()[..count].iter().enumerate().rev() {
            canvas.go_back_to(at);
            // Anything may have been written in a stretch that is missing.
            if canvas.open_count == 0 || at < lineage.start || range.last < at {
                break;
            }
            report(progress, count - number, count)?;
            let last = std::mem::replace(&mut at, range.first.previous());
            if !sifter.may_touch(&self.history, (number, Touch::Bytes), || pieces.iter().map(|piece| piece.span)) {
                continue;
            }
            let Some(chunk) = (!effort.is_spent()).then(|| self.history.around(number, hull)).flatten() else { break };
            let open_before = canvas.open_count;
            for seen in chunk.changes(last, hull) {
                match seen {
                    Seen::Write(write) if lineage.has_felt(write.thread, write.event) => {
                        canvas.take_write(&pieces, &write, chunk.outline.tie_at(write.event));
                    }
                    Seen::Incident(incident) if lineage.has_felt(incident.thread, incident.event) => {
                        let IncidentKind::Memory { span, contents } = incident.kind else { continue };
                        canvas.go_back_to(incident.event);
                        if let (Contents::Moved { from, as_of }, Some(space)) =
                            (contents, self.space_of(incident.thread))
                        {
                            let mut moved = canvas.still_open(within(&pieces, span));
                            moved.iter_mut().for_each(|it| {
                                it.span = Span::at(from + (it.span.start.0 - span.start.0), it.span.len())
                            });
                            moved.retain(|it| it.span.start >= from && moves < MOST_MOVES);
                            quests.push(Quest {
                                space,
                                at: as_of.min(incident.event.previous()),
                                pieces: moved,
                                moves: moves + 1,
                            });
                        }
                        canvas.settle(&pieces, span, |address| match contents {
                            Contents::Zero => Some(0),
                            Contents::Word(word) => {
                                word.to_le_bytes().get((address.0 - span.start.0) as usize).copied()
                            }
                            Contents::Unknown | Contents::Moved { .. } => None,
                        });
                    }
                    _ => continue,
                }
                if canvas.open_count == 0 {
                    break;
                }
            }
            if canvas.open_count == open_before {
                effort.waste_writes();
            }
            if narrows {
                pieces = canvas.still_open(pieces.iter().copied());
            }
        }
        canvas.go_back_to(at);
        canvas.settle(&pieces, Span::ALL, |_| None);
        Ok(())
    }
}
