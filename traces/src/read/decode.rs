//! Unpacks the events or paths of one chunk. Each function gives `None` for bytes that no encoder would write.

use std::ops::Range;

use super::columns::{Columns, Held};
use super::{ChunkRange, Tables};
use crate::format::*;
use crate::varint::*;
use crate::*;

/// The events of a chunk, without its writes.
pub struct Outline {
    pub range: ChunkRange,
    /// The first event of each run of one thread's events. The last run may be empty.
    pub threads: Vec<(EventId, ThreadId)>,
    /// Runs of events whose order between threads is not known, by their ends. The first may begin in an earlier chunk.
    pub ties: Vec<Range<EventId>>,
    pub blocks: Vec<BlockEvent>,
    pub incidents: Vec<Incident>,
}

pub(super) fn incidents(range: ChunkRange, bytes: &[u8]) -> Option<Vec<Incident>> {
    let mut incidents: Vec<Incident> = Vec::new();
    for_each_item(bytes, MAX_CHUNK_EVENTS, |incident: Incident| {
        let earliest = incidents.last().map_or(range.first, |previous| previous.event.next());
        (earliest..=range.last).contains(&incident.event).then(|| incidents.push(incident))
    })?;
    Some(incidents)
}

/// Each path leads to an earlier one, so a walk along them ends.
pub(super) fn paths(ids: Range<u64>, mut input: &[u8]) -> Option<Vec<StackId>> {
    let take = |id: u64| {
        let callers = id.checked_sub(take_varint(&mut input).filter(|back| *back > 0)?)?;
        Some(StackId { callers: PathId(callers.try_into().ok()?), frame: FrameId(take_small(&mut input)?) })
    };
    ids.map(take).collect()
}

fn take_small<T: TryFrom<u64>>(input: &mut &[u8]) -> Option<T> {
    take_varint(input)?.try_into().ok()
}

/// Reads pairs of numbers, of which the first is the step to an event.
fn runs_from<T>(mut event: EventId, mut input: &[u8], make: impl Fn(EventId, u64) -> Option<T>) -> Option<Vec<T>> {
    let mut runs = Vec::new();
    while !input.is_empty() && runs.len() <= MAX_CHUNK_EVENTS {
        event.0 = event.0.checked_add(take_varint(&mut input)?)?;
        runs.push(make(event, take_varint(&mut input)?)?);
    }
    input.is_empty().then_some(runs)
}

/// Follows the runs of threads through ascending events.
struct Threads<'a>(&'a [(EventId, ThreadId)]);

impl Threads<'_> {
    #[inline]
    fn at(&mut self, event: EventId) -> Option<ThreadId> {
        while self.0.get(1).is_some_and(|run| run.0 <= event) {
            self.0 = &self.0[1..];
        }
        Some(self.0.first()?.1)
    }
}

impl Outline {
    pub(super) fn decode(
        range: ChunkRange,
        [runs, tied]: [&[u8]; 2],
        [steady, varying]: [&[u8]; 2],
        incidents: Vec<Incident>,
    ) -> Option<Outline> {
        let threads = runs_from(range.first, runs, |first, thread| Some((first, ThreadId(thread.try_into().ok()?))))?;
        let ties = runs_from(range.first, tied, |end, len| Some(EventId(end.0.checked_sub(len)?)..end))?;
        let blocks = block_events(range, Threads(&threads), steady, varying)?;
        Some(Outline { range, threads, ties, blocks, incidents })
    }

    /// The first event of the tie that one of the chunk's events is in.
    pub fn tie_at(&self, event: EventId) -> Option<EventId> {
        let tie = self.ties.get(self.ties.partition_point(|tie| tie.end <= event))?;
        tie.contains(&event).then_some(tie.start)
    }

    /// The thread that made one of the chunk's events.
    pub fn thread_at(&self, event: EventId) -> Option<ThreadId> {
        Some(self.threads[self.threads.partition_point(|run| run.0 <= event).checked_sub(1)?].1)
    }
}

fn block_events(
    range: ChunkRange,
    mut threads: Threads,
    mut steady: &[u8],
    mut varying: &[u8],
) -> Option<Vec<BlockEvent>> {
    let (steady, varying) = (&mut steady, &mut varying);
    let mut events: Vec<BlockEvent> = Vec::with_capacity((steady.len() / 6).min(MAX_CHUNK_EVENTS));
    let (mut event, mut address, mut next_block) = (range.first, Address(0), range.first_block);
    let mut previous_block = range.first_block;
    let mut take_block = |input: &mut &[u8]| {
        previous_block.0 = previous_block.0.wrapping_add(unzigzag(take_varint(input)?));
        Some(previous_block)
    };
    while let Some([tag]) = take_array(steady) {
        let step = take_varint(steady).filter(|step| *step > 0 || events.is_empty())?;
        event = EventId(event.0.checked_add(step).filter(|event| *event <= range.last.0)?);
        let routine = RoutineId(take_small(steady)?);
        let stack = StackId { frame: FrameId(take_small(steady)?), callers: PathId(take_small(steady)?) };
        let (block, change) = match tag {
            block_tag::ALLOCATED | block_tag::RESIZED => {
                address = address + unzigzag(take_varint(varying)?);
                let span = Span::at(address, take_varint(steady)?);
                let resized_from = if tag == block_tag::RESIZED { Some(take_block(varying)?) } else { None };
                next_block = next_block.next();
                (next_block.previous(), BlockChange::Allocated { span, resized_from })
            }
            block_tag::FREED => (take_block(varying)?, BlockChange::Freed),
            block_tag::WIDENED => (take_block(varying)?, BlockChange::Widened { size: take_varint(steady)? }),
            _ => return None,
        };
        events.push(BlockEvent { event, thread: threads.at(event)?, block, routine, stack, change });
    }
    events.shrink_to_fit();
    Some(events)
}

