//! Prints rows as they come. Text from the recorded program must stay text in each form.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use hunt_report::printable;
use hunt_report::words::{SafeJson, push_printable};
use rusqlite::types::ValueRef;
use unicode_width::UnicodeWidthStr;

/// A table takes its widths from its first rows: this many, or those that came in this time.
const MEASURED_ROWS: usize = 1000;
const MEASURED_TIME: Duration = Duration::from_secs(1);
/// A longer cell juts out, so that it does not widen every row.
const WIDEST: usize = 100;

/// The form of a query's rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// Aligned columns under a header.
    Table,
    /// Comma-separated values under a header.
    Csv,
    /// An array of objects.
    Json,
}

pub(super) trait Printer {
    fn row(&mut self, values: &[ValueRef], out: &mut dyn Write) -> io::Result<()>;
    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()>;
}

impl Format {
    /// Prints nothing before the first row or the end, so that a statement that fails at once leaves no header.
    pub(super) fn printer(self, names: &[&str], for_terminal: bool) -> Box<dyn Printer> {
        match self {
            Format::Table => Box::new(Table::new(names)),
            Format::Csv => Box::new(Csv::new(names, for_terminal)),
            Format::Json => Box::new(Json::new(names)),
        }
    }
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])).collect()
}

struct Table {
    names: Vec<String>,
    /// The rows that wait to be measured. A cell is its text, and whether it is a number.
    held: Vec<Vec<(String, bool)>>,
    first_row: Option<Instant>,
    widths: Option<Vec<usize>>,
}

impl Table {
    fn new(names: &[&str]) -> Table {
        Table { names: names.iter().map(printable).collect(), held: Vec::new(), first_row: None, widths: None }
    }
}

fn write_line(cells: &[(String, bool)], widths: &[usize], out: &mut dyn Write) -> io::Result<()> {
    let mut line = String::new();
    for ((cell, is_number), width) in cells.iter().zip(widths) {
        let padding = " ".repeat(width.saturating_sub(cell.width()));
        line.extend(if *is_number { [&*padding, cell, "  "] } else { [cell, &*padding, "  "] });
    }
    writeln!(out, "{}", line.trim_end_matches(' '))
}

