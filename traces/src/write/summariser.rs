//! Writes a summary after each run of chunks.
//!
//! The encoder leaves a [`Digest`] with each chunk of events. Digests are taken in the order of their events, whatever
//! order the chunks are stored in. The cost is a few instructions for each block and each word of a footprint, and
//! sixteen bytes for each of the newest live blocks.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::pack::{Chunk, Packer};
use super::union::{Union, coarsened, fewer};
use crate::format::ChunkKind;
use crate::summary::{MOST_LEFT, MOST_SUMMARISED};
use crate::*;

/// A bit of a footprint of ids stands for 64 blocks, so it leads to at most 63 chunks in vain.
const ID_SHIFT: u32 = 6;
const MOST_WORDS: usize = 1 << 14;
const MOST_WORDS_OF_CHUNK: usize = 1 << 9;
/// A chunk that is later than this many others gets no summary.
const MOST_WAITING: usize = 256;
/// While many of a chunk's blocks are left, they are covered by this many spans of pages,
const MOST_COVERING: usize = 64;
/// unless they lie on more pages than this.
const MOST_PAGES: usize = 1024;
const PAGE: u64 = 4096;
/// The blocks that ended processes left are never freed, so beyond this many the oldest broods are forgotten.
const MOST_REMEMBERED: usize = 1 << 22;
/// The length of a block that is this long or longer.
const VAST: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Birth {
    start: Address,
    len: u32,
    /// From the chunk's first block.
    position: u32,
}

impl Birth {
    fn span(&self) -> Span {
        Span::at(self.start, if self.len == VAST { u64::MAX } else { self.len.max(1).into() })
    }
}

/// What a summary needs of one chunk.
#[derive(Default)]
pub(super) struct Digest {
    first: EventId,
    count: usize,
    first_block: u64,
    footprints: [Footprint; 2],
    births: Vec<Birth>,
    /// Ids, as the words of a footprint: of all blocks that it frees, and of the older ones that it widens.
    freed: Vec<(u64, u64)>,
    widened: Vec<(u64, u64)>,
    widest: u16,
}

#[inline]
fn note(words: &mut Vec<(u64, u64)>, block: BlockId) {
    let (index, bit) = (block.0 / 64, 1 << (block.0 % 64));
    match words.last_mut() {
        Some(last) if last.0 == index => last.1 |= bit,
        _ => words.push((index, bit)),
    }
}

impl Digest {
    pub fn new(first: EventId, count: usize, first_block: BlockId, block_events: usize) -> Digest {
        let births = Vec::with_capacity(block_events);
        Digest { first, count, first_block: first_block.0, births, ..Digest::default() }
    }

    /// Takes the chunk's block events in order.
    #[inline]
    pub fn add(&mut self, block: BlockId, change: BlockChange) {
        match change {
            BlockChange::Allocated { span, .. } => {
                let (len, position) = (span.len().try_into().unwrap_or(VAST), self.births.len() as u32);
                self.births.push(Birth { start: span.start, len, position });
            }
            BlockChange::Freed => note(&mut self.freed, block),
            BlockChange::Widened { size } => match self.births.get_mut(block.0.wrapping_sub(self.first_block) as usize)
            {
                Some(birth) => birth.len = birth.len.max(size.try_into().unwrap_or(VAST)),
                None => {
                    self.widest = self.widest.max(size.try_into().unwrap_or(u16::MAX));
                    note(&mut self.widened, block);
                }
            },
        }
    }

    /// Takes the chunk's footprints of bytes and of blocks, as they are stored.
    pub fn finish(self, footprints: [&[u8]; 2]) -> Option<Arc<Digest>> {
        let [written, blocks] = footprints.map(Footprint::parse);
        Some(Arc::new(Digest { footprints: [written?, blocks?], ..self }))
    }
}

/// The blocks of a chunk, while too many are left to list them.
struct Brood {
    first: EventId,
    first_block: u64,
    /// A bit for each id from the multiple of 64 at or below the first.
    live: Vec<u64>,
    live_count: usize,
    /// It is thinned whenever half are dead.
    births: Vec<Birth>,
}

impl Brood {
    fn new(first: EventId, first_block: u64, births: Vec<Birth>) -> Brood {
        let (start, end) = (first_block as usize % 64, first_block as usize % 64 + births.len());
        let mut live = vec![u64::MAX; end / 64 + 1];
        live[0] &= u64::MAX << start;
        live[end / 64] &= !(u64::MAX << (end % 64));
        Brood { first, first_block, live, live_count: births.len(), births }
    }

    fn free(&mut self, index: u64, bits: u64) {
        if let Some(word) = self.live.get_mut(index.wrapping_sub(self.first_block / 64) as usize) {
            self.live_count -= (*word & bits).count_ones() as usize;
            *word &= !bits;
        }
    }

    fn is_live(&self, birth: &Birth) -> bool {
        let bit = self.first_block as usize % 64 + birth.position as usize;
        self.live[bit / 64] >> (bit % 64) & 1 != 0
    }

    /// Where the blocks that are left lie. The chunk's own footprint also has the busy places of the short-lived ones.
    fn cover(&self) -> Option<Vec<Span>> {
        let (mut pages, mut recent) = (Vec::new(), [Span::default(); 64]);
        for span in self.births.iter().filter(|birth| self.is_live(birth)).map(Birth::span) {
            let span = span.aligned(PAGE).hull(span);
            if std::mem::replace(&mut recent[(span.start.0 / PAGE) as usize % 64], span) != span {
                (pages.len() < MOST_PAGES).then(|| pages.push(span))?;
            }
        }
        pages.sort_unstable_by_key(|span| span.start);
        Some(fewer(pages, MOST_COVERING))
    }

