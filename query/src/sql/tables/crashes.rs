//! The tables `crashes` and `chain`.

use hunt_replayer::Story;
use hunt_report::words;

use super::list::{LIST, list};
use crate::sql::source::Source;
use crate::sql::table::{Cell, NULL, Table, integer, optional, owned, place, text};

pub const CRASHES: Table = Table {
    name: "crashes",
    columns: &[
        "id INTEGER",
        "event INTEGER",
        "process INTEGER",
        "thread INTEGER",
        "signal INTEGER",
        "message TEXT",
        "address INTEGER",
        "stack INTEGER",
        "function TEXT",
        "file TEXT",
        "line INTEGER",
        "cause INTEGER",
        "certain INTEGER",
        "verdict TEXT",
    ],
    open: |source| list(stories(source).map(|(id, story)| crash(source, id, story))),
    ..LIST
};

pub const CHAIN: Table = Table {
    name: "chain",
    columns: &[
        "crash INTEGER",
        "step INTEGER",
        "kind TEXT",
        "event INTEGER",
        "thread INTEGER",
        "address INTEGER",
        "block INTEGER",
        "stack INTEGER",
        "function TEXT",
        "file TEXT",
        "line INTEGER",
        "what TEXT",
    ],
    key: "crash, step",
    open: |source| list(stories(source).flat_map(|(id, story)| steps(source, id, story))),
    ..LIST
};

fn stories(source: &'static Source) -> impl Iterator<Item = (u64, &'static Story)> {
    (1..).zip(source.recording.stories())
}

fn crash(source: &'static Source, id: u64, story: &'static Story) -> Vec<Cell<'static>> {
    let (crash, lead) = (&story.crash, source.lead(story.crash.stack));
    vec![
        integer(id),
        integer(crash.event.0),
        optional(source.recording.process_of(crash.thread).map(|process| process.id.0)),
        integer(crash.thread.0),
        owned(crash.signal),
        crash.message.as_ref().map_or(NULL, text),
        optional(crash.address.map(|address| address.0)),
        integer(crash.stack.to_bits()),
        place(&lead, 0),
        place(&lead, 1),
        place(&lead, 2),
        optional(story.cause.as_ref().map(|cause| cause.finding as u64 + 1)),
        integer(story.is_certain),
        owned(words::headline(source.recording, story)),
    ]
}

fn steps(source: &'static Source, id: u64, story: &'static Story) -> impl Iterator<Item = Vec<Cell<'static>>> {
    (1u64..).zip(story.chain.iter().rev()).map(move |(number, step)| {
        let lead = source.recording.stack_of_step(step).lead().copied().unwrap_or_default();
        vec![
            integer(id),
            integer(number),
            text(words::step_kind(step)),
            integer(step.event.0),
            integer(step.thread.0),
            optional(step.address.map(|address| address.0)),
            optional(source.recording.block_of_step(step).map(|block| block.0)),
            integer(step.stack.to_bits()),
            place(&lead, 0),
            place(&lead, 1),
            place(&lead, 2),
            owned(words::step(source.recording, story, step)),
        ]
    })
}
