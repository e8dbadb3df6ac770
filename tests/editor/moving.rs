//! Steps, runs and breakpoints.

use anyhow::Result;
use serde_json::{Value, json};
use support::{Editor, Program};

const CALLS: &str = r#"#include <stdlib.h>
#include <string.h>
struct order { long id, count; char *note; };
static void fill(struct order *order) {
    order->id = 12;
    order->note = "urgent";
}
static void clear(struct order *order) { order->note = 0; }
static int peek(struct order *order) {
    order->count = 9;
    return *order->note;
}
int main(void) {
    struct order *order = malloc(sizeof *order);
    long *row = calloc(300, 8);
    fill(order);
    for (int i = 0; i < 3; i++) row[i] = i;
    memset(row, 1, 2400);
    clear(order);
    return peek(order);
}"#;

const THREADS: &str = r#"#include <pthread.h>
#include <stdlib.h>
static void *work(void *row) {
    ((char *)row)[0] = 1;
    ((char *)row)[10] = 1;
    return 0;
}
int main(void) {
    char *row = malloc(10);
    pthread_t thread;
    pthread_create(&thread, 0, work, row);
    pthread_join(thread, 0);
    row[11] = 2;
    free(row);
}"#;

fn launch(source: &str) -> Result<(Program, Editor)> {
    let program = Program::from_c(source)?;
    let editor = Editor::launch(program.folder(), json!({"program": "./app"}));
    Ok((program, editor))
}

fn mark(editor: &mut Editor, program: &Program, lines: &[u32]) -> Value {
    let breakpoints = Vec::from_iter(lines.iter().map(|line| json!({"line": line})));
    let source = json!({"path": program.folder().join("app.c")});
    editor.ask("setBreakpoints", json!({"source": source, "breakpoints": breakpoints}))["breakpoints"].take()
}

fn repeat(editor: &mut Editor, command: &str, times: usize) -> String {
    Vec::from_iter((0..times).map(|_| editor.go(command))).join(", ")
}

#[test]
fn steps_go_by_line_and_over_calls() -> Result<()> {
    let (_program, mut editor) = launch(CALLS)?;
    let back = "step peek:10, step main:19, step main:18, step main:17, step main:16, step main:15, step main:14";
    assert_eq!(repeat(&mut editor, "stepBack", 7), back);
    assert_eq!(editor.go("stepBack"), "step main:14");
    assert!(editor.console.contains("has no earlier event"));
    assert_eq!(repeat(&mut editor, "next", 2), "step main:15, step main:16");
    assert_eq!(repeat(&mut editor, "stepIn", 2), "step fill:5, step fill:6");
    assert_eq!(editor.go("stepOut"), "step main:17");
    assert_eq!(repeat(&mut editor, "next", 4), "step main:18, step main:19, step main:20, exception peek:11");
    Ok(())
}

#[test]
fn a_breakpoint_stops_once_for_a_call_and_for_each_round_of_a_loop() -> Result<()> {
    let (program, mut editor) = launch(CALLS)?;
    mark(&mut editor, &program, &[6, 16, 17, 18]);
    editor.evaluate("go to event 1");
    editor.stopped();
    let stops = ["main:16", "fill:6", "main:17", "main:17", "main:17", "main:18"].map(|it| format!("breakpoint {it}"));
    let mut seen = std::iter::repeat_with(|| editor.go("continue")).take(12).filter(|it| it.starts_with("breakpoint"));
    assert_eq!(Vec::from_iter(&mut seen), stops);
    let back = std::iter::repeat_with(|| editor.go("reverseContinue")).take_while(|it| !it.starts_with("entry"));
    let back = Vec::from_iter(back.take(20).filter(|it| it.starts_with("breakpoint")));
    assert_eq!(back[..4], [5, 4, 3, 2].map(|index| stops[index].clone()));
    assert!(back.contains(&stops[0]) && back.contains(&stops[1]), "{back:?}");
    Ok(())
}

#[test]
fn going_back_finds_the_marked_call_that_the_crash_is_in() -> Result<()> {
    let (program, mut editor) = launch(CALLS)?;
    let marked = mark(&mut editor, &program, &[20, 11, 13]);
    assert_eq!([0, 1, 2].map(|index| marked[index]["verified"] == true), [true, true, false]);
    assert!(marked[2]["message"].as_str().unwrap().contains("The nearest that did is line 14"), "{marked}");
    assert_eq!(editor.go("reverseContinue"), "breakpoint main:20");
    assert_eq!(editor.stop["hitBreakpointIds"], json!([marked[0]["id"]]));
    Ok(())
}

