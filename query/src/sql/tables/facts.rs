//! The small tables, whose rows need no events: `findings`, `processes`, `threads` and `modules`.

use hunt_replayer::Ending;
use hunt_report::words::shell_word;

use super::blocks::Owners;
use super::list::{LIST, Listed, Row, list};
use crate::sql::source::Source;
use crate::sql::table::{NULL, Table, integer, optional, owned, place, text};

pub const FINDINGS: Table = Table {
    name: "findings",
    columns: &[
        "id INTEGER",
        "kind TEXT",
        "event INTEGER",
        "process INTEGER",
        "thread INTEGER",
        "address INTEGER",
        "size INTEGER",
        "block INTEGER",
        "block_offset INTEGER",
        "count INTEGER",
        "stack INTEGER",
        "function TEXT",
        "file TEXT",
        "line INTEGER",
        "routine TEXT",
        "field TEXT",
    ],
    // Its id, event, address, block and stack.
    narrowed_by: &[(0, 0.05), (2, 0.05), (5, 0.05), (7, 0.05), (10, 0.05)],
    // A subquery opens its tables again for each row.
    open: |source| source.findings.get_or_init(|| Listed::new(findings(source))).clone().open(),
    ..LIST
};

pub const PROCESSES: Table = Table {
    name: "processes",
    columns: &[
        "id INTEGER",
        "parent INTEGER",
        "pid INTEGER",
        "command TEXT",
        "started_at INTEGER",
        "ended_at INTEGER",
        "exit_code INTEGER",
        "signal INTEGER",
    ],
    open: |source| list(processes(source)),
    ..LIST
};

pub const THREADS: Table = Table {
    name: "threads",
    columns: &["id INTEGER", "process INTEGER", "tid INTEGER", "started_at INTEGER", "ended_at INTEGER"],
    open: |source| list(threads(source)),
    ..LIST
};

pub const MODULES: Table = Table {
    name: "modules",
    columns: &[
        "id INTEGER",
        "process INTEGER",
        "path TEXT",
        "build_id BLOB",
        "address INTEGER",
        "size INTEGER",
        "bias INTEGER",
        "loaded_at INTEGER",
        "unloaded_at INTEGER",
    ],
    open: |source| list(modules(source)),
    ..LIST
};

fn findings(source: &'static Source) -> impl Iterator<Item = Row> {
    (1u64..).zip(source.recording.findings()).map(|(id, finding)| {
        let lead = source.lead(finding.stack);
        vec![
            integer(id),
            text(finding.kind.name()),
            integer(finding.event.0),
            optional(source.recording.process_of(finding.thread).map(|process| process.id.0)),
            integer(finding.thread.0),
            integer(finding.access.start.0),
            optional((!finding.kind.is_free()).then_some(finding.access.len())),
            optional(finding.block.map(|block| block.id.0)),
            owned(finding.offset),
            integer(finding.count),
            integer(finding.stack.to_bits()),
            place(&lead, 0),
            place(&lead, 1),
            place(&lead, 2),
            finding.routine.and_then(|routine| source.recording.routine_name(routine)).map_or(NULL, text),
            owned(source.recording.part_of(finding).map(|part| part.field())),
        ]
    })
}

fn processes(source: &'static Source) -> impl Iterator<Item = Row> {
    source.recording.tables().processes.values().map(|process| {
        let (code, signal) = match process.ended {
            Some((_, Ending::Exited(code))) => (Some(code), None),
            Some((_, Ending::Killed(signal))) => (None, Some(signal)),
            None => (None, None),
        };
        vec![
            integer(process.id.0),
            optional(process.parent.map(|parent| parent.0)),
            owned(process.pid),
            owned(process.command.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" ")),
            integer(process.started_at.0),
            optional(process.ended.map(|(event, _)| event.0)),
            owned(code),
            owned(signal),
        ]
    })
}

fn threads(source: &'static Source) -> impl Iterator<Item = Row> {
    let mut threads: Vec<_> = source.recording.tables().threads.values().collect();
    threads.sort_by_key(|thread| thread.id);
    threads.into_iter().map(|it| {
        let ended_at = optional(it.ended_at.map(|event| event.0));
        vec![integer(it.id.0), integer(it.process.0), owned(it.tid), integer(it.started_at.0), ended_at]
    })
}

fn modules(source: &'static Source) -> impl Iterator<Item = Row> {
    let (tables, owners) = (source.recording.tables(), Owners::new(source.recording));
    (1u64..).zip(tables.mappings.values()).map(move |(id, mapping)| {
        let module = tables.modules.get(&mapping.module);
        vec![
            integer(id),
            owners.of(mapping.space),
            module.map_or(NULL, |module| text(&module.path)),
            owned(module.map(|module| module.build_id.clone()).filter(|id| !id.is_empty())),
            integer(mapping.span.start.0),
            integer(mapping.span.len()),
            integer(mapping.bias),
            integer(mapping.loaded_at.0.max(1)),
            optional(mapping.unloaded_at.map(|event| event.0)),
        ]
    })
}
