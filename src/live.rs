//! `hunt record --live`

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use hunt_recorder::Look;
use hunt_replayer::{OwnCode, Recording, Suppressions};
use hunt_report::words;

use crate::output::say;

/// The lines that have had a finding printed.
#[derive(Clone, Default)]
pub struct Live(Arc<Mutex<HashSet<String>>>);

impl Live {
    /// Findings come from the growing trace, so that they are those of the report.
    pub fn look(&self, own_code: OwnCode, suppressions: Suppressions) -> Look {
        let live = self.clone();
        Box::new(move |trace| {
            if let Ok(recording) = Recording::open(trace, own_code.clone()) {
                live.tell_new(&recording.suppressing(suppressions.clone()));
            }
        })
    }

    pub fn tell_new(&self, recording: &Recording) {
        let (mut told, mut locator) = (self.0.lock().unwrap_or_else(PoisonError::into_inner), recording.locator());
        for finding in recording.findings() {
            // While the trace grows, a finding can be there before its frames are. The next look has both.
            let is_described = !recording.is_growing()
                || recording.brief_stack(finding.stack).frames.iter().all(|it| it.code.is_some());
            if is_described && told.insert(words::place(recording, &locator.lead(finding.stack))) {
                say(words::finding_line(recording, finding));
            }
        }
    }
}
