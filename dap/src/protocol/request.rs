//! A request, and why one is refused.

use hunt_replayer::Stopped;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

#[derive(Clone, Default, Deserialize)]
pub struct Request {
    pub seq: i64,
    pub command: String,
    #[serde(default)]
    pub arguments: Value,
}

pub enum Refusal {
    Cancelled,
    /// With a sentence that is safe to show.
    Because(String),
}

/// The body of a response.
pub type Reply = Result<Value, Refusal>;

impl From<Stopped> for Refusal {
    fn from(_: Stopped) -> Refusal {
        Refusal::Cancelled
    }
}

impl From<String> for Refusal {
    fn from(reason: String) -> Refusal {
        Refusal::Because(reason)
    }
}

impl From<&str> for Refusal {
    fn from(reason: &str) -> Refusal {
        Refusal::Because(reason.to_owned())
    }
}

fn typed<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| hunt_report::printable(error.to_string()))
}

impl Request {
    /// An error comes with as much of the request as an answer can name.
    pub fn parse(body: &[u8]) -> Result<Request, Box<(Request, Refusal)>> {
        let refusal = |reason: String| Refusal::Because(format!("this is no request: {reason}"));
        let message: Value =
            serde_json::from_slice(body).map_err(|it| Box::new((Request::default(), refusal(it.to_string()))))?;
        let is_request = message["type"] == "request";
        let request = if is_request { typed(&message) } else { Err("its `type` is not `request`".to_owned()) };
        request.map_err(|reason| {
            let (seq, command) = (message["seq"].as_i64().unwrap_or(0), message["command"].as_str().unwrap_or(""));
            Box::new((Request { seq, command: command.to_owned(), arguments: Value::Null }, refusal(reason)))
        })
    }

    pub fn arguments<T: DeserializeOwned>(&self) -> Result<T, Refusal> {
        let read = if self.arguments.is_null() { typed(&json!({})) } else { typed(&self.arguments) };
        read.map_err(|reason| format!("bad arguments: {reason}").into())
    }

    /// Whether `pause` is meant for it.
    pub fn runs(&self) -> bool {
        ["launch", "continue", "reverseContinue", "next", "stepBack", "stepIn", "stepOut"]
            .contains(&self.command.as_str())
    }
}
