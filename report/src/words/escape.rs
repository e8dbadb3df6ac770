//! Makes text from a trace safe for a terminal.

use std::io::{self, Write};

/// Whether a terminal would act on the character, or reorder the text around it.
pub(crate) fn is_hazard(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text on one line, with control characters and bytes that are not UTF-8 written as escapes.
pub fn printable(text: impl AsRef<[u8]>) -> String {
    let mut shown = String::new();
    for chunk in text.as_ref().utf8_chunks() {
        chunk.valid().chars().for_each(|character| push_printable(&mut shown, character));
        shown.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    shown
}

/// Adds the character, or its escape.
pub fn push_printable(shown: &mut String, character: char) {
    match character {
        _ if !is_hazard(character) => shown.push(character),
        '\0'..='\x7f' => shown.extend((character as u8).escape_ascii().map(char::from)),
        _ => shown.extend(character.escape_unicode()),
    }
}

/// The characters of source code, each with its length. Bytes that are not UTF-8 become U+FFFD.
pub(crate) fn characters(code: &[u8]) -> impl Iterator<Item = (char, usize)> {
    code.utf8_chunks().flat_map(|chunk| {
        let valid = chunk.valid().chars().map(|character| (character, character.len_utf8()));
        let stray = chunk.invalid().len();
        valid.chain((stray > 0).then_some((char::REPLACEMENT_CHARACTER, stray)))
    })
}

/// The word as it must be typed in a shell.
pub fn shell_word(word: &[u8]) -> String {
    let shown = printable(word);
    if word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"_-+./:@,".contains(byte)) {
        shown
    } else if shown.as_bytes() == word {
        format!("'{}'", shown.replace('\'', r"'\''"))
    } else {
        format!("$'{}'", word.escape_ascii())
    }
}

/// Escapes the control characters that JSON lets through. They occur only in strings, which are written in whole
/// characters.
pub struct SafeJson<'a>(pub &'a mut dyn Write);

impl Write for SafeJson<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut rest = str::from_utf8(bytes).map_err(io::Error::other)?;
        while let Some((at, hazard)) = rest.char_indices().find(|&(_, it)| it >= '\x7f' && is_hazard(it)) {
            write!(self.0, "{}\\u{:04x}", &rest[..at], u32::from(hazard))?;
            rest = &rest[at + hazard.len_utf8()..];
        }
        self.0.write_all(rest.as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn controls_and_stray_bytes_are_escaped() {
        assert_eq!(printable(b"a\x1b[2J\n\x7f\xe9\\"), r"a\x1b[2J\n\x7f\xe9\");
        assert_eq!(printable("é\u{9b}\u{202e}"), r"é\u{9b}\u{202e}");
    }

    #[test]
    fn words_are_quoted_only_where_needed() {
        assert_eq!(shell_word(b"out/app.1.hunt"), "out/app.1.hunt");
        assert_eq!(shell_word(b"it's $x"), r"'it'\''s $x'");
        assert_eq!(shell_word(b"a\n'b"), r"$'a\n\'b'");
    }
}
