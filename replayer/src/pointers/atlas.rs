//! The blocks that a walk through history has to know: those that its pointers lie in or point to, and their heirs.
//!
//! A heap can have millions of blocks, so they are looked up as the walk comes to them, a chunk's at a time.

use std::collections::BTreeMap;

use hunt_traces::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::sieve::Sieve;
use crate::Recording;
use crate::history::lineage::Lineage;
use crate::history::progress::{Progress, Stopped};
use crate::model::index::Placement;

/// An allocation, with the block that `realloc` made it from.
pub(super) type Birth = (Placement, Option<BlockId>);

#[derive(Default)]
pub(super) struct Atlas {
    /// By start: live blocks, and dead ones that no later block is known to overlap.
    blocks: BTreeMap<Address, Placement>,
    /// The same by id.
    starts: FxHashMap<BlockId, Address>,
    /// The live blocks that a pool has put objects in.
    hosts: Vec<Placement>,
    /// Where the walk must learn of each allocation.
    watched: Sieve,
}

impl Atlas {
    pub fn block_at(&self, address: Address, event: EventId) -> Option<Placement> {
        let nearest = self.blocks.range(..=address).next_back().map(|it| it.1);
        let hosts = self.hosts.iter().rev().filter(|host| host.is_live_at(event));
        nearest.into_iter().chain(hosts).find(|block| block.extent().contains(address)).copied()
    }

    pub fn block(&self, id: BlockId) -> Option<Placement> {
        self.blocks.get(self.starts.get(&id)?).copied()
    }

    /// Adds a block, and tells of each dead one whose bytes it gets.
    pub fn add(&mut self, block: Placement, mut on_reuse: impl FnMut(BlockId)) {
        let (extent, event) = (block.extent(), block.allocated_at);
        while let Some((&start, &old)) =
            self.blocks.range(..extent.end).next_back().filter(|it| it.1.extent().overlaps(extent))
        {
            self.blocks.remove(&start);
            self.starts.remove(&old.id);
            if old.is_live_at(event) {
                self.hosts.retain(|host| host.is_live_at(event));
                self.hosts.push(old);
            } else {
                on_reuse(old.id);
            }
        }
        self.blocks.insert(extent.start, block);
        self.starts.insert(block.id, extent.start);
    }

    /// Adds a block that was allocated before `now`, unless a later one has some of its bytes.
    fn recall(&mut self, block: Placement, now: EventId) {
        let extent = block.extent();
        let mut others = self.blocks.range(..extent.end).rev().take_while(|it| it.1.extent().overlaps(extent));
        match others.find(|it| it.1.id >= block.id) {
            None => self.add(block, |_| {}),
            Some((_, later)) if later.id != block.id && block.is_live_at(now) && !self.hosts.contains(&block) => {
                self.hosts.push(block);
            }
            Some(_) => {}
        }
        self.watched.add(extent);
    }

    /// Prepares to answer for these addresses at these events of chunk number `chunk`, and gives the allocations that
    /// must be added on the way. Blocks that died up to `since` count as none.
    pub fn prepare(
        &mut self,
        (recording, lineage): (&Recording, &Lineage),
        (chunk, since): (usize, EventId),
        mut asked: Vec<(Address, EventId)>,
        progress: Progress,
    ) -> Result<Vec<Birth>, Stopped> {
        asked.sort_unstable();
        let (turnover, range) = (recording.turnover(chunk), recording.chunks()[chunk]);
        let mut is_young = vec![false; asked.len()];
        asked.iter().for_each(|it| self.watched.add(Span::at(it.0, 1)));
        for block in &turnover.own {
            if self.watched.may_have(block.extent()) && lineage.includes(block.space, block.allocated_at) {
                let (extent, find) = (block.extent(), |key| asked.partition_point(|it| *it < key));
                let (mut at, end) = (find((extent.start, EventId(0))), find((extent.end, EventId(0))));
                (at < end).then(|| self.watched.add(extent));
                // One address can have many blocks in turn, so only the events of this one's life are gone through.
                while at < end {
                    let address = asked[at].0;
                    let life = find((address, block.allocated_at))
                        ..find((address, block.freed_at().unwrap_or(range.last.next())));
                    is_young[life.start..life.end.max(life.start)].fill(true);
                    at = find((address + 1, EventId(0)));
                }
            }
        }

        let (now, has_pools) = (range.first.previous(), recording.has_own_pools());
        let mut old = Vec::from_iter(asked.iter().zip(is_young).filter(|it| !it.1 || has_pools).map(|it| it.0.0));
        old.dedup();
        for (is_first, first) in [(true, now), (false, since)] {
            let is_known = |it: Placement| !is_first || (it.is_live_at(now) && !has_pools);
            old.retain(|address| self.block_at(*address, now).is_none_or(|it| !is_known(it)));
            let spans = Vec::from_iter(old.iter().map(|address| Span::at(*address, 1)));
            recording
                .blocks_among(lineage, &spans, (first, now), progress)?
                .into_iter()
                .for_each(|it| self.recall(it, now));
        }

        let (mut chosen, mut resizes) = (FxHashSet::default(), turnover.resizes.iter().peekable());
        let mut origins = FxHashMap::default();
        for block in &turnover.own {
            let old = resizes.next_if(|it| it.0 == block.id).map(|it| it.1);
            // Its words go with it.
            if let Some(old) = old.filter(|old| self.starts.contains_key(old) || chosen.contains(old)) {
                self.watched.add(block.extent());
                origins.insert(block.id, old);
            }
            if self.watched.may_have(block.extent()) {
                chosen.insert(block.id);
            }
        }
        let (born, index) = recording.born_in(chunk, |block| chosen.contains(&block.id), progress)?;
        let seen = born.iter().filter_map(|block| index.seen_by(lineage, block));
        Ok(seen.map(|block| (block, origins.get(&block.id).copied())).collect())
    }
}
