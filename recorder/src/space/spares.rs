//! The code caches of spaces that have ended. A tree runs the same few programs and libraries again and again, and
//! most of a short process's time would go into translating them.

use hunt_traces::Address;
use parking_lot::Mutex;

use crate::translate::cache::Cache;

const MOST_CACHES: usize = 16;
/// Of code in all of them. Their tables take about three times as much.
const MOST_BYTES: usize = 96 << 20;
/// A larger cache serves only the programs that it has run: each space pays a little for all that is in it.
const LARGEST_LENT: usize = 12 << 20;

/// What a cache must have in common with a space.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fit {
    pub base: Address,
    pub len: usize,
    /// Who may attach its segment.
    pub user: u32,
}

pub struct Spare {
    pub cache: Cache,
    pub fit: Fit,
    /// The numbers of the modules of those programs.
    pub programs: Vec<usize>,
}

/// The one that has waited longest comes first.
#[derive(Default)]
pub struct Spares(Mutex<Vec<Spare>>);

impl Spares {
    pub fn take(&self, fit: Fit, program: Option<usize>) -> Option<Spare> {
        let mut all = self.0.lock();
        let has_run = |spare: &Spare| program.is_some_and(|program| spare.programs.contains(&program));
        // Code with stamps is slower.
        let is_lent = |spare: &Spare| spare.cache.used() <= LARGEST_LENT && !spare.cache.mode.stamped;
        let newest = |suits: &dyn Fn(&Spare) -> bool| all.iter().rposition(|spare| spare.fit == fit && suits(spare));
        newest(&has_run).or_else(|| newest(&is_lent)).map(|index| all.remove(index))
    }

    pub fn put(&self, spare: Spare) {
        let mut all = self.0.lock();
        all.push(spare);
        let mut dropped = Vec::new();
        while all.len() > MOST_CACHES || all.iter().map(|spare| spare.cache.used()).sum::<usize>() > MOST_BYTES {
            dropped.push(all.remove(0));
        }
        // Freeing them takes a while.
        drop(all);
    }
}
