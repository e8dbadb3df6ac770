//! Shadow stacks: the calls that are under way on each stack of the program.
//!
//! A return is matched by the slot that held its address. Where the callers of a stack are not known, they are marked
//! as truncated and never guessed.

use hunt_traces::{Address, BlockId, PathId, StackId};

use super::call::OpenCall;
use super::names::{DetailId, Names, UNNAMED};
use super::recent_paths::RecentPaths;

const NO_SITE: u32 = u32::MAX;

/// One call.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Level {
    /// Where its return address lies.
    pub slot: u64,
    /// The call's site by number; once the level has its path, by [`DetailId`].
    pub site: u32,
    /// Most calls write nothing to the heap, so a path is looked up only when an event needs it.
    pub path: PathId,
    /// Tells this call from others of the same thread.
    pub serial: u32,
    /// Its return needs more than a pop.
    pub special: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// The stack that a thread started on.
    Thread,
    Handler,
    Other,
}

/// The block that a stack lies in.
#[derive(Clone, Copy)]
pub struct Host {
    pub id: BlockId,
    pub start: Address,
    /// The block's start, or how far below it the stack has reached.
    pub lowest: Address,
}

/// What lies under a stack.
#[derive(Clone, Copy, Default)]
pub struct Ground {
    pub host: Option<Host>,
    /// Frames below this address are outside the host, or it is freed; 0 without one.
    pub floor: u64,
}

#[derive(Clone)]
pub struct Stack {
    /// The first is no call: its slot is the highest address known to be on this stack.
    pub levels: Vec<Level>,
    pub calls: Vec<OpenCall>,
    pub used_by: Use,
    pub ground: Ground,
    /// The depth and the serial of a string routine's call that a signal has interrupted.
    muted: Option<(usize, u32)>,
}

impl Stack {
    pub fn new(rsp: u64, callers: PathId, used_by: Use, ground: Ground) -> Stack {
        let base = Level { slot: rsp, site: NO_SITE, path: callers, serial: 0, special: true };
        Stack { levels: vec![base], calls: Vec::new(), used_by, ground, muted: None }
    }

    pub fn high(&self) -> u64 {
        self.levels[0].slot
    }

    #[inline]
    pub fn top(&self) -> &Level {
        &self.levels[self.levels.len() - 1]
    }

    #[inline]
    pub fn is_inside_allocator(&self) -> bool {
        self.calls.last().is_some_and(|call| call.inside)
    }

    /// A handler can make the program forget that it is in the routine with this slot, whose loads then get logged.
    pub fn mute(&mut self, slot: u64) {
        let depth = self.levels.iter().rposition(|level| level.slot >= slot).filter(|it| self.levels[*it].slot == slot);
        self.muted = depth.map(|depth| (depth, self.levels[depth].serial)).or(self.muted);
    }

    pub fn is_muted(&self) -> bool {
        self.muted.is_some_and(|(depth, serial)| self.levels.get(depth).is_some_and(|level| level.serial == serial))
    }

    /// Tells the running call from the thread's others.
    pub fn activation(&self) -> u64 {
        self.top().serial.into()
    }

    /// Drops the calls whose slots are below `rsp`.
    #[inline]
    pub fn unwind(&mut self, rsp: u64) {
        while self.levels.len() > 1 && self.top().slot < rsp {
            self.levels.pop();
        }
    }

    /// Makes the return from the slot at `rsp` special. The top level must have its path.
    #[inline]
    pub fn expect_return(&mut self, rsp: u64) {
        match self.levels.last_mut() {
            Some(top) if top.slot <= rsp => top.special = true,
            _ => self.levels.push(Level { slot: rsp, site: NO_SITE, special: true, ..*self.top() }),
        }
    }

    /// A routine of an allocator's is entered. The top level must have its path.
    #[inline]
    pub fn enter(&mut self, call: OpenCall) {
        self.expect_return(call.slot);
        self.calls.push(call);
    }

    /// The callers of the running function.
    #[inline]
    pub fn path(&mut self, recent: &mut RecentPaths, names: &mut impl Names) -> PathId {
        if self.top().path == UNNAMED && name_from(recent, &mut self.levels) == UNNAMED {
            self.name_levels(recent, names);
        }
        self.top().path
    }

    #[cold]
    fn name_levels(&mut self, recent: &mut RecentPaths, names: &mut impl Names) {
        let named = self.levels.iter().rposition(|level| level.path != UNNAMED).unwrap_or(0);
        let mut callers = self.levels[named].path;
        for level in &mut self.levels[named + 1..] {
            let known = recent.get(level.site, callers).or_else(|| {
                let (path, detail) = names.call(level.site, callers)?;
                recent.put(level.site, callers, path, detail.0);
                Some((path, detail.0))
            });
            (level.path, level.site) = known.unwrap_or((PathId::TRUNCATED, NO_SITE));
            callers = level.path;
        }
    }

    /// The stack of an instruction of the running function.
    #[inline]
    pub fn at(&mut self, site: DetailId, recent: &mut RecentPaths, names: &mut impl Names) -> StackId {
        StackId { callers: self.path(recent, names), frame: names.frame(site) }
    }

    /// The stack of the call that is running. [`Stack::path`] must have been asked for.
    pub fn caller(&self, names: &mut impl Names) -> Option<StackId> {
        let [outer, call] = self.levels.last_chunk().filter(|[_, call]| call.site != NO_SITE)?;
        Some(StackId { frame: names.frame(DetailId(call.site)), callers: outer.path })
    }

    /// Where each frame has its return address, innermost first. [`Stack::path`] must have been asked for.
    pub fn return_slots(&self) -> impl Iterator<Item = Address> {
        let known = self.levels[1..].iter().rev().take_while(|level| level.path != PathId::TRUNCATED);
        // The kernel calls a handler, so its return address is the first thing on its stack.
        let handler = self.levels.first().filter(|_| self.used_by == Use::Handler);
        known.filter(|level| level.site != NO_SITE).chain(handler).map(|level| Address(level.slot))
    }

    /// The sites of the calls, innermost first. [`Stack::path`] must have been asked for.
    pub fn call_sites(&self) -> impl DoubleEndedIterator<Item = DetailId> {
        self.levels.iter().rev().filter(|level| level.site != NO_SITE).map(|level| DetailId(level.site))
    }

    /// As [`Stack::call_sites`], but outermost first, and only of the calls made since the one with this slot.
    pub fn call_sites_below(&self, slot: u64) -> impl Iterator<Item = DetailId> {
        let inner = self.levels.iter().filter(move |level| level.slot < slot && level.site != NO_SITE);
        inner.map(|level| DetailId(level.site))
    }
}

/// Gives the levels their paths as far as those are recent, and gives the top one's or else [`UNNAMED`].
#[inline(always)]
fn name_from(recent: &RecentPaths, levels: &mut [Level]) -> PathId {
    let Some(named) = levels.iter().rposition(|level| level.path != UNNAMED) else { return UNNAMED };
    let mut callers = levels[named].path;
    for level in &mut levels[named + 1..] {
        let Some(known) = recent.get(level.site, callers) else { return UNNAMED };
        (level.path, level.site) = known;
        callers = level.path;
    }
    callers
}
