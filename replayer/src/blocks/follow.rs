//! Indexes only the blocks that one question is about, by following the summaries from their births to their frees.
//!
//! The index of all blocks takes time and memory in proportion to the trace, so a long trace gets one only for a scan.
//! Both kinds are an [`Index`], and the same code answers from either.

use std::ops::Deref;
use std::sync::Arc;

use hunt_traces::{Address, BlockChange, BlockId, EventId, Span};

use crate::Recording;
use crate::history::chunks::Touch;
use crate::history::lineage::Lineage;
use crate::history::progress::{Progress, Stopped, report};
use crate::history::sifter::Sifter;
use crate::model::dropped::Bridge;
use crate::model::index::{Index, Placement, placements};
use crate::model::outlook::{Outlook, Turnover};

/// Ids this close together are looked for as one span.
const NEAR_IDS: u64 = 64;

/// An index that has at least the blocks that were asked for.
pub(crate) enum Known<'a> {
    All(&'a Index),
    Some(Box<Index>),
}

impl Deref for Known<'_> {
    type Target = Index;

    fn deref(&self) -> &Index {
        match self {
            Known::All(index) => index,
            Known::Some(index) => index,
        }
    }
}

/// `span`, and the `widest` bytes below it: what to look for, so as to find each block that has grown into it.
pub(super) fn reach(span: Span, widest: u16) -> Span {
    Span { start: Address(span.start.0.saturating_sub(widest.into())), ..span }
}

/// Whether `span` overlaps any of `spans`, whose starts and ends both ascend.
#[inline]
fn meets(spans: &[Span], span: Span) -> bool {
    spans.get(spans.partition_point(|it| it.end <= span.start)).is_some_and(|it| it.overlaps(span))
}

impl Recording {
    /// The index of all blocks, if there is one already or the trace has no summaries.
    pub(crate) fn full_index(&self, progress: Progress) -> Result<Option<&Index>, Stopped> {
        if self.history.trace.runs().is_empty() { self.index(progress).map(Some) } else { Ok(self.index.get()) }
    }

    pub(crate) fn bridge(&self) -> &Arc<Bridge> {
        self.bridge.get_or_init(|| Arc::new(Bridge::new(&self.history.trace)))
    }

    /// Whether any space was forked from `first` on and before `end`.
    pub(crate) fn has_fork(&self, first: EventId, end: EventId) -> bool {
        self.forks.get(self.forks.partition_point(|fork| *fork < first)).is_some_and(|fork| *fork < end)
    }

    pub(crate) fn turnover(&self, chunk: usize) -> Arc<Turnover> {
        self.turnovers.get(chunk, || {
            let Some(outline) = self.history.outline(chunk) else { return Turnover::default() };
            let (mut own, mut others) = placements(&outline, self.tables());
            own.shrink_to_fit();
            others.shrink_to_fit();
            let resizes = outline.blocks.iter().filter_map(|event| match event.change {
                BlockChange::Allocated { resized_from, .. } => Some((event.block, resized_from?)),
                _ => None,
            });
            Turnover { own, resizes: resizes.collect(), others }
        })
    }

    /// The most that a block grew beyond the footprint of the chunk that allocated it.
    pub(super) fn widest(&self, progress: Progress) -> Result<u16, Stopped> {
        Ok(match self.full_index(progress)? {
            Some(index) => index.widest,
            None => self.outlook(progress)?.widest,
        })
    }

