//! Control flow that is more than a call and its return: `longjmp`, exceptions, coroutines and signal handlers.

use hunt_traces::{Address, Contents, Data, IncidentKind, PathId, Shape, Span};

use super::overrun::is_own_frame;
use super::paths::UNNAMED;
use super::sites::{DetailId, Kind};
use super::stack::{Level, Stack, Use};
use super::state::Step;
use super::writes::Written;

/// How far below the stack pointer a new one may lie and still be on the same stack, as after a large `alloca`.
const LARGEST_THREAD_FRAME: u64 = 4 << 20;
/// Coroutines' stacks can be small and close together. Taking one for another would show wrong callers.
const LARGEST_OTHER_FRAME: u64 = 1024;
/// What the kernel may push for a handler, with every vector and tile register.
const LARGEST_SIGNAL_FRAME: u64 = 12 << 10;
/// The kernel may leave this much unused at the top of an alternate stack.
const FRAME_ALIGNMENT: u64 = 64;
pub const RED_ZONE: u64 = 128;

impl Step<'_> {
    pub fn on_call(&mut self, site: u32, rsp: u64) {
        self.rise_to(rsp);
        if rsp.wrapping_sub(8) < self.thread.stack.floor
            && let Some(site) = self.space.sites.find(site as usize, self.ledger)
        {
            self.on_frame(site, rsp, 8);
        }
        if self.ledger.all_writes {
            self.push_return_address(site as usize, Address(rsp) - 8);
        }
        self.thread.serial = self.thread.serial.wrapping_add(1);
        let level =
            Level { slot: rsp.wrapping_sub(8), site, path: UNNAMED, serial: self.thread.serial, special: false };
        self.thread.stack.levels.push(level);
    }

    /// The instruction at `site` moves the stack pointer down from `rsp` by `len`.
    pub fn on_frame(&mut self, site: DetailId, rsp: u64, len: u64) {
        self.rise_to(rsp);
        if let Some(start) = rsp.checked_sub(len).filter(|start| *start < self.thread.stack.floor) {
            let stack = self.stack_at(site);
            self.grow_stack(Span::at(Address(start), len), stack);
        }
    }

    /// A call is a write too, and tells the replayer where each frame lies.
    fn push_return_address(&mut self, number: usize, slot: Address) {
        let Some(site) = self.space.sites.find(number, self.ledger) else { return };
        if let Kind::Call { return_to, .. } = self.space.sites.detail(site).kind {
            let (span, data) = (Span::at(slot, 8), Data::Word(return_to.0));
            let written = Written {
                number: Some(number),
                site,
                shape: Shape::Scalar(8),
                kernel: false,
                span,
                data,
                pointers: [None; 2],
            };
            self.keep(&written, self.thread.stack.is_inside_allocator());
        }
    }

    #[inline]
    pub fn on_return(&mut self, rsp: u64, result: u64) {
        self.rise_to(rsp);
        if let Some((_, activation)) = self.thread.bad_copy.take_if(|copy| copy.0 == rsp) {
            self.on_copy_returned(activation, Address(result));
        }
        // `delete[]` reaches `free` by jumps, so one return can end several calls.
        while let Some(call) = self.thread.stack.calls.last().filter(|call| call.slot == rsp) {
            let call = if Step::has_result(call) { Some(*call) } else { None };
            self.thread.stack.calls.pop();
            call.inspect(|call| self.close_call(call, result));
        }
        self.thread.stack.unwind(rsp.saturating_add(1));
    }

    /// The stack pointer is at `rsp`, so whatever lay below it is over.
    #[inline(always)]
    pub fn rise_to(&mut self, rsp: u64) {
        let stack = &self.thread.stack;
        if stack.top().slot < rsp || stack.calls.last().is_some_and(|call| call.slot < rsp) {
            self.leave_calls(rsp);
        }
    }

    fn leave_calls(&mut self, rsp: u64) {
        if rsp > self.thread.stack.high() {
            self.leave_upward(rsp);
        }
        while let Some(call) = self.thread.stack.calls.pop_if(|call| call.slot < rsp) {
            self.abandon_call(&call);
        }
        self.thread.stack.unwind(rsp);
    }

    #[cold]
    fn leave_upward(&mut self, rsp: u64) {
        let is_just_above = rsp - self.thread.stack.high() <= 8;
        match (!is_just_above).then(|| self.space.parked.take(rsp)).flatten() {
            Some((_, stack)) => self.thread.stack = stack,
            None => {
                let base = &mut self.thread.stack.levels[0];
                if rsp - base.slot > LARGEST_OTHER_FRAME {
                    base.path = PathId::TRUNCATED;
                }
                base.slot = rsp;
            }
        }
    }

    pub fn on_switch(&mut self, site: DetailId, from: u64, to: u64) {
        let stack = &self.thread.stack;
        if (from..=stack.high()).contains(&to) {
            return self.rise_to(to);
        }
        let is_thread_stack = stack.used_by == Use::Thread && !self.space.heap.holds(Address(to));
        let reach = if is_thread_stack { LARGEST_THREAD_FRAME } else { LARGEST_OTHER_FRAME };
        let (left_at, next) = match self.space.parked.take(to) {
            Some(found) => found,
            // Below a block that is nearly used up may lie the next stack.
            None if to < from && from - to <= reach && to >= self.thread.stack.floor.min(from) => return,
            None if to < from && is_own_frame(self.space.sites.detail(site).site()) => {
                return self.on_frame(site, from, from - to);
            }
            None => (to, self.new_stack(to, PathId::TRUNCATED, Use::Other)),
        };
        let old = std::mem::replace(&mut self.thread.stack, next);
        // A handler that jumps out never goes on, and its frames lie where the stack that it left will grow.
        let is_over = old.used_by == Use::Handler && to > left_at + 8;
        if !is_over && (old.levels.len() > 1 || old.used_by != Use::Other) {
            self.space.parked.park(from, old);
        }
        self.rise_to(to);
    }

    /// The kernel has started a handler at `rsp`. It has a stack of its own, since it is inside no allocator call.
    pub fn on_handler(&mut self, rsp: u64, alternate: Option<Address>) {
        let Some((interrupted, left_at)) = self.thread.interrupted.take() else { return };
        if self.ledger.all_writes {
            let frame = Span::at(Address(rsp), left_at.wrapping_sub(rsp + RED_ZONE).min(LARGEST_SIGNAL_FRAME));
            self.ledger.incident(None, IncidentKind::Memory { span: frame, contents: Contents::Unknown });
        }
        let callers = self.ledger.paths.of(interrupted);
        let handler = if let Some(top) = alternate {
            self.check_alternate_stack(Span { start: Address(rsp), end: top - FRAME_ALIGNMENT }, interrupted);
            self.new_stack(rsp, callers, Use::Handler)
        } else {
            if rsp < self.thread.stack.floor {
                self.grow_stack(Span { start: Address(rsp), end: Address(left_at) }, interrupted);
            }
            let Stack { host, floor, .. } = self.thread.stack;
            Stack { host, floor, ..Stack::new(rsp, callers, Use::Handler) }
        };
        self.space.parked.park(left_at, std::mem::replace(&mut self.thread.stack, handler));
    }

    pub fn on_resumed(&mut self, rsp: u64) {
        self.thread.stack = match self.space.parked.take(rsp) {
            Some((_, stack)) => stack,
            None => self.new_stack(rsp, PathId::TRUNCATED, Use::Other),
        };
        self.rise_to(rsp);
    }
}