    /// The blocks that are left, if they are few.
    fn thin(&mut self) -> Option<Vec<Span>> {
        let is_few = self.live_count <= MOST_LEFT;
        if self.live_count == 0 {
            return Some(Vec::new());
        } else if is_few || self.live_count < self.births.len() / 2 {
            let mut births = std::mem::take(&mut self.births);
            births.retain(|birth| self.is_live(birth));
            self.births = births;
            self.births.shrink_to_fit();
        }
        is_few.then(|| {
            self.births.sort_unstable_by_key(|birth| birth.start);
            self.births.iter().map(Birth::span).collect()
        })
    }
}

pub(super) struct Summariser {
    /// How many chunks make a run.
    pub run_len: usize,
    waiting: BTreeMap<EventId, Arc<Digest>>,
    /// The first event of the run, and the one after its last.
    first: EventId,
    next: EventId,
    count: usize,
    /// By [`Topic`].
    unions: [Union; 3],
    changed_by_chunk: Vec<u8>,
    widest: u16,
    /// By id.
    broods: Vec<Brood>,
}

impl Default for Summariser {
    fn default() -> Summariser {
        let (waiting, unions, changed_by_chunk, broods) = Default::default();
        let (first, next) = (EventId(1), EventId(1));
        Summariser {
            run_len: MOST_SUMMARISED,
            waiting,
            first,
            next,
            count: 0,
            unions,
            changed_by_chunk,
            widest: 0,
            broods,
        }
    }
}

impl Summariser {
    /// The summaries that this chunk completes.
    pub fn add(&mut self, digest: Arc<Digest>) -> Vec<Chunk> {
        let mut summaries = Vec::new();
        if digest.first >= self.next && digest.count > 0 {
            self.waiting.insert(digest.first, digest);
        }
        while let Some(&first) = self.waiting.keys().next()
            && (first <= self.next || self.waiting.len() > MOST_WAITING)
        {
            if first != self.next {
                summaries.extend(self.end_run());
                self.first = first;
            }
            self.waiting.remove(&first).into_iter().for_each(|digest| self.take(&digest));
            if self.count >= self.run_len {
                summaries.extend(self.end_run());
            }
        }
        summaries
    }

    /// The summary of the last chunks. A trace that is shorter than one run needs none.
    pub fn finish(&mut self) -> Option<Chunk> {
        (self.first > EventId(1)).then(|| self.end_run())?
    }

    fn take(&mut self, digest: &Digest) {
        let &Digest { first, count, first_block, widest, ref footprints, ref births, ref freed, ref widened } = digest;
        (self.next, self.count, self.widest) =
            (EventId(first.0 + count as u64), self.count + 1, self.widest.max(widest));
        self.unions.iter_mut().zip(footprints).for_each(|(union, footprint)| union.add(footprint));
        self.broods.push(Brood::new(first, first_block, births.clone()));
        let mut end = self.broods.len();
        for &(index, bits) in freed {
            // Most frees are of the same brood as the last one.
            let has_begun = |brood: &Brood| brood.first_block / 64 <= index;
            if !self.broods[..end].last().is_some_and(has_begun) || self.broods.get(end).is_some_and(has_begun) {
                end = self.broods.partition_point(has_begun);
            }
            for brood in self.broods[..end].iter_mut().rev() {
                brood.free(index, bits);
                if brood.first_block <= index * 64 {
                    break;
                }
            }
        }

        let mut changed = Footprint { shift: ID_SHIFT, ..Footprint::default() };
        let older =
            freed.iter().chain(widened).filter(|word| word.0 * 64 + u64::from(word.1.trailing_zeros()) < first_block);
        older.for_each(|word| note(&mut changed.words, BlockId(word.0)));
        changed.words.sort_unstable_by_key(|word| word.0);
        changed.join_repeats();
        self.unions[Topic::Changed as usize].add(&changed);
        coarsened(changed, ID_SHIFT, MOST_WORDS_OF_CHUNK).put(&mut self.changed_by_chunk);
    }

    /// A summary that cannot be packed is left out.
    fn end_run(&mut self) -> Option<Chunk> {
        let (first, count) = (std::mem::replace(&mut self.first, self.next), std::mem::take(&mut self.count));
        (count > 0).then(|| self.pack(first, count).ok())?
    }

    fn pack(&mut self, first: EventId, count: usize) -> io::Result<Chunk> {
        let [written, blocks, changed] = self.unions.each_mut().map(|union| {
            let mut bytes = Vec::new();
            union.finish(MOST_WORDS, &mut bytes);
            bytes
        });
        let (mut remains, mut listed) =
            (Remains { widest: std::mem::take(&mut self.widest), left: Vec::new() }, Vec::new());
        self.broods.retain_mut(|brood| brood.thin().map(|spans| remains.left.push((brood.first, spans))).is_none());
        let young = &self.broods[self.broods.partition_point(|brood| brood.first < first)..];
        remains.left.extend(young.iter().filter_map(|brood| Some((brood.first, brood.cover()?))));
        let mut remembered = 0;
        let is_too_old = |brood: &Brood| {
            remembered += brood.births.len();
            remembered > MOST_REMEMBERED
        };
        let forgotten = self.broods.iter().rposition(is_too_old).map_or(0, |newest| newest + 1);
        self.broods.drain(..forgotten);
        remains.put(&mut listed);
        let sections = [&written[..], &blocks, &changed, &std::mem::take(&mut self.changed_by_chunk), &listed];
        Packer::new()?.pack(ChunkKind::Summary, (first.0, count, self.next.previous().0), &sections)
    }
}
