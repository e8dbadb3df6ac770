//! Finds what a crash came from: the finding that it noticed, and then whatever that only followed from.

use hunt_heap::glibc::WORD;
use hunt_traces::{Address, FindingKind, FindingPart, Origin, Span};

use super::inquest::{Inquest, NULL_PAGES, Writer, is_pointer};
use super::origin::{Source, Stale};
use super::rejected::rejected;
use super::slice::{Trail, Word, fault_trail, freed_trail};
use crate::memory::view::PAGE;
use crate::model::evidence::{Cause, Evidence, Loaded, Target};
use crate::{Finding, Placement};

/// The members of a struct that is too short lie no further from its block.
pub(super) const NEAR: u64 = 256;

/// What the evidence at the crash comes to.
#[derive(Default)]
pub(super) struct Diagnosis {
    pub trail: Option<Trail>,
    pub sources: Vec<Source>,
    /// The findings that lead to the crash, from the one that noticed to the one that came first.
    pub causes: Vec<Cause>,
    /// What came before those, and is no finding of the recorder's.
    pub unseen: Option<Unseen>,
}

/// A bad access that looked lawful, since it reached a live block.
#[derive(Clone, Copy)]
pub(super) enum Unseen {
    Stale(Stale),
    Beyond(Word, Placement),
}

fn plain(evidence: Evidence) -> impl Fn((usize, &Finding)) -> Cause {
    move |(finding, _)| Cause::of(finding, evidence)
}

