//! Follows the words that point into some lost blocks, event by event.
//!
//! The trace has no registers and no stacks. So the last word to go is taken for the last pointer only if nothing shows
//! that the program had another: a later write to the block, or a later store of its address.

use std::collections::BTreeMap;

use hunt_traces::*;
use rustc_hash::FxHashMap;

use crate::model::leak::LastPointer;
use crate::pointers::Sieve;
use crate::pointers::stores::{WORD, words_of};

/// A directly lost block.
pub struct Target {
    block: Block,
    /// How many words point into it. Those that are left at the end are in other lost blocks.
    pub pointers: usize,
    /// The last word to go, unless the block was in use after that.
    pub dropped: Option<LastPointer>,
}

/// What a word points to.
#[derive(Clone, Copy)]
struct Pointer {
    value: u64,
    /// The start of its block.
    target: Address,
}

/// One address space.
pub struct Watch<'a> {
    check: &'a LeakCheck,
    targets: BTreeMap<Address, Target>,
    words: BTreeMap<Address, Pointer>,
    /// The words that went with each thread's last free, by offset, in case that was a part of a `realloc`.
    freed: FxHashMap<ThreadId, (BlockId, Vec<(u64, Pointer)>)>,
}

fn claim(block: &Block) -> Span {
    Span::at(block.span.start, block.span.len().max(1))
}

impl<'a> Watch<'a> {
    pub fn new(check: &'a LeakCheck) -> Watch<'a> {
        Watch { check, targets: BTreeMap::new(), words: BTreeMap::new(), freed: FxHashMap::default() }
    }

    pub fn add(&mut self, block: Block, sieve: &mut Sieve) {
        self.targets.entry(block.span.start).or_insert_with(|| {
            sieve.add(claim(&block));
            Target { block, pointers: 0, dropped: None }
        });
    }

    pub fn target(&self, block: &Block) -> Option<&Target> {
        self.targets.get(&block.span.start).filter(|target| target.block.id == block.id)
    }

    /// These events cannot be read, so nothing can be said of the blocks that lived through them.
    pub fn miss(&mut self, first: EventId, last: EventId) {
        if first <= self.check.at {
            self.targets.retain(|_, target| target.block.allocated.event > last);
            self.words.clear();
        }
    }

    fn target_at(&mut self, address: Address, event: EventId) -> Option<&mut Target> {
        let target = self.targets.range_mut(..=address).next_back()?.1;
        (claim(&target.block).contains(address) && target.block.allocated.event < event).then_some(target)
    }

    fn words_in(&self, span: Span) -> Vec<(Address, Pointer)> {
        let words = self.words.range(span.start.align_down(WORD)..).take_while(|word| *word.0 < span.end);
        words.map(|(address, pointer)| (*address, *pointer)).collect()
    }

    /// Without a `cause`, the word only turns out to be gone.
    fn drop_word(&mut self, address: Address, cause: Option<(EventId, ThreadId, StackId)>, was_freed: bool) {
        if let Some(target) = self.words.remove(&address).and_then(|pointer| self.targets.get_mut(&pointer.target)) {
            let block = target.block;
            target.pointers -= 1;
            target.dropped =
                cause.map(|(event, thread, stack)| LastPointer { event, thread, stack, address, was_freed, block });
        }
    }

    fn store(&mut self, address: Address, value: u64, event: EventId, sieve: &mut Sieve) {
        let (lasting, is_known) = (&self.check.lasting, self.words.contains_key(&address));
        let around = lasting.get(lasting.partition_point(|span| span.end <= address));
        let is_lasting = lasting.is_empty() || around.is_some_and(|span| span.contains(address));
        let Some(target) = self.target_at(Address(value), event) else { return };
        target.dropped = None;
        if is_lasting && !is_known && !claim(&target.block).contains(address) {
            target.pointers += 1;
            let target = target.block.span.start;
            self.words.insert(address, Pointer { value, target });
            sieve.add(Span::at(address, WORD));
        }
    }

    #[inline]
    pub fn on_write(&mut self, write: &Write, sieve: &mut Sieve) {
        let Write { event, thread, stack, span, data, .. } = *write;
        if sieve.may_have(span) {
            for (address, pointer) in self.words_in(span) {
                // The stores of one copy overlap, so a part of a word can be written again as it is.
                let (hit, mut bytes) = (Span::at(address, WORD).intersect(span), pointer.value.to_le_bytes());
                if !hit.is_empty() {
                    let within = (hit.start.0 - address.0) as usize;
                    data.copy_to(hit.start.0 - span.start.0, &mut bytes[within..][..hit.len() as usize]);
                }
                if u64::from_le_bytes(bytes) != pointer.value {
                    self.drop_word(address, Some((event, thread, stack)), false);
                }
            }
            self.target_at(span.start, event).into_iter().for_each(|target| target.dropped = None);
        }
        for (address, value) in words_of(*write) {
            if value != 0 && sieve.may_have(Span::at(Address(value), 1)) {
                self.store(address, value, event, sieve);
            }
        }
    }

    pub fn on_free(&mut self, free: &BlockEvent, span_of: impl FnOnce(BlockId) -> Option<Span>) {
        let Some(span) = (!self.words.is_empty()).then(|| span_of(free.block)).flatten() else { return };
        let words = self.words_in(span);
        if !words.is_empty() {
            words.iter().for_each(|word| self.drop_word(word.0, Some((free.event, free.thread, free.stack)), true));
            let by_offset = words.into_iter().map(|(address, pointer)| ((address - span.start.0).0, pointer));
            self.freed.insert(free.thread, (free.block, by_offset.collect()));
        }
    }

    pub fn on_birth(&mut self, birth: &BlockEvent, span: Span, resized_from: Option<BlockId>, sieve: &mut Sieve) {
        if sieve.may_have(span) {
            self.words_in(span).into_iter().for_each(|word| self.drop_word(word.0, None, false));
        }
        let freed = resized_from.and_then(|old| self.freed.remove(&birth.thread).filter(|freed| freed.0 == old));
        for (offset, pointer) in freed.into_iter().flat_map(|freed| freed.1) {
            if offset.saturating_add(WORD) <= span.len() {
                self.store(span.start + offset, pointer.value, birth.event, sieve);
            }
        }
    }
}
