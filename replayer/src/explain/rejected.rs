//! For a crash inside the allocator: which of the damage to its data it tripped over.

use std::cmp::Reverse;

use hunt_heap::glibc::{ALIGNMENT, WORD, chunk_size};
use hunt_traces::{Address, FindingKind, Span};

use super::inquest::{Inquest, MOST_TRIED};
use crate::model::evidence::{Cause, Evidence, Hit, Link, Target};
use crate::{Field, Finding, PATIENT, Placement};

/// Words of glibc's messages about the top chunk, about its lists, and about the size of a chunk on a list.
const ABOUT_TOP: [&str; 3] = ["top size", "sysmalloc", "old_top"];
const ABOUT_LISTS: [&str; 7] = ["tcache", "fastbin", "linked list", "unsorted", "smallbin", "largebin", "(fast)"];
const ABOUT_SIZES: [&str; 5] = ["size", "memory corruption", "mismatching", "prev_inuse", "invalid chunk"];
const ABOUT_CORRUPTION: [&str; 3] = ["corrupt", "invalid", "unaligned"];
/// Other allocators keep their headers and canaries this close to a block.
const BESIDE: u64 = 64;

/// The call that died.
struct Check<'a> {
    inquest: &'a Inquest<'a>,
    is_glibc: bool,
    message: String,
    /// Its pointer or its size.
    subject: u64,
    /// The block that it was given.
    block: Option<Placement>,
}

pub(super) fn rejected(inquest: &Inquest) -> Option<Cause> {
    let Inquest { recording, crash, space, .. } = *inquest;
    let (routine, subject) = crash.inside?;
    let live = recording.live_in(space, crash.entered_at, Span::at(Address(subject), 1), PATIENT).ok()?;
    let check = Check {
        inquest,
        is_glibc: recording.has_glibc_layout(space) && recording.is_libcs(routine),
        message: String::from_utf8_lossy(crash.message.as_deref().unwrap_or_default()).into_owned(),
        subject,
        block: live.into_iter().rfind(|block| block.span.start.0 == subject),
    };
    let mut candidates = inquest.harmful_writes();
    candidates.sort_by_key(|(_, it)| !check.edges().any(|edge| edge.overlaps(it.illegal)));
    inquest.is_cut_short.set(inquest.is_cut_short.get() || candidates.len() > MOST_TRIED);

    let mut scored = Vec::new();
    for &(index, finding) in candidates.iter().take(MOST_TRIED) {
        let at_edges = check.edges().flat_map(|edge| recording.hits(finding, edge));
        let hits = recording.damage(finding).hits.into_iter().chain(at_edges);
        // Among equals, the first that the writes reached.
        let best = hits.filter_map(|hit| Some((check.score(&hit)?, hit))).min_by_key(|it| Reverse(it.0));
        scored.extend(best.map(|(score, hit)| (score, index, hit)));
    }
    let is_alone = scored.len() == 1;
    // Every change to glibc's own words is a finding. So where it says that they are corrupt, a lone one is proven.
    let has_other_ways = inquest.findings.iter().any(|it| it.1.kind.is_free()) || !recording.gaps().is_empty();
    let is_complaint = check.is_glibc && check.mentions(&ABOUT_CORRUPTION);
    let is_only_way = is_alone && is_complaint && !has_other_ways && candidates.len() <= MOST_TRIED;
    let ((tie, ..), finding, hit) = scored.into_iter().max_by_key(|(score, _, hit)| (*score, hit.event))?;
    let tie = if tie == Link::OnlyDamage && is_only_way { Link::OnlyWay } else { tie };
    (tie > Link::OnlyDamage || is_alone)
        .then_some(Cause { hit: Some(hit), ..Cause::of(finding, Evidence::Rejected(tie)) })
}

impl Inquest<'_> {
    /// Whether all that a finding reached is its own block's slack.
    pub(super) fn is_in_slack(&self, finding: &Finding) -> bool {
        let block = finding.block.filter(|it| it.freed.is_none() && self.recording.is_libcs(it.allocated.routine));
        let block = block.filter(|_| self.recording.has_glibc_layout(self.space));
        block.is_some_and(|it| Span::at(it.span.start, chunk_size(it.span.len()) - WORD).covers(finding.illegal))
    }

    pub(super) fn can_have_harmed(&self, finding: &Finding) -> bool {
        !finding.kind.is_free() && (finding.kind == FindingKind::FieldOverflow || !self.is_in_slack(finding))
    }
}

