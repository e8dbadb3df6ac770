//! Groups the findings by the mistake that they show, so that every view counts the same bugs.

use hunt_traces::{FindingKind, StackId};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Recording;

/// The findings of one kind at one line, and the other lines that used the same dead block.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Bug {
    /// The finding that stands for it, by index: a crash's cause, else the first.
    pub shown: usize,
    /// How many more blocks that one's line did the same to.
    pub other_blocks: u64,
    /// A finding for each other line, by index.
    pub other_lines: Vec<usize>,
    /// The crashes that it caused, by index into [`Recording::stories`]. The first came from `shown`.
    pub stories: Vec<usize>,
}

impl Recording {
    /// The indices of the stories, with that of [`Recording::story`] first.
    pub fn story_order(&self) -> Vec<usize> {
        let main = self.crash().map(|crash| crash.event);
        let mut order = Vec::from_iter(0..self.stories().len());
        order.sort_by_key(|index| Some(self.stories()[*index].crash.event) != main);
        order
    }

    /// In order of first occurrence. A finding that only follows from a cause is in none.
    pub fn bugs(&self) -> Vec<Bug> {
        let (findings, stories) = (self.findings(), self.stories());
        let mut caused = FxHashMap::<usize, Vec<usize>>::default();
        let (order, mut ranks) = (self.story_order(), vec![0; stories.len()]);
        for (rank, &story) in order.iter().enumerate() {
            ranks[story] = rank;
            stories[story].cause.iter().for_each(|cause| caused.entry(cause.finding).or_default().push(story));
        }
        let followers = FxHashSet::from_iter(stories.iter().flat_map(|story| &story.consequences));
        let rank = |bug: &Bug| bug.stories.iter().map(|story| ranks[*story]).min().unwrap_or(usize::MAX);

        let (mut locator, mut numbers, mut lines) = (self.locator(), FxHashMap::default(), Vec::<Bug>::new());
        let mut line_of = |stack: StackId| {
            let frame = locator.lead(stack);
            let line = frame.file().zip(frame.line);
            (line, line.is_none().then(|| (frame.module_path(), frame.offset.or(frame.pc.map(|pc| pc.0)))))
        };
        for (shown, finding) in findings.iter().enumerate() {
            let stories = caused.remove(&shown).unwrap_or_default();
            if followers.contains(&shown) && stories.is_empty() {
                continue;
            }
            let new = Bug { shown, other_blocks: 0, other_lines: Vec::new(), stories };
            let number = *numbers.entry((finding.kind, line_of(finding.stack))).or_insert(lines.len());
            let Some(bug) = lines.get_mut(number) else {
                lines.push(new);
                continue;
            };
            bug.shown = if !new.stories.is_empty() && rank(&new) < rank(bug) { shown } else { bug.shown };
            bug.other_blocks += 1;
            bug.stories.extend(new.stories);
        }

        let (mut numbers, mut bugs) = (FxHashMap::default(), Vec::<Bug>::new());
        for mut new in lines {
            let finding = &findings[new.shown];
            let dead = finding.block.filter(|_| finding.kind.as_write() == FindingKind::UseAfterFree);
            let number = dead.map(|it| *numbers.entry((self.space_of(finding.thread), it.id)).or_insert(bugs.len()));
            let Some(bug) = number.and_then(|number| bugs.get_mut(number)) else {
                bugs.push(new);
                continue;
            };
            if rank(&new) < rank(bug) {
                std::mem::swap(bug, &mut new);
            }
            bug.other_lines.extend(new.other_lines.into_iter().chain([new.shown]));
            bug.stories.extend(new.stories);
        }
        for bug in &mut bugs {
            bug.other_lines.sort_unstable();
            bug.stories.sort_by_key(|story| ranks[*story]);
        }
        bugs
    }
}
