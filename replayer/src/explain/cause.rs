//! Ties a crash to the finding that caused it, where there is evidence.

use hunt_heap::glibc::WORD;
use hunt_traces::{Address, FindingKind, FindingPart, Span};

use super::inquest::{Inquest, MOST_TRIED, NULL_PAGES};
use super::rejected::rejected;
use super::suspects::Suspect;
use crate::memory::view::{PAGE, number_in};
use crate::model::evidence::{Cause, Evidence, Hit, Target};
use crate::{Finding, PATIENT, Recording};

/// The written bytes of one finding that are searched for a pointer.
const MOST_SEARCHED: u64 = 4 << 20;
/// A pointer may have had a field's offset added before it faulted.
const NEAR: u64 = 256;

impl Recording {
    /// The finding that [`Recording::crash`] is known to come from.
    pub fn cause(&self) -> Option<&Cause> {
        self.cause.get_or_init(|| self.inquest()?.cause()).as_ref()
    }
}

impl Inquest<'_> {
    fn cause(&self) -> Option<Cause> {
        let plain = |evidence| move |(finding, _): (usize, &Finding)| Cause::of(finding, evidence);
        if let Some(bad_free) = self.fatal_free().filter(|it| it.1.kind != FindingKind::MismatchedFree) {
            let pointer = self.crash.inside.filter(|_| bad_free.1.kind == FindingKind::InvalidFree);
            let spoiled = pointer.and_then(|(_, pointer)| self.spoiled_pointer(&[pointer], 0, Evidence::PointerFreed));
            let spoiled = spoiled.or_else(|| self.read_of(&[pointer?.1], Evidence::ReadFreed));
            let spoiled = spoiled.map(|cause| Cause { consequence: Some(bad_free.0), ..cause });
            return spoiled.or(Some(plain(Evidence::InsideBadFree)(bad_free)));
        }
        let suspects = self.suspects();
        let values: Vec<_> = suspects.iter().map(|suspect| suspect.value).collect();
        let followed = |tolerance| {
            let cause = self.spoiled_pointer(&values, tolerance, Evidence::PointerFollowed)?;
            self.weigh_null(cause, &suspects)
        };
        let faulted = |it: &Finding| {
            let mut own = self.recording.parts_of(it).filter(|part| part.kind.is_read() == it.kind.is_read());
            own.any(|part| part.faulted && part.first == self.crash.event)
        };
        let first_read = |test: &dyn Fn(&Finding) -> bool| self.reads.iter().copied().find(|(_, it)| test(it));
        let inside = self.crash.inside.is_some() && !self.has_thrown() && !self.is_out_of_stack();
        None.or_else(|| self.first(faulted).map(plain(Evidence::Faulted)))
            .or_else(|| self.first(|it| self.ran_off(it)).map(plain(Evidence::RanOff)))
            .or_else(|| inside.then(|| rejected(self)).flatten())
            .or_else(|| followed(0))
            .or_else(|| followed(NEAR))
            .or_else(|| self.only_bad_free().filter(|_| inside).map(plain(Evidence::AcceptedBadFree)))
            .or_else(|| first_read(&faulted).map(plain(Evidence::Faulted)))
            .or_else(|| first_read(&|it| self.ran_off(it)).map(plain(Evidence::RanOff)))
            .or_else(|| self.read_followed(&suspects))
    }

    /// An exception that nobody catches aborts with the calls that threw it still under way.
    fn has_thrown(&self) -> bool {
        self.recording.stack(self.crash.stack).frames.iter().any(|frame| frame.function == Some("__cxa_throw"))
    }

    /// A null pointer is too common to be known by its value. Only the place that it was loaded from tells.
    fn weigh_null(&self, cause: Cause, suspects: &[Suspect]) -> Option<Cause> {
        let Some(hit) = cause.hit.as_ref().filter(|hit| hit.word.is_some_and(|(_, new)| new < NULL_PAGES)) else {
            return Some(cause);
        };
        let mut sources = suspects.iter().filter_map(|suspect| suspect.loaded_from);
        if sources.clone().any(|source| hit.span.aligned(WORD).contains(source)) {
            return Some(cause);
        }
        // Unoptimised code copies the pointer to a local first.
        let stack = self.stack();
        let may_be_it = matches!(hit.target, Target::Block(_)) && sources.all(|source| stack.contains(source));
        may_be_it.then_some(Cause { evidence: Evidence::NullFollowed, ..cause })
    }

    fn only_bad_free(&self) -> Option<(usize, &Finding)> {
        let mut bad = self
            .findings
            .iter()
            .filter(|(_, it)| matches!(it.kind, FindingKind::DoubleFree | FindingKind::InvalidFree));
        // A pointer that was freed twice is given out twice, and its innocent owners then repeat the mistake.
        bad.next().copied().filter(|(_, first)| bad.all(|(_, it)| it.access.start == first.access.start))
    }

    fn ran_off(&self, finding: &Finding) -> bool {
        let reach = Span { start: finding.illegal.start - PAGE, end: Span::at(finding.illegal.end, PAGE).end };
        let is_same_call =
            |part: &FindingPart| (part.thread, part.stack.callers) == (self.crash.thread, self.crash.stack.callers);
        let line = |stack| self.recording.stack(stack).lead().map(|frame| (frame.function, frame.line));
        !finding.kind.is_free()
            && (finding.count > 1 || line(finding.stack) == line(self.crash.stack))
            && self.crash.address.is_some_and(|fault| reach.contains(fault))
            && self.recording.parts_of(finding).any(is_same_call)
    }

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

    /// The latest finding that changed a word into one of `values`, which the word still holds.
    fn spoiled_pointer(&self, values: &[u64], tolerance: u64, evidence: Evidence) -> Option<Cause> {
        let recording = self.recording;
        // Many words are zero or small, so such a value counts only where it took a pointer's place.
        let is_pointer = |word: u64| (NULL_PAGES..1 << 47).contains(&word);
        let matches = |word: u64| {
            values.iter().any(|value| value.abs_diff(word) <= if *value < NULL_PAGES { 0 } else { tolerance })
        };
        let writers = self.findings.iter().rev().filter(|(_, it)| !it.kind.is_free() && !values.is_empty());
        writers.take(MOST_TRIED).find_map(|&(index, finding)| {
            let words = Span::at(finding.illegal.start, MOST_SEARCHED).intersect(finding.illegal).aligned(WORD);
            let bytes = self.left_by(finding, words)?;
            let values = bytes.chunks(WORD as usize).map(|word| number_in(word.iter().copied()));
            let held = (words.start.0..words.end.0).step_by(WORD as usize).zip(values);
            let places =
                held.filter_map(|(address, word)| Some((Address(address), word.filter(|word| matches(*word))?)));
            let mut hits = places.take(MOST_TRIED).filter_map(|(address, word)| {
                let is_telling = |(old, new)| new == word && old != new && (word >= NULL_PAGES || is_pointer(old));
                let is_read =
                    |hit: &Hit| hit.target != Target::Padding && hit.word.map_or(word >= NULL_PAGES, is_telling);
                recording.hits(finding, Span::at(address, WORD)).into_iter().find(is_read)
            });
            // A fill leaves the value in the allocator's words too, but the program reads its own blocks.
            let first = hits.next()?;
            let hit = [first.clone()]
                .into_iter()
                .chain(hits)
                .find(|hit| matches!(hit.target, Target::Block(_)))
                .unwrap_or(first);
            Some(Cause { hit: Some(hit), ..Cause::of(index, evidence) })
        })
    }
}
