//! Threads and their stacks.

use hunt_replayer::{Direction, EventId, Progress, StackFrame, StackId, Stopped, ThreadId};
use hunt_report::words;
use serde::Deserialize;
use serde_json::{Value, json};

use super::state::{Frame, Row, Session};
use crate::protocol::job::Job;
use crate::protocol::request::Reply;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    thread_id: u32,
    start_frame: Option<usize>,
    levels: Option<usize>,
}

impl Session {
    /// Those of all processes that are alive at this event.
    pub fn threads(&self) -> Reply {
        let (recording, now) = (self.recording, self.here.event.id);
        let alive = recording
            .tables()
            .threads
            .values()
            .filter(|it| it.started_at <= now && it.ended_at.is_none_or(|end| now <= end));
        let mut ids = Vec::from_iter(alive.map(|it| it.id).chain([self.here.event.thread]));
        ids.sort_unstable();
        ids.dedup();
        let described = ids.into_iter().map(|id| {
            let process = recording.process_of(id);
            let pid = process.map(|it| format!(" (pid {})", it.pid)).unwrap_or_default();
            json!({"id": id.0, "name": format!("{}{pid}, thread {id}", words::program(recording, process))})
        });
        Ok(json!({"threads": Vec::from_iter(described)}))
    }

    fn add_stack(&mut self, moment: (EventId, ThreadId, StackId), hidden: usize) {
        let frames = self.recording.stack(moment.2).frames.into_iter().enumerate().skip(hidden);
        frames.for_each(|(index, frame)| _ = self.rows.add(Row::Frame(Frame { frame, moment, index })));
    }

    /// A trace has a stack only at an event, so that of any other thread is from its last one.
    fn add_rows(&mut self, thread: ThreadId, progress: Progress) -> Result<(), Stopped> {
        let (now, is_current) = (self.here.event.id, thread == self.here.event.thread);
        let own = self.here.event.stack.filter(|_| is_current);
        let last = if own.is_some() {
            None
        } else {
            self.recording.event_with_stack(Some(thread), (now, Direction::Backward), progress)?
        };
        let calls = if is_current { self.past_calls(progress)? } else { Vec::new() };
        let first = self.rows.next();
        own.into_iter().for_each(|stack| self.add_stack((now, thread, stack), self.here.hidden));
        if let Some((event, stack)) = last.and_then(|it| Some((it.id, it.stack?))) {
            self.add_stack((event, thread, stack), 0);
            self.rows.add(Row::Label(format!("as it was at event {event}")));
        }
        for (label, call) in calls {
            self.rows.add(Row::Label(label));
            self.add_stack((call.event, call.thread, call.stack), 0);
        }
        self.rows_of.insert(thread, first..self.rows.next());
        Ok(())
    }

    pub fn stack_trace(&mut self, job: &Job) -> Reply {
        let Arguments { thread_id, start_frame, levels } = job.request.arguments()?;
        let thread = self.thread(thread_id)?;
        if !self.rows_of.contains_key(&thread) {
            self.add_rows(thread, &|share| job.go_on(Some(share)))?;
        }
        let all = self.rows_of[&thread].clone();
        let wanted = all.clone().skip(start_frame.unwrap_or(0)).take(levels.filter(|it| *it > 0).unwrap_or(usize::MAX));
        let rows = wanted.map(|id| match self.rows.get(id) {
            Some(Row::Label(label)) => {
                json!({"id": id, "name": label, "line": 0, "column": 0, "presentationHint": "label"})
            }
            Some(&Row::Frame(Frame { frame, .. })) => self.describe_frame(id, &frame),
            None => Value::Null,
        });
        Ok(json!({"stackFrames": Vec::from_iter(rows), "totalFrames": all.len()}))
    }

    fn describe_frame(&mut self, id: usize, frame: &StackFrame) -> Value {
        let is_foreign = self.recording.is_foreign(frame) || frame.function == Some("_start");
        let source = frame.source.filter(|_| frame.line.is_some()).and_then(|it| self.describe_source(it, is_foreign));
        let place = words::short_place(self.recording, frame);
        let name = match words::function(frame) {
            Some(function) if source.is_some() => function,
            Some(function) => format!("{function} ({place})"),
            None => place,
        };
        let line = frame.line.filter(|_| source.is_some());
        let column = line.map(|_| {
            let (text, bytes) = (frame.source_line().unwrap_or_default(), frame.column.unwrap_or(1).saturating_sub(1));
            self.client
                .column_out(String::from_utf8_lossy(&text[..text.len().min(bytes as usize)]).encode_utf16().count())
        });
        json!({
            "id": id,
            "name": name,
            "source": source,
            "line": line.map_or(0, |line| self.client.line_out(line)),
            "column": column.unwrap_or(0),
            "instructionPointerReference": frame.pc.map(|pc| pc.to_string()),
            "presentationHint": is_foreign.then_some("subtle"),
        })
    }
}
