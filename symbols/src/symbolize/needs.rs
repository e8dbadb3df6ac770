//! Works out from a trace what the recorder would have asked of each module's debug information.

use std::collections::{BTreeMap, HashMap, HashSet};

use hunt_traces::read::Trace;
use hunt_traces::{BlockChange, MAX_STACK_DEPTH, ModuleId, PathId, Place, PlaceId, StackId};
use iced_x86::{Decoder, FlowControl};

/// A block's type is looked for in this many of its callers.
const MOST_CALLS: usize = 12;

/// A place with its link-time address.
#[derive(Clone, Copy)]
pub(super) struct Placed<'a> {
    pub place: &'a Place,
    pub address: u64,
}

impl Placed<'_> {
    /// Its address, and where its variables are looked up: a location that the callee may spoil ends before a call's
    /// last byte.
    pub fn addresses(self) -> [u64; 2] {
        let code = self.place.code.get(self.place.code_before.into()..).unwrap_or_default();
        let instruction = Decoder::new(64, code, 0).decode();
        let is_call = matches!(instruction.flow_control(), FlowControl::Call | FlowControl::IndirectCall)
            && instruction.mnemonic() == iced_x86::Mnemonic::Call;
        [self.address, self.address.wrapping_add(if is_call { instruction.len() as u64 - 1 } else { 0 })]
    }
}

pub(super) fn places_by_module(trace: &Trace) -> BTreeMap<ModuleId, BTreeMap<PlaceId, Placed<'_>>> {
    let (tables, mut modules) = (trace.tables(), BTreeMap::<_, BTreeMap<_, _>>::new());
    for frame in tables.frames.values() {
        if let Some(((module, address), place)) = frame.module.zip(tables.places.get(&frame.place)) {
            modules.entry(module).or_default().insert(place.id, Placed { place, address });
        }
    }
    modules
}

/// Walks stacks, and keeps the chunks of paths that it has met.
pub(super) struct Walker<'a> {
    trace: &'a Trace,
    paths: HashMap<usize, Vec<StackId>>,
}

impl<'a> Walker<'a> {
    pub fn new(trace: &'a Trace) -> Walker<'a> {
        Walker { trace, paths: HashMap::new() }
    }

    fn caller(&mut self, path: PathId) -> Option<StackId> {
        let (number, first) = self.trace.path_chunk(path).filter(|_| path >= PathId::FIRST)?;
        let chunk = self.paths.entry(number).or_insert_with(|| self.trace.paths(number).unwrap_or_default());
        chunk.get(path.0.checked_sub(first.0)? as usize).copied()
    }

    fn place_of(&self, stack: StackId) -> Option<PlaceId> {
        self.trace.tables().frames.get(&stack.frame).map(|frame| frame.place)
    }

    /// The stacks that allocated the blocks which a report names.
    fn reported_allocations(&self) -> impl Iterator<Item = StackId> + use<'a> {
        let tables = self.trace.tables();
        let blamed = tables.parts.values().filter_map(|part| Some(part.block?.allocated.stack));
        blamed.chain(tables.leak_checks.values().flat_map(|check| &check.parts).map(|part| part.stack))
    }

    /// The places of the calls that led to each kind of allocation, innermost first. This reads every chunk's outline.
    pub fn allocations(&mut self) -> Vec<Vec<PlaceId>> {
        let mut paths = HashSet::<_>::from_iter(self.reported_allocations().map(|stack| stack.callers));
        for outline in (0..self.trace.chunks().len()).filter_map(|chunk| self.trace.outline(chunk).ok()) {
            let allocations = outline.blocks.iter().filter(|it| matches!(it.change, BlockChange::Allocated { .. }));
            paths.extend(allocations.map(|it| it.stack.callers));
        }
        let places = |mut path: PathId| {
            let next = || {
                let call = self.caller(path)?;
                path = call.callers;
                self.place_of(call)
            };
            std::iter::from_fn(next).take(MOST_CALLS).collect()
        };
        Vec::from_iter(std::collections::BTreeSet::from_iter(paths.into_iter().map(places)))
    }

    /// The places on the stacks of the findings, the crashes and their blocks.
    pub fn reported(&mut self) -> HashSet<PlaceId> {
        let (tables, mut places, mut seen) = (self.trace.tables(), HashSet::new(), HashSet::new());
        let frees = tables.parts.values().filter_map(|part| Some(part.block?.freed?.stack));
        let own = tables.parts.values().map(|it| it.stack).chain(tables.crashes.iter().map(|it| it.stack));
        for stack in own.chain(frees).chain(self.reported_allocations()) {
            let mut next = Some(stack);
            for _ in 0..MAX_STACK_DEPTH {
                let Some(call) = next.filter(|call| seen.insert(*call)) else { break };
                places.extend(self.place_of(call));
                next = self.caller(call.callers);
            }
        }
        places
    }
}
