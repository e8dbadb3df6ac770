//! What is known of the memory of an address space.

use std::sync::Arc;

use hunt_heap::{Heap, Slot, Verdict};
use hunt_traces::*;
use rustc_hash::FxHashMap;

use super::alarms::Alarms;
use super::opaque::OpaqueSpans;
use super::repeats::Repeats;
use super::runs::Run;
use super::texts::Texts;
use super::trust::Trust;
use crate::allocators::{Allocators, Request};
use crate::leaks::{Shortage, Stacks};
use crate::module;
use crate::output::{Ledger, Offence, Standing};
use crate::sites::Caller;
use crate::threads::OpenCall;

pub struct Model {
    pub fact: Space,
    /// The program's name, for messages.
    pub name: String,
    pub heap: Heap,
    pub mappings: Vec<(Mapping, Arc<module::Module>)>,
    /// The bytes that can hold no stack any more, until whoever keeps the stacks has taken them.
    pub vacated: Vec<Span>,
    /// Unless reads are not checked.
    pub alarms: Option<Alarms>,
    pub stacks: Stacks,
    pub shortage: Shortage,
    pub(super) opaque: OpaqueSpans,
    /// Pages that a forked child may get empty, or not at all.
    pub(super) withheld: SpanSet,
    /// The runs of bad writes under way, by site number.
    pub runs: FxHashMap<usize, Run>,
    pub repeats: Repeats,
    /// The `realloc`s under way, whose old blocks another thread may be given before they return.
    pub(super) resizes: Vec<(BlockId, Call)>,
    /// By the size of a request: the usable size that the program was told for it, and by which call.
    pub(super) estimates: FxHashMap<u64, (u64, Request)>,
    pub(super) trust: Trust,
    pub(super) texts: Texts,
    /// Some module defines `malloc`.
    pub(super) has_allocator: bool,
    /// Some module holds an allocator and nothing else.
    pub(super) has_dedicated_allocator: bool,
    /// How many threads run unseen. While any does, nothing can be judged.
    pub(super) unseen_threads: usize,
    blindness: Option<Opaque>,
}

/// The model as one thread acts on it. It can look at that thread, and cannot change it.
pub struct Check<'a> {
    pub model: &'a mut Model,
    pub allocators: &'a mut Allocators,
    pub ledger: &'a mut Ledger,
    pub caller: Caller<'a>,
}

impl Model {
    pub fn new(id: SpaceId, started_at: EventId, executable: Option<ModuleId>, name: String) -> Model {
        Model {
            fact: Space { id, started_at, forked_from: None, executable, allocator: None },
            name,
            heap: Heap::default(),
            mappings: Vec::new(),
            vacated: Vec::new(),
            alarms: None,
            stacks: Stacks::default(),
            shortage: Shortage::default(),
            opaque: OpaqueSpans::new(id),
            withheld: SpanSet::default(),
            runs: FxHashMap::default(),
            repeats: Repeats::default(),
            resizes: Vec::new(),
            estimates: FxHashMap::default(),
            trust: Trust::default(),
            texts: Texts::default(),
            has_allocator: false,
            has_dedicated_allocator: false,
            unseen_threads: 0,
            blindness: None,
        }
    }

    /// That of a forked child.
    pub fn fork(&self, id: SpaceId, ledger: &mut Ledger) -> Model {
        let mut mappings = self.mappings.clone();
        for (mapping, _) in &mut mappings {
            (mapping.space, mapping.loaded_at) = (id, ledger.batch.next_event());
            ledger.note(Fact::Mapping(mapping.clone()));
        }
        let blindness = self.blindness.clone().map(|all| Opaque { space: id, ..all });
        blindness.iter().for_each(|all| ledger.note(Fact::Opaque(all.clone())));
        let (started_at, forked_from) = (ledger.batch.next_event(), Some((self.fact.id, ledger.last_event())));
        Model {
            fact: Space { id, started_at, forked_from, ..self.fact },
            name: self.name.clone(),
            heap: self.heap.clone(),
            mappings,
            vacated: Vec::new(),
            alarms: None,
            stacks: self.stacks.fork(),
            shortage: Shortage::default(),
            opaque: self.opaque.fork(id, ledger),
            withheld: self.withheld.clone(),
            runs: FxHashMap::default(),
            repeats: Repeats::default(),
            resizes: self.resizes.clone(),
            estimates: self.estimates.clone(),
            trust: self.trust.clone(),
            texts: self.texts.clone(),
            blindness,
            ..*self
        }
    }

