//! What is remembered of an address space's allocators, so as to notice one that is not understood.

use std::collections::BTreeMap;

use hunt_traces::{Address, BlockId, Span, SpanSet};
use rustc_hash::FxHashSet;

use crate::threads::DetailId;

#[derive(Clone, Default)]
pub struct Trust {
    /// What routines without a row have returned, where that may be a block. A routine without a result leaves any
    /// pointer in its place, so only a use of the address tells.
    pub results: BTreeMap<Address, DetailId>,
    /// The memory of the allocators that have unnamed code, each with a site in its module.
    pub territories: Vec<(DetailId, SpanSet)>,
    /// A site in each module where an inlined routine has run, which may only wrap another allocator's.
    pub doors: Vec<DetailId>,
    /// A site in each module that is known to have memory of its own.
    pub mappers: Vec<DetailId>,
    pub libcs: SpanSet,
    /// Blocks in the territories that were written after their free.
    pub revived: FxHashSet<BlockId>,
}

impl Trust {
    /// These bytes are a known block's.
    #[inline]
    pub fn forget_results(&mut self, span: Span) {
        while let Some((&address, _)) = self.results.range(span.start..).next().filter(|it| span.contains(*it.0)) {
            self.results.remove(&address);
        }
    }

    #[inline]
    pub fn has_results(&self) -> bool {
        !self.results.is_empty()
    }

    /// Whether this is memory of libc's allocator.
    pub fn is_firm(&self, address: Address) -> bool {
        self.libcs.contains(address)
    }

    pub fn owner(&self, address: Address) -> Option<DetailId> {
        self.territories.iter().find(|(_, all)| all.contains(address)).map(|it| it.0)
    }
}
