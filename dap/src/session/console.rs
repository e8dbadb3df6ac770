//! What is typed in the console, watched or hovered over.

use std::sync::{Arc, Mutex, PoisonError};

use hunt_query::sql::{self, Error, Format, Options};
use hunt_replayer::EventId;
use hunt_report::{Palette, printable};
use serde::Deserialize;
use serde_json::json;

use super::expression::Expression;
use super::state::{Motion, Session};
use crate::protocol::job::Job;
use crate::protocol::request::{Refusal, Reply};

const HELP: &str = "\
go to event N      stand at that event; also `go N`
go to output TEXT  stand where the program last printed that, else where it next does
report             the whole report
SELECT ...         SQL, with the tables of `hunt query`; `.tables` lists them
order->lines[2]    a variable of the chosen frame; `block 7` is that block";
/// An editor's console grows slow with more.
const LONGEST_ANSWER: usize = 256 << 10;

/// SQLite's callbacks cannot borrow, so the job of the query under way is here.
static QUERYING: Mutex<Option<Arc<Job>>> = Mutex::new(None);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Evaluate {
    expression: String,
    frame_id: Option<usize>,
    context: Option<String>,
}

#[derive(Debug, PartialEq)]
enum Command<'a> {
    Event(&'a str),
    Output(&'a str),
    Report,
    Tables,
    Help,
}

/// What follows the first word, if that is one of these.
fn after<'a>(text: &'a str, words: &[&str]) -> Option<&'a str> {
    let (first, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    words.iter().any(|word| word.eq_ignore_ascii_case(first)).then_some(rest.trim_start())
}

impl Command<'_> {
    fn parse(typed: &str) -> Option<Command<'_>> {
        let typed = typed.trim().trim_start_matches(':');
        let gone = after(typed, &["go", "goto"])
            .filter(|rest| !rest.is_empty())
            .map(|rest| after(rest, &["to"]).unwrap_or(rest));
        let (target, is_number) =
            (gone.unwrap_or(typed), |text: &str| text.starts_with(|it: char| it.is_ascii_digit()));
        // A lone word may be a variable's name.
        let is_meant = |rest: &&str| gone.is_some() || rest.starts_with(|it: char| !"[.-".contains(it));
        match (after(target, &["event"]).filter(is_meant), after(target, &["output"]).filter(is_meant)) {
            (Some(number), _) => Some(Command::Event(number)),
            (_, Some(text)) => Some(Command::Output(text)),
            _ if gone.is_some() || is_number(typed) => Some(Command::Event(target)),
            _ => match typed.to_lowercase().as_str() {
                "report" => Some(Command::Report),
                ".tables" => Some(Command::Tables),
                "help" | ".help" | "?" | "" => Some(Command::Help),
                _ => None,
            },
        }
    }
}

/// Gives `write` room for an answer, and says where that was cut.
fn bounded<E>(write: impl FnOnce(&mut &mut [u8]) -> Result<(), E>) -> Result<String, E> {
    let mut bytes = vec![0; LONGEST_ANSWER];
    let mut room = &mut bytes[..];
    let (written, left) = (write(&mut room), room.len());
    let text = String::from_utf8_lossy(&bytes[..LONGEST_ANSWER - left]);
    match text.rsplit_once('\n').filter(|_| left == 0) {
        Some((whole_lines, _)) => Ok(format!("{whole_lines}\n… and more, which the console has no room for")),
        None if left == 0 => Ok(format!("{text}…")),
        None => written.map(|()| text.trim_end().to_owned()),
    }
}

fn refusal(error: Error) -> Refusal {
    match &error {
        Error::Interrupted => Refusal::Cancelled,
        Error::Sql(mistake) => format!("{error}\n{}", mistake.details.join("\n")).into(),
        _ => printable(error.to_string()).into(),
    }
}

impl Session {
    pub fn evaluate(&mut self, job: &Arc<Job>) -> Reply {
        let Evaluate { expression: typed, frame_id, context } = job.request.arguments()?;
        let is_console = context.is_none_or(|context| context == "repl");
        let text = match (Command::parse(&typed).filter(|_| is_console), Expression::parse(&typed)) {
            (Some(command), _) => self.obey(command, job)?,
            (None, Some(expression)) => {
                let item = self.look_up(&expression, frame_id, &|share| job.go_on(Some(share)))?;
                return Ok(self.describe_item(item, "result"));
            }
            (None, None) if is_console => self.query(&typed, job)?,
            (None, None) => return Err("hunt shows variables, members and elements, and computes nothing".into()),
        };
        Ok(json!({"result": text, "variablesReference": 0}))
    }

    fn obey(&mut self, command: Command, job: &Job) -> Result<String, Refusal> {
        let (recording, last) = (self.recording, self.recording.last_event());
        let event = match command {
            Command::Help => return Ok(HELP.to_owned()),
            Command::Tables => return Ok(self.sql()?.tables().map_err(refusal)?.join(", ")),
            Command::Report => {
                return Ok(bounded(|out| hunt_report::write_text(recording, Palette::Plain, out))
                    .map_err(|it| it.to_string())?);
            }
            Command::Event(typed) => {
                let id = typed.replace([',', '_'], "").parse().ok().filter(|it| (1..=last.0).contains(it));
                EventId(id.ok_or_else(|| {
                    format!("there is no event `{}`: the trace has events 1 to {last}", printable(typed))
                })?)
            }
            Command::Output(text) => {
                let found =
                    recording.latest_output(text.as_bytes(), self.here.event.id, &|share| job.go_on(Some(share)))?;
                found.ok_or("the trace has no such output")?
            }
        };
        let nearest = recording.cursor(event).ok_or("the trace has no events")?.event().clone();
        self.planned = Some((Motion::To(nearest.id), nearest.thread));
        let remark =
            if nearest.id == event { String::new() } else { format!("The trace lacks event {event}. The nearest is ") };
        let what = hunt_report::words::event(recording, &nearest, hunt_report::words::Detail::Full);
        Ok(format!("{remark}event {}: {what}", nearest.id))
    }

    fn sql(&mut self) -> Result<&sql::Session, Refusal> {
        let mut options = Options::default();
        options.watch =
            |share| QUERYING.lock().unwrap_or_else(PoisonError::into_inner).as_ref().is_none_or(|job| job.go_on(share));
        let session =
            self.sql.take().map_or_else(|| sql::Session::new(self.recording, options), Ok).map_err(refusal)?;
        Ok(self.sql.insert(session))
    }

    fn query(&mut self, typed: &str, job: &Arc<Job>) -> Result<String, Refusal> {
        let (script, session) = (sql::decode(typed.as_bytes()).map_err(refusal)?, self.sql()?);
        let watch = |job| *QUERYING.lock().unwrap_or_else(PoisonError::into_inner) = job;
        watch(Some(job.clone()));
        let answer = bounded(|out| session.run(&script, Format::Table, out).map(drop));
        watch(None);
        answer.map_err(refusal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_can_be_asked_for_as_people_would() {
        for typed in ["go to event 12", "Go To  Event 12 ", "goto 12", "go 12", "go to 12", "event 12", ":12", "12"] {
            assert_eq!(Command::parse(typed), Some(Command::Event("12")), "{typed}");
        }
        assert_eq!(Command::parse("go to output row 7: ok"), Some(Command::Output("row 7: ok")));
        assert_eq!(["event", "output", "go", "event ->next", "select 1"].map(Command::parse), [const { None }; 5]);
    }
}
