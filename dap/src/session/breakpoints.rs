//! The lines and the bytes that a run stops for. They can be set before the trace is open.

use std::collections::BTreeSet;

use hunt_replayer::{Address, SourceId, SpaceId, Span, Stops};
use serde::Deserialize;
use serde_json::{Value, json};

use super::client::Client;
use super::sources::Named;
use super::state::Session;
use crate::protocol::outbox::Outbox;
use crate::protocol::request::{Reply, Request};

const EVENTS: &str = "heap write, allocation, free, bad read or output";
const NO_CONDITIONS: &str = "hunt has no conditions, hit counts or log points; ask in SQL, in the console.";

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Conditions {
    condition: Option<String>,
    hit_condition: Option<String>,
    log_message: Option<String>,
}

#[derive(Clone, Deserialize)]
struct AskedLine {
    line: u32,
    #[serde(flatten)]
    conditions: Conditions,
}

#[derive(Deserialize)]
struct SetLines {
    source: Named,
    breakpoints: Option<Vec<AskedLine>>,
    lines: Option<Vec<u32>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AskedWatch {
    data_id: String,
    access_type: Option<String>,
    #[serde(flatten)]
    conditions: Conditions,
}

#[derive(Deserialize)]
struct SetWatches {
    breakpoints: Vec<AskedWatch>,
}

#[derive(Deserialize)]
struct SetFilters {
    filters: Vec<String>,
}

/// The breakpoints of one file.
struct File {
    named: Named,
    /// With their ids, and with lines that count from 1.
    asked: Vec<(usize, AskedLine)>,
    /// The ids and places of those that are verified. A file may be in the trace in several versions.
    placed: Vec<(usize, (SourceId, u32))>,
}

/// The editor's id for each of some [`Stops`].
pub struct Ids {
    pub lines: Vec<usize>,
    pub watches: Vec<usize>,
}

#[derive(Default)]
pub struct Breakpoints {
    files: Vec<File>,
    watches: Vec<(usize, (SpaceId, Span))>,
    stops_at_findings: bool,
    last_id: usize,
}

impl Conditions {
    fn are_given(&self) -> bool {
        [&self.condition, &self.hit_condition, &self.log_message]
            .iter()
            .any(|it| it.as_ref().is_some_and(|it| !it.is_empty()))
    }
}

pub(super) fn data_id(space: SpaceId, span: Span) -> String {
    format!("{space}/{}/{}", span.start.0, span.len())
}

fn watched_by(data_id: &str) -> Option<(SpaceId, Span)> {
    let [space, start, len] = Vec::from_iter(data_id.split('/')).try_into().ok()?;
    Some((SpaceId(space.parse().ok()?), Span::at(Address(start.parse().ok()?), len.parse().ok()?)))
}

impl File {
    /// Gives each breakpoint as the editor is to show it.
    fn place(&mut self, client: Client, session: Option<&Session>) -> Vec<Value> {
        let sources = session.map(|it| it.sources_named(&self.named)).unwrap_or_default();
        let lines = session.iter().flat_map(|it| it.recording.tables().places.values()).flat_map(|place| &place.lines);
        let lines = lines.filter(|it| it.source.is_some_and(|source| sources.contains(&source)));
        let busy = BTreeSet::from_iter(lines.filter_map(|it| it.line.zip(it.source)));
        self.placed.clear();
        let place = |&(id, AskedLine { line, ref conditions }): &(usize, AskedLine)| {
            let own = Vec::from_iter(busy.range((line, SourceId(0))..=(line, SourceId(u32::MAX))));
            let nearest = || busy.iter().map(|it| it.0).min_by_key(|it| it.abs_diff(line));
            let why_not = match () {
                _ if conditions.are_given() => Some(NO_CONDITIONS.to_owned()),
                _ if session.is_none() => Some("The trace is not open yet.".to_owned()),
                _ if !own.is_empty() => None,
                _ => Some(match nearest() {
                    Some(other) => {
                        format!("Line {line} made no event: no {EVENTS}. The nearest that did is line {other}.")
                    }
                    None => format!(
                        "The trace has no event in this file: it made no {EVENTS}, or has no debug information."
                    ),
                }),
            };
            self.placed.extend(own.iter().filter(|_| why_not.is_none()).map(|it| (id, (it.1, line))));
            json!({"id": id, "verified": why_not.is_none(), "line": client.line_out(line), "message": why_not})
        };
        self.asked.iter().map(place).collect()
    }
}

impl Breakpoints {
    pub const FINDINGS: &str = "findings";

    fn new_id(&mut self) -> usize {
        self.last_id += 1;
        self.last_id
    }

    pub fn set_lines(&mut self, request: &Request, client: Client, session: Option<&Session>) -> Reply {
        let SetLines { source, breakpoints, lines } = request.arguments()?;
        let plain =
            || lines.into_iter().flatten().map(|line| AskedLine { line, conditions: Conditions::default() }).collect();
        let asked = breakpoints.unwrap_or_else(plain).into_iter();
        let asked = asked.map(|it| (self.new_id(), AskedLine { line: client.line_in(it.line), ..it })).collect();
        let mut file = File { named: source, asked, placed: Vec::new() };
        let shown = file.place(client, session);
        self.files.retain(|other| other.named != file.named);
        self.files.push(file);
        Ok(json!({"breakpoints": shown}))
    }

    /// Places those that were set before the trace was open.
    pub fn review(&mut self, session: &Session, outbox: &Outbox) {
        for shown in self.files.iter_mut().flat_map(|file| file.place(session.client, Some(session))) {
            outbox.event("breakpoint", json!({"reason": "changed", "breakpoint": shown}));
        }
    }

    pub fn set_watches(&mut self, request: &Request) -> Reply {
        let SetWatches { breakpoints } = request.arguments()?;
        self.watches.clear();
        let place = |asked: AskedWatch| {
            let watched = match watched_by(&asked.data_id) {
                _ if asked.conditions.are_given() => Err(NO_CONDITIONS),
                _ if asked.access_type.is_some_and(|it| it != "write") => {
                    Err("A trace has writes, and no lawful reads.")
                }
                watched => watched.ok_or("`dataBreakpointInfo` has given no such id."),
            };
            let id = self.new_id();
            self.watches.extend(watched.map(|it| (id, it)));
            json!({"id": id, "verified": watched.is_ok(), "message": watched.err()})
        };
        Ok(json!({"breakpoints": Vec::from_iter(breakpoints.into_iter().map(place))}))
    }

    pub fn set_filters(&mut self, request: &Request) -> Reply {
        let SetFilters { filters } = request.arguments()?;
        self.stops_at_findings = filters.iter().any(|it| it == Breakpoints::FINDINGS);
        Ok(
            json!({"breakpoints": Vec::from_iter(filters.iter().map(|it| json!({"verified": it == Breakpoints::FINDINGS})))}),
        )
    }

    pub(super) fn stops(&self, session: &Session) -> (Stops, Ids) {
        let (line_ids, lines) = self.files.iter().flat_map(|file| &file.placed).copied().unzip();
        let (watch_ids, watches) = self.watches.iter().copied().unzip();
        let findings = session.recording.findings().iter().filter(|_| self.stops_at_findings).map(|it| it.event);
        let events = session.recording.story_stops().into_iter().chain(findings).collect();
        (Stops { lines, watches, events }, Ids { lines: line_ids, watches: watch_ids })
    }
}
