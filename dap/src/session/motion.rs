//! Steps and runs. The request is answered first, as the protocol has it, and the stop follows.

use hunt_replayer::{Direction, Event, EventId, Halt, Progress, Stand, Stopped, Stride, ThreadId};
use hunt_report::words;
use serde::Deserialize;
use serde_json::json;

use super::breakpoints::Breakpoints;
use super::state::{Motion, Session};
use crate::protocol::job::Job;
use crate::protocol::request::Reply;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    thread_id: u32,
}

struct Arrival {
    stand: Stand,
    reason: &'static str,
    hits: Vec<usize>,
    /// For the console.
    remark: Option<String>,
}

impl Arrival {
    fn at(stand: Stand, reason: &'static str) -> Arrival {
        Arrival { stand, reason, hits: Vec::new(), remark: None }
    }
}

impl Session {
    pub fn plan(&mut self, motion: Motion, job: &Job) -> Reply {
        self.planned = Some((motion, self.thread(job.request.arguments::<Arguments>()?.thread_id)?));
        Ok(json!({"allThreadsContinued": true}))
    }

    /// Does what was planned, if anything.
    pub fn carry_out(&mut self, breakpoints: &Breakpoints, job: &Job) {
        let Some((motion, thread)) = self.planned.take() else { return };
        let progress = &|share| job.go_on(Some(share));
        let arrival = match motion {
            Motion::Run(direction) => self.run(breakpoints, direction, progress),
            Motion::Step(stride, direction) => self.step(thread, (stride, direction), progress),
            Motion::To(id) => Ok(match self.recording.cursor(id) {
                Some(it) => Arrival::at(Stand { event: it.event().clone(), hidden: 0 }, "goto"),
                None => self.stay("goto", "The trace has no such event."),
            }),
        };
        let Arrival { stand, reason, hits, remark } =
            arrival.unwrap_or_else(|_| self.stay("pause", "The search was stopped."));
        job.end();
        self.move_to(stand);
        let is_told = matches!(motion, Motion::Run(_)) && reason != "breakpoint" && remark.is_none();
        remark.or(is_told.then(|| self.summary())).iter().for_each(|line| job.outbox.say(line));
        let is_exception = reason == "step" && self.here.hidden == 0 && self.exception().is_some();
        self.announce(&job.outbox, if is_exception { "exception" } else { reason }, &hits);
    }

    fn summary(&self) -> String {
        let frame = self.recording.stack_of_event(&self.here.event).and_then(|stack| stack.lead().copied());
        let place = frame.map(|frame| format!(", {}", words::place_and_function(self.recording, &frame)));
        format!("event {}{}: {}", self.here.event.id, place.unwrap_or_default(), self.sentence())
    }

    fn stay(&self, reason: &'static str, remark: &str) -> Arrival {
        Arrival { remark: Some(remark.to_owned()), ..Arrival::at(self.here.clone(), reason) }
    }

    fn step(&self, thread: ThreadId, how: (Stride, Direction), progress: Progress) -> Result<Arrival, Stopped> {
        let mut from = self.here.clone();
        if thread != from.event.thread {
            // That thread stands where its stack was shown.
            match self.recording.event_with_stack(Some(thread), (from.event.id, Direction::Backward), progress)? {
                Some(event) => from = Stand { event, hidden: 0 },
                None => (from.event.thread, from.event.stack, from.hidden) = (thread, None, 0),
            }
        }
        let side = if how.1 == Direction::Backward { "earlier" } else { "later" };
        Ok(match self.recording.step_by_line(&from, how, progress)? {
            Some(stand) => Arrival::at(stand, "step"),
            None => self.stay("step", &format!("Thread {thread} has no {side} event that this step could stop at.")),
        })
    }

    fn run(&self, breakpoints: &Breakpoints, direction: Direction, progress: Progress) -> Result<Arrival, Stopped> {
        let (stops, ids) = breakpoints.stops(self);
        Ok(match self.recording.run_to(&stops, &self.here, direction, progress)? {
            Some((stand, Halt::Line(index))) => {
                Arrival { hits: vec![ids.lines[index]], ..Arrival::at(stand, "breakpoint") }
            }
            Some((stand, Halt::Watch(index))) => {
                Arrival { hits: vec![ids.watches[index]], ..Arrival::at(stand, "data breakpoint") }
            }
            Some((stand, Halt::Event)) => Arrival::at(stand, "step"),
            None => self.end_of_history(direction, progress)?,
        })
    }

    fn end_of_history(&self, direction: Direction, progress: Progress) -> Result<Arrival, Stopped> {
        let (from, reason, remark) = match direction {
            Direction::Backward => ((EventId(1), Direction::Forward), "entry", "This is the start of the trace."),
            Direction::Forward => {
                ((self.recording.last_event(), Direction::Backward), "step", "This is the end of the trace.")
            }
        };
        let is_ahead = |event: &Event| (event.id < self.here.event.id) == (direction == Direction::Backward);
        let end = self.recording.event_with_stack(None, from, progress)?.filter(is_ahead);
        let stay = self.stay(reason, remark);
        Ok(Arrival { stand: end.map_or(stay.stand, |event| Stand { event, hidden: 0 }), ..stay })
    }
}
