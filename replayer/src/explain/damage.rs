//! What a finding's writes landed on, and from what value to what.

use std::ops::ControlFlow;

use hunt_heap::glibc::{SizeField, WORD};
use hunt_traces::{Address, EventId, Incident, IncidentKind, SpaceId, Span, SpanSet};

use crate::memory::view::{PAGE, number_in};
use crate::model::evidence::{Hit, Target};
use crate::scan::event::Seen;
use crate::{Direction, Field, Finding, PATIENT, Recording, Role, Search, Subject, View};

/// The damage is itemised this far from where it starts.
const ITEMISED: u64 = 8192;
/// Of a finding's writes to one window, only the first are looked at.
const MOST_MARKS: usize = 1 << 20;

/// All that a finding hit.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// By address.
    pub hits: Vec<Hit>,
    /// How far the writes went on beyond those.
    pub further: u64,
}

/// A finding's writes to some bytes.
struct Footmarks {
    written: SpanSet,
    /// In order of time.
    writes: Vec<(EventId, Span)>,
}

impl Footmarks {
    fn last_at(&self, span: Span) -> Option<EventId> {
        self.writes.iter().rev().find(|write| write.1.overlaps(span)).map(|write| write.0)
    }
}

pub(super) fn target_at(view: &View, address: Address) -> Target {
    match view.role(address) {
        Role::Live(block) => Target::Block(block),
        Role::Slack(_) => Target::Padding,
        Role::Freed(block) => Target::Freed(block),
        Role::Unused => Target::Unused,
        Role::Field(field, word, block) => {
            // The top chunk is the one that ends where a page does, with no live block in it.
            let size =
                view.number(word, WORD).map(SizeField).filter(|size| field == Field::Size && size.is_plausible());
            let ends_heap =
                size.is_some_and(|size| !size.is_mapped() && (word - WORD + size.size()).0.is_multiple_of(PAGE));
            if ends_heap && block.is_none_or(|it| !it.is_live_at(view.at)) {
                Target::TopSize
            } else {
                Target::Field(field, block)
            }
        }
    }
}

impl Recording {
    /// What a finding's writes landed on. A bad free, a read or a fault has none.
    pub fn damage(&self, finding: &Finding) -> Damage {
        if finding.kind.is_read() {
            return Damage::default();
        }
        let illegal = finding.illegal;
        let is_below = finding.block.is_some_and(|block| illegal.end <= block.span.start);
        let near = if is_below {
            Span::at(illegal.end - ITEMISED.min(illegal.len()), ITEMISED)
        } else {
            Span::at(illegal.start, ITEMISED)
        };
        let near = near.intersect(illegal);
        Damage { hits: self.hits(finding, near), further: illegal.len() - near.len() }
    }

    fn footmarks(&self, finding: &Finding, space: SpaceId, window: Span) -> Footmarks {
        let parts: Vec<_> = self.parts_of(finding).collect();
        let mut marks = Footmarks { written: SpanSet::default(), writes: Vec::new() };
        // Those of a library call that fell wholly into a live neighbour looked legal, and are in no part.
        let is_of_call =
            |write: &hunt_traces::Write| write.thread == finding.thread && write.stack.callers == finding.stack.callers;
        let is_library_call = self.brief_stack(finding.stack).ends_in_library();
        let search = Search::of(Subject::Bytes(space, window));
        _ = self.scan(&search, (finding.event, finding.last), Direction::Forward, PATIENT, |seen| {
            let is_of_part = parts.iter().any(|part| seen.is_of_part(part));
            let written = match seen {
                Seen::Write(write) => Some((write.event, write.span)).filter(|_| {
                    is_of_part
                        || (is_library_call && is_of_call(&write))
                        || finding.has_followed(write.event, write.thread, write.span)
                }),
                // A stack's frames and a device's copies are not seen write by write.
                Seen::Incident(&Incident { event, kind: IncidentKind::Memory { span, .. }, .. }) if is_of_part => {
                    Some((event, span))
                }
                _ => None,
            };
            if let Some((event, span)) = written {
                let span = span.intersect(window);
                marks.written.insert(span);
                // The very first one tells what was there before.
                let is_later = marks.writes.len() > 1;
                marks.writes.pop_if(|last| is_later && last.1 == span);
                marks.writes.push((event, span));
            }
            if marks.writes.len() < MOST_MARKS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        marks
    }

    pub(super) fn hits(&self, finding: &Finding, window: Span) -> Vec<Hit> {
        let window = window.intersect(finding.illegal);
        let space = self.space_of(finding.thread).filter(|_| !window.is_empty() && !finding.kind.is_free());
        let Some((space, marks)) = space.map(|space| (space, self.footmarks(finding, space, window))) else {
            return Vec::new();
        };
        let (Some(first), Some(last)) = (marks.writes.first(), marks.writes.last()) else { return Vec::new() };
        let words = window.aligned(WORD);
        let Ok(before) = self.view_for_detail((space, first.0.previous()), words) else { return Vec::new() };
        let after = self.recall((space, last.0), words, &mut self.effort_for_detail(), PATIENT).unwrap_or_default();
        let new = |address: Address| after.get(address.offset_from(words.start) as usize).copied().flatten();

        let mut hits: Vec<Hit> = Vec::new();
        for address in marks.written.iter().flat_map(|span| span.start.0..span.end.0).map(Address) {
            let (target, span) = (target_at(&before, address), Span::at(address, 1));
            let changed = before.byte(address).is_none() || before.byte(address) != new(address);
            let is_word = matches!(target, Target::Field(..) | Target::TopSize);
            match hits
                .last_mut()
                .filter(|hit| hit.target == target && (!is_word || hit.span.aligned(WORD).contains(address)))
            {
                Some(hit) => (hit.span, hit.changed) = (hit.span.hull(span), hit.changed || changed),
                None => hits.push(Hit { span, target, word: None, event: last.0, changed }),
            }
        }
        for hit in &mut hits {
            let word = hit.span.aligned(WORD);
            let new_word = number_in((0..WORD).map(|offset| new(word.start + offset)));
            hit.word = before.number(word.start, WORD).zip(new_word).filter(|_| word.len() == WORD);
            hit.event = marks.last_at(hit.span).unwrap_or(hit.event);
        }
        hits
    }

    /// The word at an address just after an event, if it is known.
    pub(super) fn word_at(&self, space: SpaceId, at: EventId, address: Address) -> Option<u64> {
        let span = Some(Span::at(address, WORD)).filter(|span| span.len() == WORD)?;
        number_in(self.recall((space, at), span, &mut self.effort_for_detail(), PATIENT).ok()?.into_iter())
    }
}
