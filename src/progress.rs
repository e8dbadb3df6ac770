//! The one line on standard error that tells how a long wait is going.

use std::env;
use std::fmt::Arguments;
use std::io::{self, IsTerminal, Write};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use hunt_recorder::Progress;
use hunt_replayer::Recording;

use crate::output::say;

/// A shorter wait shows no progress.
const UNNOTICED: Duration = Duration::from_millis(300);
const REDRAW: Duration = Duration::from_millis(100);

static METER: Mutex<Meter> = Mutex::new(Meter { due: None, share: None, is_shown: false });

pub struct Meter {
    /// When to draw next; `None` where nothing is to be drawn.
    due: Option<Instant>,
    share: Option<f32>,
    is_shown: bool,
}

pub fn meter() -> MutexGuard<'static, Meter> {
    METER.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Meter {
    /// Begins a wait, which is shown once it has lasted long enough to be noticed.
    pub fn start(&mut self) {
        (self.due, self.share) = (can_redraw().then(|| Instant::now() + UNNOTICED), None);
    }

    /// Tells what is being done, and what share of it is. Without a share, the last one stands.
    pub fn update(&mut self, doing: &str, share: Option<f32>, hint: &str) {
        self.share = share.or(self.share);
        if self.due.is_some_and(|due| due <= Instant::now()) {
            let share = self.share.map(|share| format!(" {:3.0}%", share * 100.0)).unwrap_or_default();
            self.draw(format_args!("{doing}{share}{hint}"));
            self.due = Some(Instant::now() + REDRAW);
        }
    }

    /// Makes way for other output, and stays away while that keeps coming.
    pub fn step_aside(&mut self) {
        if self.is_shown {
            self.draw(format_args!(""));
        }
        (self.due, self.is_shown) = (self.due.map(|_| Instant::now() + UNNOTICED), false);
    }

    pub fn finish(&mut self) {
        self.step_aside();
        self.due = None;
    }

    fn draw(&mut self, text: Arguments) {
        _ = io::stderr().write_all(format!("\r\x1b[K{text}").as_bytes());
        self.is_shown = true;
    }
}

fn can_redraw() -> bool {
    io::stderr().is_terminal() && env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub fn show(progress: Progress) {
    match progress {
        Progress::WaitingFor(names) => {
            say(format_args!("the program has ended; waiting for {names}. Ctrl-C lets them go and ends the recording."))
        }
        Progress::Finishing(stored) if can_redraw() => {
            meter().draw(format_args!("hunt: finishing the trace, {} MiB written", stored >> 20))
        }
        Progress::Finished => meter().finish(),
        _ => {}
    }
}

/// The verdict on a crash needs to know the blocks, which takes seconds for a large trace without summaries.
pub fn index_blocks(recording: &Recording) {
    meter().start();
    _ = recording.prepare_blocks(&|share| {
        let mut meter = meter();
        // Several threads report, and not in order.
        let furthest = meter.share.map_or(share, |earlier| earlier.max(share));
        meter.update("hunt: looking into the crash,", Some(furthest), "");
        true
    });
    meter().finish();
}
