//! Takes an editor from `initialize` to `disconnect`, and hands each request to whoever answers it.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread;

use hunt_replayer::{Direction, Recording, Stride};
use hunt_report::printable;
use serde::Deserialize;
use serde_json::json;

use crate::protocol::inbox;
use crate::protocol::job::Job;
use crate::protocol::outbox::Outbox;
use crate::protocol::request::Reply;
use crate::session::{Breakpoints, Client, Motion, Session};

/// With so many requests waiting, no more are read.
const MOST_WAITING: usize = 1024;

/// The arguments of `launch`.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// The trace to open, or with `program` the one to write.
    pub trace: Option<PathBuf>,
    /// The program to record first.
    pub program: Option<String>,
    /// Its arguments.
    pub args: Vec<String>,
    /// The folder to run it in, from which the other paths count too.
    pub cwd: Option<PathBuf>,
    /// Changes to its environment; `None` removes a variable.
    pub env: BTreeMap<String, Option<String>>,
    /// Those of `hunt record`.
    pub options: Vec<String>,
}

/// Opens a trace, and records it first if asked to. An error is a sentence for the user.
pub type Launcher<'a> = &'a dyn Fn(Launch, &Job) -> Result<&'static Recording, String>;

struct Server<'a> {
    launcher: Launcher<'a>,
    outbox: Outbox,
    client: Client,
    breakpoints: Breakpoints,
    session: Option<Session>,
    is_configured: bool,
    has_stopped: bool,
}

/// Answers requests until the editor disconnects or its input ends.
pub fn serve(
    input: impl BufRead + Send + 'static,
    output: impl Write + Send + 'static,
    launcher: Launcher,
) -> io::Result<()> {
    let (outbox, (sender, jobs)) = (Outbox::new(output), mpsc::sync_channel(MOST_WAITING));
    let readers = outbox.clone();
    thread::Builder::new().name("requests".into()).spawn(move || inbox::read(input, &readers, sender))?;
    let (client, breakpoints, session, is_configured, has_stopped) = Default::default();
    let mut server = Server { launcher, outbox, client, breakpoints, session, is_configured, has_stopped };
    for job in jobs {
        job.begin(server.client.supports_progress_reporting);
        server.handle(&job);
        job.end();
        match server.outbox.take_failure() {
            Some(failure) if failure.kind() != io::ErrorKind::BrokenPipe => return Err(failure),
            None if job.request.command != "disconnect" => {}
            _ => break,
        }
    }
    Ok(())
}

impl Server<'_> {
    /// Sends the response, and then the events that follow from it.
    fn handle(&mut self, job: &Arc<Job>) {
        let request = &job.request;
        let reply = self.answer(job);
        let is_done = reply.is_ok();
        self.outbox.respond(request, reply);
        match (request.command.as_str(), &mut self.session) {
            _ if !is_done => {}
            ("initialize", _) => self.outbox.event("initialized", json!({})),
            ("terminate", _) => self.outbox.event("terminated", json!({})),
            ("launch", Some(session)) => self.breakpoints.review(session, &self.outbox),
            (_, Some(session)) => session.carry_out(&self.breakpoints, job),
            _ => {}
        }
        if let Some(session) = self.session.as_mut().filter(|_| self.is_configured && !self.has_stopped) {
            session.greet(&self.outbox);
            self.has_stopped = true;
        }
    }

    fn answer(&mut self, job: &Arc<Job>) -> Reply {
        let (request, breakpoints) = (&job.request, &mut self.breakpoints);
        match (request.command.as_str(), &mut self.session) {
            ("initialize", _) => {
                self.client = Client::of(request)?;
                Ok(capabilities())
            }
            ("launch", None) => {
                let recording = (self.launcher)(request.arguments()?, job).map_err(printable)?;
                self.session = Some(Session::open(recording, self.client)?);
                Ok(json!({}))
            }
            ("launch", Some(_)) => Err("a trace is open already".into()),
            ("attach", _) => Err("hunt records a program from its start: use `launch`".into()),
            ("configurationDone", _) => {
                self.is_configured = true;
                Ok(json!({}))
            }
            ("disconnect" | "terminate", _) => Ok(json!({})),
            ("setBreakpoints", session) => breakpoints.set_lines(request, self.client, session.as_ref()),
            ("setDataBreakpoints", _) => breakpoints.set_watches(request),
            ("setExceptionBreakpoints", _) => breakpoints.set_filters(request),
            ("threads", None) => Ok(json!({"threads": []})),
            (command, session) => {
                let handler =
                    handler_of(command).ok_or_else(|| format!("hunt has no request `{}`", printable(command)))?;
                handler(session.as_mut().ok_or("no trace is open: send `launch` first")?, job)
            }
        }
    }
}

type Handler = fn(&mut Session, &Arc<Job>) -> Reply;

/// For the requests that need an open trace.
fn handler_of(command: &str) -> Option<Handler> {
    use Direction::{Backward, Forward};
    Some(match command {
        "continue" => |session, job| session.plan(Motion::Run(Forward), job),
        "reverseContinue" => |session, job| session.plan(Motion::Run(Backward), job),
        "next" => |session, job| session.plan(Motion::Step(Stride::Over, Forward), job),
        "stepBack" => |session, job| session.plan(Motion::Step(Stride::Over, Backward), job),
        "stepIn" => |session, job| session.plan(Motion::Step(Stride::Into, Forward), job),
        "stepOut" => |session, job| session.plan(Motion::Step(Stride::Out, Forward), job),
        "threads" => |session, _| session.threads(),
        "stackTrace" => |session, job| session.stack_trace(job),
        "exceptionInfo" => |session, _| session.exception_info(),
        "scopes" => |session, job| session.scopes(job),
        "variables" => |session, job| session.variables(job),
        "dataBreakpointInfo" => |session, job| session.data_breakpoint_info(job),
        "source" => |session, job| session.source(job),
        "readMemory" => |session, job| session.read_memory(job),
        "disassemble" => |session, job| session.disassemble(job),
        "evaluate" => Session::evaluate,
        _ => return None,
    })
}

fn capabilities() -> serde_json::Value {
    json!({
        "supportsConfigurationDoneRequest": true,
        "supportsStepBack": true,
        "supportsDataBreakpoints": true,
        "supportsDataBreakpointBytes": true,
        "supportsExceptionInfoRequest": true,
        "supportsEvaluateForHovers": true,
        "supportsReadMemoryRequest": true,
        "supportsDisassembleRequest": true,
        "supportsDelayedStackTraceLoading": true,
        "supportsCancelRequest": true,
        "exceptionBreakpointFilters": [{
            "filter": Breakpoints::FINDINGS,
            "label": "All findings",
            "description": "Also stop at the bad reads, writes and frees that had no part in a crash",
            "default": false,
        }],
    })
}
