//! Which blocks point to which, and what follows from that. Blocks are numbers here.

const NONE: u32 = u32::MAX;

/// A block that no root leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lost {
    pub block: u32,
    /// The directly lost block that it hangs from, and the one that points to it; `None` if it is directly lost.
    pub through: Option<(u32, u32)>,
}

pub struct Graph {
    is_kept: Vec<bool>,
    /// By block: its last pointer.
    last: Vec<u32>,
    /// Each pointer's target, and the pointer before it of the same block.
    pointers: Vec<(u32, u32)>,
}

impl Graph {
    pub fn new(blocks: usize) -> Graph {
        Graph { is_kept: vec![false; blocks], last: vec![NONE; blocks], pointers: Vec::new() }
    }

    /// A root points to the block.
    pub fn keep(&mut self, block: u32) {
        self.is_kept[block as usize] = true;
    }

    pub fn link(&mut self, from: u32, to: u32) {
        let last = self.last[from as usize];
        if from == to || self.is_kept[to as usize] || (last != NONE && self.pointers[last as usize].0 == to) {
            return;
        }
        // A pointer that cannot be stored must not make a leak.
        if self.is_kept[from as usize] || self.pointers.len() == NONE as usize || self.pointers.try_reserve(1).is_err()
        {
            return self.keep(to);
        }
        self.last[from as usize] = self.pointers.len() as u32;
        self.pointers.push((to, last));
    }

    /// Follows the pointers from `start` on, into each block for which `enter(holder, block)` holds.
    fn flood(&self, start: u32, open: &mut Vec<u32>, mut enter: impl FnMut(u32, u32) -> bool) {
        open.push(start);
        while let Some(holder) = open.pop() {
            let mut next = self.last[holder as usize];
            while let Some(&(block, earlier)) = self.pointers.get(next as usize) {
                open.extend(enter(holder, block).then_some(block));
                next = earlier;
            }
        }
    }

    /// Visits those of `blocks` that are lost. Of a cycle that nothing else points to, the block with the lowest `age`
    /// is the directly lost one.
    pub fn lost(mut self, blocks: impl Iterator<Item = u32>, age: impl Fn(u32) -> u64, mut visit: impl FnMut(Lost)) {
        let (mut is_kept, mut open) = (std::mem::take(&mut self.is_kept), Vec::new());
        let claim = |flags: &mut [bool], block: u32| !std::mem::replace(&mut flags[block as usize], true);
        let roots: Vec<u32> = (0..).zip(&is_kept).filter(|it| *it.1).map(|it| it.0).collect();
        roots.into_iter().for_each(|root| self.flood(root, &mut open, |_, block| claim(&mut is_kept, block)));

        let mut heads: Vec<u32> = blocks.filter(|block| !is_kept[*block as usize]).collect();
        heads.sort_by_cached_key(|block| age(*block));
        let mut is_seen = is_kept.clone();
        heads.retain(|&head| {
            let is_new = claim(&mut is_seen, head);
            is_new.then(|| self.flood(head, &mut open, |_, block| claim(&mut is_seen, block))).is_some()
        });
        // Whatever leads to one of these from outside its cycle was first seen from a later one.
        for head in heads.into_iter().rev() {
            if !claim(&mut is_kept, head) {
                continue;
            }
            visit(Lost { block: head, through: None });
            self.flood(head, &mut open, |holder, block| {
                let is_new = claim(&mut is_kept, block);
                is_new.then(|| visit(Lost { block, through: Some((head, holder)) })).is_some()
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lost(blocks: u32, roots: &[u32], links: &[(u32, u32)]) -> Vec<(u32, Option<(u32, u32)>)> {
        let (mut graph, mut found) = (Graph::new(blocks as usize), Vec::new());
        links.iter().for_each(|&(from, to)| graph.link(from, to));
        roots.iter().for_each(|root| graph.keep(*root));
        graph.lost(0..blocks, u64::from, |it| found.push((it.block, it.through)));
        found.sort();
        found
    }

    #[test]
    fn what_a_root_leads_to_is_kept() {
        assert_eq!(lost(4, &[2], &[(0, 1), (2, 0), (3, 1)]), [(3, None)]);
    }

    #[test]
    fn a_list_is_lost_by_its_head_whatever_its_age() {
        assert_eq!(lost(3, &[], &[(2, 1), (1, 0)]), [(0, Some((2, 1))), (1, Some((2, 2))), (2, None)]);
    }

    #[test]
    fn a_cycle_has_one_directly_lost_block_unless_another_points_into_it() {
        assert_eq!(lost(2, &[], &[(0, 1), (1, 0), (0, 0)]), [(0, None), (1, Some((0, 0)))]);
        assert_eq!(lost(3, &[], &[(0, 1), (1, 0), (2, 1)]), [(0, Some((2, 1))), (1, Some((2, 2))), (2, None)]);
    }
}
