//! Joins the recorder's parts, one for each instruction and stack, into findings, one for each mistake.
//!
//! First the parts of one library call on one buffer become one act: `memcpy` stores its head and then its far tail,
//! which may lie in another block. Then the acts of one kind, on one block, by one line of the user's become one
//! finding. Reads are joined in the same way. Last, a read that only fetches what its line then writes joins that write.

use std::ops::Range;

use hunt_traces::*;
use rustc_hash::FxHashMap;

use crate::stacks::stack::Stack;

/// Only a copy in vectors stores out of order.
const VECTOR_LENS: [u64; 3] = [16, 32, 64];
/// Bad bytes with no more than an allocator's header between them are one stretch.
const HEADER: u64 = 16;
/// One call can spoil very many blocks, so a part is compared with its latest acts alone.
const MOST_COMPARED: usize = 16;

/// The bad writes, reads or frees of one kind that one line of the user's made on one block.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    /// What is wrong.
    pub kind: FindingKind,
    /// When it first happened.
    pub event: EventId,
    /// When it last happened.
    pub last: EventId,
    /// Who did it first.
    pub thread: ThreadId,
    /// Where it first happened.
    pub stack: StackId,
    /// The whole first access; for a free, the pointer is its start.
    pub access: Span,
    /// From the block's start: the first illegal byte, a library call's lowest, or a bad free's pointer.
    pub offset: Option<i64>,
    /// From the lowest to the highest illegal byte of all the accesses.
    pub illegal: Span,
    /// How many writes, reads or frees there were.
    pub count: u64,
    /// The block that was meant, as it was at the time.
    pub block: Option<Block>,
    /// How sure the choice of that block is.
    pub blame: Blame,
    /// The other block that could have been meant.
    pub rival: Option<Block>,
    /// For a free, the routine called. For a read, the string routine or system call that made it.
    pub routine: Option<RoutineId>,
    /// The first access faulted, or libc stopped it. Where reads were not checked, it may have been one.
    pub faulted: bool,
    /// What was joined into this finding.
    pub parts: Vec<PartId>,
    /// The events before and after those of its parts, in which `reach` has found more of its writes.
    pub(crate) followed: [Range<EventId>; 2],
}

impl Finding {
    fn of(part: &FindingPart) -> Finding {
        let culprit = if part.kind.is_free() { part.access.start } else { part.first_illegal };
        Finding {
            kind: part.kind,
            event: part.first,
            last: part.last,
            thread: part.thread,
            stack: part.stack,
            access: part.access,
            offset: part.block.map(|block| culprit.offset_from(block.span.start)),
            illegal: part.illegal,
            count: part.count,
            block: part.block,
            blame: part.blame,
            rival: part.rival,
            routine: part.routine,
            faulted: part.faulted,
            parts: vec![part.id],
            followed: Default::default(),
        }
    }

    /// An access that the recorder took to be lawful, and that a crash has shown not to be.
    pub(crate) fn unseen(call: Call, kind: FindingKind, access: Span, block: Block) -> Finding {
        Finding {
            kind,
            event: call.event,
            last: call.event,
            thread: call.thread,
            stack: call.stack,
            access: if kind.is_free() { Span::at(access.start, 0) } else { access },
            offset: Some(access.start.offset_from(block.span.start)),
            illegal: access,
            count: 1,
            block: Some(block),
            blame: Blame::BaseRegister,
            rival: None,
            routine: kind.is_free().then_some(call.routine),
            faulted: false,
            parts: Vec::new(),
            followed: Default::default(),
        }
    }

    /// The order of a library call's stores means nothing to the user, so its lowest illegal byte speaks for it.
    fn of_library_call(part: &FindingPart) -> Finding {
        let offset = part.block.map(|block| part.illegal.start.offset_from(block.span.start));
        Finding { offset, ..Finding::of(part) }
    }

    /// Whether a stack has grown out of its block. No other underflow starts inside one.
    pub fn is_of_stack(&self) -> bool {
        (self.kind, self.blame) == (FindingKind::Underflow, Blame::Inside)
    }

    fn block_id(&self) -> Option<BlockId> {
        self.block.map(|block| block.id)
    }

    /// Whether later writes of the same library call are the same mistake, and not one with another of its buffers.
    fn goes_on_in(&self, later: &Finding) -> bool {
        let is_vector = |it: &Finding| VECTOR_LENS.contains(&it.access.len());
        let is_copy = (is_vector(self) || is_vector(later)) && self.stack != later.stack;
        let reach = Span { start: self.illegal.start - HEADER, end: self.illegal.end + HEADER };
        // A routine's contract gives each of its buffers whole.
        let is_piecemeal = self.routine.is_none() && later.routine.is_none();
        self.block_id() == later.block_id() || (is_piecemeal && (is_copy || reach.overlaps(later.illegal)))
    }

    fn absorb_same_call(&mut self, later: Finding) {
        if later.illegal.start < self.illegal.start {
            (self.kind, self.offset) = (later.kind, later.offset);
            (self.block, self.blame, self.rival) = (later.block, later.blame, later.rival);
        }
        self.absorb(later);
    }

