//! Which finding a write is part of, for each of very many writes.

use std::ops::RangeInclusive;

use hunt_traces::{EventId, Span, Write};
use rustc_hash::FxHashMap;

use super::cover::Cover;
use crate::model::blames::Blames;
use crate::model::boxes::Boxes;
use crate::{Finding, Recording};

pub(crate) type Reach = (RangeInclusive<EventId>, Span);

pub(crate) fn hull(a: Reach, b: Reach) -> Reach {
    (*a.0.start().min(b.0.start())..=*a.0.end().max(b.0.end()), a.1.hull(b.1))
}

impl Recording {
    /// Of [`Recording::recorded_findings`]. Those that a story adds change no write's block, and take long to find.
    pub(crate) fn blames(&self) -> &Blames {
        self.blames.get_or_init(|| {
            let (mut parts, mut followed) = (FxHashMap::<_, Vec<_>>::default(), Vec::new());
            let mut reaches = FxHashMap::<_, Reach>::default();
            let mut cover = Cover::new(self);
            for (index, finding) in self.recorded_findings().iter().enumerate().filter(|it| !cover.has(it.1)) {
                let reach = || (finding.event..=finding.last, finding.illegal);
                if let Some(block) = finding.block {
                    reaches.entry(block.id).and_modify(|all| *all = hull(all.clone(), reach())).or_insert_with(reach);
                }
                if !finding.kind.is_free() && !finding.kind.is_read() {
                    for part in self.parts_of(finding) {
                        parts.entry(part.stack).or_default().push((part.first..=part.last, part.illegal, index));
                    }
                    let sides = finding.followed.iter().filter(|events| !events.is_empty());
                    followed.extend(sides.map(|events| (events.start..=events.end.previous(), finding.illegal, index)));
                }
            }
            let parts = parts.into_iter().map(|(stack, parts)| (stack, Boxes::from_iter(parts))).collect();
            Blames { parts, followed: Boxes::from_iter(followed), reaches }
        })
    }
}

impl Blames {
    /// `findings` are those that the tables were made from.
    #[inline]
    pub fn finding_of<'a>(&self, write: &Write, findings: &'a [Finding]) -> Option<&'a Finding> {
        let own = self.parts.get(&write.stack).and_then(|parts| parts.least(write.event, write.span, |_| true));
        let followed = || self.followed.least(write.event, write.span, |index| findings[index].thread == write.thread);
        own.or_else(followed).map(|index| &findings[index])
    }
}
