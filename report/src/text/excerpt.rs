//! Fits a line of source, in any encoding and of any length, to a terminal.

use unicode_width::UnicodeWidthStr;

use crate::words::escape::{characters, push_printable};

const TAB: &str = "    ";
const WIDEST: usize = 100;
/// Deeper indentation is dropped: with one line shown it says nothing.
const DEEPEST_INDENT: usize = 4;
const CUT: &str = "...";

/// A printable line, and the stretch of terminal columns to underline.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Excerpt {
    pub text: String,
    pub mark_start: usize,
    pub mark_width: usize,
}

/// A character as it is shown, and where it starts in the line's bytes.
struct Cell {
    at: usize,
    shown: String,
}

impl Excerpt {
    /// Marks the word at `column`, which counts bytes from 1; without a column, the whole line.
    pub fn new(line: &[u8], column: Option<u32>) -> Excerpt {
        let code = line.trim_ascii();
        let indent = &line[..line.len() - line.trim_ascii_start().len()];
        let byte = column.and_then(|column| (column as usize).checked_sub(indent.len() + 1));
        let byte = byte.filter(|byte| *byte < code.len());
        let cells = cells(code, byte.unwrap_or(0));
        let mark = match byte {
            Some(byte) => {
                let start = cells.partition_point(|cell| cell.at <= byte) - 1;
                let is_word = |cell: &&Cell| cell.shown.chars().all(|it| it.is_alphanumeric() || it == '_');
                start..start + cells[start..].iter().take_while(is_word).count().max(1)
            }
            None => 0..cells.len(),
        };

        let first = if cells.len() <= WIDEST { 0 } else { mark.start.saturating_sub(WIDEST / 2) };
        let end = cells.len().min(first + WIDEST);
        let shown = |from: usize, to: usize| cells[from..to].iter().map(|cell| &*cell.shown).collect::<String>();
        let depth: usize = indent.iter().map(|byte| if *byte == b'\t' { TAB.len() } else { 1 }).sum();
        let opening = if first > 0 { CUT.to_owned() } else { " ".repeat(depth.min(DEEPEST_INDENT)) };
        Excerpt {
            text: format!("{opening}{}{}", shown(first, end), if end < cells.len() { CUT } else { "" }),
            mark_start: opening.len() + shown(first, mark.start).width(),
            mark_width: shown(mark.start, mark.end.min(end)).width().max(1),
        }
    }
}

/// Those near the byte `around`: a generated line can have megabytes.
fn cells(code: &[u8], around: usize) -> Vec<Cell> {
    /// More than the bytes of the widest excerpt, so that a character that is cut in two is never shown.
    const REACH: usize = 8 * WIDEST;
    let mut next = around.saturating_sub(REACH);
    let near = &code[next..code.len().min(around + REACH)];
    let cell = |(character, len)| {
        let mut cell = Cell { at: next, shown: String::new() };
        match character {
            '\t' => cell.shown.push_str(TAB),
            _ => push_printable(&mut cell.shown, character),
        }
        next += len;
        cell
    };
    characters(near).map(cell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(line: &[u8], column: Option<u32>) -> (String, usize, usize) {
        let Excerpt { text, mark_start, mark_width } = Excerpt::new(line, column);
        (text, mark_start, mark_width)
    }

    #[test]
    fn the_mark_stays_under_its_word() {
        assert_eq!(parts(b"\t\tp =\tmalloc(8);", Some(7)), ("    p =    malloc(8);".into(), 11, 6));
        assert_eq!(parts(b"/*\xe9\x1b*/ x = 1;", Some(10)), (r"/*�\x1b*/ x = 1;".into(), 12, 1));
        assert_eq!(parts("f(\"漢\", x);".as_bytes(), Some(10)), ("f(\"漢\", x);".into(), 8, 1));
    }

    #[test]
    fn without_a_usable_column_the_whole_line_is_marked() {
        for column in [None, Some(0), Some(1), Some(u32::MAX)] {
            assert_eq!(parts(b"  x = 1;", column), ("  x = 1;".into(), 2, 6));
        }
        assert_eq!(parts(b"", Some(1)), (String::new(), 0, 1));
    }

    #[test]
    fn a_long_line_is_cut_around_the_mark() {
        let line = format!("{} here {}", "a".repeat(5000), "b".repeat(5000));
        let (text, start, width) = parts(line.as_bytes(), Some(5002));
        assert_eq!((&text[start..start + width], text.len()), ("here", WIDEST + 2 * CUT.len()));
    }
}