    /// One more thread runs unseen.
    pub fn go_blind(&mut self, ledger: &mut Ledger) {
        self.unseen_threads += 1;
        if self.blindness.is_none() {
            let all = Opaque { space: self.fact.id, span: Span::ALL, from: ledger.batch.next_event(), until: None };
            ledger.note(Fact::Opaque(all.clone()));
            self.blindness = Some(all);
        }
    }

    /// A thread that was taken to run unseen has not done so.
    pub fn take_back_blindness(&mut self, ledger: &mut Ledger) {
        self.unseen_threads -= 1;
        if let Some(all) = self.blindness.take_if(|_| self.unseen_threads == 0) {
            ledger.note(Fact::Opaque(Opaque { until: Some(all.from), ..all }));
        }
    }

    /// Ends a call's hold on the block that it resizes, and gives that block if it is still live.
    #[inline]
    pub fn abandon(&mut self, call: &OpenCall) -> Option<Slot> {
        self.end_resize(call.resizing?)
    }

    #[inline]
    pub(super) fn end_resize(&mut self, (slot, id): (Slot, BlockId)) -> Option<Slot> {
        self.resizes.retain(|resize| resize.0 != id);
        self.heap.get(slot).filter(|entry| entry.block.id == id && entry.is_live()).map(|_| slot)
    }

    /// The last thread has ended.
    pub fn note_last_gaps(&self, ledger: &mut Ledger) {
        self.alarms.iter().for_each(|alarms| alarms.note_shared_marks(&self.heap, &self.name, ledger));
        if !self.has_allocator && self.fact.forked_from.is_none() {
            let detail = format!("no malloc was found in {}, so nothing in it was checked", self.name);
            ledger.gap(Gap::new(GapKind::NoAllocator, detail));
        }
        // What CUDA's driver shares, it shares with the device, and that has a gap of its own.
        if self.opaque.has_shared_heap && !self.mappings.iter().any(|(_, module)| module.is_cuda_driver) {
            let detail = format!(
                "{} has blocks in shared memory, where others can write unseen, so their bytes are unknown",
                self.name
            );
            ledger.gap(Gap::new(GapKind::SharedMemory, detail));
        }
    }
}

impl Check<'_> {
    /// A bad access by the running function.
    pub fn offence(&self, verdict: Verdict, event: EventId, stack: StackId, access: Span) -> Offence {
        let (thread, space, activation) = (self.caller.thread, self.model.fact.id, self.caller.stack.activation());
        let is_firm = self.model.trust.is_firm(verdict.block.map_or(verdict.illegal.start, |block| block.span.start));
        let standing = if is_firm { Standing::Firm } else { Standing::On(self.model.fact.executable) };
        Offence { verdict, event, thread, space, standing, stack, access, activation, routine: None, faulted: false }
    }

    /// Whether the program has an allocator that is not understood.
    #[inline]
    pub fn is_distrusted(&self) -> bool {
        self.ledger.findings.is_withdrawn(Standing::On(self.model.fact.executable))
    }

    /// Whether every allocation and free is known.
    pub fn knows_all_blocks(&self) -> bool {
        self.model.has_allocator && self.model.unseen_threads == 0 && !self.is_distrusted()
    }

    /// Whether a verdict on this address can be stood behind.
    #[inline]
    pub fn can_judge(&self, address: Address) -> bool {
        self.model.unseen_threads == 0 && (!self.is_distrusted() || self.model.trust.is_firm(address))
    }
}
