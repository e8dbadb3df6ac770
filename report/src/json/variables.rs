//! The variables of the user's frame, as the JSON report has them.

use hunt_replayer::{EventId, PATIENT, Recording, StackId, ThreadId, Value, Variable};
use serde_json::{Value as Json, json};

use crate::words;

pub(super) fn variables(recording: &Recording, moment: (EventId, ThreadId, StackId)) -> Vec<Json> {
    recording.users_variables(moment, PATIENT).unwrap_or_default().iter().map(variable).collect()
}

fn variable(variable: &Variable) -> Json {
    let state = match variable.value {
        Value::NotRecorded => "not-recorded",
        Value::OptimisedOut => "optimised-out",
        Value::Unset => "not-set",
        Value::NotShown => "not-shown",
        _ => "known",
    };
    json!({
        "name": variable.name,
        "type": variable.type_name,
        "argument": variable.is_argument,
        "address": variable.address.map(|address| address.to_string()),
        "state": state,
        "value": value(&variable.value),
        "points_to": variable.target.as_ref().map(value),
        "text": words::value(&variable.value),
    })
}

/// A number that JSON cannot hold is a string.
fn value(it: &Value) -> Json {
    let as_text = || json!(words::value(it));
    match it {
        Value::Signed(number) => i64::try_from(*number).map_or_else(|_| as_text(), Json::from),
        Value::Unsigned(number) => u64::try_from(*number).map_or_else(|_| as_text(), Json::from),
        Value::Bool(truth) => json!(truth),
        Value::Char(byte) => json!(byte),
        // Widened as it is, 0.1 would gain nine digits.
        Value::Single(number) if number.is_finite() => json!(number.to_string().parse::<f64>().ok()),
        Value::Double(number) if number.is_finite() => json!(number),
        Value::Single(_) | Value::Double(_) => as_text(),
        Value::Named(name) => json!(name),
        Value::Pointer(address, block) => json!({
            "address": address.to_string(),
            "block": block.map(|(block, _)| block.id.0),
            "offset": block.map(|(block, _)| address.offset_from(block.span.start)),
            "freed": block.map(|(_, is_live)| !is_live),
        }),
        Value::Text(text, _) => json!(String::from_utf8_lossy(text)),
        Value::Array(elements, _) => elements.iter().map(value).collect(),
        Value::Struct(members, _) => members.iter().map(|(name, member)| (*name, value(member))).collect(),
        _ => Json::Null,
    }
}
