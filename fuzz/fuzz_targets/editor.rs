//! What an editor sends: any bytes, or a request to a line in a session that is open.

#![no_main]

use heap_hunt_fuzz::{framed, questions, sample};
use serde_json::{Value, json};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let request = |line: &str| {
        let (command, arguments) = line.split_once(' ').unwrap_or((line, "null"));
        // What is no JSON is typed in the console.
        let arguments =
            serde_json::from_str::<Value>(arguments).unwrap_or_else(|_| json!({"expression": arguments, "frameId": 8}));
        framed(json!({"seq": 1, "type": "request", "command": command, "arguments": arguments}).to_string().as_bytes())
    };
    let input = match str::from_utf8(bytes).ok().filter(|text| !text.contains('\r')) {
        Some(text) => {
            let opening = ["launch", "configurationDone", r#"stackTrace {"threadId":1}"#, r#"scopes {"frameId":8}"#];
            opening.into_iter().chain(text.lines()).flat_map(request).collect()
        }
        None => bytes.to_vec(),
    };
    questions::serve(sample(), input);
});
