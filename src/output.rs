//! Writing to the standard streams, either of which may be closed.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use anyhow::{Context, Result};
use hunt_report::{Palette, printable};

/// Writes one line to standard error. If that fails, there is nowhere left to say so.
pub fn say(message: impl Display) {
    _ = io::stderr().write_all(format!("hunt: {}\n", printable(message.to_string())).as_bytes());
}

/// Colour on a terminal, unless the environment says otherwise.
pub fn palette(stream: &impl RawStream) -> Palette {
    if AutoStream::choice(stream) == ColorChoice::Never { Palette::Plain } else { Palette::Colour }
}

/// Lets `write` fill standard output. A reader that stops early, as `head` does, is no error.
pub fn print(write: impl FnOnce(&mut dyn Write, Palette) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out, palette(&io::stdout())).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}
