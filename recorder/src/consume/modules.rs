//! Modules are loaded, and bring allocators with them.

use std::sync::Arc;

use hunt_traces::{Fact, Gap, GapKind, Mapping, Pool, Span};

use super::sites::{DetailId, Entrance};
use super::state::Step;
use crate::module::Module;
use crate::tables::hooks::Role;

/// Allocators ask the kernel for no less at first.
const SMALLEST_ARENA: u64 = 1 << 20;

impl Step<'_> {
    pub fn on_loaded(&mut self, module: Arc<Module>, span: Span, bias: u64) {
        let id = self.ledger.module(&module);
        if self
            .space
            .mappings
            .iter()
            .any(|(known, _)| (known.module, known.bias) == (id, bias) && known.span.covers(span))
        {
            return;
        }
        self.space.has_allocator |= module.allocator.is_some() || !module.described.is_empty();
        self.ledger.described.extend(&module.described);
        self.space.operators_replaced |= module.replaces_operators;
        let (space, loaded_at) = (self.space.fact.id, self.ledger.batch.next_event());
        let mapping = Mapping { module: id, space, span, bias, loaded_at, unloaded_at: None };
        self.ledger.note(Fact::Mapping(mapping.clone()));
        self.space.mappings.push((mapping, module));
    }

    /// Makes new memory heap if `malloc` itself asks the kernel for it, and says whether that is so. With `directly`,
    /// not through a library that it calls.
    pub fn give_to_allocator(&mut self, span: Span, directly: bool) -> bool {
        let Some(asker) = self.asking_allocator(directly) else {
            self.note_stripped_allocator(span);
            return false;
        };
        self.space.heap.own(span);
        self.note_territory(asker, span);
        true
    }

    /// An allocator without symbols shows by the memory that its module maps.
    fn note_stripped_allocator(&mut self, span: Span) {
        let caller = self.thread.stack.call_sites().next().filter(|_| span.len() >= SMALLEST_ARENA);
        caller.into_iter().for_each(|site| self.note_own_memory(site));
        let Some(module) = caller.and_then(|site| self.space.sites.detail(site).module()) else { return };
        if let Some(allocator) = module.stripped_allocator() {
            let (module, allocator) = (module.file_name(), allocator.name());
            let detail = format!("{module} holds {allocator} without its symbols, so no block from that was checked");
            self.ledger.gap(Gap::new(GapKind::Allocator, detail));
        }
    }

    fn asking_allocator(&mut self, directly: bool) -> Option<DetailId> {
        self.path();
        let (sites, stack) = (&self.space.sites, &self.thread.stack);
        let module = |site| sites.detail(site).module();
        let caller = stack.call_sites().next().and_then(module);
        let is_caller = |entry| !directly || module(entry).map(|it| it.number) == caller.map(|it| it.number);
        let is_malloc = |of: Entrance| of.pool == Pool::Malloc && (!of.labels_only || of.is_replacement);
        let in_call = stack.calls.iter().rfind(|call| call.inside && is_malloc(call.of) && is_caller(call.entry));
        let is_forwarded = stack.calls.iter().any(|call| call.of.role == Role::Forward);
        let mut callers = stack.call_sites().take(if directly { 1 } else { 3 }).filter(|_| !is_forwarded);
        in_call.map(|call| call.entry).or_else(|| callers.find(|site| module(*site).is_some_and(|it| it.is_dedicated)))
    }
}
