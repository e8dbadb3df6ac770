//! Hands the entries and returns of allocators' routines on.

use hunt_traces::{Address, Span};

use super::state::Turn;
use crate::allocators::Entering;
use crate::log::record::Record;
use crate::tables::hooks::Role;
use crate::threads::{DetailId, Entrance, OpenCall};

impl Turn<'_> {
    #[inline]
    pub fn on_hook(&mut self, entry: DetailId, of: Entrance, record: Record) {
        self.rise_to(record.word(4));
        if matches!(of.role, Role::Unlisted | Role::Inner | Role::Door { .. })
            && !self.space.allocators.is_way_in(&self.thread.stack, of, self.ledger.last_event())
        {
            return;
        }
        if let Role::Door { calls_out } = of.role {
            self.path();
            return self.check(|check| check.on_door(entry, calls_out));
        }
        let mut call = self.open_call(entry, of, record);
        if !call.hidden && !call.of.labels_only {
            if matches!(of.role, Role::Free | Role::Resize) && call.pointer.0 != 0 {
                self.check(|check| {
                    let release = check.allocators.release(check.caller, &call);
                    check.begin_release(&mut call, release);
                });
            } else if of.role != Role::Allocate {
                self.begin_rare_call(&call);
            }
        }
        self.thread.stack.enter(call);
    }

    #[inline]
    pub fn open_call(&mut self, entry: DetailId, of: Entrance, record: Record) -> OpenCall {
        let mut stack = self.stack_at(entry);
        if of.is_linked_in {
            stack = self.thread.stack.caller(&mut self.space.sites.names(self.ledger)).unwrap_or(stack);
        }
        let entering = Entering { entry, of, record, stack, last_event: self.ledger.last_event() };
        self.check(|check| check.allocators.open(check.caller, entering, &check.model.heap))
    }

    #[cold]
    fn begin_rare_call(&mut self, call: &OpenCall) {
        if call.of.role == Role::Duplicate {
            self.thread.copied = Span::default();
        }
        self.check(|check| {
            let intent = check.allocators.intent(check.caller, call);
            check.begin(call, intent);
        });
    }

    pub fn measures_unknown_block(&self) -> bool {
        let call = self.thread.stack.calls.last().filter(|call| call.of.role == Role::Measure);
        call.is_some_and(|call| self.space.model.heap.at(call.pointer).is_none_or(|(_, entry)| !entry.is_live()))
    }

    #[inline]
    pub fn close_call(&mut self, call: &OpenCall, result: u64) {
        let has_allocated = if call.of.is_plain && result != 0 && self.space.model.fact.allocator.is_some() {
            self.check(|check| {
                let (span, request) = check.allocators.close_plain(check.caller, call, Address(result));
                check.allocate(span, request, None)
            })
        } else {
            self.close_any_call(call, result)
        };
        if has_allocated {
            self.space.allocators.operators.note_wrapping(&mut self.thread.stack);
        }
    }

    #[inline(never)]
    fn close_any_call(&mut self, call: &OpenCall, result: u64) -> bool {
        let copied = self.thread.copied;
        self.check(|check| {
            if call.is_doubted {
                check.close_doubted(call, result);
            }
            let change = check.allocators.close(check.caller, call, result, copied, &check.model.heap);
            check.apply(call, change)
        })
    }
}
