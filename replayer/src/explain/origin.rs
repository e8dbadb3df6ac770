//! Asks of each word behind a crash who wrote it last, and whether the pointer to it was made for its block.

use hunt_traces::*;

use super::inquest::{Inquest, Writer};
use super::slice::{Trail, Word};
use crate::model::pointer::Pointer;
use crate::{Finding, Placement, Recording};

/// A block is resized no more often than this between a word's store and its use, or the store is not found.
const MOST_RESIZES: usize = 64;

/// What a word's history says of it.
#[derive(Clone, Copy, Debug)]
pub(super) enum Source {
    /// It was last written by a finding.
    Spoilt(Word, usize),
    /// It lay in a freed block or in none, and this finding read it.
    Misread(Word, usize),
    /// It was last written before its block was allocated.
    Unset(Word, Placement),
    /// It was reached through a pointer that is older than its block.
    Stale(Stale),
    /// It was reached through a pointer into another block.
    Beyond(Word, Placement),
    /// Nothing is wrong with it but its value.
    Written(Word, Writer, Option<Placement>),
}

/// A word cannot lawfully point into a block that was born after the word was written.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stale {
    pub used: Span,
    pub kept: Pointer,
    pub dead: Placement,
    pub owner: Option<Placement>,
}

enum Setting {
    By(Writer),
    Never(Placement),
    Unknown,
}

impl Source {
    pub fn is_fault(&self) -> bool {
        !matches!(self, Source::Written(..))
    }
}

impl Recording {
    /// For a finding against a dead block, the block that had its address before. The free may have been meant for that.
    pub fn earlier_owner(&self, finding: &Finding) -> Option<Block> {
        let block = finding.block.filter(|it| it.freed.is_some_and(|free| free.event < finding.event))?;
        self.earlier_owner_of(self.space_of(finding.thread)?, block)
    }

    pub(super) fn earlier_owner_of(&self, space: SpaceId, block: Block) -> Option<Block> {
        let before = block.allocated.event.previous();
        let blocks = self.blocks_in(space, before, Span::at(block.span.start, 1), crate::PATIENT).ok()?;
        let earlier = blocks.into_iter().rfind(|it| it.span.start == block.span.start && it.id != block.id)?;
        self.life_of(earlier)
            .map(|life| life.block)
            .filter(|it| it.freed.is_some_and(|free| free.event <= before))
            .filter(|it| {
                self.placement(block.id, crate::PATIENT)
                    .ok()
                    .flatten()
                    .and_then(|own| self.forerunner(own))
                    .is_none_or(|old| old.id != it.id)
            })
    }

    /// The block that `realloc` made this one from.
    pub(super) fn forerunner(&self, block: Placement) -> Option<Placement> {
        self.placement(self.life_of(block)?.resized_from?, crate::PATIENT).ok()?
    }
}

