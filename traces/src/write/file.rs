//! Stores chunks in a file.

use std::fs::File;
use std::io::{self, Write};

use super::Chunk;
use super::ring::Ring;
use super::summariser::Summariser;
use crate::EventId;
use crate::format::{MAX_CHUNK_EVENTS, file_header};
use crate::summary::MOST_SUMMARISED;

/// A trace being written. Nothing is buffered, so whatever was stored survives the recorder's death.
pub struct TraceFile {
    file: File,
    ring: Option<Ring>,
    summariser: Summariser,
    stored: u64,
}

impl TraceFile {
    /// Starts a trace in an empty file.
    pub fn start(mut file: File) -> io::Result<TraceFile> {
        file.write_all(&file_header())?;
        Ok(TraceFile { file, ring: None, summariser: Summariser::default(), stored: 0 })
    }

    /// Starts a trace that drops its oldest events to stay within `limit` bytes. The file must be open for reading too.
    pub fn start_within(file: File, limit: u64) -> io::Result<TraceFile> {
        let plain = TraceFile::start(file)?;
        Ok(TraceFile { ring: Some(Ring::start(plain.file.try_clone()?, limit)?), ..plain })
    }

    /// Has runs of fewer chunks summarised than usual, for a trace of small chunks.
    pub fn summarise_every(&mut self, chunks: usize) {
        self.summariser.run_len = chunks.clamp(1, MOST_SUMMARISED);
    }

    /// Stores a chunk, and the summaries that it completes.
    pub fn store(&mut self, chunk: &Chunk) -> io::Result<()> {
        self.put(chunk)?;
        let summaries = chunk.digest.clone().map(|digest| self.summariser.add(digest));
        summaries.iter().flatten().try_for_each(|summary| self.put(summary))
    }

    /// Stores the summary of the last chunks.
    pub fn end_events(&mut self) -> io::Result<()> {
        self.summariser.finish().map_or(Ok(()), |summary| self.put(&summary))
    }

    fn put(&mut self, chunk: &Chunk) -> io::Result<()> {
        self.stored += chunk.bytes.len() as u64;
        match &mut self.ring {
            Some(ring) => ring.store(&chunk.bytes),
            None => self.file.write_all(&chunk.bytes),
        }
    }

    /// The bytes of all chunks so far, with those that were dropped.
    pub fn stored(&self) -> u64 {
        self.stored
    }

    /// Asks that the history around an event be kept.
    pub fn pin(&mut self, event: EventId) {
        self.ring.iter_mut().for_each(|ring| ring.pin(event));
    }

    /// How many events a chunk should have at most.
    pub fn events_per_chunk(&self) -> usize {
        self.ring.as_ref().map_or(MAX_CHUNK_EVENTS, Ring::events_per_chunk)
    }

    /// Whether it is time for a point up to which history can be dropped.
    pub fn wants_checkpoint(&self) -> bool {
        self.ring.as_ref().is_some_and(Ring::wants_checkpoint)
    }
}
