//! Decides what is wrong with a write, a free or a fault, and which block it was meant for.

use hunt_traces::{Address, Blame, Block, FindingKind, Pool, Span};

use crate::model::{Entry, Family, Heap, Slot};
use crate::shadow::GRANULE;

/// A write further than this from every block is wild, unless a register says better.
const NEAR: u64 = 256;
/// The longest step between two writes of one instruction that still counts as one loop.
const LONGEST_STRIDE: u64 = 4096;
/// This close behind a block lie its slack and the next header, and hardly another block's data.
const SLACK: u64 = 16;

/// A write, with the clues to what it was meant for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access {
    pub span: Span,
    /// The base register, and the index register where it is not scaled: either may be the pointer.
    pub pointers: [Option<Address>; 2],
    /// Where the same instruction wrote last, and where before that.
    pub previous: Option<Address>,
    pub before_previous: Option<Address>,
}

/// What is wrong with an access.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub kind: FindingKind,
    pub block: Option<Block>,
    pub blame: Blame,
    pub rival: Option<Block>,
    pub illegal: Span,
}

/// What a write is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::large_enum_variant, reason = "returned and matched at once, never stored")]
pub enum Judgement {
    Legal,
    NotHeap,
    Bad(Verdict),
}

/// What a free is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FreeVerdict {
    Legal(Slot),
    /// The block is freed all the same.
    Mismatched(Slot),
    Bad(FindingKind, Option<Block>),
}

impl Verdict {
    /// The verdict on an access that was meant for `entry` and is not legal there.
    pub fn against(entry: &Entry, span: Span, blame: Blame) -> Verdict {
        let extent = entry.extent();
        let (kind, illegal) = if !entry.is_live() {
            (FindingKind::UseAfterFree, span)
        } else if span.start < extent.start {
            (FindingKind::Underflow, Span { end: span.end.min(extent.start), ..span })
        } else {
            (FindingKind::Overflow, Span { start: span.start.max(extent.end), ..span })
        };
        Verdict { kind, block: Some(entry.block), blame, rival: None, illegal }
    }
}

impl Heap {
    /// Judges a write by the program.
    pub fn judge(&self, access: &Access) -> Judgement {
        let span = access.span;
        let found = self.at(span.start).map(|found| found.1).filter(|entry| entry.pool != Pool::Device);
        let mut around = self.around(span.start).map(|found| found.1);
        let host = around.find(|entry| entry.is_live() && entry.hosts_pool && entry.extent.covers(span));
        let found = found.filter(|entry| host.is_none_or(|host| host.block.id != entry.block.id));
        if let Some(entry) = found.filter(|entry| entry.is_live()) {
            if entry.extent.covers(span) {
                return Judgement::Legal;
            }
            let from_above = self.walked_out(access).filter(|left| left.extent.start > span.start);
            let (entry, blame) = from_above.map_or((entry, Blame::Inside), |left| (left, Blame::Habit));
            return Judgement::Bad(Verdict::against(entry, span, blame));
        }
        // A write to more than a pool's freed object is the pool's own, as when it clears its memory.
        let freed = found.filter(|entry| host.is_none() || entry.extent.covers(span));
        if host.is_none() && self.owned.overlaps(span) {
            return Judgement::Bad(self.blame(access, freed));
        }
        // Between a pool's objects, and around blocks on foreign pages, lie other people's data.
        // Only a write that plainly comes from a block is held against it.
        let adjoins = |entry: &&Entry| entry.is_live() && !entry.hosts_pool && distance(entry.extent, span) < GRANULE;
        let holds_pointer = self.pointed_to(access).filter(|entry| adjoins(entry) && entry.extent.end <= span.start);
        let stepped_out = self.habit(access).filter(|entry| {
            adjoins(entry) && access.previous.is_some_and(|at| span.start.0.abs_diff(at.0) == span.len())
        });
        match (holds_pointer, stepped_out, freed) {
            (Some(entry), ..) => Judgement::Bad(Verdict::against(entry, span, Blame::BaseRegister)),
            (_, Some(entry), _) => Judgement::Bad(Verdict::against(entry, span, Blame::Habit)),
            (.., Some(entry)) => Judgement::Bad(Verdict::against(entry, span, Blame::Inside)),
            _ if host.is_some() => Judgement::Legal,
            _ => Judgement::NotHeap,
        }
    }

    fn pointed_to(&self, access: &Access) -> Option<&Entry> {
        access.pointers.iter().flatten().find_map(|pointer| self.at(*pointer)).map(|found| found.1)
    }

    /// The live block that the instruction wrote to a moment and a short step ago.
    fn habit(&self, access: &Access) -> Option<&Entry> {
        let previous = access.previous.filter(|previous| previous.0.abs_diff(access.span.start.0) <= LONGEST_STRIDE)?;
        self.live_at(previous)
    }