impl Check<'_> {
    /// The bytes around both ends of the block that the call was given.
    fn edges(&self) -> impl Iterator<Item = Span> {
        let around = |at: Address| Span::at(at - BESIDE, 2 * BESIDE);
        self.block.into_iter().flat_map(move |block| [around(block.span.start), around(block.extent().end)])
    }

    fn mentions(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.message.contains(word))
    }

    /// The tie, then whether the request was for a chunk of that size, and whether the damage is still there.
    fn score(&self, hit: &Hit) -> Option<(Link, bool, bool, bool)> {
        let Inquest { recording, crash, space, .. } = *self.inquest;
        let word = hit.span.start.align_down(WORD);
        let is_data = matches!(hit.target, Target::Block(_)) || (self.is_glibc && hit.target == Target::Padding);
        if is_data || !hit.changed {
            return None;
        }
        let now = hit.word.and_then(|_| recording.word_at(space, crash.entered_at, word));
        let is_size = matches!(hit.target, Target::Field(Field::Size, _) | Target::TopSize);
        if is_size && now.is_some() && now == hit.word.map(|(old, _)| old) {
            return None;
        }
        let owner = if let Target::Field(_, owner) = hit.target { owner } else { None };
        let is_free = owner.is_none_or(|block| !block.is_live_at(hit.event));
        let is_link = matches!(hit.target, Target::Field(Field::Link | Field::BackLink, _));
        let next_size = self.block.map(|block| block.span.start + chunk_size(block.extent().len()) - WORD);
        // A chunk keeps a remainder that is too small to split off.
        let is_next = next_size.is_some_and(|next| word == next || (word == next + ALIGNMENT && is_size));
        let is_neighbour = |block: Placement| {
            let ends_at = |it: Placement| it.span.start + chunk_size(it.extent().len());
            owner.is_some_and(|owner| ends_at(owner) == block.span.start || ends_at(block) == owner.span.start)
        };
        let in_hand = self.has_in_hand(hit, word);
        let tie = match hit.target {
            _ if !self.is_glibc && self.edges().any(|edge| edge.overlaps(hit.span)) => Link::Beside,
            Target::TopSize if self.mentions(&ABOUT_TOP) => Link::Top,
            _ if is_size && self.block.is_some_and(|block| word + WORD == block.span.start) => Link::OwnSize,
            _ if is_size && is_next => Link::NextSize,
            _ if is_link && self.block.is_some_and(is_neighbour) => Link::Beside,
            _ if is_link && self.mentions(&ABOUT_LISTS) && !self.mentions(&ABOUT_SIZES) => Link::List,
            Target::Field(Field::Size, _) if is_free && self.mentions(&ABOUT_SIZES) && !self.mentions(&ABOUT_TOP) => {
                Link::List
            }
            _ if in_hand => Link::InHand,
            _ => Link::OnlyDamage,
        };
        let is_same_size =
            self.block.is_none() && owner.is_some_and(|it| chunk_size(it.span.len()) == chunk_size(self.subject));
        Some((tie, is_same_size, in_hand, now.is_some() && now == hit.word.map(|(_, new)| new)))
    }

    fn has_in_hand(&self, hit: &Hit, word: Address) -> bool {
        let is_field = matches!(hit.target, Target::Field(..) | Target::TopSize);
        let new = hit.word.map(|(_, new)| new).into_iter().flat_map(|new| [new, new & !7, new ^ (word.0 >> 12)]);
        let chunk = word.align_down(ALIGNMENT);
        let places =
            [chunk, chunk + ALIGNMENT, chunk - ALIGNMENT].into_iter().filter(|_| is_field).map(|address| address.0);
        new.filter(|value| *value >= 1 << 16)
            .chain(places)
            .any(|value| self.inquest.crash.registers.general.contains(&value))
    }
}
