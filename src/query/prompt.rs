//! The prompt of `hunt query`. Its history is kept in memory alone, as a query writes no file.

use std::io::{self, Write};

use anyhow::{Context, Result, bail, ensure};
use hunt_query::sql::{Format, Session, is_complete};
use hunt_replayer::Recording;
use hunt_report::printable;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;

use super::console;
use crate::output;

const HELP: &str = "\
End a statement with ; to run it. Ctrl-C stops it.
  .tables           list the tables and views
  .schema [TABLE]   show their columns
  .quit             leave, as does Ctrl-D";

pub fn run(session: &Session, recording: &Recording, format: Format) -> Result<()> {
    let (mut history, mut typed) = (Vec::new(), String::new());
    _ = writeln!(io::stderr(), "{HELP}");
    loop {
        let line = match read_line(&history, if typed.is_empty() { "hunt> " } else { "  ... " }) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                typed.clear();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error).context("cannot read from the terminal"),
        };
        if typed.is_empty() && line.trim_start().starts_with('.') {
            history.push(line.clone());
            match line.trim_end().trim_end_matches(';').split_whitespace().collect::<Vec<_>>()[..] {
                [".quit" | ".exit" | ".q"] => return Ok(()),
                ref words => command(session, words).unwrap_or_else(output::say),
            }
        } else if !(typed.is_empty() && line.trim().is_empty()) {
            typed.extend([&line, "\n"]);
            if typed.contains(';') && is_complete(&typed) {
                history.push(typed.trim_end().to_owned());
                let known = recording.damage_met();
                if let Err(error) = console::run(session, &std::mem::take(&mut typed), format) {
                    console::complain(&error, None);
                }
                if let Some(flaw) = recording.damage_met().iter().find(|flaw| !known.contains(flaw)) {
                    super::warn_of(flaw);
                }
            }
        }
    }
}

/// An editor keeps SIGINT to itself for as long as it lives, so none may be left while a query runs.
fn read_line(history: &[String], prompt: &str) -> rustyline::Result<String> {
    let mut editor = DefaultEditor::new()?;
    history.iter().try_for_each(|entry| editor.add_history_entry(entry).map(drop))?;
    editor.readline(prompt)
}

fn command(session: &Session, words: &[&str]) -> Result<()> {
    let lines = match words {
        [".help"] => HELP.lines().map(str::to_owned).collect(),
        [".tables"] => session.tables()?,
        [".schema"] => session.tables()?.iter().map(|table| schema(session, table)).collect::<Result<_>>()?,
        [".schema", table] => vec![schema(session, table)?],
        _ => bail!("no such command; there are .tables, .schema [TABLE], .help and .quit"),
    };
    output::print(|out, _| lines.iter().try_for_each(|line| writeln!(out, "{}", printable(line))))
}

fn schema(session: &Session, table: &str) -> Result<String> {
    let columns = session.columns(table)?;
    ensure!(!columns.is_empty(), "no such table: {table}");
    let columns: Vec<_> = columns.iter().map(|(name, kind)| format!("{name} {kind}").trim_end().to_owned()).collect();
    Ok(format!("{table}({})", columns.join(", ")))
}