    /// The habit's block, if the instruction has left it at the pace that it had inside.
    fn walked_out(&self, access: &Access) -> Option<&Entry> {
        let (left, previous, before, span) =
            (self.habit(access)?, access.previous?, access.before_previous?, access.span);
        let keeps_pace = span.start.offset_from(previous) == previous.offset_from(before);
        // The very start of another block is no pointer by chance, unless it is only the write's own address.
        let names_other = |pointer: &Address| {
            *pointer != span.start
                && *pointer != left.extent.end
                && self
                    .at(*pointer)
                    .is_some_and(|(_, it)| it.block.span.start == *pointer && it.block.id != left.block.id)
        };
        (keeps_pace && left.extent.contains(before) && !access.pointers.iter().flatten().any(names_other))
            .then_some(left)
    }

    /// Chooses the block for a write that starts in no live one; `freed` is the freed block that it starts in.
    fn blame(&self, access: &Access, freed: Option<&Entry>) -> Verdict {
        let span = access.span;
        let [below, above] = self.neighbours(span);
        let (habit, walked_out) = (self.habit(access), self.walked_out(access));
        let entered = above.filter(|entry| entry.extent.overlaps(span));
        // What speaks for a live block more than the place speaks for a freed one.
        let live = walked_out.or(entered.filter(|_| freed.is_none_or(|freed| !freed.block.span.covers(span))));
        let live = live.map(|entry| (entry, Blame::Habit)).or_else(|| self.heir(freed?, access));
        // Compilers bias a base pointer, as for Fortran's arrays, and it may then lie in a neighbour.
        let is_biased = |pointed: &Entry| {
            let jumps_over = |habit: &Entry| pointed.extent.end <= habit.extent.start && habit.extent.end <= span.start;
            walked_out.is_some_and(|left| left.block.id != pointed.block.id)
                || habit.filter(|_| freed.is_none()).is_some_and(jumps_over)
        };
        let pointed = self.pointed_to(access).filter(|entry| (entry.is_live() || live.is_none()) && !is_biased(entry));
        let freed_below = (1..SLACK).find_map(|back| self.at(span.start - back)).map(|it| it.1);
        let freed_below = freed_below.filter(|it| !it.is_live() && span.end <= slack_end(it));
        let nearest = [below, above, freed_below].into_iter().flatten().min_by_key(|it| distance(it.extent, span));
        // An instruction that serves many blocks, as `memcpy`'s do, was in a far one by chance.
        let is_outdone = |habit: &Entry| {
            nearest.is_some_and(|it| distance(habit.extent, span) > 2 * distance(it.extent, span).max(SLACK))
        };
        let choice = (pointed.map(|entry| (entry, Blame::BaseRegister)).or(live))
            .or(freed.map(|entry| (entry, Blame::Inside)))
            .or(habit.filter(|it| !is_outdone(it)).map(|entry| (entry, Blame::Habit)))
            .or(nearest.map(|entry| (entry, Blame::Nearest)));
        let Some((entry, blame)) = choice else {
            return Verdict {
                kind: FindingKind::WildWrite,
                block: None,
                blame: Blame::Nearest,
                rival: None,
                illegal: span,
            };
        };
        let rival = [freed, below, above].into_iter().flatten().find(|other| other.block.id != entry.block.id);
        Verdict {
            rival: rival.filter(|_| entry.is_live()).map(|other| other.block),
            ..Verdict::against(entry, span, blame)
        }
    }

    /// A newer block that ends just before a write to `freed`. The allocator has cut it out of freed memory, so what
    /// lies behind it is its slack, and no longer much of a sign of a stale pointer.
    fn heir(&self, freed: &Entry, access: &Access) -> Option<(&Entry, Blame)> {
        let start = access.span.start;
        let pointers = access.pointers.iter().flatten().filter(|pointer| **pointer <= start);
        let ending_before = |address: &Address| (1..=SLACK).find_map(|back| self.live_at(*address - back));
        let heir =
            pointers.filter(|pointer| freed.block.span.contains(**pointer)).chain([&start]).find_map(ending_before)?;
        let is_newer = freed.block.freed.is_some_and(|free| free.event < heir.block.allocated.event);
        // `malloc` rounds all but its smallest blocks up to two granules, and an old block in the rest is gone too.
        let is_rounded = heir.pool == Pool::Malloc && heir.block.span.len() > GRANULE;
        let end = heir.block.span.end.align_up(if is_rounded { 2 * GRANULE } else { 1 });
        let taken = Span { end, ..heir.block.span };
        (is_newer && taken.overlaps(freed.block.span)).then_some((heir, Blame::Nearest))
    }

