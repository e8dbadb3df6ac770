//! Keeps what was decoded within a budget of bytes.

use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use rustc_hash::FxBuildHasher;

/// What an entry costs beside its contents, so that empty ones count too.
const OVERHEAD: usize = 128;

/// The entry that was used longest ago goes first.
pub(crate) struct Cache<K, T> {
    budget: usize,
    weigh: fn(&T) -> usize,
    held: Mutex<Held<K, T>>,
}

struct Held<K, T> {
    entries: LruCache<K, Arc<T>, FxBuildHasher>,
    bytes: usize,
}

impl<K: Copy + Eq + Hash, T> Cache<K, T> {
    pub fn new(budget: usize, weigh: fn(&T) -> usize) -> Cache<K, T> {
        let held = Held { entries: LruCache::unbounded_with_hasher(FxBuildHasher), bytes: 0 };
        Cache { budget, weigh, held: Mutex::new(held) }
    }

    fn lock(&self) -> MutexGuard<'_, Held<K, T>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The entry, if it is there.
    pub fn peek(&self, key: K) -> Option<Arc<T>> {
        self.lock().entries.get(&key).cloned()
    }

    /// Other threads are not held up while `load` runs.
    pub fn get(&self, key: K, load: impl FnOnce() -> T) -> Arc<T> {
        if let Some(value) = self.peek(key) {
            return value;
        }
        let value = Arc::new(load());
        let held = &mut *self.lock();
        if held.entries.contains(&key) {
            return value;
        }
        held.bytes += (self.weigh)(&value) + OVERHEAD;
        while held.bytes > self.budget
            && let Some((_, oldest)) = held.entries.pop_lru()
        {
            held.bytes -= (self.weigh)(&oldest) + OVERHEAD;
        }
        held.entries.put(key, value.clone());
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_least_recently_used_is_loaded_again() {
        let cache = Cache::new(2 * (100 + OVERHEAD), Vec::len);
        let mut loads = Vec::new();
        for number in [0, 1, 0, 2, 0, 2, 1] {
            let load = || {
                loads.push(number);
                vec![number as u8; 100]
            };
            assert_eq!(cache.get(number, load)[0], number as u8);
        }
        assert_eq!(loads, [0, 1, 2, 1]);
    }
}
