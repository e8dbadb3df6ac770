//! The summaries of a trace, each with the chunks that it covers.

use std::ops::Range;

use super::stored::Stored;
use super::{ChunkRange, Error, Trace};
use crate::summary::{MOST_SUMMARISED, REMAINS, parse_footprints};
use crate::{Footprint, Remains, Topic};

#[derive(Default)]
pub(super) struct Summaries {
    /// In order and apart. One that has lost a chunk is not among them.
    runs: Vec<Range<usize>>,
    /// Those of the runs come first.
    pub stored: Vec<Stored>,
}

impl Summaries {
    /// `all` are ordered by their first events.
    pub fn find(all: Vec<Stored>, ranges: &[ChunkRange]) -> Summaries {
        let (mut found, mut unused) = (Summaries::default(), Vec::new());
        for summary in all {
            let (first, count, last) =
                (summary.header.first, summary.header.count as usize, summary.header.first_block);
            let start = ranges.partition_point(|range| range.first.0 < first);
            let is_whole = |run: &[ChunkRange]| {
                (run[0].first.0, run[count - 1].last.0) == (first, last)
                    && run.windows(2).all(|pair| pair[0].last.next() == pair[1].first)
            };
            if (1..=MOST_SUMMARISED).contains(&count)
                && found.runs.last().is_none_or(|run| run.end <= start)
                && ranges.get(start..start + count).is_some_and(is_whole)
            {
                found.runs.push(start..start + count);
                found.stored.push(summary);
            } else {
                unused.push(summary);
            }
        }
        found.stored.extend(unused);
        found
    }
}

impl Trace {
    /// For each summary, the numbers of its chunks.
    pub fn runs(&self) -> &[Range<usize>] {
        &self.summaries.runs
    }

    /// What the summary of run number `run` says of a topic.
    pub fn summary(&self, run: usize, topic: Topic) -> Result<Vec<Footprint>, Error> {
        let is_whole = |all: &Vec<_>| topic != Topic::ChangedByChunk || all.len() == self.runs()[run].len();
        self.summaries.stored[run].parse(&self.file, topic as usize, |bytes| parse_footprints(bytes).filter(is_whole))
    }

    /// What it says of the blocks that are left.
    pub fn remains(&self, run: usize) -> Result<Remains, Error> {
        self.summaries.stored[run].parse(&self.file, REMAINS, Remains::parse)
    }
}
