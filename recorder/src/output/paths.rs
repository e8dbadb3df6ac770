//! Gives each chain of calls a number.

use hunt_traces::{PathId, StackId};
use rustc_hash::FxHashMap;

use crate::threads::UNNAMED;

/// Recursion can make new chains without end, and a larger table would not stay in the cache.
/// Past this many they are forgotten, and one that returns gets a new number.
const MOST_REMEMBERED: usize = 220_000;

/// A bit for each path.
#[derive(Default)]
pub struct PathSet(Vec<u64>);

impl PathSet {
    #[inline(always)]
    pub fn contains(&self, path: PathId) -> bool {
        self.0.get(path.0 as usize / 64).is_some_and(|word| word >> (path.0 % 64) & 1 != 0)
    }

    /// Says whether it is new.
    pub fn insert(&mut self, path: PathId) -> bool {
        let (word, is_new) = (path.0 as usize / 64, !self.contains(path));
        self.0.resize(self.0.len().max(word + 1), 0);
        self.0[word] |= 1 << (path.0 % 64);
        is_new
    }
}

pub struct Paths {
    known: FxHashMap<StackId, PathId>,
    /// Those not yet stored, and the number of the first.
    new: Vec<StackId>,
    first_new: PathId,
}

impl Default for Paths {
    fn default() -> Paths {
        Paths { known: FxHashMap::default(), new: Vec::new(), first_new: PathId::FIRST }
    }
}

impl Paths {
    pub fn of(&mut self, stack: StackId) -> PathId {
        let next = PathId(self.first_new.0 + self.new.len() as u32);
        if next == UNNAMED {
            return self.known.get(&stack).copied().unwrap_or(PathId::TRUNCATED);
        }
        if self.known.len() == MOST_REMEMBERED {
            self.known.clear();
        }
        *self.known.entry(stack).or_insert_with(|| {
            self.new.push(stack);
            next
        })
    }

    pub fn is(&self, path: PathId, stack: StackId) -> bool {
        self.known.get(&stack) == Some(&path)
    }

    pub fn take_new(&mut self) -> (PathId, Vec<StackId>) {
        let first = self.first_new;
        self.first_new.0 += self.new.len() as u32;
        (first, std::mem::take(&mut self.new))
    }
}
