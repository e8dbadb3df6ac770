//! Where to look when no finding explains a crash: the writes that stored the value which the program died on.

use std::ops::ControlFlow;

use hunt_heap::glibc::WORD;
use hunt_traces::*;
use rustc_hash::FxHashSet;

use super::inquest::{Inquest, MOST_CHUNKS, NULL_PAGES};
use crate::model::evidence::{Evidence, Lead, Reason};
use crate::scan::event::Seen;
use crate::{Direction, PATIENT, Recording, Search, Subject};

/// Of a value that was stored more often than this, the stores say nothing.
const MOST_STORES: usize = 256;
const MOST_LEADS: usize = 3;
/// A pointer may have been given a tag or a field's offset after it was loaded.
const NEAR: u64 = 64;
/// A write of at most four bytes changes a word by less than this.
const AKIN: u64 = 1 << 32;

impl Recording {
    /// The allocations that failed, in order.
    pub fn failed_allocations(&self) -> impl Iterator<Item = Lead> {
        self.failures_in(0..self.chunks().len())
    }

    fn failures_in(&self, chunks: impl Iterator<Item = usize>) -> impl Iterator<Item = Lead> {
        chunks.flat_map(|chunk| self.history.trace.incidents(chunk).unwrap_or_default()).filter_map(|it| {
            let IncidentKind::FailedAllocation { routine, size, error } = it.kind else { return None };
            Some(Lead {
                event: it.event,
                thread: it.thread,
                stack: it.stack?,
                reason: Reason::FailedAllocation { routine, size, error },
            })
        })
    }

    /// The events that may have led to the crash, likeliest first. There are none where a bad write is its cause.
    /// Without a crash there is one only if a process has failed for lack of memory.
    pub fn leads(&self) -> &[Lead] {
        self.leads.get_or_init(|| {
            let others = self.inquest().map(|inquest| inquest.leads()).unwrap_or_default();
            self.growth(&others).into_iter().chain(others).take(MOST_LEADS).collect()
        })
    }
}

