//! Why a script did not run to its end.

use std::io;

use hunt_report::printable;
use unicode_width::UnicodeWidthStr;

/// How much of a long line is shown on each side of a mistake.
const CONTEXT_CHARACTERS: usize = 60;

/// Why a script did not run to its end.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The script is at fault.
    #[error("line {}, column {}: {}", .0.line, .0.column, .0.message)]
    Sql(Box<Mistake>),
    /// The [`Watch`](super::Watch) asked to stop.
    #[error("interrupted")]
    Interrupted,
    /// The rows could not be written.
    #[error("cannot write the rows: {0}")]
    Output(#[from] io::Error),
    /// SQLite failed outside any statement of the user's.
    #[error("SQLite failed: {0}")]
    Engine(String),
}

/// What is wrong with a script, and where.
#[derive(Debug)]
#[non_exhaustive]
pub struct Mistake {
    /// What is wrong; safe for a terminal.
    pub message: String,
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    /// The line, a caret below it, and any hints; all safe for a terminal.
    pub details: Vec<String>,
}

impl Error {
    /// Not a `From`, which would make rusqlite's version part of the public interface.
    pub(super) fn engine(error: rusqlite::Error) -> Error {
        Error::Engine(error.to_string())
    }

    pub(super) fn at(script: &str, offset: usize, message: String, hints: Vec<String>) -> Error {
        let offset = (0..=offset.min(script.len())).rfind(|at| script.is_char_boundary(*at)).unwrap_or(0);
        let (before, after) = script.split_at(offset);
        let left = before.rsplit('\n').next().unwrap_or_default();
        let (line, column) = (before.matches('\n').count() + 1, left.chars().count() + 1);
        let shown = |part: String| printable(part.replace('\t', " "));
        let left = shown(left.chars().skip(column.saturating_sub(CONTEXT_CHARACTERS)).collect());
        let right = shown(after.chars().take_while(|it| *it != '\n').take(CONTEXT_CHARACTERS).collect());
        let excerpt = [format!("{left}{right}"), format!("{}^", " ".repeat(left.width()))];
        let details = excerpt.into_iter().chain(hints.iter().map(printable)).collect();
        Error::Sql(Box::new(Mistake { message: printable(message), line, column, details }))
    }
}
