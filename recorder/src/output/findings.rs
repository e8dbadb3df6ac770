//! Gathers bad writes, reads and frees into the parts of findings.

use hunt_heap::Verdict;
use hunt_traces::*;
use rustc_hash::{FxHashMap, FxHashSet};

/// Past this many, only a kind, stack and shape that have none yet get a part.
const MOST_PARTS: usize = 100_000;
/// Blocks whose sizes differ by a multiple of this have the same slack.
const CHUNK: u64 = 16;

/// What decides whether a mistake stays in its block's slack: the size's remainder, and how far past the end it went.
type Shape = (u64, i64);

fn shape_of(Verdict { block, illegal, .. }: &Verdict) -> Option<Shape> {
    block.map(|it| (it.span.len() % CHUNK, illegal.end.offset_from(it.span.end).clamp(-64, 64)))
}

/// A copy has a few stores, each of which may cross some blocks.
const MOST_PARTS_OF_COPY: usize = 1024;

/// What a finding depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Standing {
    Firm,
    /// That the allocators of this executable are understood.
    On(Option<ModuleId>),
}

/// One bad write, free or fault.
#[derive(Clone, Copy)]
pub struct Offence {
    pub verdict: Verdict,
    pub event: EventId,
    pub thread: ThreadId,
    pub space: SpaceId,
    pub standing: Standing,
    pub stack: StackId,
    pub access: Span,
    pub activation: u64,
    pub routine: Option<RoutineId>,
    pub faulted: bool,
}

/// An offence that adds only to a count: that of this part, or of those that were left out.
#[derive(Clone, Copy)]
pub struct Repeat(Option<usize>);

#[derive(Default)]
pub struct Findings {
    parts: Vec<FindingPart>,
    /// That of each part.
    standings: Vec<Standing>,
    /// The programs whose allocators are not understood, and their parts that the trace still counts.
    withdrawn: FxHashSet<Standing>,
    to_withdraw: Vec<usize>,
    /// A forked copy of a block has the same id, and is another block.
    index: FxHashMap<(FindingKind, SpaceId, Option<BlockId>, StackId, bool), usize>,
    shapes: FxHashSet<(FindingKind, StackId, Option<Shape>)>,
    changed: FxHashSet<usize>,
    /// How many parts [`Findings::take_new`] has given.
    taken: usize,
    /// Some were left out.
    pub overflowed: bool,
    /// The spaces with a finding or a crash.
    pub troubled: FxHashSet<SpaceId>,
}

impl Findings {
    pub fn is_empty(&self) -> bool {
        self.standings.iter().all(|standing| self.is_withdrawn(*standing))
    }

    pub fn add(&mut self, offence: &Offence) {
        let &Offence { verdict, event, thread, space, standing, stack, access, activation, routine, faulted } = offence;
        if self.is_withdrawn(standing) {
            return;
        }
        let Verdict { kind, block, blame, rival, illegal } = verdict;
        let key = (kind, space, block.map(|block| block.id), stack, faulted);
        if let Some(&index) = self.index.get(&key) {
            let part = &mut self.parts[index];
            (part.last, part.count, part.illegal) = (event, part.count + 1, part.illegal.hull(illegal));
            self.changed.insert(index);
        } else if self.has_room_for(offence) {
            self.index.insert(key, self.parts.len());
            self.standings.push(standing);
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
            self.troubled.insert(space);
        } else {
            self.overflowed = true;
        }
    }

    /// Where the first few went wrong.
    pub fn first_places(&self) -> impl Iterator<Item = Address> {
        self.parts.iter().take(8).map(|part| part.first_illegal)
    }

    pub fn as_repeat(&self, offence: &Offence) -> Option<Repeat> {
        let &Offence { verdict: Verdict { kind, block, illegal, .. }, space, stack, faulted, standing, .. } = offence;
        let is_known = |index: Option<usize>| match index {
            Some(index) => self.parts[index].illegal.covers(illegal),
            None => self.overflowed && self.shapes.contains(&(kind, stack, shape_of(&offence.verdict))),
        };
        let index = self.index.get(&(kind, space, block.map(|block| block.id), stack, faulted)).copied();
        (!self.is_withdrawn(standing) && is_known(index)).then_some(Repeat(index))
    }

    /// Counts some, of which the last is `event`.
    pub fn add_repeats(&mut self, Repeat(index): Repeat, count: u64, event: EventId) {
        if let Some(index) = index {
            let part = &mut self.parts[index];
            (part.last, part.count) = (event, part.count + count);
            self.changed.insert(index);
        }
    }

    /// Repeats of a harmless mistake must leave room for the one that is not. That reaches further from its block, or
    /// comes from one of another size.
    fn has_room_for(&mut self, offence: &Offence) -> bool {
        let (kind, shape) = (offence.verdict.kind, shape_of(&offence.verdict));
        (self.parts.len() < 2 * MOST_PARTS && self.shapes.insert((kind, offence.stack, shape)))
            || self.parts.len() < MOST_PARTS
    }

    /// Makes the bad writes of one call an overflow of `block`, if they lead from beyond its `end` down to `first_bad`.
    pub fn hold_against(
        &mut self,
        block: Block,
        (end, first_bad): (Address, Address),
        space: SpaceId,
        call: (ThreadId, u64),
    ) {
        let recent = (0..self.parts.len()).rev().take(MOST_PARTS_OF_COPY).filter(|it| !self.parts[*it].kind.is_read());
        let own: Vec<_> =
            recent.filter(|index| (self.parts[*index].thread, self.parts[*index].activation) == call).collect();
        let Some(all) = own.iter().map(|index| self.parts[*index].illegal).reduce(Span::hull) else { return };
        let is_right = |index: &usize| self.parts[*index].block == Some(block);
        if all.start > first_bad || all.end <= end || own.iter().all(is_right) {
            return;
        }
        for index in own {
            let part = &mut self.parts[index];
            self.index.remove(&(part.kind, space, part.block.map(|block| block.id), part.stack, part.faulted));
            (part.kind, part.block, part.blame, part.rival) =
                (FindingKind::Overflow, Some(block), Blame::BaseRegister, None);
            let start = if part.illegal.start == all.start { end } else { part.illegal.start.max(end) };
            (part.illegal, part.first_illegal) =
                (Span { start, end: part.illegal.end.max(start + 1) }, part.first_illegal.max(end));
            self.changed.insert(index);
        }
    }

    #[inline]
    pub fn is_withdrawn(&self, standing: Standing) -> bool {
        !self.withdrawn.is_empty() && self.withdrawn.contains(&standing)
    }

    /// Takes back the findings that depend on this program, in every process that runs it, and accepts no more.
    pub fn withdraw(&mut self, program: Option<ModuleId>) {
        self.withdrawn.insert(Standing::On(program));
        for index in (0..self.parts.len()).filter(|index| self.standings[*index] == Standing::On(program)) {
            self.parts[index].count = 0;
            self.to_withdraw.extend((index < self.taken).then_some(index));
        }
    }

    pub fn take_withdrawn(&mut self) -> impl Iterator<Item = FindingPart> {
        self.to_withdraw.drain(..).map(|index| self.parts[index].clone())
    }

    pub fn take_new(&mut self) -> impl Iterator<Item = &FindingPart> {
        let new = std::mem::replace(&mut self.taken, self.parts.len())..self.parts.len();
        new.clone().for_each(|index| _ = self.changed.remove(&index));
        self.parts[new].iter().filter(|part| part.count > 0)
    }

    pub fn take_changed(&mut self) -> impl Iterator<Item = FindingPart> {
        self.changed.drain().map(|index| self.parts[index].clone())
    }
}