impl Inquest<'_> {
    fn leads(&self) -> Vec<Lead> {
        let (suspects, mut leads) = (self.suspects(), Vec::new());
        let values: Vec<_> = match self.recording.cause().map(|cause| cause.evidence) {
            None | Some(Evidence::NullRead | Evidence::StaleRead) => {
                suspects.iter().map(|suspect| suspect.value).collect()
            }
            // The free is only where the pointer turned out to be bad.
            Some(Evidence::InsideBadFree)
                if self.fatal_free().is_some_and(|it| it.1.kind == FindingKind::InvalidFree) =>
            {
                self.crash.inside.map(|(_, pointer)| pointer).into_iter().collect()
            }
            Some(_) => return leads,
        };
        if values.contains(&0) || self.crash.address.is_some_and(|address| address.0 < NULL_PAGES) {
            leads.extend(self.failed_allocation());
        }
        for suspect in suspects {
            let held = suspect
                .loaded_from
                .filter(|at| self.recording.word_at(self.space, self.crash.event, *at) == Some(suspect.value));
            leads.extend(held.and_then(|address| self.last_writer(address, suspect.value, true)));
        }
        let values: Vec<_> =
            values.into_iter().filter(|value| (NULL_PAGES..u64::MAX - NULL_PAGES).contains(value)).collect();
        if !values.is_empty() {
            leads.extend(self.stores_of(&values));
        }
        // A write of the user's own says more than a runtime's copy of the value.
        let is_foreign =
            |lead: &Lead| self.recording.stack(lead.stack).lead().is_none_or(|frame| self.recording.is_foreign(frame));
        leads.sort_by_cached_key(|lead| matches!(lead.reason, Reason::Stored { .. }) && is_foreign(lead));
        let mut seen = FxHashSet::default();
        leads.retain(|lead| seen.insert(lead.stack));
        leads.truncate(MOST_LEADS);
        leads
    }

    fn chunks_back(&self) -> impl Iterator<Item = usize> {
        (0..self.recording.history.count_through(self.crash.event)).rev().take(MOST_CHUNKS)
    }

    fn failed_allocation(&self) -> Option<Lead> {
        let lineage = self.lineage();
        let failures = self.recording.failures_in(self.chunks_back());
        failures
            .filter(|it| it.event < self.crash.event && lineage.has_felt(it.thread, it.event))
            .max_by_key(|it| it.event)
    }

    fn lead(
        &self,
        (event, thread, stack): (EventId, ThreadId, StackId),
        address: Address,
        value: u64,
        was_loaded: bool,
    ) -> Lead {
        let word_at = |event| self.recording.word_at(self.space, event, address);
        let reason = Reason::Stored {
            address,
            value,
            old: word_at(event.previous()),
            was_loaded,
            lasted: word_at(self.crash.event) == Some(value),
        };
        Lead { event, thread, stack, reason }
    }

    fn last_writer(&self, address: Address, value: u64, was_loaded: bool) -> Option<Lead> {
        let search = Search::of(Subject::Bytes(self.space, Span::at(address, WORD)));
        let event = self.recording.find(&search, self.crash.event, Direction::Backward, PATIENT).ok()??;
        Some(self.lead((event.id, event.thread, event.stack?), address, value, was_loaded))
    }

    /// Those whose word still holds the value come first, and of those the earliest: later ones are its copies.
    fn stores_of(&self, values: &[u64]) -> Vec<Lead> {
        let lineage = self.lineage();
        let first = self.chunks_back().last().map_or(EventId(1), |chunk| self.recording.chunks()[chunk].first);
        let (mut exact, mut near, mut akin) = (Vec::new(), Vec::new(), Vec::new());
        _ = self.recording.scan(&Search::default(), (first, self.crash.event), Direction::Backward, PATIENT, |seen| {
            let Seen::Write(write) = seen else { return ControlFlow::Continue(()) };
            if write.origin == Origin::Allocator {
                return ControlFlow::Continue(());
            }
            let skipped = write.span.start.0.wrapping_neg() % WORD;
            // All words of a fill are the same, and a few bytes of trace can hold terabytes of fills.
            let is_fill = matches!(write.data, Data::Word(_));
            for offset in (0..write.span.len().saturating_sub(skipped) / WORD).rev().map(|word| skipped + word * WORD) {
                let mut word = [0; WORD as usize];
                write.data.copy_to(offset, &mut word);
                let word = u64::from_le_bytes(word);
                let list = match values.iter().map(|value| value.abs_diff(word)).min() {
                    Some(0) => Some(&mut exact),
                    Some(..=NEAR) => Some(&mut near),
                    Some(..AKIN) => Some(&mut akin),
                    _ => None,
                };
                match list.filter(|list| list.len() < MOST_STORES && lineage.has_felt(write.thread, write.event)) {
                    Some(list) => {
                        list.push(((write.event, write.thread, write.stack), write.span.start + offset, word))
                    }
                    None if is_fill => break,
                    None => {}
                }
            }
            if exact.len() < MOST_STORES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        if exact.is_empty() {
            // A narrow write may have turned a good pointer into the value.
            let now = |address| {
                self.recording.word_at(self.space, self.crash.event, address).filter(|word| values.contains(word))
            };
            if let Some(lead) =
                near.iter().chain(&akin).find_map(|&(_, address, _)| self.last_writer(address, now(address)?, false))
            {
                return vec![lead];
            }
            // Near a real pointer lie other real pointers, which are no leads.
            let is_heap = |word: u64| {
                self.recording
                    .live_in(self.space, self.crash.event, Span::at(Address(word), 1), PATIENT)
                    .is_ok_and(|it| !it.is_empty())
            };
            exact = near.into_iter().filter(|store| !is_heap(store.2)).collect();
        }
        let mut leads: Vec<_> =
            exact.into_iter().rev().map(|(write, address, value)| self.lead(write, address, value, false)).collect();
        leads.sort_by_key(|lead| !matches!(lead.reason, Reason::Stored { lasted: true, .. }));
        leads
    }
}
