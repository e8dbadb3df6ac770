//! Sends responses and events, from any thread.

use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};

use anstream::adapter::StripStr;
use hunt_report::words::{SafeJson, push_printable};
use serde_json::{Value, json};

use super::request::{Refusal, Reply, Request};

struct Sender {
    out: Box<dyn Write + Send>,
    sent: i64,
    failure: Option<io::Error>,
}

#[derive(Clone)]
pub struct Outbox(Arc<Mutex<Sender>>);

/// The editor's console.
#[derive(Clone)]
pub struct Console(pub(crate) Outbox);

/// Text of several lines, which a terminal would not act on.
pub fn printable_lines(text: &str) -> String {
    let mut shown = String::new();
    for character in text.chars() {
        match character {
            '\n' | '\t' => shown.push(character),
            _ => push_printable(&mut shown, character),
        }
    }
    shown
}

/// Leaves out the members that are null, which the protocol does not allow for those that are optional.
fn without_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|name, member| !member.is_null() || name == "dataId");
            members.values_mut().for_each(without_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(without_nulls),
        _ => {}
    }
}

impl Outbox {
    pub fn new(out: impl Write + Send + 'static) -> Outbox {
        Outbox(Arc::new(Mutex::new(Sender { out: Box::new(out), sent: 0, failure: None })))
    }

    fn send(&self, mut message: Value) {
        let Sender { out, sent, failure } = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *sent += 1;
        message["seq"] = json!(sent);
        without_nulls(&mut message);
        let mut body = Vec::new();
        let written = SafeJson(&mut body).write_all(message.to_string().as_bytes()).and_then(|()| {
            out.write_all(&[format!("Content-Length: {}\r\n\r\n", body.len()).as_bytes(), &body].concat())?;
            out.flush()
        });
        *failure = failure.take().or(written.err());
    }

    /// Why the editor can no longer be reached, if it cannot.
    pub fn take_failure(&self) -> Option<io::Error> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).failure.take()
    }

    pub fn event(&self, name: &str, body: Value) {
        self.send(json!({"type": "event", "event": name, "body": body}));
    }

    pub fn respond(&self, request: &Request, reply: Reply) {
        let (message, body) = match reply {
            Ok(body) => (None, body),
            Err(Refusal::Cancelled) => (Some("cancelled".to_owned()), json!({})),
            Err(Refusal::Because(reason)) => {
                let error = json!({"id": 1, "format": reason, "showUser": request.command == "launch"});
                (Some(reason), json!({"error": error}))
            }
        };
        self.send(json!({
            "type": "response",
            "request_seq": request.seq,
            "command": request.command,
            "success": message.is_none(),
            "message": message,
            "body": body,
        }));
    }

    /// A line of hunt's own, which must be escaped already.
    pub fn say(&self, line: &str) {
        self.event("output", json!({"category": "console", "output": format!("{line}\n")}));
    }
}

impl Console {
    /// Shows all that comes from `stream` as `stdout` or `stderr`, without colours. An error is its end, as a
    /// terminal's is.
    pub fn pass_on(&self, mut stream: impl Read, category: &str) {
        let (mut decoder, mut colours) = (encoding_rs::UTF_8.new_decoder_without_bom_handling(), StripStr::new());
        let (mut bytes, mut is_last) = ([0; 1 << 14], false);
        while !is_last {
            let len = stream.read(&mut bytes).unwrap_or(0);
            let mut text = String::with_capacity(4 * bytes.len());
            is_last = len == 0;
            _ = decoder.decode_to_string(&bytes[..len], &mut text, is_last);
            let shown = printable_lines(&String::from_iter(colours.strip_next(&text)).replace("\r\n", "\n"));
            if !shown.is_empty() {
                self.0.event("output", json!({"category": category, "output": shown}));
            }
        }
    }
}