    fn outlook(&self, progress: Progress) -> Result<&Outlook, Stopped> {
        if let Some(outlook) = self.outlook.get() {
            return Ok(outlook);
        }
        let (trace, chunks) = (&self.history.trace, self.chunks());
        let widest = self.bridge().sightings().iter().map(|it| it.widened_by).max().unwrap_or(0);
        let (mut outlook, mut is_told) =
            (Outlook { widest, left: vec![Vec::new(); chunks.len()] }, vec![false; chunks.len()]);
        for (number, run) in trace.runs().iter().enumerate() {
            report(progress, run.start, chunks.len())?;
            let (Ok(remains), end) = (trace.remains(number), chunks[run.end - 1].last) else { continue };
            is_told[run.clone()].fill(true);
            outlook.widest = outlook.widest.max(remains.widest);
            // A summary does not know whose free it saw, so a fork makes it say too little.
            for (first, spans) in remains.left.into_iter().filter(|(first, _)| !self.has_fork(*first, end)) {
                if let Ok(chunk) = chunks[..run.end].binary_search_by_key(&first, |range| range.first) {
                    outlook.left[chunk].truncate(1);
                    outlook.left[chunk].push((end, spans));
                }
            }
        }
        let index = self.index.get().inspect(|index| outlook.widest = outlook.widest.max(index.widest));
        for number in (0..chunks.len()).filter(|number| index.is_none() && !is_told[*number]) {
            report(progress, number, chunks.len())?;
            for (event, _) in &self.turnover(number).others {
                if let BlockChange::Widened { size } = event.change {
                    outlook.widest = outlook.widest.max(size.try_into().unwrap_or(u16::MAX));
                }
            }
        }
        Ok(self.outlook.get_or_init(|| outlook))
    }

    /// A block as the chunk that allocated it tells of it, or else a checkpoint or a finding.
    pub(crate) fn birth(&self, id: BlockId) -> Option<Placement> {
        let chunk = self.chunks().partition_point(|range| range.first_block <= id).checked_sub(1);
        let own = |chunk| self.turnover(chunk).own.get((id.0 - self.chunks()[chunk].first_block.0) as usize).copied();
        let sighted = || self.bridge().sighting(id).filter(|it| self.is_carried(it.block.allocated.event));
        chunk
            .filter(|chunk| self.chunks()[*chunk].first_block <= id)
            .and_then(own)
            .or_else(|| sighted().map(Placement::sighted))
    }

    /// Whether a block that was allocated by this event comes with a later chunk.
    fn is_carried(&self, allocated_at: EventId) -> bool {
        allocated_at < self.last_event() && self.history.number_of(allocated_at).is_none()
    }

