//! The work on one request, which the editor can follow and stop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde_json::json;

use super::outbox::{Console, Outbox};
use super::request::Request;

/// Shorter work shows no progress, and longer work shows it this often.
const UNNOTICED: Duration = Duration::from_millis(300);

#[derive(Default)]
struct Meter {
    /// `None` where the editor shows no progress.
    due: Option<Instant>,
    is_shown: bool,
}

/// The work on one request.
pub struct Job {
    pub(crate) request: Request,
    pub(crate) outbox: Outbox,
    is_stopped: AtomicBool,
    is_abandoned: AtomicBool,
    meter: Mutex<Meter>,
}

impl Job {
    pub(crate) fn new(request: Request, outbox: Outbox) -> Job {
        Job { request, outbox, is_stopped: false.into(), is_abandoned: false.into(), meter: Mutex::default() }
    }

    pub(crate) fn progress_id(&self) -> String {
        self.request.seq.to_string()
    }

    pub(crate) fn stop(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
    }

    pub(crate) fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::SeqCst);
        self.stop();
    }

    /// Whether the editor has left, and so wants no result at all.
    pub fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Ordering::SeqCst)
    }

    /// The editor's console.
    pub fn console(&self) -> Console {
        Console(self.outbox.clone())
    }

    pub(crate) fn begin(&self, shows_progress: bool) {
        self.meter.lock().unwrap_or_else(PoisonError::into_inner).due =
            shows_progress.then(|| Instant::now() + UNNOTICED);
    }

    /// Takes the share that is done, if that is known, and says whether to go on.
    pub fn go_on(&self, share: Option<f32>) -> bool {
        let mut meter = self.meter.lock().unwrap_or_else(PoisonError::into_inner);
        if meter.due.is_some_and(|due| due <= Instant::now()) {
            let (id, percentage) = (self.progress_id(), share.map(|share| (100.0 * share) as u8));
            let title =
                if self.request.command == "launch" { "Recording; cancel to end the program" } else { "Searching" };
            if !meter.is_shown {
                let body = json!({"progressId": id, "title": title, "cancellable": true, "percentage": percentage});
                self.outbox.event("progressStart", body);
            } else if percentage.is_some() {
                self.outbox.event("progressUpdate", json!({"progressId": id, "percentage": percentage}));
            }
            *meter = Meter { due: Some(Instant::now() + UNNOTICED), is_shown: true };
        }
        !self.is_stopped.load(Ordering::SeqCst)
    }

    pub(crate) fn end(&self) {
        if std::mem::take(&mut *self.meter.lock().unwrap_or_else(PoisonError::into_inner)).is_shown {
            self.outbox.event("progressEnd", json!({"progressId": self.progress_id()}));
        }
    }
}
