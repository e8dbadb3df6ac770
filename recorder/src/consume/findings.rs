//! Gathers bad writes and frees into the parts of findings.

use hunt_heap::Verdict;
use hunt_traces::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// Past this many, only a kind and stack that have none yet get a part.
const MOST_PARTS: usize = 100_000;

/// One bad write, free or fault.
pub struct Offence {
    pub verdict: Verdict,
    pub event: EventId,
    pub thread: ThreadId,
    pub stack: StackId,
    pub access: Span,
    pub activation: u64,
    pub routine: Option<RoutineId>,
    pub faulted: bool,
}

#[derive(Default)]
pub struct Findings {
    parts: Vec<FindingPart>,
    index: FxHashMap<(FindingKind, Option<BlockId>, StackId, bool), usize>,
    stacks: FxHashSet<(FindingKind, StackId)>,
    changed: FxHashSet<usize>,
    /// How many parts [`Findings::take_new`] has given.
    taken: usize,
    /// Some were left out.
    pub overflowed: bool,
}

impl Findings {
    pub fn is_empty(&self) -> bool {
        self.parts.is_empty()
    }

    pub fn add(&mut self, offence: &Offence) {
        let &Offence { verdict, event, thread, stack, access, activation, routine, faulted } = offence;
        let Verdict { kind, block, blame, rival, illegal } = verdict;
        let key = (kind, block.map(|block| block.id), stack, faulted);
        if let Some(&index) = self.index.get(&key) {
            let part = &mut self.parts[index];
            (part.last, part.count, part.illegal) = (event, part.count + 1, part.illegal.hull(illegal));
            self.changed.insert(index);
        } else if (self.stacks.insert((kind, stack)) && self.parts.len() < 2 * MOST_PARTS)
            || self.parts.len() < MOST_PARTS
        {
            self.index.insert(key, self.parts.len());
            self.parts.push(FindingPart {
                id: PartId(self.parts.len() as u32 + 1),
                kind,
                thread,
                stack,
                first: event,
                last: event,
                count: 1,
                access,
                first_illegal: illegal.start,
                illegal,
                activation,
                block,
                blame,
                rival,
                routine,
                faulted,
            });
        } else {
            self.overflowed = true;
        }
    }

    pub fn take_new(&mut self) -> &[FindingPart] {
        let new = std::mem::replace(&mut self.taken, self.parts.len())..self.parts.len();
        new.clone().for_each(|index| _ = self.changed.remove(&index));
        &self.parts[new]
    }

    pub fn take_changed(&mut self) -> impl Iterator<Item = FindingPart> {
        self.changed.drain().map(|index| self.parts[index].clone())
    }
}