    fn live_at(&self, address: Address) -> Option<&Entry> {
        self.at(address).map(|found| found.1).filter(|entry| entry.is_live())
    }

    /// The nearest live blocks below and above, within reach.
    fn neighbours(&self, span: Span) -> [Option<&Entry>; 2] {
        let reach = span.len().min(LONGEST_STRIDE) + NEAR;
        let (below, above) = (Span { start: span.start - NEAR, end: span.start }, Span::at(span.start + 1, reach));
        if self.has_irregular_in(below.hull(above)) {
            return [
                (1..=NEAR).find_map(|back| self.live_at(span.start - back)),
                (1..=reach).find_map(|ahead| self.live_at(span.start + ahead)),
            ];
        }
        [self.regular_live_in(below).last(), self.regular_live_in(above).next()]
    }

    /// The verdict of this kind on a write, if the block for it lies right beside it or under it.
    pub fn judge_as(&self, kind: FindingKind, span: Span, blame: Blame) -> Option<Verdict> {
        let entry = match kind {
            FindingKind::UseAfterFree => self.at(span.start).map(|found| found.1),
            FindingKind::Overflow => {
                self.regular_live_in(Span { start: span.start - 2 * SLACK, end: span.start + 1 }).last()
            }
            FindingKind::Underflow => self.regular_live_in(Span::at(span.start, span.len() + 2 * SLACK)).next(),
            _ => None,
        };
        Some(Verdict::against(entry?, span, blame))
            .filter(|verdict| verdict.kind == kind && !verdict.illegal.is_empty())
    }

    /// Judges the address of an access that faulted, be it a read or a write.
    pub fn judge_fault(&self, address: Address) -> Option<Verdict> {
        let span = Span::at(address, 1);
        let verdict =
            |kind, block| Verdict { kind, block: Some(block), blame: Blame::Inside, rival: None, illegal: span };
        match self.at(address) {
            Some((_, entry)) if entry.pool == Pool::Device => Some(verdict(FindingKind::DevicePointer, entry.block)),
            Some((_, entry)) => (!entry.is_live()).then(|| verdict(FindingKind::UseAfterFree, entry.block)),
            None => self.unmapped_at(address).map(|block| verdict(FindingKind::UseAfterFree, block)),
        }
    }

    fn unmapped_at(&self, address: Address) -> Option<Block> {
        self.unmapped.iter().rev().find(|block| block.span.contains(address)).copied()
    }

    /// The block that a routine of `pool` means by `address`. A pool's first object shares its host's address.
    #[inline]
    pub fn meant_by(&self, address: Address, pool: Pool) -> Option<(Slot, &Entry)> {
        let regular = self.regular_at(address);
        if regular.is_some_and(|(_, entry)| entry.pool == pool && !entry.hosts_pool) {
            return regular;
        }
        let of_pool = || self.around(address).filter(|(_, entry)| entry.pool == pool);
        let live = of_pool().find(|(_, entry)| entry.is_live() && entry.block.span.start == address);
        live.or_else(|| of_pool().next()).or_else(|| self.at(address))
    }

    /// Judges a free by a routine of this pool and family.
    #[inline]
    pub fn judge_free(&self, address: Address, pool: Pool, family: Family) -> FreeVerdict {
        let bad = |block: Option<Block>| match block {
            Some(it) if it.span.start == address && it.freed.is_some() => {
                FreeVerdict::Bad(FindingKind::DoubleFree, block)
            }
            _ => FreeVerdict::Bad(FindingKind::InvalidFree, block),
        };
        let Some((slot, entry)) = self.meant_by(address, pool) else {
            // A wrapper steps back over a header of its own, also where the block has none.
            let after_header = || (1..=SLACK).find_map(|ahead| self.live_at(address + ahead)).map(|it| it.block);
            return bad(self.unmapped_at(address).or_else(after_header));
        };
        if !entry.is_live() || entry.block.span.start != address {
            return bad(Some(entry.block));
        }
        // `cudaFree` takes managed memory too.
        let same_pool = entry.pool == pool || (entry.pool, pool) == (Pool::Managed, Pool::Device);
        let same_family = entry.family == family || entry.family == Family::Any || family == Family::Any;
        if same_pool && same_family { FreeVerdict::Legal(slot) } else { FreeVerdict::Mismatched(slot) }
    }
}

/// Where the bytes end that `malloc` rounds a block up by.
fn slack_end(entry: &Entry) -> Address {
    (entry.extent.end + 8).align_up(SLACK).max(entry.extent.start + 2 * SLACK) - 8
}

/// The bytes between two spans; 0 where they touch or overlap.
fn distance(a: Span, b: Span) -> u64 {
    a.start.0.saturating_sub(b.end.0).max(b.start.0.saturating_sub(a.end.0))
}
