//! Copies a trace with more facts.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use crate::Fact;
use crate::format::{FILE_HEADER_LEN, file_header};
use crate::read::Trace;
use crate::write::Encoder;

/// Copying can be given up after each so many bytes.
const PIECE: u64 = 64 << 20;

/// Writes `trace` to the empty file `out`, with a chunk for each list of facts. `go_on` is asked now and then.
///
/// The new chunks come first, since a chunk that was cut off at the file's end would swallow what followed it.
pub fn amend(trace: &Trace, facts: &[Vec<Fact>], mut out: &File, go_on: &dyn Fn() -> bool) -> io::Result<()> {
    let ((mut file, first, earlier), mut encoder) = (trace.sequel(), Encoder::new()?);
    out.write_all(&file_header())?;
    for (number, facts) in (first..).zip(facts) {
        out.write_all(&encoder.facts(number, &[&[Fact::Earlier(earlier)], &facts[..]].concat())?.bytes)?;
    }
    let mut at = file.seek(SeekFrom::Start(FILE_HEADER_LEN as u64))?;
    while at < trace.file_len() {
        if !go_on() {
            return Err(io::ErrorKind::Interrupted.into());
        }
        at += match io::copy(&mut file.take(PIECE.min(trace.file_len() - at)), &mut out)? {
            0 => return Err(io::Error::other("the trace has shrunk meanwhile")),
            copied => copied,
        };
    }
    Ok(())
}
