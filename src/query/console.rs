//! What the user sees and can do while a query runs: its rows, a line of progress, and Ctrl-C.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result};
use hunt_query::sql::{Error, Format, Session};
use signal_hook::consts::SIGINT;
use signal_hook::flag;

use crate::output;
use crate::progress::meter;

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The first Ctrl-C stops the query. A second ends the process, in case that is stuck on its output.
pub fn catch_interrupts() -> Result<()> {
    let caught = flag::register_conditional_default(SIGINT, INTERRUPTED.clone());
    caught.and_then(|_| flag::register(SIGINT, INTERRUPTED.clone())).map(drop).context("cannot catch Ctrl-C")
}

pub fn watch(share: Option<f32>) -> bool {
    // The inner scans of a join each start from nothing, and the outer one says more.
    meter().update("scanning", share.filter(|share| *share > 0.0), "  (Ctrl-C stops)");
    !INTERRUPTED.load(Ordering::Relaxed)
}

/// Standard output, where it shares a terminal with the line of progress.
struct Screen;

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut meter = meter();
        meter.step_aside();
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Runs a script, with its rows on standard output.
pub fn run(session: &Session, script: &str, format: Format) -> Result<u64, Error> {
    meter().start();
    let result = if io::stdout().is_terminal() {
        session.run(script, format, &mut Screen)
    } else {
        session.run(script, format, &mut BufWriter::with_capacity(1 << 16, io::stdout().lock()))
    };
    meter().finish();
    INTERRUPTED.store(false, Ordering::Relaxed);
    result
}

pub fn complain(error: &Error, file: Option<&Path>) {
    match (error, file) {
        (Error::Sql(_), Some(file)) => output::say(format_args!("{}: {error}", file.display())),
        _ => output::say(error),
    }
    if let Error::Sql(mistake) = error {
        mistake.details.iter().for_each(|line| _ = writeln!(io::stderr(), "  {line}"));
    }
}
