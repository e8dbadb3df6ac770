//! An address space and a thread, as the consumer knows them.

use std::sync::Arc;
use std::time::Instant;

use hunt_heap::{Heap, Verdict};
use hunt_traces::*;
use rustc_hash::FxHashMap;

use super::arenas::Arenas;
use super::crash::Candidate;
use super::findings::{Offence, Standing};
use super::ledger::Ledger;
use super::races::Races;
use super::runs::{Recent, Run};
use super::sites::{DetailId, SiteTable};
use super::sizes::Estimates;
use super::stack::{Parked, Stack};
use super::trust::Trust;
use super::veils::Veils;
use crate::log::notice::ThreadLog;
use crate::log::site::Sites;
use crate::module;

/// An address space.
pub struct Mirror {
    pub fact: Space,
    pub heap: Heap,
    pub sites: SiteTable,
    pub parked: Parked,
    pub veils: Veils,
    /// Pages that a forked child may get empty, or not at all.
    pub withheld: SpanSet,
    pub mappings: Vec<(Mapping, Arc<module::Module>)>,
    /// The runs of bad writes under way, by site number.
    pub runs: FxHashMap<usize, Run>,
    /// The `realloc`s under way, whose old blocks another thread may be given before they return.
    pub resizes: Vec<(BlockId, Call)>,
    pub arenas: Arenas,
    pub estimates: Estimates,
    pub trust: Trust,
    pub races: Races,
    /// The last event before a call of CUDA's that may have given an address out again.
    pub unlisted_cuda_call: EventId,
    /// Some module defines `malloc`.
    pub has_allocator: bool,
    /// Some module has a `new` and `delete` of its own, and whether one has given out a block without `malloc`.
    pub operators_replaced: bool,
    pub operators_allocate: bool,
    /// How many threads run unseen. While any does, nothing can be judged.
    pub unseen_threads: usize,
    pub blindness: Option<Opaque>,
    /// hunt's memory in the program, as far as that can write to it, and whether it has.
    pub own_memory: SpanSet,
    pub is_abandoned: bool,
    /// The program's name, for messages.
    pub name: String,
}

/// A thread.
pub struct Strand {
    pub fact: Thread,
    pub log: Arc<ThreadLog>,
    /// The offsets in the ring of the next record, and of the end of those that this round reads.
    pub at: usize,
    pub until: usize,
    /// How many notices have been met, and how many lie before `until` at least.
    pub notices_met: usize,
    pub notices_due: usize,
    /// The last stamp.
    pub key: u32,
    pub stack: Stack,
    /// The number of its last call.
    pub serial: u32,
    /// The next event when it last let other threads go first.
    pub yielded_at: EventId,
    /// How many writes the trace had when its last `rep stos` began.
    pub filling_since: Option<u64>,
    /// Since when the merge has waited for the record at this offset.
    pub awaited: Option<(usize, Instant)>,
    /// The system call that it was in when the code cache was emptied, with its old number.
    pub carried: Option<(usize, DetailId)>,
    pub recent: Option<Recent>,
    /// The slot and the number of a call of libc's that has made a bad write.
    pub bad_copy: Option<(u64, u64)>,
    /// The bytes that the allocator has written last, end to end.
    pub copied: Span,
    /// The `mremap` under way: its bytes, the event before it, and whether they were heap.
    pub moving: Option<(Span, EventId, bool)>,
    /// What has been mapped since that call began.
    pub taken_meanwhile: Vec<Span>,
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

/// All that dealing with one record can change.
pub struct Step<'a> {
    pub ledger: &'a mut Ledger,
    pub space: &'a mut Mirror,
    pub thread: &'a mut Strand,
}

