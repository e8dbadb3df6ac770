//! Asks a recording everything, and looks at no answer: whatever the trace holds, each question must return.

use std::io;
use std::path::Path;

use hunt_query::sql::{Format, Options, Session};
use hunt_replayer::*;
use hunt_report::Palette;
use hunt_tui::App;
use serde_json::{Value, json};

/// A tiny trace can hold billions of rows, so each statement takes only the first.
const STATEMENTS: [&str; 16] = [
    "SELECT * FROM writes WHERE size < 4096 LIMIT 300",
    "SELECT event FROM writes WHERE block = 2 ORDER BY event DESC LIMIT 20",
    "SELECT * FROM reads LIMIT 100",
    "SELECT * FROM output LIMIT 100",
    "SELECT * FROM blocks LIMIT 100",
    "SELECT * FROM blocks WHERE id = 2",
    "SELECT * FROM findings",
    "SELECT frames.* FROM findings JOIN frames USING (stack) LIMIT 100",
    "SELECT bytes_at(event, address, 16) FROM findings LIMIT 5",
    "SELECT w.event FROM findings AS f, writes_to(f.address, 8) AS w LIMIT 20",
    "SELECT * FROM leaks",
    "SELECT * FROM processes",
    "SELECT * FROM threads",
    "SELECT * FROM modules",
    "SELECT * FROM heap_size LIMIT 100",
    "SELECT * FROM live_by_site",
];

/// Each form of the report.
pub fn report(recording: &Recording) {
    let out = &mut io::sink();
    hunt_report::write_text(recording, Palette::Colour, out).unwrap();
    hunt_report::write_json(recording, out).unwrap();
    hunt_report::write_sarif(recording, out).unwrap();
    hunt_report::write_suppressions(recording, out).unwrap();
    hunt_report::write_verdict(recording, Path::new("app.hunt"), Palette::Plain, out).unwrap();
}

/// Looks around and searches, at the crash, at the findings and at the ends of the trace.
pub fn replay(recording: &Recording) {
    let opening = recording.opening();
    let findings = recording.findings().iter().take(3).map(|it| (it.event, it.illegal.start));
    let ends = [opening.event, recording.last_event()].map(|event| (event, opening.focus.unwrap_or_default()));
    for (event, address) in findings.chain(ends) {
        let Some(cursor) = recording.cursor(event) else { return };
        let (event, space, span) = (cursor.event(), cursor.space(), Span::at(address - 24, 64));
        let view = recording.view(space, event.id, span, PATIENT).unwrap();
        (span.start.0..span.end.0).for_each(|address| _ = view.role(Address(address)));
        recording.finding_of(event);
        recording.blocks_ever_at(space, address, PATIENT).unwrap();
        let stack = event.stack.unwrap_or_default();
        (0..3).for_each(|frame| _ = recording.variables((event.id, event.thread, stack), frame, PATIENT));
        let blocks = cursor.live_blocks();
        let block = blocks.last().and_then(|block| recording.life_of(*block)).map_or(BlockId(1), |it| it.block.id);
        for subject in [Subject::Bytes(space, span), Subject::Block(block), Subject::OtherLine(stack), Subject::Finding]
        {
            for direction in [Direction::Backward, Direction::Forward] {
                cursor.clone().seek(&Search::of(subject), direction, PATIENT).unwrap();
            }
        }
    }
}

/// Each table of `hunt query`. Gives the statements that failed, of which an intact trace must have none.
pub fn query(recording: &'static Recording) -> Vec<String> {
    let session = Session::new(recording, Options::default()).unwrap();
    let run = |statement: &str| session.run(statement, Format::Json, &mut io::sink());
    let failure = |statement| {
        // With made-up numbers a sum may overflow. A statement that does not even compile is our mistake.
        run(&format!("EXPLAIN QUERY PLAN {statement}")).unwrap_or_else(|error| panic!("{statement}: {error}"));
        run(statement).err().map(|error| format!("{statement}: {error}"))
    };
    STATEMENTS.into_iter().filter_map(failure).collect()
}

/// The screens of `hunt replay`, after each of these keys.
pub fn screens(recording: &Recording, keys: &str) {
    _ = App::with(recording, hunt_tui::Options::default(), |app| {
        for key in keys.chars() {
            app.type_keys(&key.to_string());
            app.screen();
        }
    });
}

/// The requests of an editor that opens everything at each of a few stops.
pub fn editors_requests(thread: u32) -> Vec<Value> {
    let mut requests = vec![("initialize", json!({})), ("launch", json!({})), ("configurationDone", json!({}))];
    let lines = Vec::from_iter((5..30).step_by(3).map(|line| json!({"line": line})));
    requests.push(("setBreakpoints", json!({"source": {"sourceReference": 1}, "breakpoints": lines})));
    requests.push(("source", json!({"sourceReference": 1})));
    for motion in ["reverseContinue", "stepBack", "stepIn", "continue", "stepOut"] {
        requests.extend([
            ("threads", json!({})),
            ("exceptionInfo", json!({})),
            ("stackTrace", json!({"threadId": thread})),
        ]);
        requests.extend((1..24).map(|id| ("scopes", json!({"frameId": id}))));
        requests.extend((1..60).map(|id| ("variables", json!({"variablesReference": id, "count": 8}))));
        requests.push(("evaluate", json!({"expression": "block 2[1]"})));
        requests.push(("dataBreakpointInfo", json!({"name": "block 1"})));
        requests.push((motion, json!({"threadId": thread})));
    }
    requests.push(("evaluate", json!({"expression": "go to output e"})));
    let numbered = (1..).zip(requests);
    numbered.map(|(seq, it)| json!({"seq": seq, "type": "request", "command": it.0, "arguments": it.1})).collect()
}

/// Serves this input, with the recording for whatever is launched.
pub fn serve(recording: &'static Recording, input: Vec<u8>) {
    hunt_dap::serve(io::Cursor::new(input), io::sink(), &|_, _| Ok(recording)).unwrap();
}

/// A session of `hunt dap`.
pub fn editor(recording: &'static Recording) {
    let requests = editors_requests(recording.crash().map_or(1, |crash| crash.thread.0));
    serve(recording, requests.iter().flat_map(|it| crate::framed(it.to_string().as_bytes())).collect());
}