#[derive(Clone, Copy)]
struct Row {
    address: Address,
    /// The word, or where the bytes start in `Writes::data`.
    value: u64,
    stack: StackId,
    site: SiteId,
    thread: ThreadId,
    /// From the chunk's first event.
    position: u32,
    len: u32,
    origin: Origin,
    is_word: bool,
}

/// The writes of a chunk, in order.
pub struct Writes {
    first: EventId,
    rows: Vec<Row>,
    data: Vec<u8>,
}

/// Gives the writes the positions that the other events leave free.
struct Positions {
    /// Of the other events, ascending.
    taken: Vec<u32>,
    passed: usize,
}

impl Positions {
    fn new(outline: &Outline) -> Positions {
        let events = outline.blocks.iter().map(|it| it.event).chain(outline.incidents.iter().map(|it| it.event));
        let mut taken: Vec<_> = events.map(|event| event.0.wrapping_sub(outline.range.first.0) as u32).collect();
        taken.sort();
        taken.dedup();
        Positions { taken, passed: 0 }
    }

    /// `ordinal` counts the writes, and only grows.
    #[inline]
    fn of(&mut self, ordinal: usize) -> u32 {
        while self.taken.get(self.passed).is_some_and(|taken| *taken as usize <= ordinal + self.passed) {
            self.passed += 1;
        }
        (ordinal + self.passed) as u32
    }
}

/// The bytes that these rows need, and no others.
fn compact(rows: &mut [Row], data: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    for row in rows.iter_mut().filter(|row| !row.is_word) {
        let start = std::mem::replace(&mut row.value, kept.len() as u64);
        kept.extend_from_slice(&data[start as usize..][..row.len as usize]);
    }
    kept
}

impl Writes {
    /// What decoding appends to a column.
    pub(super) const PADDING: usize = 8;

    /// `words` is the long data in whole words, where that has a section of its own.
    pub(super) fn decode(
        outline: &Outline,
        tables: &Tables,
        (columns, words): ([Vec<u8>; 7], Option<Vec<u8>>),
        within: Span,
    ) -> Option<Writes> {
        let (ChunkRange { first, last, .. }, mut positions) = (outline.range, Positions::new(outline));
        let count = usize::try_from(last.0 - first.0 + 1).ok()?.checked_sub(positions.taken.len())?;
        let [tokens, callers, controls, mut addresses, mut values, mut seconds, odd] = columns;
        [&mut addresses, &mut values, &mut seconds].into_iter().for_each(|column| column.extend([0; Writes::PADDING]));
        let mut columns = Columns::new([&tokens, &callers, &controls, &addresses, &values, &seconds], odd, words);
        let mut rows = Vec::with_capacity(if within == Span::ALL { count } else { 0 });
        let mut threads = Threads(&outline.threads);
        for ordinal in 0..count {
            let (write, site, bytes) = columns.next(tables)?;
            let (address, len) = (write.address, bytes.len);
            if len == 0 || len > MAX_WRITE_LEN || address.checked_add(len).is_none() {
                return None;
            }
            if address >= within.end.0 || address + len <= within.start.0 {
                continue;
            }
            let (value, is_word) = match bytes.held {
                Held::Word(word) => (word, true),
                Held::At(start) => (start as u64, false),
                Held::Pair(words) => (columns.append(words) as u64, false),
            };
            let position = positions.of(ordinal);
            rows.push(Row {
                address: Address(address),
                value,
                stack: StackId { frame: site.frame, callers: write.callers },
                site: write.site,
                thread: threads.at(EventId(first.0 + u64::from(position)))?,
                position,
                len: len as u32,
                origin: site.origin,
                is_word,
            });
        }
        let mut data = columns.finish()?;
        if within != Span::ALL {
            data = compact(&mut rows, &data);
        }
        rows.shrink_to_fit();
        Some(Writes { first, rows, data })
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// Roughly the memory that it takes.
    pub fn weight(&self) -> usize {
        self.rows.len() * size_of::<Row>() + self.data.capacity()
    }

    /// How many of the writes come before `event`.
    pub fn count_before(&self, event: EventId) -> usize {
        self.rows.partition_point(|row| self.first.0 + u64::from(row.position) < event.0)
    }

    /// The event of the write at `index`.
    #[inline]
    pub fn event_at(&self, index: usize) -> EventId {
        EventId(self.first.0 + u64::from(self.rows[index].position))
    }

    /// The addresses of the write at `index`.
    #[inline]
    pub fn span_at(&self, index: usize) -> Span {
        let row = &self.rows[index];
        Span { start: row.address, end: row.address + row.len.into() }
    }

    /// The write at `index`, which must be below [`Writes::len`].
    #[inline]
    pub fn get(&self, index: usize) -> Write<'_> {
        let row = &self.rows[index];
        Write {
            event: EventId(self.first.0 + u64::from(row.position)),
            thread: row.thread,
            site: row.site,
            stack: row.stack,
            origin: row.origin,
            span: self.span_at(index),
            data: match row.is_word {
                true => Data::Word(row.value),
                false => Data::Bytes(&self.data[row.value as usize..][..row.len as usize]),
            },
        }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Write<'_>> {
        (0..self.len()).map(|index| self.get(index))
    }
}
