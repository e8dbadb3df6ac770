//! Hands calls, returns, switches of stack and signals on.

use hunt_traces::{Address, Contents, Data, IncidentKind, Shape, Span, StackId};

use super::state::Turn;
use crate::allocators::calls::has_result;
use crate::log::notice::Signal;
use crate::sites::Kind;
use crate::threads::{DetailId, Landing, RED_ZONE, Stack, Use, Written};

/// What the kernel may push for a handler, with every vector and tile register.
const LARGEST_SIGNAL_FRAME: u64 = 12 << 10;
/// The kernel may leave this much unused at the top of an alternate stack.
const FRAME_ALIGNMENT: u64 = 64;

impl Turn<'_> {
    pub fn on_call(&mut self, site: u32, rsp: u64) {
        self.rise_to(rsp);
        if rsp.wrapping_sub(8) < self.thread.stack.ground.floor
            && let Some(site) = self.space.sites.find(site as usize, self.ledger)
        {
            self.on_frame(site, rsp, 8);
        }
        if self.ledger.all_writes {
            self.push_return_address(site as usize, Address(rsp) - 8);
        }
        self.thread.serial = self.thread.serial.wrapping_add(1);
        self.thread.stack.call(site, rsp, self.thread.serial);
    }

    /// The instruction at `site` moves the stack pointer down from `rsp` by `len`.
    pub fn on_frame(&mut self, site: DetailId, rsp: u64, len: u64) {
        self.rise_to(rsp);
        if let Some(start) = rsp.checked_sub(len).filter(|start| *start < self.thread.stack.ground.floor) {
            let stack = self.stack_at(site);
            self.thread.stack.ground = self.check(|check| check.grow_stack(Span::at(Address(start), len), stack));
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
            self.check(|check| check.on_copy_returned(activation, Address(result)));
        }
        // `delete[]` reaches `free` by jumps, so one return can end several calls.
        while let Some(call) = self.thread.stack.calls.last().filter(|call| call.slot == rsp) {
            let call = if has_result(call) { Some(*call) } else { None };
            self.thread.stack.calls.pop();
            call.inspect(|call| self.close_call(call, result));
        }
        self.thread.stack.unwind(rsp.saturating_add(1));
    }

    /// The stack pointer is at `rsp`, so whatever lay below it is over.
    #[inline(always)]
    pub fn rise_to(&mut self, rsp: u64) {
        if self.thread.stack.ends_below(rsp) {
            self.leave_calls(rsp);
        }
    }

    fn leave_calls(&mut self, rsp: u64) {
        let other = self.thread.stack.is_left_at(rsp).then(|| self.space.parked.take(rsp)).flatten();
        for call in self.thread.stack.rise_to(rsp, other.map(|(_, stack)| stack)) {
            self.space.model.abandon(&call);
        }
    }

    fn unknown_stack(&mut self, rsp: u64) -> Stack {
        Stack::unknown(rsp, self.check(|check| check.ground_at(rsp)))
    }

    pub fn on_switch(&mut self, site: DetailId, from: u64, to: u64) {
        if self.thread.stack.is_further_up((from, to)) {
            return self.rise_to(to);
        }
        let (instruction, is_heap) = (self.space.sites.detail(site).site(), self.space.model.heap.holds(Address(to)));
        let (left_at, next) = match self.space.parked.take(to) {
            Some(resumed) => resumed,
            None => match self.thread.stack.landing(instruction, (from, to), is_heap) {
                Landing::Below => return,
                Landing::Frame => return self.on_frame(site, from, from - to),
                Landing::New => (to, self.unknown_stack(to)),
            },
        };
        if let Some(left) = self.thread.stack.switch(to, left_at, next) {
            self.space.parked.park(from, left);
        }
        self.rise_to(to);
    }

    pub fn on_signal(&mut self, signal: &Signal) {
        let rsp = signal.registers.rsp().0;
        self.rise_to(rsp);
        let stack = StackId { callers: self.path(), frame: self.space.sites.frame_at(&signal.site, self.ledger) };
        let event = self.ledger.incident(Some(stack), IncidentKind::Signal { number: signal.number });
        self.thread.stack.mute(signal.awaited);
        let (mut candidate, walks) = (self.thread.candidate.take(), std::mem::take(&mut self.thread.walks));
        self.check(|check| check.on_signal(signal, stack, event, &walks, &mut candidate));
        self.thread.walks = walks;
        (self.thread.interrupted, self.thread.candidate) = (Some((stack, rsp)), candidate);
    }

    /// The kernel has started a handler at `rsp`. It has a stack of its own, since it is inside no allocator call.
    pub fn on_handler(&mut self, rsp: u64, alternate: Option<Address>) {
        let Some((interrupted, left_at)) = self.thread.interrupted.take() else { return };
        if self.ledger.all_writes {
            let frame = Span::at(Address(rsp), left_at.wrapping_sub(rsp + RED_ZONE).min(LARGEST_SIGNAL_FRAME));
            self.ledger.incident(None, IncidentKind::Memory { span: frame, contents: Contents::Unknown });
        }
        let callers = self.ledger.paths.of(interrupted);
        let ground = if let Some(top) = alternate {
            self.check(|check| {
                check.check_alternate_stack(Span { start: Address(rsp), end: top - FRAME_ALIGNMENT }, interrupted);
                check.ground_at(rsp)
            })
        } else {
            if rsp < self.thread.stack.ground.floor {
                let frame = Span { start: Address(rsp), end: Address(left_at) };
                self.thread.stack.ground = self.check(|check| check.grow_stack(frame, interrupted));
            }
            self.thread.stack.ground
        };
        let handler = Stack::new(rsp, callers, Use::Handler, ground);
        self.space.parked.park(left_at, std::mem::replace(&mut self.thread.stack, handler));
    }

    pub fn on_resumed(&mut self, rsp: u64) {
        self.thread.stack = match self.space.parked.take(rsp) {
            Some((_, stack)) => stack,
            None => self.unknown_stack(rsp),
        };
        self.rise_to(rsp);
    }
}
