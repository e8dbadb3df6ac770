//! Where to look when no finding explains a crash: the writes that stored the value which the program died on.

use hunt_heap::glibc::WORD;
use hunt_traces::*;
use rustc_hash::FxHashSet;

use super::cause::Diagnosis;
use super::inquest::{Inquest, NULL_PAGES};
use super::origin::Source;
use crate::Recording;
use crate::history::chunks::Chunk;
use crate::model::evidence::{Evidence, Lead, Reason};
use crate::pointers::stores::words_of;

/// Of a value that was stored more often than this, the stores say nothing.
const MOST_STORES: usize = 256;
pub(super) const MOST_LEADS: usize = 3;

impl Recording {
    /// The allocations that failed, in order.
    pub fn failed_allocations(&self) -> impl Iterator<Item = Lead> {
        self.failures_in(0..self.chunks().len())
    }

    fn failures_in(&self, chunks: impl Iterator<Item = usize>) -> impl Iterator<Item = Lead> {
        chunks.flat_map(|chunk| self.history.trace.incidents(chunk).unwrap_or_default()).filter_map(|it| {
            let IncidentKind::FailedAllocation { routine, size, error } = it.kind else { return None };
            let reason = Reason::FailedAllocation { routine, size, error };
            Some(Lead { event: it.event, thread: it.thread, stack: it.stack?, reason })
        })
    }
}

impl Inquest<'_> {
    /// There are none where a bad access is proven to be the cause.
    pub(super) fn leads(&self, diagnosis: &Diagnosis) -> Vec<Lead> {
        let is_open = diagnosis.causes.last().is_none_or(|cause| match cause.evidence {
            // The free is only where the pointer turned out to be bad.
            Evidence::InsideBadFree => self.all[cause.finding].kind == FindingKind::InvalidFree,
            Evidence::NullRead | Evidence::StaleRead | Evidence::FirstHarm | Evidence::Beside => true,
            _ => false,
        });
        let Some(trail) = diagnosis.trail.as_ref().filter(|_| is_open && diagnosis.unseen.is_none()) else {
            return Vec::new();
        };
        let mut leads = Vec::from_iter((trail.value < NULL_PAGES).then(|| self.failed_allocation()).flatten());
        let Crash { event, thread, stack, .. } = *self.crash;
        leads.extend(diagnosis.sources.iter().rev().filter_map(|source| match *source {
            Source::Unset(word, block) => {
                let reason = Reason::Uninitialised { address: word.span.start, block: self.block(block)? };
                Some(Lead { event, thread, stack, reason })
            }
            Source::Written(word, it, _) => {
                Some(self.stored((it.event, it.thread, it.stack), word.span.start, word.value, true))
            }
            _ => None,
        }));
        let value = trail.words.first().map_or(trail.value, |word| word.value);
        if (NULL_PAGES..u64::MAX - NULL_PAGES).contains(&value) && !diagnosis.sources.iter().any(Source::is_fault) {
            leads.extend(self.stores_of(value));
        }
        // A write of the user's own says more than a runtime's copy of the value.
        let is_foreign = |lead: &Lead| {
            self.recording.brief_stack(lead.stack).lead().is_none_or(|frame| self.recording.is_foreign(frame))
        };
        leads.sort_by_cached_key(|lead| matches!(lead.reason, Reason::Stored { .. }) && is_foreign(lead));
        let mut seen = FxHashSet::default();
        leads.retain(|lead| seen.insert(lead.stack));
        leads
    }

    fn failed_allocation(&self) -> Option<Lead> {
        let (lineage, history) = (self.lineage(), &self.recording.history);
        let is_earlier = |it: &Lead| it.event < self.crash.event && lineage.has_felt(it.thread, it.event);
        let mut chunks =
            (history.count_through(self.horizon()).saturating_sub(1)..history.count_through(self.crash.event)).rev();
        chunks.find_map(|chunk| self.recording.failures_in([chunk].into_iter()).filter(is_earlier).last())
    }

    fn stored(
        &self,
        (event, thread, stack): (EventId, ThreadId, StackId),
        address: Address,
        value: u64,
        was_loaded: bool,
    ) -> Lead {
        let word_at = |event| self.recording.word_at(self.space, event, address);
        let (old, lasted) = (word_at(event.previous()), was_loaded || word_at(self.crash.event) == Some(value));
        let block = self.block_at(address, event).and_then(|block| self.block(block));
        Lead { event, thread, stack, reason: Reason::Stored { address, value, old, was_loaded, lasted, block } }
    }

    /// Those whose word still holds the value come first, and of those the earliest: later ones are its copies.
    fn stores_of(&self, value: u64) -> Vec<Lead> {
        let (lineage, mut found, mut begun) = (self.lineage(), Vec::new(), Vec::new());
        let (history, events) = (&self.recording.history, self.horizon()..=self.crash.event);
        // All words of a fill are the same, and a few bytes of trace can hold terabytes of fills.
        let store_in = |write: Write| {
            let most = if matches!(write.data, Data::Word(_)) { 1 } else { usize::MAX };
            words_of(write).take(most).find(|word| word.1 == value).map(|word| word.0)
        };
        // Text comes in pieces, of which no one has the whole value.
        let piece_in = |write: Write| {
            let word = write.span.end.align_down(WORD);
            let len = write.span.end.0 - word.0;
            let is_piece = len > 0 && word >= write.span.start;
            (is_piece && write.data.word_at(word.0 - write.span.start.0, len) == value % (1 << (8 * len)))
                .then_some(word)
        };
        let sift = |_, chunk: &Chunk| {
            let writes = chunk.writes.iter().rev().filter(|write| events.contains(&write.event));
            let note = |write: Write, address| (write.origin, (write.event, write.thread, write.stack), address);
            let (mut stores, mut pieces) = (Vec::new(), Vec::new());
            for write in writes {
                let store = store_in(write).filter(|_| lineage.has_felt(write.thread, write.event));
                stores.extend(store.map(|address| note(write, address)));
                pieces.extend((pieces.len() < MOST_STORES).then(|| Some(note(write, piece_in(write)?))).flatten());
            }
            (stores, pieces)
        };
        _ = history.sweep(&Vec::from_iter(self.recording.chunks_of(&events).rev()), sift, |_, loaded| {
            let (stores, pieces) = loaded.map(|it| it.1).unwrap_or_default();
            found.extend(stores.into_iter().take(MOST_STORES - found.len()));
            begun.extend(pieces.into_iter().take(MOST_STORES - begun.len()));
            if found.len() < MOST_STORES { Ok(()) } else { Err(()) }
        });
        if found.is_empty() {
            let is_whole = |word: Address| self.recording.word_at(self.space, self.crash.event, word) == Some(value);
            found.extend(begun.into_iter().find(|it| lineage.has_felt(it.1.1, it.1.0) && is_whole(it.2)));
        }
        // The allocator's own stores count only where the program made none, as for a link that `free` wrote.
        let is_programs = found.iter().any(|it| it.0 != Origin::Allocator);
        let stores = found.into_iter().rev().filter(|it| (it.0 != Origin::Allocator) == is_programs);
        let mut leads = Vec::from_iter(stores.map(|(_, write, address)| self.stored(write, address, value, false)));
        leads.sort_by_key(|lead| !matches!(lead.reason, Reason::Stored { lasted: true, .. }));
        leads
    }
}
