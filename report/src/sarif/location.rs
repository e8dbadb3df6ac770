//! Where a frame is, as SARIF says it.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use hunt_replayer::{Recording, Stack, StackFrame};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

/// The name that locations give to the folder in which the program ran.
pub(super) const ROOT: &str = "SRCROOT";

/// How the kernel lists a file that is only in memory. What follows is whatever the program called it.
const MEMORY_FILE: &str = "/memfd:";

fn is_in_memory(path: &Path) -> bool {
    path.as_os_str().as_bytes().starts_with(MEMORY_FILE.as_bytes())
}

/// The stack, with the code of a `memfd` as generated code: in no module.
pub(super) fn shareable(mut stack: Stack) -> Stack {
    for frame in stack.frames.iter_mut().filter(|frame| frame.module_path().is_some_and(is_in_memory)) {
        (frame.module, frame.offset) = (None, None);
    }
    stack
}

pub(super) fn root_uri(recording: &Recording) -> String {
    format!("file://{}/", uri(recording.directory()).trim_end_matches('/'))
}

/// The frame that stands for a stack. GitHub refuses a result that is in no file, as generated code and a wild jump are.
pub(super) fn primary<'a>(recording: &'a Recording, stack: &Stack<'a>) -> StackFrame<'a> {
    let is_placed = |frame: &&StackFrame| frame.source.is_some() || frame.module.is_some();
    stack.lead().into_iter().chain(&stack.frames).find(is_placed).copied().unwrap_or_else(|| {
        let (tables, mut program) = (recording.tables(), StackFrame::default());
        program.module = tables.spaces.values().find_map(|space| tables.modules.get(&space.executable?));
        program
    })
}

pub(super) fn location(recording: &Recording, frame: &StackFrame) -> Value {
    let mut location = json!({});
    if let Some(path) = frame.file().or(frame.module_path()) {
        let artifact = match path.strip_prefix(recording.directory()) {
            _ if is_in_memory(path) => json!({"uri": "memfd"}),
            Ok(inside) => json!({"uri": uri(inside), "uriBaseId": ROOT}),
            Err(_) if path.is_absolute() => json!({"uri": format!("file://{}", uri(path))}),
            Err(_) => json!({"uri": uri(path)}),
        };
        location["physicalLocation"] = json!({"artifactLocation": artifact});
        match (frame.line.filter(|line| *line > 0 && frame.source.is_some()), frame.offset) {
            (Some(line), _) => location["physicalLocation"]["region"] = region(line, frame.source_line()),
            (None, Some(offset)) => location["physicalLocation"]["address"] = json!({"absoluteAddress": offset}),
            (None, None) => {}
        }
    }
    if let Some(function) = frame.function {
        location["logicalLocations"] = json!([{"fullyQualifiedName": function, "kind": "function"}]);
    }
    location
}

/// The line without its indentation.
fn region(line: u32, text: Option<&[u8]>) -> Value {
    let Some(text) = text.map(String::from_utf8_lossy) else { return json!({"startLine": line}) };
    let [all, code] = [&*text, text.trim_start()].map(|text| text.encode_utf16().count());
    json!({"startLine": line, "startColumn": all - code + 1, "endLine": line, "endColumn": all + 1})
}

fn uri(path: &Path) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    percent_encode(path.as_os_str().as_bytes(), ESCAPED).to_string()
}
