//! The report as JSON. Fields may be added within a schema, but none is renamed or removed.

mod crash;
mod leaks;
mod variables;

use std::io::{self, Write};

use hunt_replayer::{Block, Finding, Lead, Reason, Recording, StackFrame, StackId, ThreadId};
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use self::variables::variables;
use crate::words::escape::SafeJson;
use crate::words::{error_codes, reads};

const SCHEMA: u32 = 1;
const MOST_FAILURES: usize = 100;

#[derive(Serialize)]
struct Report<'a> {
    schema: u32,
    /// Whether a trace that is checked whole is complete.
    #[serde(flatten, serialize_with = "soundness")]
    whole: Option<&'a Recording>,
    dropped: Vec<Value>,
    command: Vec<String>,
    status: Option<i32>,
    checks: Value,
    totals: Value,
    gaps: Vec<Value>,
    #[serde(serialize_with = "findings")]
    findings: &'a Recording,
    suppressed: usize,
    /// The processes that were searched for leaks; null where the recorder could not do that.
    leaks_checked: Option<Vec<u32>>,
    #[serde(serialize_with = "leaks::leaks")]
    leaks: &'a Recording,
    suppressed_leaks: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    skipped_rules: Option<usize>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    still_recording: bool,
    growth: Option<Value>,
    failed_allocations: Vec<Value>,
    crash: Option<Value>,
    #[serde(serialize_with = "crash::crashes")]
    crashes: &'a Recording,
    /// In place of `whole`. It comes last, to have the damage that the other members have met.
    #[serde(flatten, serialize_with = "soundness")]
    as_read: Option<&'a Recording>,
}

/// Writes the report as one JSON object.
pub fn write_json(recording: &Recording, out: &mut dyn Write) -> io::Result<()> {
    let (totals, tables) = (recording.totals(), recording.tables());
    let report = Report {
        schema: SCHEMA,
        dropped: recording.dropped().iter().map(|it| json!({"first": it.start().0, "last": it.end().0})).collect(),
        command: recording.tables().run.command.iter().map(|word| text(word)).collect(),
        status: recording.first_process().and_then(|process| process.ended).map(|(_, ending)| ending.status()),
        checks: json!({"reads": recording.tables().checks.reads}),
        totals: json!({
            "events": totals.events,
            "writes": totals.writes,
            "allocations": totals.allocations,
            "frees": totals.frees,
        }),
        gaps: recording.gaps().iter().map(|gap| json!({"kind": gap.kind, "detail": gap.detail})).collect(),
        findings: recording,
        failed_allocations: recording
            .failed_allocations()
            .take(MOST_FAILURES)
            .filter_map(|it| failure(recording, it))
            .collect(),
        suppressed: recording.suppressed().len(),
        leaks_checked: tables.checks.leaks.then(|| tables.leak_checks.values().map(|it| it.process.0).collect()),
        leaks: recording,
        suppressed_leaks: recording.suppressed_leaks(),
        skipped_rules: Some(recording.skipped_rules()).filter(|count| *count > 0),
        still_recording: recording.is_growing(),
        growth: recording
            .leads()
            .iter()
            .find(|it| matches!(it.reason, Reason::Growth { .. }))
            .map(|it| crash::lead(recording, it)),
        crash: recording.story().map(|it| crash::crash(recording, it)),
        crashes: recording,
        whole: recording.checks_all().then_some(recording),
        as_read: (!recording.checks_all()).then_some(recording),
    };
    serde_json::to_writer_pretty(SafeJson(out), &report)?;
    writeln!(out)
}

fn soundness<S: Serializer>(recording: &Option<&Recording>, serializer: S) -> Result<S::Ok, S::Error> {
    let members = recording.iter().flat_map(|recording| {
        let (flaws, partly) = (recording.flaws(), (!recording.checks_all()).then_some(("checked_all", json!(false))));
        [("complete", json!(flaws.is_empty())), ("flaws", json!(flaws))].into_iter().chain(partly)
    });
    serializer.collect_map(members)
}

/// One at a time: a long run can have very many, each with three stacks.
fn findings<S: Serializer>(recording: &&Recording, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(recording.findings().iter().map(|it| finding(recording, it)))
}

fn finding(recording: &Recording, finding: &Finding) -> Value {
    let is_free = finding.kind.is_free();
    let illegal = json!({"address": finding.illegal.start.to_string(), "size": finding.illegal.len()});
    json!({
        "kind": finding.kind.name(),
        "event": finding.event.0,
        "last_event": finding.last.0,
        "process": process(recording, finding.thread),
        "thread": finding.thread.0,
        "address": finding.access.start.to_string(),
        "size": if is_free { 0 } else { finding.access.len() },
        "offset": finding.offset,
        "field": recording.part_of(finding).map(|part| part.field()),
        "count": finding.count,
        "illegal": (!is_free).then_some(illegal),
        "faulted": finding.faulted,
        "routine": finding.routine.and_then(|routine| recording.routine_name(routine)),
        "saw": recording.sight(finding).map(|sight| json!({
            "event": sight.event.0,
            "address": sight.span.start.to_string(),
            "bytes": String::from_iter(reads::digits(&sight.bytes)),
        })),
        "stack": stack(recording, finding.stack),
        "variables": variables(recording, (finding.event, finding.thread, finding.stack)),
        "block": finding.block.map(|it| block(recording, it)),
        "rival": finding.rival.map(|it| block(recording, it)),
        "kept": recording.kept(finding).map(|it| crash::kept(recording, it)),
    })
}

fn block(recording: &Recording, block: Block) -> Value {
    json!({
        "id": block.id.0,
        "address": block.span.start.to_string(),
        "size": block.span.len(),
        "type": recording.layout(&block).map(|layout| layout.bare_name().to_owned()),
        "allocator": recording.routine_name(block.allocated.routine),
        "pool": recording.tables().routines.get(&block.allocated.routine).map(|routine| routine.pool.name()),
        "allocated_at": block.allocated.event.0,
        "freed_at": block.freed.map(|call| call.event.0),
        "allocated": stack(recording, block.allocated.stack),
        "site": site(recording, block.allocated.stack),
        "freed": block.freed.map(|call| stack(recording, call.stack)),
    })
}

fn failure(recording: &Recording, failure: Lead) -> Option<Value> {
    let Reason::FailedAllocation { routine, size, error } = failure.reason else { return None };
    Some(json!({
        "event": failure.event.0,
        "routine": recording.routine_name(routine),
        "size": size,
        "error": error.map(|code| error_codes::name(recording, routine, code)),
        "stack": stack(recording, failure.stack),
    }))
}

fn process(recording: &Recording, thread: ThreadId) -> Option<u32> {
    recording.tables().threads.get(&thread).map(|thread| thread.process.0)
}

fn stack(recording: &Recording, id: StackId) -> Vec<Value> {
    let stack = recording.stack(id);
    stack.frames.iter().enumerate().map(|(index, it)| frame(it, stack.user == Some(index))).collect()
}

/// The index in an allocation's stack of the frame that asked for the block, beyond any wrappers.
fn site(recording: &Recording, id: StackId) -> Option<usize> {
    recording.allocation_stack(id).user
}

fn frame(frame: &StackFrame, is_users: bool) -> Value {
    json!({
        "function": frame.function,
        "file": frame.source.map(|source| text(&source.path)),
        "line": frame.line,
        "column": frame.column,
        "module": frame.module.map(|module| text(&module.path)),
        "pc": frame.pc.map(|pc| pc.to_string()),
        "offset": frame.offset.map(|offset| format!("{offset:#x}")),
        "inlined": frame.inlined,
        "user": is_users,
    })
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
