//! Checks a stack that lies in a block, as a coroutine's does.
//!
//! Pushes and stores through `rsp` are not logged. Away from its own stack a thread logs every call and every large
//! frame instead, and the kernel's frames for handlers are known too. These say how far down the stack has reached,
//! though not which bytes were written, so all between there and the block's start counts as one write of unknown bytes.

use hunt_heap::{Access, Entry, Judgement, Verdict};
use hunt_traces::{Address, Blame, Contents, IncidentKind, Span, StackId};

use super::model::Check;
use crate::threads::{Ground, Host};

/// A small frame and its red zone, of which nothing is logged.
const UNSEEN: u64 = 512;
/// A stack pointer further than this below the last one was loaded from somewhere, and is on another stack.
const LONGEST_STEP: u64 = 4096;
/// Of a larger frame, only this much is taken to be used.
const LARGEST_FRAME: u64 = 1 << 20;

impl Check<'_> {
    /// A new stack begins at `rsp`.
    pub fn ground_at(&mut self, rsp: u64) -> Ground {
        let heap = &mut self.model.heap;
        let Some(entry) = heap.at(Address(rsp) - 1).map(|found| found.0).and_then(|slot| heap.get_mut(slot)) else {
            return Ground::default();
        };
        let start = entry.extent().start;
        let host = Some(Host { id: entry.block.id, start, lowest: start });
        let ground = Ground { host, floor: if entry.is_live() { start.0 } else { rsp } };
        if entry.is_live() && !std::mem::replace(&mut entry.opaque, true) && !self.ledger.all_writes {
            let span = entry.extent();
            self.model.opaque.cover(span, self.ledger);
            // The cover begins with the next event, and the stack may be used long before another comes.
            self.ledger.incident(None, IncidentKind::Memory { span, contents: Contents::Unknown });
        }
        ground
    }

    fn host(&self) -> Option<(Host, Entry)> {
        let host = self.caller.stack.ground.host?;
        Some((host, *self.model.heap.at(host.start).map(|found| found.1).filter(|entry| entry.block.id == host.id)?))
    }

    /// The stack grows over these bytes, which start below its floor. Gives what lies under it then.
    #[cold]
    pub fn grow_stack(&mut self, frame: Span, stack: StackId) -> Ground {
        let mut ground = self.caller.stack.ground;
        let Some((host, entry)) = self.host().filter(|it| self.can_judge(it.0.start)) else { return ground };
        if !entry.is_live() {
            self.note_unseen_write(Verdict::against(&entry, frame, Blame::Inside), frame, stack);
            return Ground { floor: 0, ..ground };
        }
        let reached = Span { start: frame.start.max(frame.end - LARGEST_FRAME), end: host.lowest };
        if !reached.is_empty() && frame.end + LONGEST_STEP >= host.lowest {
            ground.host = Some(Host { lowest: reached.start, ..host });
            if !self.ledger.all_writes {
                self.model.opaque.cover(Span { start: reached.start - UNSEEN, end: host.start }, self.ledger);
            }
            self.note_unseen_write(Verdict::against(&entry, reached, Blame::Inside), reached, stack);
        }
        ground
    }

    /// The kernel has put a handler's frame at the top of an alternate stack.
    pub fn check_alternate_stack(&mut self, frame: Span, stack: StackId) {
        let access = Access { span: frame, ..Access::default() };
        if let (Judgement::Bad(verdict), true) = (self.model.heap.judge(&access), self.can_judge(frame.start)) {
            self.note_unseen_write(verdict, frame, stack);
        }
    }

    /// The verdict on a bad write to the running function's frame, where that has left the stack's block.
    pub fn judge_by_stack(&self, span: Span) -> Option<Verdict> {
        let (host, entry) = self.host()?;
        let reached = host.lowest.min(Address(self.caller.stack.top().slot));
        let is_near_floor = self.caller.stack.top().slot < host.start.0 + UNSEEN || host.lowest < host.start;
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