impl Inquest<'_> {
    pub(super) fn diagnose(&self) -> Diagnosis {
        let bad_free = self.fatal_free().filter(|it| it.1.kind != FindingKind::MismatchedFree);
        let inside = self.crash.inside.is_some() && !self.has_thrown();
        if self.is_out_of_stack() {
            return Diagnosis { causes: self.fault(&self.findings).into_iter().collect(), ..Diagnosis::default() };
        }
        let noticed = bad_free.map(plain(Evidence::InsideBadFree)).or_else(|| self.fault(&self.findings));
        if let Some(cause) = (noticed.is_none() && inside).then(|| rejected(self)).flatten() {
            return Diagnosis { causes: vec![cause], ..Diagnosis::default() };
        }
        let trail = match (bad_free, self.crash.inside) {
            (Some(_), Some((_, pointer))) => Some(freed_trail(self.recording, self.crash, pointer)),
            _ => fault_trail(self.recording, self.crash),
        };
        let sources = trail.as_ref().map(|trail| self.sources(trail)).unwrap_or_default();
        let causes = noticed.or_else(|| self.fault(&self.reads)).into_iter().collect();
        let mut diagnosis = Diagnosis { trail, sources, causes, ..Diagnosis::default() };
        let is_freed = bad_free.is_some();
        for source in diagnosis.sources.clone() {
            self.take_source(source, is_freed, &mut diagnosis);
        }
        let is_sound = |(_, it): (usize, &Finding)| it.kind == FindingKind::DoubleFree;
        if !diagnosis.sources.iter().any(Source::is_fault) && !bad_free.is_some_and(is_sound) {
            let by_value = self.by_value(&diagnosis, is_freed).or_else(|| self.by_neighbour(&diagnosis));
            diagnosis.add(by_value.filter(|it| diagnosis.causes.is_empty() || !it.evidence.is_circumstantial()));
        }
        if diagnosis.causes.is_empty() && diagnosis.unseen.is_none() && inside {
            diagnosis.add(self.only_bad_free().map(plain(Evidence::AcceptedBadFree)));
        }
        diagnosis
    }

    fn take_source(&self, source: Source, is_freed: bool, diagnosis: &mut Diagnosis) {
        let [written, read] = match is_freed {
            true => [Evidence::PointerFreed, Evidence::ReadFreed],
            false => [Evidence::PointerFollowed, Evidence::ReadFollowed],
        };
        match source {
            Source::Spoilt(word, finding) => {
                let hit = self.recording.hits(&self.all[finding], word.span).into_iter().next();
                diagnosis.add(Some(Cause { hit, ..Cause::of(finding, written) }));
            }
            Source::Misread(word, finding) => {
                let loaded =
                    Loaded { event: self.last_read(finding, word), address: word.span.start, value: word.value };
                diagnosis.add(Some(Cause { loaded: Some(loaded), ..Cause::of(finding, read) }));
            }
            Source::Stale(stale) => diagnosis.unseen = Some(Unseen::Stale(stale)),
            Source::Beyond(word, block) => match self.overrun_of(block) {
                Some((finding, _)) => diagnosis.add(Some(Cause::of(finding, Evidence::Overrun))),
                None => diagnosis.unseen = Some(Unseen::Beyond(word, block)),
            },
            Source::Unset(..) | Source::Written(..) => {}
        }
    }

    /// The first finding past an edge of the block.
    fn overrun_of(&self, block: Placement) -> Option<(usize, &Finding)> {
        let is_past_edge = |it: &Finding| matches!(it.kind.as_write(), FindingKind::Overflow | FindingKind::Underflow);
        self.earlier().into_iter().find(|(_, it)| is_past_edge(it) && it.block.is_some_and(|it| it.id == block.id))
    }

    /// The finding that faulted, or went on until it did.
    fn fault(&self, among: &[(usize, &Finding)]) -> Option<Cause> {
        let faulted = |it: &Finding| {
            let mut own = self.recording.parts_of(it).filter(|part| part.kind.is_read() == it.kind.is_read());
            own.any(|part| part.faulted && part.first == self.crash.event)
        };
        let first = |test: &dyn Fn(&Finding) -> bool| among.iter().copied().find(|(_, it)| test(it));
        first(&faulted)
            .map(plain(Evidence::Faulted))
            .or_else(|| first(&|it| self.ran_off(it)).map(plain(Evidence::RanOff)))
    }

    /// An exception that nobody catches aborts with the calls that threw it still under way.
    pub(super) fn has_thrown(&self) -> bool {
        self.recording.stack(self.crash.stack).frames.iter().any(|frame| frame.function == Some("__cxa_throw"))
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
        let line = |stack| self.recording.brief_stack(stack).lead().map(|frame| (frame.function, frame.line));
        !finding.kind.is_free()
            && self.crash.address.is_some_and(|fault| reach.contains(fault))
            && (finding.count > 1 || line(finding.stack) == line(self.crash.stack))
            && self.recording.parts_of(finding).any(is_same_call)
    }

    /// Where the slice has lost the value, or has found only a copy, a finding that had the very value stands in.
    fn by_value(&self, diagnosis: &Diagnosis, is_freed: bool) -> Option<Cause> {
        let trail = diagnosis.trail.as_ref()?;
        let value = trail.words.first().map_or(trail.value, |word| word.value);
        let is_global = !trail.words.is_empty() && diagnosis.sources.is_empty();
        if diagnosis.is_value_made_in_place() || (is_global && value < NULL_PAGES) {
            return None;
        }
        let [written, read] = match is_freed {
            true => [Evidence::PointerFreed, Evidence::ReadFreed],
            false => [Evidence::PointerFollowed, Evidence::ReadFollowed],
        };
        if value >= NULL_PAGES {
            return self.written_value(value, written).or_else(|| self.read_of(value, read));
        }
        // A null pointer is too common to be known by its value.
        let cleared = self.written_value(value, Evidence::NullFollowed);
        let cleared = cleared.filter(|it| it.hit.as_ref().is_some_and(|hit| matches!(hit.target, Target::Block(_))));
        cleared.or_else(|| self.recent_read(value)).filter(|_| trail.words.is_empty() && !is_freed)
    }

    /// A write that lands wholly in a neighbour looks lawful, but its block has often been overrun by others too.
    fn by_neighbour(&self, diagnosis: &Diagnosis) -> Option<Cause> {
        let Some(&Source::Written(word, writer @ Writer { origin: Origin::Program, .. }, owner)) =
            diagnosis.sources.first()
        else {
            return None;
        };
        let is_beside = |(_, it): &(usize, &Finding)| {
            let Some(block) = it.block.filter(|_| it.kind.as_write() == FindingKind::Overflow) else { return false };
            let reach = Span { start: block.span.end, end: it.illegal.end.max(block.span.end + NEAR) };
            // A newer block is written by right, unless the same instruction has run on into it.
            let may_be_meant = owner.is_none_or(|owner| owner.id < block.id) || it.stack == writer.stack;
            may_be_meant
                && reach.contains(word.span.start)
                && self
                    .block_at(block.span.start, writer.event)
                    .is_some_and(|it| it.id == block.id && it.is_live_at(writer.event))
        };
        let beside = Vec::from_iter(self.earlier().into_iter().filter(is_beside));
        let is_of_same_call = |(_, it): &&(usize, &Finding)| {
            self.recording.parts_of(it).any(|part| {
                (part.thread, part.stack.callers) == (writer.thread, writer.stack.callers)
                    && (part.first.0.saturating_sub(16)..=part.last.0.saturating_add(16)).contains(&writer.event.0)
            })
        };
        let same_call = beside.iter().find(is_of_same_call).copied().map(plain(Evidence::Overrun));
        same_call.or(beside.first().copied().map(plain(Evidence::Beside)))
    }
}

impl Diagnosis {
    pub fn add(&mut self, cause: Option<Cause>) {
        if let Some(cause) = cause.filter(|it| self.causes.iter().all(|known| known.finding != it.finding)) {
            self.causes.push(cause);
            self.unseen = None;
        }
    }

    /// Whether a lawful write put the value together in its word, so that it is no copy of another.
    fn is_value_made_in_place(&self) -> bool {
        self.sources.iter().any(|source| {
            let Source::Written(word, writer, _) = source else { return false };
            writer.span.len() < WORD || word.value == u64::from_le_bytes([word.value as u8; 8])
        })
    }

    /// Whether the value is known to come from elsewhere than any finding.
    pub fn has_own_origin(&self) -> bool {
        let Some(trail) = &self.trail else { return false };
        let is_global = !trail.words.is_empty() && self.sources.is_empty();
        is_global || (self.is_value_made_in_place() && trail.value >= NULL_PAGES)
    }

    /// The address that the crash used, where that is one.
    pub fn used(&self) -> Option<Address> {
        self.trail.as_ref().map(|trail| Address(trail.value)).filter(|it| is_pointer(&it.0))
    }
}
