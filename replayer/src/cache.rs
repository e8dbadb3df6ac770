//! Keeps decoded chunks within a budget of bytes.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;

/// What an entry costs beside its items, so that empty ones count too.
const OVERHEAD: usize = 64;

/// Chunks by number. The one that was loaded first goes first.
pub(crate) struct Cache<T> {
    budget: usize,
    held: Mutex<Held<T>>,
}

struct Held<T> {
    chunks: FxHashMap<usize, Arc<[T]>>,
    order: VecDeque<usize>,
    bytes: usize,
}

impl<T> Cache<T> {
    pub fn new(budget: usize) -> Cache<T> {
        Cache { budget, held: Mutex::new(Held { chunks: FxHashMap::default(), order: VecDeque::new(), bytes: 0 }) }
    }

    pub fn get(&self, number: usize, load: impl FnOnce() -> Vec<T>) -> Arc<[T]> {
        let mut held = self.held.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(chunk) = held.chunks.get(&number) {
            return chunk.clone();
        }
        let weight = |chunk: &[T]| size_of_val(chunk) + OVERHEAD;
        let chunk: Arc<[T]> = load().into();
        held.bytes += weight(&chunk);
        while held.bytes > self.budget
            && let Some(oldest) = held.order.pop_front()
        {
            held.bytes -= held.chunks.remove(&oldest).map_or(0, |gone| weight(&gone));
        }
        held.order.push_back(number);
        held.chunks.insert(number, chunk.clone());
        chunk
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_oldest_chunk_is_loaded_again() {
        let cache = Cache::new(2 * (100 + OVERHEAD));
        let mut loads = Vec::new();
        for number in [0, 1, 0, 2, 1, 2, 0] {
            let load = || {
                loads.push(number);
                vec![number as u8; 100]
            };
            assert_eq!(cache.get(number, load)[0], number as u8);
        }
        assert_eq!(loads, [0, 1, 2, 0]);
    }
}
