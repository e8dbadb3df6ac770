//! Finds the events that lost the leaks, in one pass over the history for all of them.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::ops::RangeInclusive;

use hunt_traces::{Address, BlockChange, BlockId, EventId, SpaceId, Span};
use rustc_hash::{FxHashMap, FxHashSet};

use super::watch::Watch;
use crate::history::chunks::Chunk;
use crate::model::leak::{LastPointer, Leak, Loss};
use crate::pointers::Sieve;
use crate::pointers::stores::Skim;
use crate::{PATIENT, Recording};

/// Unless told otherwise, the search reads this many chunks, some 30 million events.
const MOST_CHUNKS: usize = 128;
/// A trace of so few chunks is searched in a moment.
const FEW_CHUNKS: usize = 4;

impl Recording {
    /// The recording, set to search any length of history for [`Recording::losses`] and [`Recording::stories`].
    #[must_use]
    pub fn searching_all(self) -> Recording {
        let (account, losses) = Default::default();
        Recording { searches_all: true, account, losses, ..self }
    }

    /// [`Recording::losses`] for a view that must not wait: none of a long trace, unless all were asked for.
    pub fn quick_losses(&self) -> &[Loss] {
        if self.searches_all || self.chunks().len() <= FEW_CHUNKS { self.losses() } else { &[] }
    }

    /// How each of [`Recording::leaks`] was lost. The first ones are searched for first.
    pub fn losses(&self) -> &[Loss] {
        self.losses.get_or_init(|| {
            let (mut chunks, mut watches) = (BTreeSet::new(), FxHashMap::<SpaceId, Watch>::default());
            let (mut sieve, mut reaches) = (Sieve::default(), BTreeMap::new());
            for (leak, head) in self.leaks().iter().flat_map(|leak| leak.heads.iter().map(move |head| (leak, head))) {
                let Some(check) = self.tables().leak_checks.get(&leak.space) else { continue };
                let Some(needed) = self.whole_chunks(head.allocated.event, check.at) else { continue };
                let reach = reaches.entry(leak.space).or_insert(needed.end() + 1);
                let added = (*needed.start()..*reach).filter(|number| !chunks.contains(number));
                let room = if self.searches_all { usize::MAX } else { MOST_CHUNKS - chunks.len() };
                if added.clone().nth(room).is_none() {
                    chunks.extend(Vec::from_iter(added));
                    *reach = (*reach).min(*needed.start());
                    watches.entry(leak.space).or_insert_with(|| Watch::new(check)).add(*head, &mut sieve);
                }
            }
            let targets = sieve.clone();
            let sift = |_, chunk: &Chunk| chunk.pick(|_, value| value != 0 && targets.may_hold(Address(value)));
            let Ok(()) = self.history.sweep::<_, Infallible>(&Vec::from_iter(chunks), sift, |number, loaded| {
                if loaded
                    .and_then(|(chunk, picked)| self.watch_chunk(&chunk, &picked, &mut watches, &mut sieve))
                    .is_none()
                {
                    let range = self.chunks()[number];
                    watches.values_mut().for_each(|watch| watch.miss(range.first, range.last));
                }
                Ok(())
            });
            let leaky = FxHashSet::from_iter(self.leaks().iter().map(|leak| leak.stack));
            // A block that outlasts its word's pointer may be a part of the same lost cycle.
            let may_be_lost = |space, last: &LastPointer| {
                let holders = self.live_in(space, last.event, Span::at(last.address, 1), PATIENT).unwrap_or_default();
                holders.iter().any(|it| it.freed_at().is_none() && leaky.contains(&it.stack))
            };
            self.leaks().iter().map(|leak| loss_of(leak, watches.get(&leak.space), may_be_lost)).collect()
        })
    }

    /// The chunks of these events, if none of the events is missing.
    fn whole_chunks(&self, first: EventId, last: EventId) -> Option<RangeInclusive<usize>> {
        let numbers = self.history.number_of(first)?..=self.history.number_of(last)?;
        let is_within_reach = self.searches_all || numbers.end().saturating_sub(*numbers.start()) < MOST_CHUNKS;
        let chunks = self.chunks().get(numbers.clone()).filter(|_| is_within_reach)?;
        chunks.windows(2).all(|pair| pair[0].last.next() == pair[1].first).then_some(numbers)
    }

    /// `picked` are the writes that may store a pointer to a target.
    fn watch_chunk(
        &self,
        chunk: &Chunk,
        picked: &[usize],
        watches: &mut FxHashMap<SpaceId, Watch>,
        sieve: &mut Sieve,
    ) -> Option<()> {
        let (outline, mut skim) = (&chunk.outline, Skim::new(chunk, picked));
        let mut runs = outline.threads.iter().filter(|run| run.0 <= outline.range.last);
        runs.try_for_each(|run| self.space_of(run.1).map(drop))?;
        let span_of = |id: BlockId| Some(self.birth(id)?.extent());
        for step in outline.blocks.iter().map(Some).chain([None]) {
            let end = step.map_or(outline.range.last.next(), |step| step.event);
            while let Some(write) = skim.next_before(end, |span| sieve.may_have(span)) {
                if let Some(watch) = watches.get_mut(&self.space_of(write.thread)?) {
                    watch.on_write(&write, sieve);
                }
            }
            let Some(event) = step else { break };
            match (event.change, watches.get_mut(&self.space_of(event.thread)?)) {
                (BlockChange::Freed, Some(watch)) => watch.on_free(event, span_of),
                (BlockChange::Allocated { span, resized_from }, Some(watch)) => {
                    watch.on_birth(event, span, resized_from, sieve)
                }
                _ => {}
            }
        }
        Some(())
    }
}

fn loss_of(leak: &Leak, watch: Option<&Watch>, may_be_lost: impl Fn(SpaceId, &LastPointer) -> bool) -> Loss {
    let mut loss = Loss::NotSearched;
    for target in leak.heads.iter().filter_map(|head| watch?.target(head)) {
        match target.dropped.filter(|last| target.pointers == 0 || !may_be_lost(leak.space, last)) {
            Some(last) => return Loss::Dropped(last),
            None => loss = Loss::Unseen,
        }
    }
    loss
}
