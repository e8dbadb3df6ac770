//! Who points to a block.

use hunt_traces::{BlockId, EventId, SpaceId, SpanSet};
use rustc_hash::FxHashMap;

use super::census::Sought;
use crate::history::progress::{Progress, Stopped};
use crate::model::pointer::Pointer;
use crate::{Finding, PATIENT, Recording};

/// The search for the findings' keepers reads this many events, unless it is told to read all.
const MOST_SEARCHED: u64 = 1 << 25;
/// Of a life that is longer than what is left of those, it reads this many of the last.
const MOST_OF_LONG_LIFE: u64 = 1 << 22;

impl Recording {
    /// The words that hold a pointer made for this block just after `at`, also once it is dead. Oldest first.
    pub fn pointers_to(&self, block: BlockId, at: EventId, progress: Progress) -> Result<Vec<Pointer>, Stopped> {
        let Some(placement) = self.placement(block, progress)?.filter(|it| it.allocated_at <= at) else {
            return Ok(Vec::new());
        };
        let (space, bytes) = (self.space_at(at).unwrap_or(placement.space), SpanSet::from(placement.extent()));
        let census = self.census(space, placement.allocated_at..=at, Sought::Into(&bytes), progress)?;
        let held = census.held.into_iter().filter(|it| it.target.id == block && at < it.until);
        let mut pointers = Vec::from_iter(held.map(|it| it.pointer));
        pointers.sort_by_key(|it| (it.event, it.address));
        Ok(pointers)
    }

    /// For each finding against a dead block, the words that pointed to it then, oldest first. The first findings are
    /// searched for first.
    pub(crate) fn keepers(&self, findings: &[&Finding]) -> Vec<Vec<Pointer>> {
        let (mut searches, mut left) = (FxHashMap::<SpaceId, (EventId, EventId, SpanSet)>::default(), MOST_SEARCHED);
        let dead = |it: &Finding| Some((self.space_of(it.thread)?, it.block.filter(|block| block.freed.is_some())?));
        for (event, (space, block)) in findings.iter().filter_map(|it| Some((it.event, dead(it)?))) {
            let (first, last, bytes) = searches.entry(space).or_insert_with(|| (event, event, SpanSet::default()));
            let (from, to) = (block.allocated.event.min(*first), event.max(*last));
            let added = if self.searches_all { 0 } else { (first.0 - from.0).saturating_add(to.0 - last.0) };
            // Of a block that has lived long, the pointers that were stored last are still worth having.
            let from = if added <= left {
                from
            } else {
                EventId(first.0.saturating_sub(left.min(MOST_OF_LONG_LIFE))).max(from)
            };
            if to.0 - last.0 <= left || self.searches_all {
                (*first, *last, left) = (from, to, left.saturating_sub(added));
                bytes.insert(block.span);
            }
        }
        let mut found = FxHashMap::<_, Vec<_>>::default();
        for (space, (first, last, bytes)) in searches {
            let census = self.census(space, first..=last, Sought::Into(&bytes), PATIENT).unwrap_or_default();
            census.held.into_iter().for_each(|held| found.entry((space, held.target.id)).or_default().push(held));
        }
        let of = |finding: &&Finding| {
            let held = dead(finding).and_then(|(space, block)| found.get(&(space, block.id))).into_iter().flatten();
            let then = held.filter(|it| it.pointer.event < finding.event && finding.event <= it.until);
            let mut pointers = Vec::from_iter(then.map(|it| it.pointer));
            pointers.sort_by_key(|it| (it.event, it.address));
            pointers
        };
        findings.iter().map(of).collect()
    }
}
