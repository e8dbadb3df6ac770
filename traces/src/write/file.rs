//! Stores chunks in a file.

use std::fs::File;
use std::io::{self, Write};

use super::Chunk;
use crate::format::file_header;

/// A trace being written. Nothing is buffered, so whatever was stored survives the recorder's death.
pub struct TraceFile {
    file: File,
}

impl TraceFile {
    /// Starts a trace in an empty file.
    pub fn start(mut file: File) -> io::Result<TraceFile> {
        file.write_all(&file_header())?;
        Ok(TraceFile { file })
    }

    pub fn store(&mut self, chunk: &Chunk) -> io::Result<()> {
        self.file.write_all(&chunk.bytes)
    }
}
