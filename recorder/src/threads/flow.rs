//! Control flow that is more than a call and its return: `longjmp`, exceptions, coroutines and signal handlers.
//!
//! None of these is logged as such, and only the stack pointer shows them. One that has risen has ended the calls below
//! it. One that was loaded is on a stack that was left earlier, a little further down the same, or on a new one. Where
//! that cannot be told the stack counts as new, at the price of callers that are marked as truncated.

use hunt_traces::PathId;
use iced_x86::{Decoder, Mnemonic, Register};

use super::call::OpenCall;
use super::names::UNNAMED;
use super::stack::{Ground, Level, Stack, Use};
use crate::log::site::Site;

/// How far below the stack pointer a new one may lie and still be on the same stack, as after a large `alloca`.
const LARGEST_THREAD_FRAME: u64 = 4 << 20;
/// Coroutines' stacks can be small and close together. Taking one for another would show wrong callers.
const LARGEST_OTHER_FRAME: u64 = 1024;

/// Where a stack pointer that was loaded leads, if that is neither further up this stack nor on one that was left.
pub enum Landing {
    /// A little further down the same stack.
    Below,
    /// As far down the same stack as a frame that the instruction makes.
    Frame,
    New,
}

/// Whether the instruction at `site` loads the stack pointer with a value that was just worked out from it, as clang's
/// `alloca` does.
fn is_own_frame(site: &Site) -> bool {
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

impl Stack {
    /// The instruction of the site with this number makes a call from `rsp`.
    pub fn call(&mut self, site: u32, rsp: u64, serial: u32) {
        self.levels.push(Level { slot: rsp.wrapping_sub(8), site, path: UNNAMED, serial, special: false });
    }

    /// Whether some call is over if the stack pointer is at `rsp`.
    #[inline(always)]
    pub fn ends_below(&self, rsp: u64) -> bool {
        self.top().slot < rsp || self.calls.last().is_some_and(|call| call.slot < rsp)
    }

    /// Whether a stack pointer that has risen to `rsp` may be on another stack.
    pub fn is_left_at(&self, rsp: u64) -> bool {
        rsp > self.high().saturating_add(8)
    }

    /// Ends whatever lay below `rsp`, and gives the allocators' calls among that. `other` is the stack that was left
    /// there, if any.
    pub fn rise_to(&mut self, rsp: u64, other: Option<Stack>) -> Vec<OpenCall> {
        if let Some(other) = other {
            *self = other;
        } else if rsp > self.high() {
            let base = &mut self.levels[0];
            if rsp - base.slot > LARGEST_OTHER_FRAME {
                base.path = PathId::TRUNCATED;
            }
            base.slot = rsp;
        }
        self.unwind(rsp);
        std::iter::from_fn(|| self.calls.pop_if(|call| call.slot < rsp)).collect()
    }

    pub fn is_further_up(&self, (from, to): (u64, u64)) -> bool {
        (from..=self.high()).contains(&to)
    }

    /// The instruction at `site` moves the stack pointer. `is_heap` is said of where it goes.
    pub fn landing(&self, site: &Site, (from, to): (u64, u64), is_heap: bool) -> Landing {
        let reach = if self.used_by == Use::Thread && !is_heap { LARGEST_THREAD_FRAME } else { LARGEST_OTHER_FRAME };
        // Below a block that is nearly used up may lie the next stack.
        if to < from && from - to <= reach && to >= self.ground.floor.min(from) {
            Landing::Below
        } else if to < from && is_own_frame(site) {
            Landing::Frame
        } else {
            Landing::New
        }
    }

    /// Goes on at `to` with `next`, which was left at `left_at`. Gives this one if it may be come back to.
    pub fn switch(&mut self, to: u64, left_at: u64, next: Stack) -> Option<Stack> {
        let old = std::mem::replace(self, next);
        // A handler that jumps out never goes on, and its frames lie where the stack that it left will grow.
        let is_over = old.used_by == Use::Handler && to > left_at + 8;
        (!is_over && (old.levels.len() > 1 || old.used_by != Use::Other)).then_some(old)
    }

    /// A stack whose callers are not known.
    pub fn unknown(rsp: u64, ground: Ground) -> Stack {
        Stack::new(rsp, PathId::TRUNCATED, Use::Other, ground)
    }
}
