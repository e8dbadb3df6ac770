//! Joins the recorder's parts into leaks, and applies suppressions.

use std::cmp::Reverse;

use hunt_traces::{LeakCheck, LeakPart, StackId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Recording;
use crate::findings::cover::Cover;
use crate::model::leak::{Leak, Leaks};

impl Recording {
    /// The leaks of all processes: those with directly lost blocks first, and then by size.
    pub fn leaks(&self) -> &[Leak] {
        &self.sorted_leaks().0
    }

    /// How many leaks [`Recording::suppressing`] left out.
    pub fn suppressed_leaks(&self) -> usize {
        self.sorted_leaks().1
    }

    fn sorted_leaks(&self) -> &Leaks {
        self.leaks.get_or_init(|| {
            let (mut leaks, mut suppressed, mut covered) = (Vec::new(), 0, FxHashMap::default());
            let mut cover = Cover::new(self);
            let mut is_covered = |part: &LeakPart| {
                let (stack, is_direct) = (part.stack, part.through.is_none());
                *covered.entry((stack, is_direct)).or_insert_with(|| cover.has_leak(stack, is_direct))
            };
            for check in self.tables().leak_checks.values() {
                let joined = join(check, unsuppressed(&check.parts, &mut is_covered));
                suppressed += FxHashSet::from_iter(check.parts.iter().map(|part| part.stack)).len() - joined.len();
                leaks.extend(joined);
            }
            leaks.sort_by_key(|leak| (!leak.is_direct(), Reverse(leak.bytes), leak.sample.id));
            (leaks, suppressed)
        })
    }
}

/// The parts that are not covered and hang from none that is, directly lost ones first.
fn unsuppressed(parts: &[LeakPart], mut is_covered: impl FnMut(&LeakPart) -> bool) -> Vec<&LeakPart> {
    let (mut below, mut shown) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
    for part in parts.iter().filter(|part| !is_covered(part)) {
        match part.through {
            Some(through) => below.entry((through.root, through.holder)).or_default().push(part),
            None => shown.push(part),
        }
    }
    let mut next = 0;
    while let Some(part) = shown.get(next) {
        let root = part.through.map_or(part.stack, |through| through.root);
        shown.extend(below.remove(&(root, part.stack)).unwrap_or_default());
        next += 1;
    }
    shown
}

fn join(check: &LeakCheck, parts: Vec<&LeakPart>) -> Vec<Leak> {
    let mut leaks = FxHashMap::<StackId, Leak>::default();
    for part in parts {
        let Some(&sample) = part.samples.first() else { continue };
        let heads = match part.through {
            Some(through) => leaks.get(&through.root).map(|root| root.heads.clone()).unwrap_or_default(),
            None => part.samples.clone(),
        };
        let leak = leaks.entry(part.stack).or_insert(Leak {
            process: check.process,
            space: check.space,
            stack: part.stack,
            blocks: 0,
            bytes: 0,
            direct_blocks: 0,
            direct_bytes: 0,
            sample,
            heads,
        });
        (leak.blocks, leak.bytes) = (leak.blocks.saturating_add(part.blocks), leak.bytes.saturating_add(part.bytes));
        if part.through.is_none() {
            (leak.direct_blocks, leak.direct_bytes) = (part.blocks, part.bytes);
        }
    }
    leaks.into_values().collect()
}
