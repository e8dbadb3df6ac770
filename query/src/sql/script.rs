//! Reads a script as editors save it, and cuts it into statements.

use std::ops::Range;

use encoding_rs::UTF_8;

use super::error::Error;

/// The text of a script in UTF-8 or, with a byte-order mark, UTF-16. Every kind of line end becomes `\n`.
pub fn decode(bytes: &[u8]) -> Result<String, Error> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    // SQLite would take a NUL for the script's end. UTF-16 without its mark is full of them.
    if is_malformed || text.contains('\0') {
        let at = text.find(['\0', char::REPLACEMENT_CHARACTER]).unwrap_or(0);
        return Err(Error::at(&text, at, "this is not UTF-8 text; save the script as UTF-8".into(), Vec::new()));
    }
    // SQLite takes a no-break space, as pasted from a web page, for a letter.
    let (mut plain, mut copied) = (String::new(), 0);
    for token in tokens(&text).chain(std::iter::once(text.len()..text.len())) {
        plain.extend([&text[copied..token.start].replace('\u{a0}', " "), &text[token.clone()]]);
        copied = token.end;
    }
    Ok(plain)
}

/// Words, quoted stretches and single signs, without space and comments.
pub(super) fn tokens(script: &str) -> impl Iterator<Item = Range<usize>> {
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    let mut end = 0;
    std::iter::from_fn(move || {
        loop {
            let (start, rest) = (end, &script[end..]);
            let through =
                |skip: usize, closer: &str| rest[skip..].find(closer).map_or(rest.len(), |at| skip + at + closer.len());
            let (len, counts) = match rest.chars().next()? {
                '-' if rest.starts_with("--") => (through(2, "\n"), false),
                '/' if rest.starts_with("/*") => (through(2, "*/"), false),
                '\'' | '"' | '`' => (through(1, &rest[..1]), true),
                '[' => (through(1, "]"), true),
                first if is_word(first) => (rest.find(|it| !is_word(it)).unwrap_or(rest.len()), true),
                first => (first.len_utf8(), !first.is_whitespace() && first != '\u{feff}'),
            };
            end += len;
            if counts {
                return Some(start..end);
            }
        }
    })
}

/// Each statement, from its first token to its last.
pub(super) fn statements(script: &str) -> Vec<Range<usize>> {
    let (mut all, mut open) = (Vec::new(), None::<Range<usize>>);
    for token in tokens(script) {
        if &script[token.clone()] == ";" {
            all.extend(open.take());
        } else {
            open.get_or_insert(token.clone()).end = token.end;
        }
    }
    all.extend(open);
    all
}

/// Whether what was typed so far leaves no statement open.
pub fn is_complete(script: &str) -> bool {
    tokens(script).last().is_none_or(|token| &script[token] == ";")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_as_editors_save_them_mean_the_same() {
        let typed = "\u{feff}-- é\rSELECT '\u{fffd}'\r\n";
        let wide = |unit: fn(u16) -> [u8; 2]| Vec::from_iter(typed.encode_utf16().flat_map(unit));
        for script in [typed.into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)] {
            assert_eq!(decode(&script).unwrap(), "-- é\nSELECT '\u{fffd}'\n");
        }
    }

    #[test]
    fn another_encoding_is_refused_at_its_first_byte() {
        for (script, place) in [(&b"\nSELECT 'caf\xe9'"[..], "line 2, column 12"), (b"S\0E\0", "line 1, column 2")] {
            let error = decode(script).unwrap_err().to_string();
            assert!(error.contains(place) && error.contains("not UTF-8"), "{error}");
        }
    }
}
