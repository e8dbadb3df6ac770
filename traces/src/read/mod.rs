//! Reading a trace. Any file can be opened without a panic; what is damaged is left out and reported.

mod columns;
mod decode;
mod dropped;
mod scan;
mod stored;
mod summaries;
mod tables;

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::SystemTime;

pub use decode::{Outline, Writes};
use dropped::Dropped;
use stored::{Source, Stored};
use summaries::Summaries;
pub use tables::Tables;

use crate::format::{ChunkKind, Section};
use crate::varint::for_each_item;
use crate::*;

/// Why a trace, or a part of one, cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("the file is empty")]
    Empty,
    #[error("it is not a hunt trace")]
    Foreign,
    #[error("the trace is cut off inside its header")]
    CutHeader,
    #[error("the trace has format version {0}, and this hunt reads up to {VERSION}: upgrade hunt")]
    NewerVersion(u32),
    #[error("the chunk at byte {0} is damaged")]
    Damaged(u64),
}

/// The events of one chunk, as its header gives them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChunkRange {
    pub first: EventId,
    pub last: EventId,
    /// The id that the chunk's first allocation has, or would have.
    pub first_block: BlockId,
}

/// An open trace: its tables in memory, and its events a chunk at a time.
pub struct Trace {
    file: Source,
    len: u64,
    /// When the file had last been written to as it was opened.
    modified: Option<SystemTime>,
    tables: Tables,
    events: Vec<Stored>,
    ranges: Vec<ChunkRange>,
    paths: Vec<Stored>,
    checkpoints: Vec<Stored>,
    /// Chunks of events that are empty, or that others overlap.
    unused: Vec<Stored>,
    dropped: Dropped,
    summaries: Summaries,
    damage: Vec<String>,
    /// The number that a further chunk of facts would have.
    next_facts: u64,
    is_growing: bool,
}

/// A recorder holds a lock on its file.
pub fn is_being_recorded(file: &File) -> bool {
    matches!(file.try_lock_shared().map(|()| file.unlock()), Err(TryLockError::WouldBlock))
}

impl Trace {
    pub fn open(path: &Path) -> Result<Trace, Error> {
        // Opening a pipe would wait for a writer.
        if !path.metadata()?.is_file() {
            return Err(Error::NotAFile);
        }
        let file = File::open(path)?;
        let status = file.metadata()?;
        let (len, modified) = (status.len(), status.modified().ok());
        let (chunks, mut damage) = scan::scan(&file)?;
        let file = Source::new(file);
        let [mut facts, mut paths, mut events, mut checkpoints, mut summaries, mut unused] =
            [const { Vec::<Stored>::new() }; 6];
        let (mut next_event, mut horizon) = (1, 0);
        for chunk in chunks {
            let (first, count) = (chunk.header.first, u64::from(chunk.header.count));
            match chunk.header.kind {
                ChunkKind::Facts => facts.push(chunk),
                ChunkKind::Paths => paths.push(chunk),
                ChunkKind::Events if count == 0 || first < next_event => unused.push(chunk),
                ChunkKind::Events => {
                    next_event = first + count;
                    events.push(chunk);
                }
                ChunkKind::Checkpoint => checkpoints.push(chunk),
                ChunkKind::Summary => summaries.push(chunk),
                ChunkKind::Horizon => horizon = first,
                ChunkKind::Padding => {}
            }
        }
        // Damage that is known already accounts for what is missing.
        if damage.is_empty() && (0..).zip(&facts).any(|(number, chunk)| chunk.header.first != number) {
            damage.push("a chunk of tables is missing".to_owned());
        }
        let ranges: Vec<_> = events.iter().map(Stored::range).collect();
        let dropped = Dropped::find(EventId(horizon), &checkpoints, &ranges);
        let mut tables = Tables::default();
        for chunk in &facts {
            // One at a time, since a fact of one byte takes hundreds as a `Fact`.
            let add_all = |bytes: &[u8]| {
                for_each_item(bytes, usize::MAX, |fact| {
                    tables.add(fact);
                    Some(())
                })
            };
            damage.extend(chunk.parse(&file, 0, add_all).err().map(|error| error.to_string()));
        }
        let starts = [PathId::FIRST.0.into()].into_iter().chain(paths.iter().map(|chunk| chunk.ids().end));
        let has_hole = starts.zip(&paths).any(|(start, chunk)| chunk.header.first > start);
        if damage.is_empty() && (has_hole || (paths.len() as u64) < tables.path_chunks) {
            damage.push("a chunk of call stacks is missing".to_owned());
        }
        // `damage` has those of the facts.
        file.damaged().clear();
        let summaries = Summaries::find(summaries, &ranges);
        // The recorder may have finished during the scan.
        let has_changed = || file.file.metadata().is_ok_and(|now| (now.len(), now.modified().ok()) != (len, modified));
        Ok(Trace {
            next_facts: facts.last().map_or(0, |chunk| chunk.header.first + 1),
            is_growing: !tables.ended && (is_being_recorded(&file.file) || has_changed()),
            file,
            len,
            summaries,
            modified,
            tables,
            events,
            ranges,
            paths,
            checkpoints,
            unused,
            dropped,
            damage,
        })
    }

    pub fn tables(&self) -> &Tables {
        &self.tables
    }

