//! Checks a stack that lies in a block, as a coroutine's does.
//!
//! Pushes and stores through `rsp` are not logged. Away from its own stack a thread logs every call and every large
//! frame instead, and the kernel's frames for handlers are known too. These say how far down the stack has reached,
//! though not which bytes were written, so all between there and the block's start counts as one write of unknown bytes.

use hunt_heap::{Access, Entry, Judgement, Verdict};
use hunt_traces::{Address, Blame, BlockId, Contents, IncidentKind, PathId, Span, StackId};
use iced_x86::{Decoder, Mnemonic, Register};

use super::stack::{Stack, Use};
use super::state::Step;
use crate::log::site::Site;

/// A small frame and its red zone, of which nothing is logged.
const UNSEEN: u64 = 512;
/// A stack pointer further than this below the last one was loaded from somewhere, and is on another stack.
const LONGEST_STEP: u64 = 4096;
/// Of a larger frame, only this much is taken to be used.
const LARGEST_FRAME: u64 = 1 << 20;

/// The block that a stack lies in.
#[derive(Clone, Copy)]
pub struct Host {
    id: BlockId,
    start: Address,
    /// The block's start, or how far below it the stack has reached.
    lowest: Address,
}

/// Whether the instruction at `site` loads the stack pointer with a value that was just worked out from it, as clang's
/// `alloca` does.
pub fn is_own_frame(site: &Site) -> bool {
    let mut derived = vec![Register::RSP];
    for instruction in Decoder::with_ip(64, &site.excerpt.bytes, site.excerpt.start.0, 0) {
        let target = instruction.op0_register().full_register();
        let source = match instruction.mnemonic() {
            Mnemonic::Mov => instruction.op1_register(),
            Mnemonic::Lea => instruction.memory_base(),
            Mnemonic::Add | Mnemonic::Sub | Mnemonic::And | Mnemonic::Cmp | Mnemonic::Test => target,
            _ => Register::None,
        };
        let is_derived = derived.contains(&source);
        if instruction.ip() >= site.pc.0 {
            return is_derived;
        }
        derived.retain(|it| *it != target || target == Register::RSP);
        derived.extend((is_derived && target != Register::None).then_some(target));
    }
    false
}

impl Step<'_> {
    pub fn new_stack(&mut self, rsp: u64, callers: PathId, used_by: Use) -> Stack {
        let mut stack = Stack::new(rsp, callers, used_by);
        let heap = &mut self.space.heap;
        let Some(entry) = heap.at(Address(rsp) - 1).map(|found| found.0).and_then(|slot| heap.get_mut(slot)) else {
            return stack;
        };
        let start = entry.extent().start;
        stack.host = Some(Host { id: entry.block.id, start, lowest: start });
        stack.floor = if entry.is_live() { start.0 } else { rsp };
        if entry.is_live() && !std::mem::replace(&mut entry.opaque, true) && !self.ledger.all_writes {
            let span = entry.extent();
            self.space.veils.cover(span, self.ledger);
            // The cover begins with the next event, and the stack may be used long before another comes.
            self.ledger.incident(None, IncidentKind::Memory { span, contents: Contents::Unknown });
        }
        stack
    }

    fn host(&self) -> Option<(Host, Entry)> {
        let host = self.thread.stack.host?;
        Some((host, *self.space.heap.at(host.start).map(|found| found.1).filter(|entry| entry.block.id == host.id)?))
    }

    /// The stack grows over these bytes, which start below its floor.
    #[cold]
    pub fn grow_stack(&mut self, frame: Span, stack: StackId) {
        let Some((host, entry)) = self.host().filter(|it| self.can_judge(it.0.start)) else { return };
        if !entry.is_live() {
            self.thread.stack.floor = 0;
            return self.note_unseen_write(Verdict::against(&entry, frame, Blame::Inside), frame, stack);
        }
        let reached = Span { start: frame.start.max(frame.end - LARGEST_FRAME), end: host.lowest };
        if !reached.is_empty() && frame.end + LONGEST_STEP >= host.lowest {
            self.thread.stack.host = Some(Host { lowest: reached.start, ..host });
            if !self.ledger.all_writes {
                self.space.veils.cover(Span { start: reached.start - UNSEEN, end: host.start }, self.ledger);
            }
            self.note_unseen_write(Verdict::against(&entry, reached, Blame::Inside), reached, stack);
        }
    }

    /// The kernel has put a handler's frame at the top of an alternate stack.
    pub fn check_alternate_stack(&mut self, frame: Span, stack: StackId) {
        let access = Access { span: frame, ..Access::default() };
        if let (Judgement::Bad(verdict), true) = (self.space.heap.judge(&access), self.can_judge(frame.start)) {
            self.note_unseen_write(verdict, frame, stack);
        }
    }

    /// The verdict on a bad write to the running function's frame, where that has left the stack's block.
    pub fn judge_by_stack(&self, span: Span) -> Option<Verdict> {
        let (host, entry) = self.host()?;
        let reached = host.lowest.min(Address(self.thread.stack.top().slot));
        let is_near_floor = self.thread.stack.top().slot < host.start.0 + UNSEEN || host.lowest < host.start;
        (entry.is_live() && is_near_floor && (reached - UNSEEN..host.start).contains(&span.start))
            .then(|| Verdict::against(&entry, span, Blame::Inside))
    }

    /// A bad write of which only the place is known.
    pub fn note_unseen_write(&mut self, verdict: Verdict, span: Span, stack: StackId) {
        let event = self.ledger.incident(Some(stack), IncidentKind::Memory { span, contents: Contents::Unknown });
        let offence = self.offence(verdict, event, stack, span);
        self.ledger.findings.add(&offence);
    }
}
