//! Hands stacks from thread to thread.

use std::collections::BTreeMap;

use hunt_traces::{Address, Span};

use crate::threads::Stack;

/// A switch may come back to a little below where it left, and push its way up.
const RESUME_SLACK: u64 = 256;

/// The stacks that no thread is on, by where they were left. Coroutines move between threads, so a space has one set.
#[derive(Clone, Default)]
pub struct Parked(BTreeMap<u64, Stack>);

impl Parked {
    pub fn park(&mut self, left_at: u64, stack: Stack) {
        self.forget(Span { start: Address(left_at), end: Address(stack.high().max(left_at)) + 1 });
        self.0.insert(left_at, stack);
    }

    /// Takes out the stack that `rsp` is on, and says where it was left.
    pub fn take(&mut self, rsp: u64) -> Option<(u64, Stack)> {
        let on = self.0.range(..=rsp).next_back().filter(|(_, stack)| rsp <= stack.high() + 8);
        let left_at = *on.or_else(|| self.0.range(rsp..rsp.saturating_add(RESUME_SLACK)).next())?.0;
        self.0.remove_entry(&left_at)
    }

    /// These bytes hold no stack any more.
    pub fn forget(&mut self, span: Span) {
        while let Some((&left_at, _)) =
            self.0.range(..span.end.0).next_back().filter(|it| it.1.high().max(*it.0) >= span.start.0)
        {
            self.0.remove(&left_at);
        }
    }

    pub fn stacks(&mut self) -> impl Iterator<Item = &mut Stack> {
        self.0.values_mut()
    }
}