impl Mirror {
    pub fn new(id: SpaceId, started_at: EventId, sites: Sites, executable: Option<ModuleId>, name: String) -> Mirror {
        Mirror {
            fact: Space { id, started_at, forked_from: None, executable, allocator: None },
            heap: Heap::default(),
            sites: SiteTable::new(sites),
            parked: Parked::default(),
            veils: Veils::new(id),
            withheld: SpanSet::default(),
            mappings: Vec::new(),
            runs: FxHashMap::default(),
            resizes: Vec::new(),
            arenas: Arenas::default(),
            estimates: Estimates::default(),
            trust: Trust::default(),
            races: Races::default(),
            unlisted_cuda_call: EventId(0),
            has_allocator: false,
            operators_replaced: false,
            operators_allocate: false,
            unseen_threads: 0,
            blindness: None,
            own_memory: SpanSet::default(),
            is_abandoned: false,
            name,
        }
    }

    /// The space of a forked child. Every level of every stack must have its path.
    pub fn fork(&self, id: SpaceId, sites: Sites, ledger: &mut Ledger) -> Mirror {
        let mut mappings = self.mappings.clone();
        for (mapping, _) in &mut mappings {
            (mapping.space, mapping.loaded_at) = (id, ledger.batch.next_event());
            ledger.note(Fact::Mapping(mapping.clone()));
        }
        let blindness = self.blindness.clone().map(|veil| Opaque { space: id, ..veil });
        blindness.iter().for_each(|veil| ledger.note(Fact::Opaque(veil.clone())));
        Mirror {
            fact: Space {
                id,
                started_at: ledger.batch.next_event(),
                forked_from: Some((self.fact.id, ledger.last_event())),
                ..self.fact
            },
            heap: self.heap.clone(),
            sites: self.sites.renewed(sites),
            parked: self.parked.clone(),
            veils: self.veils.fork(id, ledger),
            withheld: self.withheld.clone(),
            mappings,
            runs: FxHashMap::default(),
            resizes: self.resizes.clone(),
            arenas: self.arenas.clone(),
            estimates: self.estimates.clone(),
            trust: self.trust.clone(),
            races: Races::default(),
            blindness,
            own_memory: SpanSet::default(),
            is_abandoned: false,
            name: self.name.clone(),
            ..*self
        }
    }
}

impl Strand {
    pub fn new(fact: Thread, log: Arc<ThreadLog>, stack: Stack, is_first: bool) -> Strand {
        Strand {
            fact,
            log,
            at: 0,
            until: 0,
            notices_met: 0,
            notices_due: 0,
            key: 0,
            serial: stack.levels.iter().map(|level| level.serial).max().unwrap_or(0),
            stack,
            yielded_at: EventId(0),
            filling_since: None,
            awaited: None,
            carried: None,
            recent: None,
            bad_copy: None,
            copied: Span::default(),
            moving: None,
            taken_meanwhile: Vec::new(),
            interrupted: None,
            candidate: None,
            escaped_at: None,
            is_first,
            is_killed: false,
        }
    }
}

impl Step<'_> {
    #[inline]
    pub fn path(&mut self) -> PathId {
        self.thread.stack.path(&mut self.space.sites, self.ledger)
    }

    /// The stack of an instruction of the running function.
    #[inline]
    pub fn stack_at(&mut self, site: DetailId) -> StackId {
        StackId { callers: self.path(), frame: self.space.sites.frame(site, self.ledger) }
    }

    /// A bad access by the running function.
    pub fn offence(&self, verdict: Verdict, event: EventId, stack: StackId, access: Span) -> Offence {
        let (thread, space, activation) = (self.thread.fact.id, self.space.fact.id, self.activation());
        let is_firm = self.space.trust.is_firm(verdict.block.map_or(verdict.illegal.start, |block| block.span.start));
        let standing = if is_firm { Standing::Firm } else { Standing::On(self.space.fact.executable) };
        Offence { verdict, event, thread, space, standing, stack, access, activation, routine: None, faulted: false }
    }

    /// Whether the program has an allocator that is not understood.
    #[inline]
    pub fn is_distrusted(&self) -> bool {
        self.ledger.findings.is_withdrawn(Standing::On(self.space.fact.executable))
    }

    /// Whether a verdict on this address can be stood behind.
    #[inline]
    pub fn can_judge(&self, address: Address) -> bool {
        self.space.unseen_threads == 0 && (!self.is_distrusted() || self.space.trust.is_firm(address))
    }

    pub fn activation(&self) -> u64 {
        self.thread.stack.top().serial.into()
    }
}
