//! Speaks to `hunt dap` as an editor does.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;

use serde_json::{Value, json};

use crate::{TIME_LIMIT, hunt};

pub fn framed(body: &[u8]) -> Vec<u8> {
    [format!("Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

/// The adapter is killed when this is dropped.
pub struct Editor {
    adapter: Child,
    messages: Receiver<Value>,
    unread: VecDeque<Value>,
    sent: i64,
    /// The text of all `output` events so far.
    pub console: String,
    /// Every message so far.
    pub transcript: Vec<Value>,
    /// The body of the last `stopped` event.
    pub stop: Value,
}

impl Editor {
    /// Goes as far as `initialized`.
    pub fn start(folder: &Path) -> Editor {
        let mut adapter =
            hunt().arg("dap").current_dir(folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut out, (sender, messages)) = (BufReader::new(adapter.stdout.take().unwrap()), mpsc::channel());
        thread::spawn(move || {
            let mut header = String::new();
            while out.read_line(&mut header).is_ok_and(|len| len > 0) && out.read_line(&mut header).is_ok() {
                let len = header.strip_prefix("Content-Length: ").and_then(|it| it.strip_suffix("\r\n\r\n"));
                _ = sender.send(serde_json::from_reader((&mut out).take(len.unwrap().parse().unwrap())).unwrap());
                header.clear();
            }
        });
        let (unread, sent, console, transcript, stop) = Default::default();
        let mut editor = Editor { adapter, messages, unread, sent, console, transcript, stop };
        editor.ask("initialize", json!({"adapterID": "hunt", "supportsProgressReporting": true}));
        editor.event("initialized");
        editor
    }

    /// Goes as far as the first stop.
    pub fn launch(folder: &Path, arguments: Value) -> Editor {
        let mut editor = Editor::start(folder);
        editor.ask("launch", arguments);
        editor.ask("configurationDone", json!({}));
        editor.stop = editor.event("stopped");
        editor
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.adapter.stdin.as_mut().unwrap().write_all(bytes).unwrap();
    }

    /// Gives the request's number.
    pub fn send(&mut self, command: &str, arguments: Value) -> i64 {
        self.sent += 1;
        let request = json!({"seq": self.sent, "type": "request", "command": command, "arguments": arguments});
        self.send_bytes(&framed(request.to_string().as_bytes()));
        self.sent
    }

    fn take(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(index) = self.unread.iter().position(&is_wanted) {
                return self.unread.remove(index).unwrap();
            }
            let message = self.messages.recv_timeout(TIME_LIMIT).unwrap_or_else(|_| panic!("only {:?}", self.unread));
            self.console += message["body"]["output"].as_str().unwrap_or_default();
            self.transcript.push(message.clone());
            self.unread.push_back(message);
        }
    }

    pub fn response(&mut self, request: i64) -> Value {
        self.take(|it| it["type"] == "response" && it["request_seq"] == request)
    }

    pub fn event(&mut self, name: &str) -> Value {
        self.take(|it| it["event"] == name)["body"].take()
    }

    /// Gives the body of a response that must be a success.
    #[track_caller]
    pub fn ask(&mut self, command: &str, arguments: Value) -> Value {
        let request = self.send(command, arguments);
        let mut response = self.response(request);
        assert_eq!(response["success"], true, "{response}");
        response["body"].take()
    }

    /// Gives the message of a response that must be an error.
    #[track_caller]
    pub fn refusal(&mut self, command: &str, arguments: Value) -> String {
        let request = self.send(command, arguments);
        let response = self.response(request);
        assert_eq!(response["success"], false, "{response}");
        response["message"].as_str().unwrap().to_owned()
    }

    /// Gives the reason of the stop, and the innermost line that has source, as `step fill:7`.
    pub fn go(&mut self, command: &str) -> String {
        self.ask(command, json!({"threadId": self.stop["threadId"]}));
        self.stopped()
    }

    pub fn stopped(&mut self) -> String {
        self.stop = self.event("stopped");
        let frame = self.frame();
        format!("{} {}:{}", self.stop["reason"].as_str().unwrap(), frame["name"].as_str().unwrap_or(""), frame["line"])
    }

    pub fn frames(&mut self) -> Vec<Value> {
        let stack = self.ask("stackTrace", json!({"threadId": self.stop["threadId"]}));
        stack["stackFrames"].as_array().unwrap().clone()
    }

    /// The one that an editor would show.
    pub fn frame(&mut self) -> Value {
        let is_shown = |it: &Value| it["source"].is_object() && it["presentationHint"].is_null();
        self.frames().into_iter().find(is_shown).unwrap_or_default()
    }

    /// In the console, with that frame chosen.
    pub fn evaluate(&mut self, expression: &str) -> Value {
        let frame = self.frame();
        self.ask("evaluate", json!({"expression": expression, "frameId": frame["id"], "context": "repl"}))
    }

    /// The variables below one that has a `variablesReference`.
    pub fn parts(&mut self, of: &Value) -> Vec<Value> {
        let parts = self.ask("variables", json!({"variablesReference": of["variablesReference"]}));
        parts["variables"].as_array().unwrap().clone()
    }

    /// Disconnects, and says whether the adapter has then ended well.
    pub fn leave(mut self) -> bool {
        self.ask("disconnect", json!({}));
        self.adapter.wait().unwrap().success()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        _ = self.adapter.kill();
        _ = self.adapter.wait();
    }
}
