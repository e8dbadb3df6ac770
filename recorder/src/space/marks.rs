//! Keeps the [shadow](crate::log::shadow) in step with the program's mappings and limits.

use std::sync::Arc;

use hunt_traces::{Address, Span, SpanSet};
use libc::*;

use super::State;
use super::call::Call;
use crate::log::layout::{Field, PAGE, awaited, field};
use crate::log::notice::{MemoryChange, ThreadLog};
use crate::log::shadow::Shadow;
use crate::translate::emit::RSP;
use crate::{limits, procfs};

/// Of more new memory, most is about to be one block or is only reserved. What is left over lies at its end.
const MOST_FORBIDDEN: u64 = 1 << 20;
const FORBIDDEN_END: u64 = 256 << 10;

pub struct Marks {
    pub shadow: Arc<Shadow>,
    /// What allocators have mapped. Other memory is left alone, since its marks would be those of other addresses too.
    pub allocators: SpanSet,
}

/// That of the call of `malloc` or its kin that the thread is in.
fn allocators_order(log: &ThreadLog) -> Option<u32> {
    let order = log.get(Field(field::CALLS.0 + (log.get(field::DEPTH) as usize & awaited::DEEPEST) + 8)) as u32;
    (log.get(field::saved(RSP.0)) <= log.get(field::AWAITED) && awaited::is_of_malloc(order)).then_some(order)
}

impl Marks {
    fn forget(&mut self, span: Span, tid: i32) {
        self.allocators.within(span).for_each(|part| self.shadow.clear(part, u8::MAX, tid));
        self.allocators.remove(span);
    }

    /// An allocator can use these bytes from now on, and has given none of them out.
    fn forbid(&self, span: Span) {
        let len = if span.len() <= MOST_FORBIDDEN { span.len() } else { FORBIDDEN_END };
        self.shadow.forbid(Span { start: span.end - len, ..span });
    }

    pub fn on_change(&mut self, change: &MemoryChange, call: &Call, log: &ThreadLog) {
        let new = match *change {
            MemoryChange::Unmapping(span) => return self.forget(span, call.tid),
            MemoryChange::Mapped { span, .. } | MemoryChange::Grew(span) => span,
            MemoryChange::Moved { to: Some(to), .. } => {
                let from = Span::at(call.pointer(0), call.arguments[1]).aligned(PAGE as u64);
                let kept = if to.start == from.start { from.end.min(to.end) } else { from.start };
                self.forget(Span { start: kept, ..from }, call.tid);
                if to.start == from.start { Span { start: kept, ..to } } else { to }
            }
            _ => return,
        };
        self.forget(new, call.tid);
        if allocators_order(log).is_some() && !new.is_empty() {
            self.allocators.insert(new);
            if call.number != SYS_mmap || call.arguments[2] as c_int & PROT_READ != 0 {
                self.forbid(new);
            }
        }
    }

    /// glibc opens a thread's arena page by page.
    pub fn on_protected(&self, span: Span, call: &Call, log: &ThreadLog) {
        if call.result == 0 && allocators_order(log).is_some_and(|order| order & awaited::GLIBC != 0) {
            self.forbid(span);
        }
    }
}

#[allow(non_upper_case_globals, reason = "libc spells the numbers so")]
impl State {
    /// The shadow counts against the limits on memory, so it shrinks before one is set.
    pub(super) fn before_limit(&mut self, call: &Call, log: &ThreadLog) {
        let [first, second, third, ..] = call.arguments;
        let (resource, new) = match call.number {
            SYS_prlimit64 if first as c_int == 0 || procfs::process_of(call.tid) == Some(first as c_int) => {
                (second, third)
            }
            SYS_setrlimit => (first, second),
            _ => return,
        };
        let is_on_memory = [RLIMIT_AS as c_int, RLIMIT_DATA as c_int].contains(&(resource as c_int));
        let Some(limit) = self.memory.word(Address(new)).filter(|_| is_on_memory) else { return };
        let Some(Marks { shadow, .. }) = &self.marks else { return };
        let (len, old) = (limits::shadow_within(limit), shadow.mapping());
        if len < shadow.len() {
            shadow.fold(len, call.tid);
            self.cache.set_shadow(shadow);
            // An earlier order is still there if a signal came before it was carried out.
            let end = old.end.0.max(log.get(field::UNMAP_END));
            log.set(field::UNMAP_START, shadow.mapping().end.0);
            log.set(field::UNMAP_END, end);
        }
    }
}
