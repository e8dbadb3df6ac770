//! Remembers the paths of recent calls.

use hunt_traces::PathId;

/// A call, by its site's number and its callers, with its path and the index of its site's detail.
#[derive(Clone, Copy, Default)]
struct Known {
    /// Never 0, which marks a free place.
    call: u64,
    path: PathId,
    detail: u32,
}

/// The newer one first.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Bucket([Known; 2]);

/// A cache in front of the table of paths that answers from one cache line. It grows for as long as it keeps missing.
#[derive(Clone)]
pub struct RecentPaths {
    buckets: Vec<Bucket>,
    /// Since it last grew.
    misses: usize,
}

/// The way to ask it.
#[derive(Clone, Copy)]
pub struct RecentView<'a>(&'a [Bucket]);

#[inline(always)]
fn call(site: u32, callers: PathId) -> u64 {
    (u64::from(site) + 1) << 32 | u64::from(callers.0)
}

impl RecentView<'_> {
    #[inline(always)]
    fn index(self, call: u64) -> usize {
        (call.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RecentPaths::MOST_BUCKETS.ilog2())) as usize
            & (self.0.len() - 1)
    }

    #[inline(always)]
    pub fn get(self, site: u32, callers: PathId) -> Option<(PathId, u32)> {
        let call = call(site, callers);
        let Bucket([newer, older]) = self.0.get(self.index(call))?;
        let known = if newer.call == call { newer } else { older };
        (known.call == call).then_some((known.path, known.detail))
    }
}

impl Default for RecentPaths {
    fn default() -> RecentPaths {
        RecentPaths { buckets: vec![Bucket::default(); 1 << 10], misses: 0 }
    }
}

impl RecentPaths {
    const MOST_BUCKETS: usize = 1 << 18;

    #[inline(always)]
    pub fn view(&self) -> RecentView<'_> {
        RecentView(&self.buckets)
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
        let index = self.view().index(known.call);
        self.buckets[index].0 = [known, self.buckets[index].0[0]];
    }
}