    /// A load is judged before it runs, so its fault is no further read.
    fn absorb_fault(&mut self, fault: &FindingPart) {
        self.faulted |= self.count == 1;
        self.last = self.last.max(fault.last);
        self.parts.push(fault.id);
    }

    /// Whether its writes are updates such as `*p += 1`, whose first halves are these reads.
    fn writes_back(&self, read: &Finding) -> bool {
        let is_plain = read.routine.is_none() && read.access == self.access;
        // The last read of a loop may fault.
        is_plain && read.event < self.event && read.count <= self.count.saturating_add(1)
    }

    fn absorb(&mut self, later: Finding) {
        self.last = self.last.max(later.last);
        self.illegal = self.illegal.hull(later.illegal);
        self.count = self.count.saturating_add(later.count);
        self.parts.extend(later.parts);
    }
}

/// What stands for a line of the user's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Spot<'a> {
    Line(&'a [u8], u32),
    /// An instruction, by its module and offset, else by its address.
    Code(Option<ModuleId>, Option<u64>),
}

impl<'a> Spot<'a> {
    fn of(stack: &Stack<'a>, is_free: bool) -> Spot<'a> {
        let Some(lead) = stack.lead() else { return Spot::Code(None, None) };
        if let (Some(source), Some(line)) = (lead.source, lead.line) {
            return Spot::Line(&source.path, line);
        }
        // One loop has many stores once it is unrolled, and without lines only their call site unites them.
        let is_call_site = is_free || (stack.user.is_some() && stack.ends_in_library());
        let caller = stack.frames.iter().skip_while(|frame| frame.inlined).nth(1);
        let site = caller.filter(|_| !is_call_site).unwrap_or(lead);
        Spot::Code(site.module.map(|module| module.id), site.offset.or(site.pc.map(|pc| pc.0)))
    }
}

/// The findings in order of first occurrence.
pub(crate) fn join<'a>(
    parts: impl Iterator<Item = &'a FindingPart>,
    resolve: impl Fn(StackId) -> Stack<'a>,
    space_of: impl Fn(ThreadId) -> Option<SpaceId>,
) -> Vec<Finding> {
    let mut parts: Vec<_> = parts.collect();
    parts.sort_by_key(|part| (part.first, part.id));

    let mut seen_stacks = FxHashMap::default();
    let mut library_calls = FxHashMap::default();
    let mut acts: Vec<(Finding, Spot)> = Vec::new();
    // With the index of each one's act.
    let mut reads: Vec<(&FindingPart, usize)> = Vec::new();
    for part in parts {
        let is_read = part.kind.is_read();
        let is_same_read = |(read, _): &&(&FindingPart, usize)| {
            (read.thread, read.stack.callers) == (part.thread, part.stack.callers)
                && read.illegal.overlaps(part.illegal)
        };
        if is_read
            && part.faulted
            && let Some(&(_, index)) = reads.iter().filter(is_same_read).max_by_key(|(read, _)| read.last)
        {
            acts[index].0.absorb_fault(part);
            continue;
        }
        let is_free = part.kind.is_free();
        let (spot, is_library_call) = *seen_stacks.entry((part.stack, is_free)).or_insert_with(|| {
            let stack = resolve(part.stack);
            (Spot::of(&stack, is_free), !is_free && stack.ends_in_library())
        });
        let mut index = acts.len();
        if is_library_call {
            let act = Finding::of_library_call(part);
            let of_call: &mut Vec<usize> = library_calls.entry((part.thread, part.activation, is_read)).or_default();
            match of_call.iter().rev().take(MOST_COMPARED).copied().find(|index| acts[*index].0.goes_on_in(&act)) {
                Some(earlier) => {
                    acts[earlier].0.absorb_same_call(act);
                    index = earlier;
                }
                None => {
                    of_call.push(index);
                    acts.push((act, spot));
                }
            }
        } else {
            acts.push((Finding::of(part), spot));
        }
        if is_read {
            reads.push((part, index));
        }
    }

    let mut indexes = FxHashMap::default();
    let mut findings: Vec<Finding> = Vec::new();
    for (act, spot) in acts {
        // A forked copy of a block has the same id, and is another block.
        let key = (act.kind, space_of(act.thread), act.block_id(), spot);
        let index = *indexes.entry(key).or_insert(findings.len());
        match findings.get_mut(index) {
            Some(finding) => finding.absorb(act),
            None => findings.push(act),
        }
    }

    let mut is_kept = vec![true; findings.len()];
    for (&(kind, space, block, spot), &read) in indexes.iter().filter(|(key, _)| key.0.is_read()) {
        let write = indexes.get(&(kind.as_write(), space, block, spot));
        if let Some(&write) = write.filter(|write| findings[**write].writes_back(&findings[read])) {
            let parts = std::mem::take(&mut findings[read].parts);
            findings[write].parts.extend(parts);
            is_kept[read] = false;
        }
    }
    findings.into_iter().zip(is_kept).filter_map(|(finding, is_kept)| is_kept.then_some(finding)).collect()
}
