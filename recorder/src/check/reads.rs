//! Judges the reads that the program's own shadow has found doubtful.
//!
//! Lawful reads are not logged, so nothing says where an instruction read before. A loop that leaves its block is
//! known by its bad reads alone: each adjoins the last, or lies just beyond a neighbour that the last adjoined.

use hunt_heap::{Access, Heap, Judgement, Verdict};
use hunt_traces::{Address, Blame, FindingKind, Gap, GapKind, IncidentKind, PathId, Span, StackId};

use super::model::Check;
use super::runs::extend;
use crate::allocators::{cuda, is_housekeeping};
use crate::log::shadow::GRANULE;
use crate::log::site::SMALLEST_WIDENED;
use crate::output::{Need, Offence};
use crate::threads::DetailId;

/// A loop reads from a few arrays at once.
const MOST_WALKS: usize = 4;
/// The other loads of an unrolled loop land within this distance of each other.
const UNROLLED: u64 = 256;
const SMALLEST_VECTOR: u64 = 8;

/// Bytes that one instruction read, or a routine or a system call of one argument.
#[derive(Clone, Copy)]
pub struct Read<'a> {
    pub site: DetailId,
    pub span: Span,
    pub pointers: [Option<Address>; 2],
    /// What a plain load saw. Any other read has none.
    pub bytes: &'a [u8],
    /// Its lanes were chosen by a mask, which the shadow knows nothing of.
    pub is_masked: bool,
    pub routine: Option<&'a str>,
}

/// The bad reads past one edge of a block.
#[derive(Clone, Copy)]
struct Walk {
    verdict: Verdict,
    reached: Span,
    callers: PathId,
    activation: u64,
}

/// A thread's latest, the newest first.
#[derive(Default)]
pub struct Walks(Vec<Walk>);

impl Walk {
    fn leads_to(&self, span: Span, activation: u64, heap: &Heap) -> bool {
        let (reached, len) = (self.reached, span.len());
        // The gap that it must have crossed, and the byte just beyond what it has reached.
        let (between, near) = match self.verdict.kind {
            FindingKind::Overflow if span.end > reached.start => {
                (Span { start: reached.end, end: span.start }, reached.end + len)
            }
            FindingKind::Underflow if span.start < reached.end => {
                (Span { start: span.end, end: reached.start }, reached.start - len - 1)
            }
            _ => return false,
        };
        let crosses_neighbour = || {
            let neighbour = heap.at(near).map(|it| it.1).filter(|entry| entry.is_live());
            neighbour.is_some_and(|entry| between.len() <= entry.extent().len() + 2 * len + 2 * GRANULE)
        };
        let is_same_call = activation == self.activation;
        let is_unchanged =
            self.verdict.block.is_some_and(|block| heap.at(block.span.start).is_some_and(|it| it.1.block == block));
        let passes_no_block =
            between.len() <= len || (is_same_call && between.len() <= UNROLLED && !heap.has_live_in(between));
        is_unchanged && (passes_no_block || (is_same_call && crosses_neighbour()))
    }
}

impl Walks {
    /// The verdict on a bad read, in the light of the earlier ones.
    fn follow(&mut self, judged: Verdict, read: &Read, by: (PathId, u64), heap: &Heap) -> Verdict {
        let ((callers, activation), span) = (by, read.span);
        // A register that holds the very start of a block is no pointer to it by chance.
        let starts_block =
            |pointer: &Address| judged.block.is_some_and(|it| it.span.start == *pointer && *pointer != span.start);
        let is_anchored = read.bytes.is_empty() && !read.is_masked || read.pointers.iter().flatten().any(starts_block);
        let goes_on = |walk: &Walk| {
            walk.callers == callers
                && (!is_anchored || walk.verdict.block == judged.block)
                && walk.leads_to(span, activation, heap)
        };
        let walk = self.0.iter().position(goes_on).map(|index| self.0.remove(index));
        let verdict = walk.and_then(|walk| extend(walk.verdict, span)).or_else(|| self.other_end(judged, span, heap));
        let verdict = verdict.unwrap_or(judged);
        if matches!(verdict.kind, FindingKind::Overflow | FindingKind::Underflow) {
            let reached = walk.map_or(verdict.illegal, |walk| walk.reached.hull(verdict.illegal));
            self.0.insert(0, Walk { verdict, reached, callers, activation });
            self.0.truncate(MOST_WALKS);
        }
        verdict
    }

