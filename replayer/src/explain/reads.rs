//! Ties a crash to a bad read, by the value that the read gave the program.
//!
//! A read changes nothing, so it is asked about only when no bad write explains the crash.

use hunt_heap::glibc::WORD;
use hunt_traces::{Address, FindingKind};

use super::inquest::{Inquest, MOST_CHUNKS, MOST_TRIED, NULL_PAGES};
use super::suspects::{Suspect, is_fault};
use crate::memory::view::number_in;
use crate::model::evidence::{Cause, Evidence, Loaded};
use crate::{Direction, Event, PATIENT, Read, Search};

/// A read is just before the crash when it is among this many last events of the thread.
const RECENT: usize = 32;

/// The whole words of a plain load.
fn words(read: &Read) -> impl Iterator<Item = Loaded> {
    let (words, _) = read.loaded.as_chunks::<{ WORD as usize }>();
    (0..).zip(words).map(|(index, word)| Loaded {
        event: read.event,
        address: read.span.start + index * WORD,
        value: u64::from_le_bytes(*word),
    })
}

impl Inquest<'_> {
    /// The latest bad read that gave the program one of `values`. Small values are too common to be known again.
    pub(super) fn read_of(&self, values: &[u64], evidence: Evidence) -> Option<Cause> {
        let values: Vec<_> = values.iter().filter(|it| (NULL_PAGES..u64::MAX - NULL_PAGES).contains(it)).collect();
        let earliest = self.reads.first().filter(|_| !values.is_empty())?.1.event;
        let chunk = self.recording.history.count_through(self.crash.event).saturating_sub(MOST_CHUNKS);
        let first = self.recording.chunks().get(chunk)?.first.max(earliest);
        let mut scan = self.recording.scan_reads(first..=self.crash.event, Direction::Backward);
        let reads = std::iter::from_fn(|| scan.advance(PATIENT).ok().flatten());
        let fitting = reads.filter_map(|read| {
            let loaded = words(&read).find(|it| values.contains(&&it.value))?;
            Some((read, loaded))
        });
        fitting.take(MOST_TRIED).find_map(|(read, loaded)| self.blame(&read, loaded, evidence))
    }

    /// The bad read behind a fault on an address that is no block's.
    pub(super) fn read_followed(&self, suspects: &[Suspect]) -> Option<Cause> {
        if self.reads.is_empty() || !is_fault(self.crash) || self.is_out_of_stack() {
            return None;
        }
        // Of a base and an index, a sound one says nothing of the fault.
        let is_address = |suspect: &&Suspect| match self.crash.address {
            Some(fault) => fault.0.abs_diff(suspect.value) < NULL_PAGES,
            None => suspect.value >> 47 != 0,
        };
        let suspects: Vec<_> = suspects.iter().filter(is_address).collect();
        let values: Vec<_> = suspects.iter().map(|suspect| suspect.value).collect();
        self.read_of(&values, Evidence::ReadFollowed).or_else(|| {
            let recent = self.recent_reads();
            let loaded = |is_it: &dyn Fn(&Suspect, Address) -> bool, evidence| {
                let fits = |word: &Loaded| suspects.iter().any(|it| it.value == word.value && is_it(it, word.address));
                recent.iter().find_map(|read| self.blame(read, words(read).find(fits)?, evidence))
            };
            // Unoptimised code copies the pointer to a local first.
            let may_be_copy = |it: &Suspect, _| it.loaded_from.is_none_or(|source| self.stack().contains(source));
            None.or_else(|| loaded(&|it, address| it.loaded_from == Some(address), Evidence::ReadFollowed))
                .or_else(|| loaded(&may_be_copy, Evidence::NullRead))
                .or_else(|| recent.iter().find_map(|read| self.misled(read)))
        })
    }

    /// The latest first.
    fn recent_reads(&self) -> Vec<Read> {
        let search = Search { thread: Some(self.crash.thread), fold_allocator: true, ..Search::default() };
        let events = self.recording.find_many(&search, self.crash.event, Direction::Backward, RECENT, PATIENT);
        events.unwrap_or_default().iter().filter_map(Event::read).collect()
    }

    /// A read of a freed block that still holds its old bytes does what the program meant. One that saw others does not.
    fn misled(&self, read: &Read) -> Option<Cause> {
        let seen = read.loaded.iter().copied().map(Some);
        let value = number_in(seen.clone().take(WORD as usize))?;
        let loaded = Loaded { event: read.event, address: read.span.start, value };
        let cause = self.blame(read, loaded, Evidence::StaleRead).filter(|_| !read.loaded.is_empty())?;
        let finding =
            self.recording.findings().get(cause.finding).filter(|it| it.kind == FindingKind::ReadAfterFree)?;
        let freed = finding.block?.freed?.event;
        let left = self.recording.memory(self.space, freed, read.span, PATIENT).ok()?;
        left.into_iter().zip(seen).any(|(left, seen)| left.is_some() && left != seen).then_some(cause)
    }

    fn blame(&self, read: &Read, loaded: Loaded, evidence: Evidence) -> Option<Cause> {
        let has_it = |finding| self.recording.parts_of(finding).any(|part| read.is_of_part(part));
        let &(index, _) = self.reads.iter().find(|(_, finding)| has_it(finding))?;
        self.lineage()
            .has_felt(read.thread, read.event)
            .then(|| Cause { loaded: Some(loaded), ..Cause::of(index, evidence) })
    }
}
