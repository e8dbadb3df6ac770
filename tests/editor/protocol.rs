//! Requests that are malformed, unknown or cancelled.

use anyhow::Result;
use serde_json::json;
use support::{Editor, Program, framed};

const BUSY: &str = r#"#include <stdlib.h>
int main(void) {
    volatile long *row = malloc(64);
    for (long i = 0; i < 60000000; i++) row[i % 8] = i;
    abort();
}"#;

fn sample() -> Editor {
    Editor::launch(env!("CARGO_MANIFEST_DIR").as_ref(), json!({"trace": "traces/samples/v1/crash.hunt"}))
}

#[test]
fn a_bad_request_gets_an_error_and_the_session_goes_on() {
    let mut editor = sample();
    for bytes in
        [framed(b"{"), framed(b"[]"), framed(b"\xff"), b"hello\r\n".to_vec(), b"Content-Length: 1e99\r\n\r\n".to_vec()]
    {
        editor.send_bytes(&bytes);
        assert_eq!(editor.response(0)["success"], false);
        editor.ask("threads", json!(null));
    }
    editor.send_bytes(&framed(br#"{"seq": 900, "type": "request"}"#));
    assert!(editor.response(900)["message"].as_str().unwrap().contains("missing field `command`"));
    for (command, arguments, why) in [
        ("setVariable", json!({}), "hunt has no request `setVariable`"),
        ("stackTrace", json!({}), "missing field `threadId`"),
        ("stackTrace", json!({"threadId": -1}), "threadId: invalid value"),
        ("stepBack", json!({"threadId": 77}), "there is no thread 77"),
        ("scopes", json!({"frameId": 0}), "there is no frame 0"),
        ("source", json!({"sourceReference": 0, "source": {"path": "/etc/passwd"}}), "does not have that source"),
        ("readMemory", json!({"memoryReference": "0x0", "count": 1_u64 << 40}), "at most 16 MiB"),
        ("readMemory", json!({"memoryReference": "0x0", "offset": -1, "count": 1}), "is no address"),
        ("disassemble", json!({"memoryReference": "0x0", "instructionCount": 1 << 30}), "at most"),
        ("launch", json!({"trace": "x"}), "open already"),
    ] {
        let said = editor.refusal(command, arguments);
        assert!(said.contains(why), "{said}");
    }
    assert!(editor.go("reverseContinue").starts_with("exception") && editor.leave());
    assert!(Editor::start("/".as_ref()).refusal("next", json!({"threadId": 1})).contains("no trace is open"));
}

#[test]
fn a_query_without_end_can_be_cancelled() {
    let mut editor = sample();
    let endless = "with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n";
    let request = editor.send("evaluate", json!({"expression": endless, "context": "repl"}));
    editor.event("progressStart");
    editor.ask("cancel", json!({"requestId": request}));
    assert_eq!(editor.response(request)["message"], "cancelled");
    editor.event("progressEnd");
    assert!(editor.evaluate("select 6 * 7")["result"].as_str().unwrap().ends_with("42"));
}

#[test]
fn a_long_step_can_be_paused_and_then_stays_where_it_was() -> Result<()> {
    let program = Program::from_c(BUSY)?;
    let mut editor = Editor::launch(program.folder(), json!({"program": "./app"}));
    assert_eq!(editor.go("stepBack"), "step main:4");
    let request = |seq: i64, command: &str| json!({"seq": seq, "type": "request", "command": command, "arguments": {"threadId": 1}});
    editor.send_bytes(
        &[request(900, "stepBack"), request(901, "pause")].map(|it| framed(it.to_string().as_bytes())).concat(),
    );
    assert_eq!(editor.stopped(), "pause main:4");
    Ok(())
}