    /// Between two blocks, a read belongs to the one whose other end the thread has just read past.
    fn other_end(&self, judged: Verdict, span: Span, heap: &Heap) -> Option<Verdict> {
        let rival = judged.rival.filter(|_| judged.blame == Blame::Nearest)?;
        let is_beside = rival.span.hull(span).len() - rival.span.len() <= span.len() + 2 * GRANULE;
        let is_known = |block| self.0.iter().any(|walk| walk.verdict.block == block);
        let (_, entry) =
            heap.at(rival.span.start).filter(|_| is_beside && is_known(Some(rival)) && !is_known(judged.block))?;
        let verdict = Verdict { rival: judged.block, ..Verdict::against(entry, span, Blame::Nearest) };
        (entry.is_live() && verdict.kind == FindingKind::Underflow).then_some(verdict)
    }

    /// The verdict on a read that faults at `address`, if a walk has led there.
    pub fn ending_at(&self, address: Address, callers: PathId) -> Option<Verdict> {
        let is_near = |walk: &&Walk| {
            Span::at(walk.reached.start - UNROLLED, walk.reached.len().saturating_add(2 * UNROLLED)).contains(address)
        };
        extend(self.0.iter().filter(|walk| walk.callers == callers).find(is_near)?.verdict, Span::at(address, 1))
    }
}

/// Compilers and hand-written loops load a whole aligned word or vector for a part of it, which cannot fault.
fn is_widened(read: &Read, heap: &Heap) -> bool {
    let (span, len) = (read.span, read.bytes.len() as u64);
    let is_live =
        |address| heap.at(address).is_some_and(|it| it.1.is_live() && !it.1.hosts_pool() && !it.1.extent().is_empty());
    len >= SMALLEST_WIDENED.into()
        && len.is_power_of_two()
        && span.start.0.is_multiple_of(len)
        && (span.start.0..span.end.0).step_by(SMALLEST_WIDENED.into()).map(Address).any(is_live)
}

impl Check<'_> {
    /// `walks` are the thread's.
    pub fn on_read(&mut self, read: &Read, stack: StackId, walks: &mut Walks) {
        let (span, heap) = (read.span, &self.model.heap);
        if !self.can_judge(span.start) || is_widened(read, heap) {
            return;
        }
        // What runs on from other memory into the heap is no fault of a block's.
        let access = Access { span, pointers: read.pointers, ..Access::default() };
        let judgement = if heap.holds(span.start) { heap.judge(&access) } else { Judgement::NotHeap };
        let Judgement::Bad(judged) = judgement else {
            let alarms = self.model.alarms.as_mut().filter(|_| !read.is_masked);
            return alarms.into_iter().for_each(|alarms| alarms.note_false(span, &self.model.heap));
        };
        if is_housekeeping(self.caller, read.site)
            || cuda::is_drivers_own(self.caller, read.site, judged.block, heap)
            || self.widen_to_estimate(span)
        {
            return;
        }
        if let Some(why) = self.reason_to_doubt(read, &judged) {
            let detail = format!("some reads of {} looked bad and were not judged: {why}", self.model.name);
            return self.ledger.gap(Gap::new(GapKind::Reads, detail));
        }
        let verdict = walks.follow(judged, read, (stack.callers, self.caller.stack.activation()), &self.model.heap);
        let event = self.ledger.incident(Some(stack), IncidentKind::BadRead { span, bytes: read.bytes.to_vec() });
        let routine = read.routine.map(|name| self.ledger.reader(name));
        let offence = self.offence(Verdict { kind: verdict.kind.as_read(), ..verdict }, event, stack, span);
        self.ledger.findings.add(&Offence { routine, ..offence });
        self.ledger.want(self.caller.sites.detail(read.site).site(), Need::Scope);
    }

    fn reason_to_doubt(&self, read: &Read, verdict: &Verdict) -> Option<&'static str> {
        let has_unnamed_routines = self.caller.module(read.site).is_some_and(|module| module.has_unnamed_readers);
        if has_unnamed_routines && (read.is_masked || read.bytes.len() as u64 >= SMALLEST_VECTOR) {
            return Some("its string routines have no names, and such routines load beyond a block by right");
        }
        self.may_be_unknown_block(read.site, verdict)
            .then_some("they may be its allocator's, or of blocks that hunt did not see it give out")
    }

    /// These objects were freed without a call for each, so they have no marks.
    pub fn note_unmarked_frees(&mut self, entry: DetailId) {
        if self.model.alarms.is_some() {
            let detail =
                format!("reads of what {} has freed all at once were not checked", self.caller.hook(entry).name);
            self.ledger.gap(Gap::new(GapKind::Reads, detail));
        }
    }
}