impl Printer for Table {
    fn row(&mut self, values: &[ValueRef], out: &mut dyn Write) -> io::Result<()> {
        let cells = values.iter().zip(&self.names).map(|(value, name)| match *value {
            ValueRef::Null => ("null".to_owned(), true),
            ValueRef::Integer(address) if name == "address" || name == "pc" => (format!("{address:#x}"), true),
            ValueRef::Integer(number) => (number.to_string(), true),
            ValueRef::Real(number) => (format!("{number:?}"), true),
            ValueRef::Text(text) => (printable(text), false),
            ValueRef::Blob(bytes) => (hex(bytes), false),
        });
        self.held.push(cells.collect());
        let is_measured = self.widths.is_some() || self.held.len() >= MEASURED_ROWS;
        if is_measured || self.first_row.get_or_insert_with(Instant::now).elapsed() > MEASURED_TIME {
            self.finish(out)?;
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let widths = match &self.widths {
            Some(widths) => widths,
            None => {
                let cells = |column: usize| self.held.iter().map(move |row| &row[column]);
                let names = self.names.iter().enumerate();
                let widths = names.clone().map(|(column, name)| {
                    cells(column).map(|cell| cell.0.width().min(WIDEST)).fold(name.width(), usize::max)
                });
                let widths: Vec<_> = widths.collect();
                let header: Vec<_> = names.map(|(column, name)| (name.clone(), cells(column).all(|it| it.1))).collect();
                let rule: Vec<_> = widths.iter().map(|width| ("-".repeat(*width), false)).collect();
                write_line(&header, &widths, out)?;
                write_line(&rule, &widths, out)?;
                self.widths.insert(widths)
            }
        };
        self.held.drain(..).try_for_each(|row| write_line(&row, widths, out))
    }
}

struct Csv {
    header: Option<Vec<String>>,
    /// CSV has no escapes of its own, so they are used only where a control character would do harm.
    for_terminal: bool,
}

impl Csv {
    fn new(names: &[&str], for_terminal: bool) -> Csv {
        let is_plain = |name: &str| !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        let name = |&name: &&str| if is_plain(name) { name.to_owned() } else { csv_text(name, for_terminal) };
        Csv { header: Some(names.iter().map(name).collect()), for_terminal }
    }
}

/// Quotes do not keep a spreadsheet from running a formula, but a leading apostrophe does.
fn csv_text(text: &str, for_terminal: bool) -> String {
    let is_formula = text.starts_with(['\t', '\r', '\n']) || text.trim_start().starts_with(['=', '+', '-', '@']);
    let mut quoted = String::from(if is_formula { "\"'" } else { "\"" });
    for character in text.chars() {
        match character {
            '"' => quoted.push_str("\"\""),
            '\n' | '\t' => quoted.push(character),
            _ if for_terminal => push_printable(&mut quoted, character),
            _ => quoted.push(character),
        }
    }
    quoted + "\""
}

impl Printer for Csv {
    fn row(&mut self, values: &[ValueRef], out: &mut dyn Write) -> io::Result<()> {
        self.finish(out)?;
        // A blank line is no row to most readers, and separates results.
        if matches!(values, [ValueRef::Null | ValueRef::Blob([])]) {
            return writeln!(out, "\"\"");
        }
        for (column, value) in values.iter().enumerate() {
            out.write_all(if column == 0 { b"" } else { b"," })?;
            match *value {
                ValueRef::Null => {}
                ValueRef::Integer(number) => write!(out, "{number}")?,
                ValueRef::Real(number) => write!(out, "{number:?}")?,
                ValueRef::Text(text) => {
                    out.write_all(csv_text(&String::from_utf8_lossy(text), self.for_terminal).as_bytes())?
                }
                ValueRef::Blob(bytes) => out.write_all(hex(bytes).as_bytes())?,
            }
        }
        writeln!(out)
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        self.header.take().map_or(Ok(()), |header| writeln!(out, "{}", header.join(",")))
    }
}

struct Json {
    keys: Vec<String>,
    has_rows: bool,
}

impl Json {
    /// Most readers keep one value of a repeated key, so a repeated name gets a number.
    fn new(names: &[&str]) -> Json {
        let mut keys = Vec::new();
        for name in names {
            let numbered = (2..).map(|number| format!("{name}:{number}"));
            let key = std::iter::once((*name).to_owned()).chain(numbered).find(|key| !keys.contains(key));
            keys.extend(key);
        }
        Json { keys, has_rows: false }
    }
}

fn write_json_text(text: &str, out: &mut dyn Write) -> io::Result<()> {
    Ok(serde_json::to_writer(SafeJson(out), text)?)
}

impl Printer for Json {
    fn row(&mut self, values: &[ValueRef], out: &mut dyn Write) -> io::Result<()> {
        out.write_all(if std::mem::replace(&mut self.has_rows, true) { b",\n{" } else { b"[\n{" })?;
        for (column, (value, key)) in values.iter().zip(&self.keys).enumerate() {
            out.write_all(if column == 0 { b"" } else { b"," })?;
            write_json_text(key, out)?;
            out.write_all(b":")?;
            match *value {
                ValueRef::Integer(number) => write!(out, "{number}")?,
                ValueRef::Real(number) if number.is_finite() => write!(out, "{number:?}")?,
                ValueRef::Null | ValueRef::Real(_) => out.write_all(b"null")?,
                ValueRef::Text(text) => write_json_text(&String::from_utf8_lossy(text), out)?,
                ValueRef::Blob(bytes) => write!(out, "\"{}\"", hex(bytes))?,
            }
        }
        out.write_all(b"}")
    }

    fn finish(&mut self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(if self.has_rows { b"\n]\n" } else { b"[]\n" })
    }
}
