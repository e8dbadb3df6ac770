//! A reader's own copy of the innermost calls of a stack.

use hunt_traces::PathId;

use crate::threads::Level;

pub const ROOM: usize = 256;
/// Most stretches return from few calls that they have not made.
const FETCHED_AT_ONCE: usize = 6;

pub struct Levels {
    pub items: [Level; ROOM],
    /// Where the innermost lies, and the outermost that has been fetched.
    pub top: usize,
    low: usize,
    /// A return from this depth must [`Levels::fetch`] first, so that the caller's caller is there too.
    pub guard: usize,
    /// How many of the stack's have not been fetched.
    pub unfetched: usize,
}

impl Levels {
    pub fn new() -> Levels {
        let none = Level { slot: 0, site: 0, path: PathId::ROOT, serial: 0, special: true };
        Levels { items: [none; ROOM], top: 0, low: 0, guard: 0, unfetched: 0 }
    }

    pub fn start(&mut self, stack: &[Level]) {
        (self.top, self.low, self.unfetched) = (ROOM / 2 - 1, ROOM / 2, stack.len());
        self.fetch(stack);
    }

    /// Says whether there were more, and room for them.
    pub fn fetch(&mut self, stack: &[Level]) -> bool {
        let count = FETCHED_AT_ONCE.min(self.unfetched).min(self.low);
        (self.low, self.unfetched) = (self.low - count, self.unfetched - count);
        self.items[self.low..][..count].copy_from_slice(&stack[self.unfetched..][..count]);
        self.guard = self.low + usize::from(self.unfetched > 0);
        count > 0
    }

    /// Makes room on both sides again, as far as that loses nothing.
    pub fn centre(&mut self) {
        let len = self.top + 1 - self.low;
        let low = (ROOM - len) / 2;
        self.items.copy_within(self.low..=self.top, low);
        (self.low, self.top, self.guard) = (low, low + len - 1, self.guard - self.low + low);
    }

    #[inline(always)]
    pub fn top(&mut self) -> &mut Level {
        &mut self.items[self.top % ROOM]
    }

    #[inline(always)]
    pub fn caller(&self) -> Option<&Level> {
        (self.top > self.low).then(|| &self.items[(self.top - 1) % ROOM])
    }

    pub fn fetched(&self) -> &[Level] {
        &self.items[self.low..=self.top]
    }
}
