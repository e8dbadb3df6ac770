//! Remembers the paths of recent calls.

use hunt_traces::PathId;

use crate::log::record;

/// A call, by its site's number and its callers, with its path and the index of its site's detail.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Known {
    /// Never 0, which marks a free place.
    call: u64,
    detail: u32,
    path: PathId,
}

/// The newer one first.
#[derive(Clone, Copy, Default)]
#[repr(C, align(32))]
struct Bucket([Known; 2]);

/// A cache in front of the table of paths that answers from one cache line. It grows for as long as it keeps missing.
#[derive(Clone)]
pub struct RecentPaths {
    buckets: Vec<Bucket>,
    /// Since it last grew.
    misses: usize,
}

/// Its callers, above the header of its record.
#[inline(always)]
fn call(site: u32, callers: PathId) -> u64 {
    u64::from(callers.0) << 32 | u64::from(record::header(record::CALL, record::CALL_LEN, site))
}

impl Default for RecentPaths {
    fn default() -> RecentPaths {
        RecentPaths { buckets: vec![Bucket::default(); 1 << 10], misses: 0 }
    }
}

impl RecentPaths {
    const MOST_BUCKETS: usize = 1 << 18;

    pub const MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
    pub const HASH_SHIFT: u32 = 64 - RecentPaths::MOST_BUCKETS.ilog2();

    /// For code that looks calls up by itself: the buckets, and a mask for the offset of one.
    pub fn buckets(&self) -> (*const u8, usize) {
        (self.buckets.as_ptr().cast(), (self.buckets.len() - 1) * size_of::<Bucket>())
    }

    #[inline(always)]
    fn index(&self, call: u64) -> usize {
        (call.wrapping_mul(RecentPaths::MULTIPLIER) >> RecentPaths::HASH_SHIFT) as usize & (self.buckets.len() - 1)
    }

    #[inline(always)]
    pub fn get(&self, site: u32, callers: PathId) -> Option<(PathId, u32)> {
        let call = call(site, callers);
        let known = self.buckets[self.index(call)].0.iter().find(|known| known.call == call)?;
        Some((known.path, known.detail))
    }

    pub fn put(&mut self, site: u32, callers: PathId, path: PathId, detail: u32) {
        self.misses += 1;
        if self.misses > self.buckets.len() && self.buckets.len() < RecentPaths::MOST_BUCKETS {
            let larger = RecentPaths { buckets: vec![Bucket::default(); 4 * self.buckets.len()], misses: 0 };
            let old = std::mem::replace(self, larger).buckets;
            old.iter().flat_map(|bucket| bucket.0).filter(|known| known.call != 0).for_each(|known| self.insert(known));
        }
        self.insert(Known { call: call(site, callers), path, detail });
    }

    fn insert(&mut self, known: Known) {
        let index = self.index(known.call);
        self.buckets[index].0 = [known, self.buckets[index].0[0]];
    }
}
