//! Finds the finding that wrote or read a value. This stands in where the slice cannot say which word it came from.

use std::cmp::Reverse;

use hunt_heap::glibc::WORD;
use hunt_traces::{Address, EventId, FindingKind, Span};

use super::inquest::{Inquest, MOST_TRIED, NULL_PAGES, is_pointer};
use super::slice::Word;
use crate::memory::view::number_in;
use crate::model::evidence::{Cause, Evidence, Hit, Loaded, Target};
use crate::{Direction, Event, Finding, PATIENT, Read, Search};

/// The written bytes of one finding that are searched for a pointer.
const MOST_SEARCHED: u64 = 4 << 20;
/// A pointer may have had a field's offset added before it faulted.
const OFFSET: u64 = 256;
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
    /// The bytes at the crash. Where the history since a finding was dropped, they are taken to be as it left them.
    fn left_by(&self, finding: &Finding, span: Span) -> Option<Vec<Option<u8>>> {
        let recording = self.recording;
        let mut bytes = recording.memory(self.space, self.crash.event, span, PATIENT).ok()?;
        if let Some(next) = recording.dropped().iter().find(|it| finding.event < *it.start()) {
            let left = recording.memory(self.space, finding.last.min(next.start().previous()), span, PATIENT).ok()?;
            bytes.iter_mut().zip(left).for_each(|(byte, left)| *byte = byte.or(left));
        }
        Some(bytes)
    }

    /// The bad writes that reached more than their own block's slack, the latest first.
    pub(super) fn harmful_writes(&self) -> Vec<(usize, &Finding)> {
        let mut harmful = Vec::from_iter(self.findings.iter().copied().filter(|(_, it)| self.can_have_harmed(it)));
        harmful.sort_by_key(|(_, it)| Reverse(it.last));
        harmful
    }

    /// The latest finding that changed a word into the value, which the word still holds.
    pub(super) fn written_value(&self, value: u64, evidence: Evidence) -> Option<Cause> {
        // Many words are zero or small, so such a value counts only where it took a pointer's place.
        let writers = self.harmful_writes();
        let within = |tolerance: u64| {
            writers.iter().take(MOST_TRIED).find_map(|&(index, finding)| {
                let words = Span::at(finding.illegal.start, MOST_SEARCHED).intersect(finding.illegal).aligned(WORD);
                let bytes = self.left_by(finding, words)?;
                let values = bytes.chunks(WORD as usize).map(|word| number_in(word.iter().copied()));
                let held = (words.start.0..words.end.0).step_by(WORD as usize).zip(values);
                let places = held.filter_map(|(address, word)| {
                    Some((Address(address), word.filter(|word| value.abs_diff(*word) <= tolerance)?))
                });
                let mut hits = places.take(MOST_TRIED).filter_map(|(address, word)| {
                    let is_telling = |(old, new)| new == word && old != new && (word >= NULL_PAGES || is_pointer(&old));
                    let is_read =
                        |hit: &Hit| hit.target != Target::Padding && hit.word.map_or(word >= NULL_PAGES, is_telling);
                    self.recording.hits(finding, Span::at(address, WORD)).into_iter().find(is_read)
                });
                // A fill leaves the value in the allocator's words too, but the program reads its own blocks.
                let first = hits.next()?;
                let hit = [first.clone()].into_iter().chain(hits).find(|hit| matches!(hit.target, Target::Block(_)));
                Some(Cause { hit: Some(hit.unwrap_or(first)), ..Cause::of(index, evidence) })
            })
        };
        let found = within(0).or_else(|| (value >= NULL_PAGES).then(|| within(OFFSET))?);
        self.is_cut_short.set(self.is_cut_short.get() || (found.is_none() && writers.len() > MOST_TRIED));
        found
    }

    /// The latest bad read that gave the program the value.
    pub(super) fn read_of(&self, value: u64, evidence: Evidence) -> Option<Cause> {
        let earliest = self.reads.first().filter(|_| value < u64::MAX - NULL_PAGES)?.1.event;
        let mut scan = self.recording.scan_reads(earliest..=self.crash.event, Direction::Backward);
        let reads = std::iter::from_fn(|| scan.advance(PATIENT).ok().flatten());
        let fitting = reads.filter_map(|read| {
            let loaded = words(&read).find(|it| it.value == value)?;
            Some((read, loaded))
        });
        fitting.take(MOST_TRIED).find_map(|(read, loaded)| self.blame(&read, loaded, evidence))
    }

    /// The event at which a finding last read the word.
    pub(super) fn last_read(&self, finding: usize, word: Word) -> EventId {
        let parts = self
            .recording
            .parts_of(&self.all[finding])
            .filter(|it| it.kind.is_read() && it.illegal.overlaps(word.span));
        parts.map(|part| part.last).max().unwrap_or(self.all[finding].event).min(self.crash.event)
    }

    /// A bad read just before the crash that gave this small value, or else bytes that the program did not expect.
    pub(super) fn recent_read(&self, value: u64) -> Option<Cause> {
        let search = Search { thread: Some(self.crash.thread), fold_allocator: true, ..Search::default() };
        let events = (!self.reads.is_empty())
            .then(|| self.recording.find_many(&search, self.crash.event, Direction::Backward, RECENT, PATIENT));
        let recent = Vec::from_iter(events?.ok()?.iter().filter_map(Event::read));
        let has_value = |read: &Read| self.blame(read, words(read).find(|it| it.value == value)?, Evidence::NullRead);
        recent.iter().find_map(has_value).or_else(|| recent.iter().find_map(|read| self.misled(read)))
    }

    /// A read of a freed block that still holds its old bytes does what the program meant. One that saw others does not.
    fn misled(&self, read: &Read) -> Option<Cause> {
        let seen = read.loaded.iter().copied().map(Some);
        let value = number_in(seen.clone().take(WORD as usize))?;
        let loaded = Loaded { event: read.event, address: read.span.start, value };
        let cause = self.blame(read, loaded, Evidence::StaleRead).filter(|_| !read.loaded.is_empty())?;
        let finding = Some(&self.all[cause.finding]).filter(|it| it.kind == FindingKind::ReadAfterFree)?;
        let left = self.recording.memory(self.space, finding.block?.freed?.event, read.span, PATIENT).ok()?;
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
