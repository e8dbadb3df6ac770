//! Finds the loops among a batch's writes, which are packed as one range each and not a write at a time.

use std::ops::Range;

use super::batch::Batch;
use super::rows::{Row, Rows, class};
use crate::footprint::FootprintBuilder;
use crate::format::{LONGEST_ROUND, Loop};

/// A shorter loop is not worth leaving the vector code for.
const SHORTEST: usize = 48;
/// Writes this far apart are compared first. Each of the rounds divides it.
const DISTANCE: usize = 24;
const ROUNDS: [usize; 6] = [1, 2, 3, 4, 6, LONGEST_ROUND];
/// So many writes are compared at once. A loop is a multiple of them, so that its values fill whole words.
const GROUP: usize = 8;

/// Writes that are packed singly, and the loop that follows them.
pub(super) struct Part<'a> {
    pub from: &'a Rows,
    pub single: Range<usize>,
    pub then: Option<Loop>,
}

impl Part<'_> {
    pub fn looped(&self) -> Range<usize> {
        self.single.end..self.single.end + self.then.map_or(0, |it| it.writes.into())
    }

    /// Adds the loop's writes, as one span where they leave no gaps.
    #[inline(always)]
    pub fn add_loop_to(&self, footprint: &mut FootprintBuilder) {
        let (Some(found), rows) = (self.then, self.looped()) else { return };
        let round = |first: usize| (first..first + usize::from(found.round)).map(|row| self.from.get(row).span());
        let hull = |first: usize| round(first).reduce(|all, span| all.hull(span)).unwrap_or_default();
        let (first, last) = (hull(rows.start), hull(rows.end - usize::from(found.round)));
        let is_dense = first.len() <= round(rows.start).map(|span| span.len()).sum()
            && (found.step as i64).unsigned_abs() <= first.len()
            && first.len() == last.len();
        if is_dense {
            footprint.add(first.hull(last).start, first.hull(last).len());
        } else {
            rows.map(|row| self.from.get(row).span()).for_each(|span| footprint.add(span.start, span.len()));
        }
    }
}

#[inline(always)]
pub(super) fn parts(batch: &Batch) -> impl Iterator<Item = Part<'_>> {
    batch.writes.after(0).flat_map(|(from, mut rows)| {
        std::iter::from_fn(move || {
            let found = (!rows.is_empty()).then(|| first_loop(from.arrays(rows.clone())))?;
            let single = rows.start..found.map_or(rows.end, |found| rows.start + found.0);
            let part = Part { from, single, then: found.map(|found| found.1) };
            rows.start = part.looped().end;
            Some(part)
        })
    })
}

/// With the index of its first write.
fn first_loop(arrays @ [addresses, _, tags]: [&[u64]; 3]) -> Option<(usize, Loop)> {
    let may_repeat = |&at: &usize| {
        let moved = |at: usize| addresses[at + DISTANCE].wrapping_sub(addresses[at]);
        (tags[at] == tags[at + DISTANCE]) & (tags[at + 1] == tags[at + 1 + DISTANCE]) && moved(at) == moved(at + 1)
    };
    let mut starts = (0..tags.len().saturating_sub(SHORTEST)).step_by(SHORTEST - GROUP).filter(may_repeat);
    starts.find_map(|at| loop_around(arrays, at))
}

/// Whether values that change so much take as many bytes as errors as they do whole.
fn is_noise(steps: [u64; 2], size: u32) -> bool {
    let bits = 8 * size.min(8);
    let is_wide = |step: u64| ((step << (64 - bits)) as i64).unsigned_abs() >> (64 - bits) >> (5 * bits / 8) != 0;
    size <= 2 || (size <= class::PAIR && size.is_power_of_two() && steps.into_iter().all(is_wide))
}

#[inline(never)]
fn loop_around([addresses, values, tags]: [&[u64]; 3], at: usize) -> Option<(usize, Loop)> {
    let step_of = |words: &[u64], at: usize, round: usize| words[at + round].wrapping_sub(words[at]);
    let round = ROUNDS.into_iter().find(|&round| {
        let whole = step_of(addresses, at, round).wrapping_mul((DISTANCE / round) as u64);
        tags[at] == tags[at + round] && whole == step_of(addresses, at, DISTANCE)
    })?;
    let row = |at: usize| Row { address: addresses[at], value: u64::MAX, tag: tags[at] };
    let (class, own_bits) = (row(at).class(), row(at).own_value());
    let value_steps = [at, at + DISTANCE - round].map(|at| step_of(values, at, round) & own_bits);
    let value_step = (value_steps[0] == value_steps[1]).then_some(value_steps[0]);
    if (at..at + round).any(|at| row(at).class() != class) || !(value_step.is_some() || is_noise(value_steps, class)) {
        return None;
    }
    let (step, compared) = (step_of(addresses, at, round), value_step.map_or(0, |_| own_bits));
    let oddness =
        |[address, value, tag]: [u64; 3]| address ^ step | value.wrapping_sub(value_steps[0]) & compared | tag;
    let repeats = |at: &usize| oddness([addresses, values, tags].map(|words| step_of(words, at - round, round))) == 0;
    let first = (round..at + round).rev().take_while(repeats).last().unwrap_or(at + round);
    let is_even = |start: &usize| {
        let [addresses, values, tags] = [addresses, values, tags].map(|words| {
            let (own, earlier) = (&words[*start..][..GROUP], &words[start - round..][..GROUP]);
            std::array::from_fn::<_, GROUP, _>(|at| own[at].wrapping_sub(earlier[at]))
        });
        (0..GROUP).fold(0, |any, at| any | oddness([addresses[at], values[at], tags[at]])) == 0
    };
    let writes = GROUP * (first..tags.len() + 1 - GROUP).step_by(GROUP).take_while(is_even).count();
    (writes >= SHORTEST).then_some((first, Loop { writes: writes as u16, round: round as u8, step, value_step }))
}