    /// An index with this block.
    pub(crate) fn index_with(&self, id: BlockId, progress: Progress) -> Result<Known<'_>, Stopped> {
        match self.full_index(progress)? {
            Some(index) => Ok(Known::All(index)),
            None => self.follow(self.birth(id).into_iter().collect(), progress),
        }
    }

    /// The blocks that a space has in any of the sorted spans at any time from just after `first` to just after `last`.
    /// Oldest first.
    pub(crate) fn blocks_among(
        &self,
        lineage: &Lineage,
        spans: &[Span],
        (first, last): (EventId, EventId),
        progress: Progress,
    ) -> Result<Vec<Placement>, Stopped> {
        if spans.is_empty() {
            return Ok(Vec::new());
        }
        let is_wanted = |it: &Placement| {
            it.allocated_at <= last && it.freed_at().is_none_or(|freed| first < freed) && meets(spans, it.extent())
        };
        if let Some(index) = self.full_index(progress)?.filter(|_| first == last && self.ends_chunk(last)) {
            let near = spans.iter().flat_map(|span| index.overlapping(*span));
            let mut found = Vec::from_iter(near.filter_map(|block| index.seen_by(lineage, block)).filter(is_wanted));
            found.sort_unstable_by_key(|block| block.id);
            found.dedup();
            return Ok(found);
        }
        let index = self.index_around(spans, (first, last), progress)?;
        Ok(index.survivors.iter().filter_map(|block| index.seen_by(lineage, block)).filter(is_wanted).collect())
    }

    /// Whether all blocks that are live after the event have outlived their chunks.
    fn ends_chunk(&self, event: EventId) -> bool {
        self.history.number_of(event).is_none_or(|number| self.chunks()[number].last == event)
    }

    /// The chunks up to `last` that may have allocated a block in the sorted spans that is live after `first`.
    pub(super) fn chunks_around(
        &self,
        spans: &[Span],
        (first, last): (EventId, EventId),
        progress: Progress,
    ) -> Result<impl Iterator<Item = usize>, Stopped> {
        let (outlook, mut sifter) = (self.outlook(progress)?, Sifter::default());
        Ok((0..self.history.count_through(last)).filter(move |&number| {
            match outlook.left[number].iter().rfind(|(since, _)| *since <= first) {
                Some((_, left)) => left.iter().any(|it| meets(spans, *it)),
                None => sifter.may_touch(&self.history, (number, Touch::Blocks), || spans.iter().copied()),
            }
        }))
    }

    /// An index with every block that overlaps any of the sorted spans, was allocated up to `last`, and is live after `first`.
    pub(crate) fn index_around(
        &self,
        spans: &[Span],
        (first, last): (EventId, EventId),
        progress: Progress,
    ) -> Result<Known<'_>, Stopped> {
        let (outlook, count) = (self.outlook(progress)?, self.history.count_through(last));
        let spans = Vec::from_iter(spans.iter().map(|span| reach(*span, outlook.widest)));
        let is_wanted = |it: &Placement| {
            it.allocated_at <= last
                && it.freed_at().is_none_or(|freed| first < freed || self.has_fork(it.allocated_at, freed))
                && meets(&spans, it.extent())
        };
        let sighted = self.bridge().sightings().iter().map(Placement::sighted);
        let mut blocks = Vec::from_iter(sighted.filter(|it| is_wanted(it) && self.is_carried(it.allocated_at)));
        for number in self.chunks_around(&spans, (first, last), progress)? {
            report(progress, number, count)?;
            blocks.extend(self.turnover(number).own.iter().copied().filter(is_wanted));
        }
        blocks.sort_by_key(|block| block.id);
        self.follow(blocks, progress)
    }

    /// An index of these blocks, which are in order and as [`Recording::birth`] gives them.
    pub(crate) fn follow(&self, blocks: Vec<Placement>, progress: Progress) -> Result<Known<'_>, Stopped> {
        // A forked copy can outlive its block.
        let is_open = |it: &&Placement| it.freed_at().is_none_or(|freed| self.has_fork(it.allocated_at, freed));
        let open_ids = |index: &Index| {
            let mut ids = Vec::<Span>::new();
            for id in index.survivors.iter().filter(is_open).map(|block| Span::at(Address(block.id.0), 1)) {
                match ids.last_mut() {
                    Some(last) if id.start.0 - last.end.0 < NEAR_IDS => last.end = id.end,
                    _ => ids.push(id),
                }
            }
            ids
        };
        let mut index = Index::of(blocks, self.bridge().clone());
        let (mut ids, mut sifter, count) = (open_ids(&index), Sifter::default(), self.chunks().len());
        let born = index.survivors.iter().find(is_open).map_or(EventId(u64::MAX), |block| block.allocated_at);
        let mut unsifted = 0;
        for (number, range) in self.chunks().iter().enumerate().skip(self.history.count_through(born).saturating_sub(1))
        {
            if ids.is_empty() {
                break;
            }
            let is_touched = || {
                let starts = index.survivors.iter().filter(is_open).map(|block| Span::at(block.span.start, 1));
                self.history.may_touch(number, Touch::Blocks, starts)
            };
            // A summary leaves out the chunk's own blocks, of which a space that it forks can free copies.
            if self.has_fork(range.first, range.last)
                || sifter.may_change(&self.history, number, &ids).unwrap_or_else(is_touched)
            {
                report(progress, number, count)?;
                let others = &self.turnover(number).others;
                index.absorb(Vec::new(), others);
                // Going through the blocks again must not cost more than the chunks did.
                unsifted += others.len();
                if unsifted >= index.survivors.len() {
                    (ids, unsifted) = (open_ids(&index), 0);
                }
            }
        }
        index.cross_dropped();
        Ok(Known::Some(Box::new(index)))
    }

    /// The blocks that a chunk allocates and `is_wanted` picks by what that chunk says, and an index that has them.
    pub(crate) fn born_in(
        &self,
        chunk: usize,
        is_wanted: impl Fn(&Placement) -> bool,
        progress: Progress,
    ) -> Result<(Vec<Placement>, Known<'_>), Stopped> {
        if let Some(index) = self.full_index(progress)? {
            let blocks = self.blocks_of_chunk(chunk, progress)?.iter().copied().filter(is_wanted).collect();
            return Ok((blocks, Known::All(index)));
        }
        let index = self.follow(self.turnover(chunk).own.iter().copied().filter(is_wanted).collect(), progress)?;
        Ok((index.survivors.clone(), index))
    }
}
