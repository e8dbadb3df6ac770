//! What the user sees and can do while a query runs: its rows, a line of progress, and Ctrl-C.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use hunt_query::sql::{Error, Format, Session};
use signal_hook::consts::SIGINT;
use signal_hook::flag;

use crate::output;

/// A query that is silent for this long is worth a line of progress.
const PATIENCE: Duration = Duration::from_millis(500);
const REDRAW: Duration = Duration::from_millis(100);

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static METER: Mutex<Meter> = Mutex::new(Meter { due: None, share: None, shown: 0 });

struct Meter {
    /// When to draw next; `None` where nothing is to be drawn.
    due: Option<Instant>,
    share: Option<f32>,
    /// How many characters are on the screen.
    shown: usize,
}

fn meter() -> MutexGuard<'static, Meter> {
    METER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Meter {
    fn draw(&mut self) {
        let share = self.share.map(|share| format!(" {:3.0}%", share * 100.0)).unwrap_or_default();
        let line = format!("scanning{share}  (Ctrl-C stops)");
        _ = write!(io::stderr(), "\r{line}");
        (self.due, self.shown) = (Some(Instant::now() + REDRAW), line.len());
    }

    fn erase(&mut self) {
        if self.shown > 0 {
            // The terminal may have added "^C".
            _ = write!(io::stderr(), "\r{}\r", " ".repeat(std::mem::take(&mut self.shown) + 2));
        }
    }
}

/// The first Ctrl-C stops the query. A second ends the process, in case that is stuck on its output.
pub fn catch_interrupts() -> Result<()> {
    let caught = flag::register_conditional_default(SIGINT, INTERRUPTED.clone());
    caught.and_then(|_| flag::register(SIGINT, INTERRUPTED.clone())).map(drop).context("cannot catch Ctrl-C")
}

pub fn watch(share: Option<f32>) -> bool {
    let mut meter = meter();
    // The inner scans of a join each start from nothing, and the outer one says more.
    meter.share = share.filter(|share| *share > 0.0).or(meter.share);
    if meter.due.is_some_and(|due| due <= Instant::now()) {
        meter.draw();
    }
    !INTERRUPTED.load(Ordering::Relaxed)
}

/// Standard output, where it shares a terminal with the line of progress.
struct Screen;

impl Write for Screen {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut meter = meter();
        meter.erase();
        meter.due = meter.due.map(|_| Instant::now() + PATIENCE);
        io::stdout().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}

/// Runs a script, with its rows on standard output.
pub fn run(session: &Session, script: &str, format: Format) -> Result<u64, Error> {
    *meter() = Meter { due: io::stderr().is_terminal().then(|| Instant::now() + PATIENCE), share: None, shown: 0 };
    let result = if io::stdout().is_terminal() {
        session.run(script, format, &mut Screen)
    } else {
        session.run(script, format, &mut BufWriter::with_capacity(1 << 16, io::stdout().lock()))
    };
    let mut meter = meter();
    meter.erase();
    meter.due = None;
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