impl Inquest<'_> {
    /// Who gave a live block's bytes their value. `realloc` only carries them over.
    fn setting(&self, mut span: Span, mut block: Placement, mut at: EventId) -> Setting {
        for resizes in 0..MOST_RESIZES {
            if let Some(writer) = self.last_write(span, (block.allocated_at, at), resizes > 0) {
                return Setting::By(writer);
            } else if self.recording.has_dropped_between(block.allocated_at, at) {
                self.is_cut_short.set(true);
                return Setting::Unknown;
            }
            let offset = span.start.0.wrapping_sub(block.span.start.0);
            let Some(old) = self.recording.forerunner(block).filter(|old| offset < old.extent().len()) else {
                return Setting::Never(block);
            };
            (span, at, block) = (Span::at(old.span.start + offset, span.len()), block.allocated_at, old);
        }
        Setting::Unknown
    }

    fn writer_of(&self, word: Word, block: Option<Placement>) -> Setting {
        let now = self.crash.event;
        match block.filter(|block| block.is_live_at(now)) {
            Some(block) => self.setting(word.span, block, now),
            None => self.last_write(word.span, (EventId(1), now), false).map_or(Setting::Unknown, Setting::By),
        }
    }

    /// Whether the pointer in `word`, by which `used` was reached, was made for an earlier block than the one there.
    fn staleness(&self, used: Span, word: Word) -> Option<Stale> {
        let (now, target) = (self.crash.event, Address(word.value));
        let holder = self.block_at(word.span.start, now);
        let Setting::By(Writer { event, thread, stack, origin, span, .. }) = self.writer_of(word, holder) else {
            return None;
        };
        let is_whole = word.span.len() == 8 && span.len() >= 8 && origin != Origin::Allocator;
        let dead = self.block_at(target, event).filter(|dead| is_whole && !dead.is_live_at(now))?;
        let owner = self.block_at(used.start, now).filter(|owner| owner.id != dead.id);
        // Those who resize a block may keep their pointers where it has not moved.
        let mut forerunners = std::iter::successors(owner, |it| {
            self.recording.forerunner(*it).filter(|old| old.span.start == it.span.start)
        });
        let is_resized = forerunners.by_ref().take(1 << 16).any(|it| it.id == dead.id);
        let kept = Pointer { event, thread, stack, address: word.span.start, value: word.value, holder };
        (!is_resized && dead.extent().hull(Span::at(target, 1)).contains(used.start)).then_some(Stale {
            used,
            kept,
            dead,
            owner,
        })
    }

    /// `through` is the word that held the pointer to it.
    fn source_of(&self, word: Word, through: Option<Word>) -> Option<Source> {
        let now = self.crash.event;
        let block = self.block_at(word.span.start, now);
        if let Some(stale) =
            through.and_then(|pointer| self.staleness(word.span, pointer)).filter(|it| it.owner.is_some())
        {
            return Some(Source::Stale(stale));
        }
        let has_read = |(_, it): &&(usize, &Finding)| {
            self.recording
                .parts_of(it)
                .any(|part| part.kind.is_read() && part.thread == self.crash.thread && part.illegal.overlaps(word.span))
                && block.is_none_or(|block| block.freed_at().is_some_and(|freed| freed <= it.last))
        };
        // An update's read is a part of its write.
        let read = self.reads.iter().chain(&self.findings).filter(has_read).max_by_key(|(_, it)| it.last);
        let setting = self.writer_of(word, block);
        let meant =
            through.and_then(|pointer| self.block_at(Address(pointer.value), now)).filter(|it| it.is_live_at(now));
        let is_beyond = |meant: &Placement| {
            let distance = meant.extent().hull(word.span).len() - meant.extent().len();
            !meant.extent().overlaps(word.span) && distance <= 4096
        };
        Some(match (setting, read) {
            (Setting::By(Writer { finding: Some(finding), .. }), _) => Source::Spoilt(word, finding),
            (_, Some(&(finding, _))) => Source::Misread(word, finding),
            _ if meant.is_some_and(|it| is_beyond(&it)) => Source::Beyond(word, meant?),
            (Setting::Never(block), _) => Source::Unset(word, block),
            (Setting::By(writer), _) => Source::Written(word, writer, block),
            (Setting::Unknown, _) => return None,
        })
    }

    /// From the crash back, as far as the fault that came first. Without any, the nearest word's last write.
    pub(super) fn sources(&self, trail: &Trail) -> Vec<Source> {
        let own = trail.words.first().and_then(|word| self.staleness(Span::at(Address(trail.value), 1), *word));
        let through = |index: usize| trail.words.get(index + 1).copied();
        let of_words = trail.words.iter().enumerate().map(|(index, word)| self.source_of(*word, through(index)));
        let mut all = own
            .filter(|it| it.owner.is_some())
            .map(|it| Some(Source::Stale(it)))
            .into_iter()
            .chain(of_words)
            .peekable();
        let nearest = all.peek().copied().flatten();
        let is_fault = |source: &Option<Source>| source.is_some_and(|it| it.is_fault());
        let mut faults = Vec::from_iter(all.skip_while(|it| !is_fault(it)).take_while(is_fault).flatten());
        if faults.is_empty() {
            // A zero that was never set is as often meant so.
            let is_bad = |it: &Source| matches!(it, Source::Spoilt(..) | Source::Misread(..));
            faults.extend(trail.others.iter().take(8).filter_map(|word| self.source_of(*word, None)).find(is_bad));
        }
        nearest.filter(|it| !it.is_fault()).into_iter().chain(faults).collect()
    }
}