    /// The chunks of events, in order. Where one does not start just after the last, history is missing.
    pub fn chunks(&self) -> &[ChunkRange] {
        &self.ranges
    }

    /// Whether it was still being recorded when it was opened. Its newest chunks may then be missing or cut.
    pub fn is_growing(&self) -> bool {
        self.is_growing
    }

    /// The file, and the number and the first fact of a further chunk of facts.
    pub(crate) fn sequel(&self) -> (&File, u64, Earlier) {
        (&self.file.file, self.next_facts, self.tables.so_far())
    }

    /// What opening found to be damaged. [`Trace::check`] reads the rest.
    pub fn damage(&self) -> &[String] {
        &self.damage
    }

    /// What has failed its checksum since then.
    pub fn damage_met(&self) -> Vec<String> {
        self.file.damaged().iter().map(|offset| Error::Damaged(*offset).to_string()).collect()
    }

    /// The length of the file as it was opened.
    pub fn file_len(&self) -> u64 {
        self.len
    }

    /// How many bytes of sections have been read.
    pub fn bytes_read(&self) -> u64 {
        self.file.bytes_read.load(Ordering::Relaxed)
    }

    /// Holds all events, paths, live blocks and summaries against their checksums, and lists what fails.
    pub fn check(&self) -> Vec<String> {
        let mut buffer = Vec::new();
        let chunks =
            [&self.events, &self.paths, &self.checkpoints, &self.summaries.stored, &self.unused].into_iter().flatten();
        chunks.filter_map(|chunk| Some(chunk.check(&self.file, &mut buffer).err()?.to_string())).collect()
    }

    /// Whether chunks have been written over since the trace was opened, as by `cp`. They read as damaged.
    pub fn was_overwritten(&self) -> bool {
        self.file.file.metadata().and_then(|status| status.modified()).ok() != self.modified && !self.check().is_empty()
    }

    /// The bytes that chunk number `chunk` writes, zeroes, moves or makes unknown.
    pub fn written(&self, chunk: usize) -> Result<Footprint, Error> {
        self.events[chunk].parse(&self.file, Section::WriteFootprint as usize, Footprint::parse)
    }

    /// The blocks that the chunk allocates or widens, and the first byte of each that it frees.
    pub fn touched_blocks(&self, chunk: usize) -> Result<Footprint, Error> {
        self.events[chunk].parse(&self.file, Section::BlockFootprint as usize, Footprint::parse)
    }

    /// As [`Trace::written`], but only for what lies in `window`.
    pub fn written_within(&self, chunk: usize, window: Span) -> Result<Footprint, Error> {
        let parse = |bytes: &[u8]| Footprint::parse_within(bytes, window);
        self.events[chunk].parse(&self.file, Section::WriteFootprint as usize, parse)
    }

    /// The chunk's incidents alone.
    pub fn incidents(&self, chunk: usize) -> Result<Vec<Incident>, Error> {
        let range = self.ranges[chunk];
        self.events[chunk].parse(&self.file, Section::Incidents as usize, |bytes| decode::incidents(range, bytes))
    }

    /// All of the chunk's events but its writes, which are most of the work.
    pub fn outline(&self, chunk: usize) -> Result<Outline, Error> {
        let (stored, range) = (&self.events[chunk], self.ranges[chunk]);
        let threads = stored.section(&self.file, Section::Threads as usize)?;
        let incidents = self.incidents(chunk)?;
        let ties = stored.section(&self.file, Section::Ties as usize)?;
        let numbers = stored.section(&self.file, Section::BlockNumbers as usize)?;
        stored.parse(&self.file, Section::Blocks as usize, |blocks| {
            Outline::decode(range, [&threads, &ties], [blocks, &numbers], incidents)
        })
    }

    /// The chunk's writes, which take the events that its `outline` leaves free.
    pub fn writes(&self, chunk: usize, outline: &Outline) -> Result<Writes, Error> {
        self.writes_within(chunk, outline, Span::ALL)
    }

    /// As [`Trace::writes`], but only those that overlap `span`.
    pub fn writes_within(&self, chunk: usize, outline: &Outline, span: Span) -> Result<Writes, Error> {
        let stored = &self.events[chunk];
        let mut columns: [Vec<u8>; 7] = Default::default();
        for (index, column) in columns.iter_mut().enumerate() {
            *column = stored.section(&self.file, Section::Tokens as usize + index)?;
        }
        let has_words = stored.header.sections.len() > Section::LongWords as usize;
        let words = has_words.then(|| stored.section(&self.file, Section::LongWords as usize)).transpose()?;
        Writes::decode(outline, &self.tables, (columns, words), span).ok_or(Error::Damaged(stored.offset))
    }

    /// The number of the chunk of paths that defines `path`, and the first path of that chunk.
    pub fn path_chunk(&self, path: PathId) -> Option<(usize, PathId)> {
        let index = self.paths.partition_point(|chunk| chunk.header.first <= u64::from(path.0)).checked_sub(1)?;
        let ids = self.paths[index].ids();
        ids.contains(&path.0.into()).then_some((index, PathId(ids.start as u32)))
    }

    /// The paths of one chunk. Each leads to an earlier path, so a walk along them ends.
    pub fn paths(&self, chunk: usize) -> Result<Vec<StackId>, Error> {
        let stored = &self.paths[chunk];
        stored.parse(&self.file, 0, |bytes| decode::paths(stored.ids(), bytes))
    }
}
