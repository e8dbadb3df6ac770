//! What is remembered of an address space's allocators, so as to notice one that is not understood.

use std::collections::BTreeMap;

use hunt_traces::{Address, BlockId, Span, SpanSet};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::threads::DetailId;

/// What tells an inlined allocator from an inlined wrapper of another.
#[derive(Clone, Default)]
pub struct Signs {
    /// An inlined copy of its routines has run.
    pub is_inlined: bool,
    /// It is certain to have blocks of its own.
    pub has_blocks: bool,
    pub maps_memory: bool,
}

#[derive(Clone, Default)]
pub struct Trust {
    /// What routines without a row have returned, where that may be a block. A routine without a result leaves any
    /// pointer in its place, so only a use of the address tells.
    pub results: BTreeMap<Address, DetailId>,
    /// The memory of the allocators that have unnamed code, each with a site in its module.
    pub territories: Vec<(DetailId, SpanSet)>,
    /// By the number of a module with such an allocator.
    pub signs: FxHashMap<Option<usize>, Signs>,
    /// It stays libc's when it is unmapped, for the sake of a fault there, until it is mapped anew.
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
