//! The line or two that the report has for a frame's variables.

use hunt_replayer::{EventId, PATIENT, StackId, ThreadId, Variable};
use unicode_width::UnicodeWidthStr;

use super::page::Page;
use crate::words::escape::printable;
use crate::words::values::{self, sort_by_relevance};

const MOST_LINES: usize = 2;
const LINE_WIDTH: usize = 100;
/// A longer structure or array is cut, so that it leaves room for the others.
const WIDEST_VALUE: usize = 56;

/// Notes the variables of the user's frame.
pub(super) fn show(page: &mut Page, moment: (EventId, ThreadId, StackId)) {
    let mut variables = page.recording.users_variables(moment, PATIENT).unwrap_or_default();
    sort_by_relevance(&mut variables, page.recording.brief_stack(moment.2).lead());
    for (index, line) in lines(&variables).iter().enumerate() {
        if index == 0 { page.note(format_args!("with {line}")) } else { page.row(format_args!("     {line}")) }
    }
}

fn lines(variables: &[Variable]) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for (index, variable) in variables.iter().enumerate() {
        let (entry, count) =
            (format!("{} = {}", printable(variable.name), values::variable(variable, WIDEST_VALUE)), lines.len());
        match lines.last_mut() {
            Some(line) if line.width() + entry.width() + 2 <= LINE_WIDTH => *line += &format!(", {entry}"),
            Some(line) if count == MOST_LINES => {
                *line += &format!(", and {} more", variables.len() - index);
                break;
            }
            Some(line) => {
                line.push(',');
                lines.push(entry);
            }
            None => lines.push(entry),
        }
    }
    lines
}