#[test]
fn breakpoints_from_before_the_launch_are_placed_by_it() -> Result<()> {
    let program = Program::from_c(CALLS)?;
    let mut editor = Editor::start(program.folder());
    assert_eq!(mark(&mut editor, &program, &[10])[0]["verified"], false);
    editor.ask("configurationDone", json!({}));
    editor.ask("launch", json!({"program": "./app"}));
    assert_eq!(editor.event("breakpoint")["breakpoint"]["verified"], true);
    assert_eq!(editor.stopped(), "exception peek:11");
    assert_eq!(editor.go("reverseContinue"), "breakpoint peek:10");
    Ok(())
}

#[test]
fn a_watched_member_stops_at_each_of_its_writes_and_a_local_is_refused() -> Result<()> {
    let (_program, mut editor) = launch(CALLS)?;
    let (order, frame) = (editor.evaluate("order"), editor.frame());
    let local = editor.ask("dataBreakpointInfo", json!({"name": "order", "frameId": frame["id"]}));
    assert!(local["dataId"].is_null() && local["description"].as_str().unwrap().contains("--all-writes"), "{local}");
    let note =
        editor.ask("dataBreakpointInfo", json!({"variablesReference": order["variablesReference"], "name": "note"}));
    let asked = json!([{"dataId": note["dataId"]}, {"dataId": note["dataId"], "accessType": "read"}, {"dataId": "x"}]);
    let set = editor.ask("setDataBreakpoints", json!({"breakpoints": asked}));
    assert_eq!([0, 1, 2].map(|index| set["breakpoints"][index]["verified"] == true), [true, false, false]);
    assert_eq!(repeat(&mut editor, "reverseContinue", 2), "data breakpoint clear:8, data breakpoint fill:6");
    assert_eq!(editor.go("continue"), "data breakpoint clear:8");
    Ok(())
}

#[test]
fn without_a_crash_a_run_goes_from_finding_to_finding_across_threads() -> Result<()> {
    let (_program, mut editor) = launch(THREADS)?;
    assert_eq!((&editor.stop["threadId"].clone(), &editor.frame()["line"]), (&json!(2), &json!(5)));
    assert_eq!(editor.ask("threads", json!({}))["threads"].as_array().unwrap().len(), 2);
    let other = editor.ask("stackTrace", json!({"threadId": 1}))["stackFrames"].to_string();
    assert!(other.contains(r#""name":"main""#) && other.contains("as it was at event"), "{other}");
    assert_eq!(editor.go("stepBack"), "step work:4");
    assert_eq!(repeat(&mut editor, "continue", 2), "exception work:5, exception main:13");
    assert_eq!(editor.stop["threadId"], 1);
    editor.go("continue");
    assert!(editor.console.ends_with("This is the end of the trace.\n"));
    Ok(())
}

#[test]
fn breakpoints_on_a_call_and_in_it_are_passed_in_the_order_of_time() -> Result<()> {
    let (program, mut editor) = launch(CALLS)?;
    mark(&mut editor, &program, &[19, 8, 20, 10]);
    let run = |editor: &mut Editor, command| {
        let stops = std::iter::repeat_with(|| editor.go(command)).take(10);
        Vec::from_iter(stops.filter_map(|it| Some(it.strip_prefix("breakpoint ")?.to_owned()))).join(" ")
    };
    assert_eq!(run(&mut editor, "reverseContinue"), "peek:10 main:20 clear:8 main:19");
    assert_eq!(run(&mut editor, "continue"), "main:19 clear:8 main:20 peek:10");
    Ok(())
}

#[test]
fn a_call_is_stopped_at_once_however_often_threads_take_turns_in_it() -> Result<()> {
    let (program, mut editor) = launch(
        r#"#include <pthread.h>
#include <stdlib.h>
static pthread_barrier_t turn;
static void fill(long *row) { for (int i = 0; i < 8; i++) row[i] = i, pthread_barrier_wait(&turn); }
static void *work(void *row) {
    fill(row);
    return 0;
}
int main(void) {
    pthread_t a, b;
    pthread_barrier_init(&turn, 0, 2);
    pthread_create(&a, 0, work, malloc(64)), pthread_create(&b, 0, work, malloc(64));
    pthread_join(a, 0), pthread_join(b, 0);
}"#,
    )?;
    mark(&mut editor, &program, &[6]);
    for command in ["reverseContinue", "continue"] {
        assert_eq!(repeat(&mut editor, command, 6).matches("breakpoint work:6").count(), 2, "{command}");
    }
    Ok(())
}
