//! Reads requests while earlier ones are worked on, so that those can be stopped.

use std::io::BufRead;
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Weak};
use std::thread;
use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use super::job::Job;
use super::outbox::Outbox;
use super::request::{Refusal, Reply, Request};
use super::wire::{Incoming, Wire};

/// What was asked before a `disconnect`, or before the input ended, has this long to finish. An editor waits two
/// seconds for the former.
const BEFORE_DISCONNECT: Duration = Duration::from_secs(1);
const AFTER_END: Duration = Duration::from_secs(5);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cancel {
    request_id: Option<i64>,
    progress_id: Option<String>,
}

/// The jobs that `cancel` or `pause` is meant for.
fn meant_by(request: &Request, open: &[Weak<Job>]) -> Result<Vec<Arc<Job>>, Refusal> {
    let Cancel { request_id, progress_id } = request.arguments()?;
    let is_meant = |job: &Arc<Job>| match request.command.as_str() {
        "pause" => job.request.runs(),
        _ => request_id == Some(job.request.seq) || progress_id == Some(job.progress_id()),
    };
    Ok(open.iter().filter_map(Weak::upgrade).filter(is_meant).collect())
}

pub fn read(input: impl BufRead, outbox: &Outbox, jobs: SyncSender<Arc<Job>>) {
    let (mut wire, mut open) = (Wire::new(input), Vec::<Weak<Job>>::new());
    let grace = loop {
        let parsed = match wire.next() {
            Ok(Incoming::Body(body)) => Request::parse(&body),
            Ok(Incoming::Malformed(reason)) => Err(Box::new((Request::default(), reason.into()))),
            Ok(Incoming::End) | Err(_) => break AFTER_END,
        };
        open.retain(|job| job.strong_count() > 0);
        match parsed {
            Err(refused) => outbox.respond(&refused.0, Err(refused.1)),
            Ok(request) if ["cancel", "pause"].contains(&request.command.as_str()) => {
                let (meant, reply): (_, Reply) =
                    meant_by(&request, &open).map_or_else(|it| (Vec::new(), Err(it)), |it| (it, Ok(json!({}))));
                // The response must come before the stop that it causes.
                outbox.respond(&request, reply);
                meant.iter().for_each(|job| job.stop());
            }
            Ok(request) => {
                let (is_last, job) = (request.command == "disconnect", Arc::new(Job::new(request, outbox.clone())));
                open.extend((!is_last).then(|| Arc::downgrade(&job)));
                if jobs.send(job).is_err() || is_last {
                    break BEFORE_DISCONNECT;
                }
            }
        }
    };
    drop(jobs);
    let steps = 100;
    for _ in (0..steps).take_while(|_| open.iter().any(|job| job.strong_count() > 0)) {
        thread::sleep(grace / steps);
    }
    open.iter().filter_map(Weak::upgrade).for_each(|job| job.abandon());
}
