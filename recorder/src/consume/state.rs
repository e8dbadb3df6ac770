//! What the stages keep for an address space and for a thread.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use hunt_traces::{Address, EventId, PathId, SpaceId, Span, SpanSet, StackId};

use super::rings::Contention;
use super::stretches::Streaks;
use crate::ahead::Stretch;
use crate::allocators::Allocators;
use crate::check::{Candidate, Check, Model, Recent, Remap, Walks};
use crate::log::layout::{FIRST_SEGMENTS, SEGMENT_LEN, field};
use crate::log::notice::ThreadLog;
use crate::log::record;
use crate::log::site::Sites;
use crate::order::{Fill, Parked, Races, Ties};
use crate::output::Ledger;
use crate::sites::{Caller, SiteTable};
use crate::threads::{DetailId, RecentPaths, Stack};

/// An address space.
pub struct Space {
    pub sites: SiteTable,
    pub recent_paths: RecentPaths,
    pub parked: Parked,
    pub ties: Ties,
    pub races: Races,
    pub contention: Contention,
    pub allocators: Allocators,
    pub model: Model,
    /// hunt's memory in the program, as far as that can write to it, and whether it has.
    pub own_memory: SpanSet,
    pub is_abandoned: bool,
}

/// A thread.
pub struct Thread {
    pub fact: hunt_traces::Thread,
    pub log: Arc<ThreadLog>,
    /// The offsets in the ring of the next record, and of the end of those that this round reads.
    pub at: usize,
    pub until: usize,
    /// How many stores of a `FIELDS` record at `at` have been taken.
    pub fields_taken: usize,
    /// How many segments its ring has.
    pub segments: usize,
    /// No other thread shares its space.
    pub is_alone: bool,
    /// When it was last woken in its turn, and its cursor then.
    pub woken: Option<(Instant, u64)>,
    /// What has been read from `at` on. The first may be partly committed.
    pub ahead: VecDeque<Box<Stretch>>,
    pub streaks: Streaks,
    /// How many notices have been met, and how many lie before `until` at least.
    pub notices_met: usize,
    pub notices_due: usize,
    /// The last stamp.
    pub key: u32,
    pub stack: Stack,
    /// The number of its last call.
    pub serial: u32,
    /// The stamp at which it waits for its next turn. It outlasts a round, which can end in the middle of a tie.
    pub waits_at: Option<u32>,
    /// The next event when it last let other threads go first.
    pub yielded_at: EventId,
    /// Its last `rep stos`.
    pub fill: Option<Fill>,
    /// Since when the merge has waited for the record at this offset.
    pub awaited: Option<(usize, Instant)>,
    /// The system call that it was in when the code cache was emptied, with its old number.
    pub carried: Option<(usize, DetailId)>,
    pub recent: Option<Recent>,
    pub walks: Walks,
    /// The slot and the number of a call of libc's that has made a bad write.
    pub bad_copy: Option<(u64, u64)>,
    /// The bytes that the allocator has written last, end to end.
    pub copied: Span,
    pub remap: Option<Remap>,
    /// The last signal: where it arrived, and the stack pointer there.
    pub interrupted: Option<(StackId, u64)>,
    pub candidate: Option<Box<Candidate>>,
    /// Where it left the code cache.
    pub escaped_at: Option<Address>,
    /// It ran the program from its start, or is a fork of the thread that did.
    pub is_first: bool,
    /// The supervisor has been told to kill it.
    pub is_killed: bool,
}

/// A space that has not ended, with its threads.
pub struct LiveSpace {
    pub space: Space,
    pub threads: Vec<Thread>,
}

/// One thread's turn. It hands each record from stage to stage, and decides nothing itself.
pub struct Turn<'a> {
    pub ledger: &'a mut Ledger,
    pub space: &'a mut Space,
    pub thread: &'a mut Thread,
}

impl Space {
    pub fn new(model: Model, sites: SiteTable) -> Space {
        let (recent_paths, parked, ties, races, contention, allocators, own_memory) = Default::default();
        Space {
            sites,
            recent_paths,
            parked,
            ties,
            races,
            contention,
            allocators,
            model,
            own_memory,
            is_abandoned: false,
        }
    }

    /// That of a forked child. Every level of every stack must have its path.
    pub fn fork(&self, id: SpaceId, sites: Sites, ledger: &mut Ledger) -> Space {
        let fresh = Space::new(self.model.fork(id, ledger), self.sites.renewed(sites));
        Space { parked: self.parked.clone(), allocators: self.allocators.clone(), ..fresh }
    }
}

impl Thread {
    pub fn new(fact: hunt_traces::Thread, log: Arc<ThreadLog>, stack: Stack, is_first: bool) -> Thread {
        Thread {
            fact,
            log,
            at: 0,
            until: 0,
            fields_taken: 0,
            segments: FIRST_SEGMENTS,
            is_alone: true,
            woken: None,
            ahead: VecDeque::new(),
            streaks: Streaks::default(),
            notices_met: 0,
            notices_due: 0,
            key: record::STAMP,
            serial: stack.levels.iter().map(|level| level.serial).max().unwrap_or(0),
            stack,
            waits_at: None,
            yielded_at: EventId(0),
            fill: None,
            awaited: None,
            carried: None,
            recent: None,
            walks: Walks::default(),
            bad_copy: None,
            copied: Span::default(),
            remap: None,
            interrupted: None,
            candidate: None,
            escaped_at: None,
            is_first,
            is_killed: false,
        }
    }

    /// About how many bytes of its log this round has left.
    pub fn backlog(&self) -> usize {
        self.distance_to(self.until)
    }

    fn distance_to(&self, offset: usize) -> usize {
        offset.checked_sub(self.at).unwrap_or_else(|| (offset + self.segments * SEGMENT_LEN).saturating_sub(self.at))
    }

    /// The same with what it has logged since the round began.
    pub fn unread(&self) -> usize {
        self.log.offset_in(field::PUBLISHED).map_or(0, |published| self.distance_to(published))
    }

    /// Whether it is worth waking. A writer that was woken for each segment would spend its time going back to sleep.
    pub fn has_room(&self) -> bool {
        2 * self.unread() <= self.segments * SEGMENT_LEN
    }

    /// All before this offset is read.
    #[inline]
    pub fn move_to(&mut self, at: usize) {
        let [old, new] = [std::mem::replace(&mut self.at, at), at].map(|at| at / SEGMENT_LEN);
        if old != new {
            self.log.set_reading(new);
            if self.is_alone && 2 * old / self.segments != 2 * new / self.segments {
                self.log.wake_writer();
            }
        }
    }
}

impl Turn<'_> {
    #[inline]
    pub fn path(&mut self) -> PathId {
        self.thread.stack.path(&mut self.space.recent_paths, &mut self.space.sites.names(self.ledger))
    }

    #[inline]
    pub fn stack_at(&mut self, site: DetailId) -> StackId {
        self.thread.stack.at(site, &mut self.space.recent_paths, &mut self.space.sites.names(self.ledger))
    }

    /// Lets the later stages act for this thread.
    #[inline(always)]
    pub fn check<T>(&mut self, act: impl FnOnce(&mut Check) -> T) -> T {
        let (Space { sites, parked, allocators, model, .. }, thread) = (&mut *self.space, &*self.thread);
        let caller = Caller { thread: thread.fact.id, is_first: thread.is_first, stack: &thread.stack, sites };
        let result = act(&mut Check { model, allocators, ledger: self.ledger, caller });
        while let Some(span) = model.vacated.pop() {
            parked.forget(span);
        }
        result
    }
}
