//! Modules are loaded, and bring allocators with them.

use std::sync::Arc;

use hunt_traces::{Fact, Gap, GapKind, Mapping, Span};

use super::model::Check;
use crate::allocators::calls::asking_allocator;
use crate::module::Module;

/// Allocators ask the kernel for no less at first.
const SMALLEST_ARENA: u64 = 1 << 20;

impl Check<'_> {
    pub fn on_loaded(&mut self, module: Arc<Module>, span: Span, bias: u64) {
        let id = self.ledger.module(&module);
        if self
            .model
            .mappings
            .iter()
            .any(|(known, _)| (known.module, known.bias) == (id, bias) && known.span.covers(span))
        {
            return;
        }
        self.model.has_allocator |= module.allocator.is_some() || !module.described.is_empty();
        self.model.has_dedicated_allocator |= module.is_dedicated;
        self.ledger.described.extend(&module.described);
        self.allocators.operators.are_replaced |= module.replaces_operators;
        let (space, loaded_at) = (self.model.fact.id, self.ledger.batch.next_event());
        let mapping = Mapping { module: id, space, span, bias, loaded_at, unloaded_at: None };
        self.ledger.note(Fact::Mapping(mapping.clone()));
        self.model.mappings.push((mapping, module));
    }

    /// Makes new memory heap if `malloc` itself asks the kernel for it, and says whether that is so. With `directly`,
    /// not through a library that it calls.
    pub fn give_to_allocator(&mut self, span: Span, directly: bool) -> bool {
        let Some(asker) = asking_allocator(self.caller, directly) else {
            self.note_stripped_allocator(span);
            return false;
        };
        self.model.heap.own(span);
        self.note_territory(asker, span);
        true
    }

    /// An allocator without symbols shows by the memory that its module maps.
    fn note_stripped_allocator(&mut self, span: Span) {
        let caller = self.caller.stack.call_sites().next().filter(|_| span.len() >= SMALLEST_ARENA);
        caller.into_iter().for_each(|site| self.note_mapping(site, span));
        let Some(module) = caller.and_then(|site| self.caller.module(site)) else { return };
        if let Some(allocator) = module.stripped_allocator() {
            let (module, allocator) = (module.file_name(), allocator.name());
            let detail = format!("{module} holds {allocator} without its symbols, so no block from that was checked");
            self.ledger.gap(Gap::new(GapKind::Allocator, detail));
        }
    }
}
