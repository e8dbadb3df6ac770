//! The values of variables.

use hunt_replayer::{StackFrame, Value, Variable};
use unicode_width::UnicodeWidthStr;

use super::escape::printable;

/// The value as C would write it, with a pointer into the heap as its block and offset.
pub fn value(value: &Value) -> String {
    within(value, usize::MAX)
}

/// A variable's value, with the structure that it points to.
pub fn variable(variable: &Variable, width: usize) -> String {
    let target = variable.target.as_ref().map(|target| format!(" -> {}", within(target, width)));
    within(&variable.value, width) + &target.unwrap_or_default()
}

/// Leaves out the members and elements that begin beyond `width`.
pub fn within(value: &Value, width: usize) -> String {
    match value {
        Value::Signed(number) => number.to_string(),
        Value::Unsigned(number) => number.to_string(),
        Value::Bool(truth) => truth.to_string(),
        Value::Char(byte) => format!("'{}'", byte.escape_ascii()),
        Value::Single(number) => format!("{number:?}"),
        Value::Double(number) => format!("{number:?}"),
        Value::Named(name) => printable(name),
        Value::Pointer(address, None) if address.0 == 0 => "NULL".to_owned(),
        Value::Pointer(address, None) => address.to_string(),
        Value::Pointer(address, Some((block, is_live))) => {
            let offset = address.offset_from(block.span.start);
            let offset = if offset == 0 { String::new() } else { format!(" + {offset}") };
            format!("block {}{offset}{}", block.id, if *is_live { "" } else { " (freed)" })
        }
        Value::Text(text, goes_on) => {
            let shown = &text[..text.len().min(width / 2)];
            let dots = if *goes_on || shown.len() < text.len() { "..." } else { "" };
            format!("\"{}\"{dots}", printable(shown).replace('"', "\\\""))
        }
        Value::Array(elements, has_more) => braced(elements.iter().map(|it| (String::new(), it)), *has_more, width),
        Value::Struct(members, has_more) => {
            braced(members.iter().map(|(name, it)| (format!("{} = ", printable(name)), it)), *has_more, width)
        }
        Value::NotRecorded => "<not recorded>".to_owned(),
        Value::OptimisedOut => "<optimised out>".to_owned(),
        Value::Unset => "<not set yet>".to_owned(),
        _ => "<not shown>".to_owned(),
    }
}

fn braced<'v>(parts: impl Iterator<Item = (String, &'v Value<'v>)>, mut has_more: bool, mut width: usize) -> String {
    let mut shown = Vec::new();
    for (label, value) in parts {
        let part = format!("{label}{}", within(value, width.saturating_sub(label.len())));
        let Some(left) = width.checked_sub(part.width() + 2) else {
            has_more = true;
            break;
        };
        width = left;
        shown.push(part);
    }
    shown.extend(has_more.then(|| "...".to_owned()));
    format!("{{{}}}", shown.join(", "))
}

/// Puts first the variables that the frame's line names, and last those without a value.
pub fn sort_by_relevance(variables: &mut [Variable], frame: Option<&StackFrame>) {
    let line = frame.and_then(|frame| frame.source_line()).unwrap_or_default();
    let words = Vec::from_iter(line.split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_'));
    variables.sort_by_key(|variable| {
        let mention = words.iter().position(|word| *word == variable.name.as_bytes());
        (mention.is_none(), mention, !variable.value.is_known())
    });
}
