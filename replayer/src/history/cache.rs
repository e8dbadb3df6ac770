//! Keeps what was decoded within a budget of bytes.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

/// What an entry costs beside its contents, so that empty ones count too.
const OVERHEAD: usize = 128;

/// The entry that was used longest ago goes first.
pub(crate) struct Cache<K, T> {
    budget: usize,
    weigh: fn(&T) -> usize,
    held: Mutex<Held<K, T>>,
}

struct Held<K, T> {
    entries: FxHashMap<K, (Arc<T>, u64)>,
    by_use: BTreeMap<u64, K>,
    clock: u64,
    bytes: usize,
}

impl<K: Copy + Eq + Hash, T> Cache<K, T> {
    pub fn new(budget: usize, weigh: fn(&T) -> usize) -> Cache<K, T> {
        let held = Held { entries: FxHashMap::default(), by_use: BTreeMap::new(), clock: 0, bytes: 0 };
        Cache { budget, weigh, held: Mutex::new(held) }
    }

    fn lock(&self) -> MutexGuard<'_, Held<K, T>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The entry, if it is there.
    pub fn peek(&self, key: K) -> Option<Arc<T>> {
        let held = &mut *self.lock();
        let (value, used) = held.entries.get_mut(&key)?;
        if *used != held.clock {
            held.clock += 1;
            held.by_use.remove(&std::mem::replace(used, held.clock));
            held.by_use.insert(held.clock, key);
        }
        Some(value.clone())
    }

    /// Other threads are not held up while `load` runs.
    pub fn get(&self, key: K, load: impl FnOnce() -> T) -> Arc<T> {
        if let Some(value) = self.peek(key) {
            return value;
        }
        let value = Arc::new(load());
        let held = &mut *self.lock();
        if held.entries.contains_key(&key) {
            return value;
        }
        held.bytes += (self.weigh)(&value) + OVERHEAD;
        while held.bytes > self.budget
            && let Some((_, oldest)) = held.by_use.pop_first()
        {
            held.bytes -= held.entries.remove(&oldest).map_or(0, |(gone, _)| (self.weigh)(&gone) + OVERHEAD);
        }
        held.clock += 1;
        held.by_use.insert(held.clock, key);
        held.entries.insert(key, (value.clone(), held.clock));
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
