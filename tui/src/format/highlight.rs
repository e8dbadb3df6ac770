//! Splits source into lines and tokens, well enough to colour C and the languages that resemble it.

use hunt_replayer::Source;
use hunt_report::printable;
use unicode_width::UnicodeWidthStr;

const TAB_WIDTH: usize = 4;
/// Generated code can have lines of megabytes.
const LONGEST_LINE: usize = 2000;

const KEYWORDS: &str = "alignas as asm async await break case catch class const constexpr continue default defer delete \
    do dyn else enum explicit extern false fn for friend func go goto if impl import in inline let loop match mod move mut \
    namespace new noexcept NULL nullptr operator override package private protected pub public range return self sizeof \
    static struct switch template this throw trait true try type typedef typename union unsafe use using var virtual \
    volatile where while";
const TYPES: &str = "auto bool byte char double f32 f64 float i8 i16 i32 i64 int isize long short signed str string u8 u16 \
    u32 u64 unsigned usize void";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Plain,
    Keyword,
    Type,
    Number,
    Text,
    Comment,
}

pub struct Listing<'a> {
    /// Each line, and whether it starts inside a block comment.
    lines: Vec<(&'a [u8], bool)>,
    line_comment: &'static str,
}

impl<'a> Listing<'a> {
    pub fn of(source: &'a Source) -> Listing<'a> {
        let line_comment = match source.path.rsplit(|byte| *byte == b'.').next() {
            Some(b"py" | b"pyx" | b"sh") => "#",
            Some(b"hs") => "--",
            Some(b"f90" | b"F90" | b"f95") => "!",
            _ => "//",
        };
        let mut listing = Listing { lines: Vec::new(), line_comment };
        let mut in_comment = false;
        for line in hunt_replayer::source_lines(source) {
            listing.lines.push((line.trim_ascii_end(), in_comment));
            if line.windows(2).any(|pair| pair == b"/*" || pair == b"*/") {
                listing.scan(&String::from_utf8_lossy(line), &mut in_comment, |_, _| {});
            }
        }
        listing
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    /// The escaped tokens of a line, counted from 0.
    pub fn tokens(&self, index: usize) -> Vec<(Token, String)> {
        let Some(&(line, mut in_comment)) = self.lines.get(index) else { return Vec::new() };
        let mut text = String::new();
        for (index, piece) in line[..line.len().min(LONGEST_LINE)].split(|byte| *byte == b'\t').enumerate() {
            if index > 0 {
                text += &" ".repeat(TAB_WIDTH - text.width() % TAB_WIDTH);
            }
            text += &printable(&*String::from_utf8_lossy(piece));
        }
        let mut tokens = Vec::new();
        self.scan(&text, &mut in_comment, |token, text| tokens.push((token, text.to_owned())));
        tokens
    }

    fn scan(&self, mut rest: &str, in_comment: &mut bool, mut emit: impl FnMut(Token, &str)) {
        let is_word = |it: char| it.is_alphanumeric() || it == '_';
        while let Some(first) = rest.chars().next() {
            let word_end = |from: usize| rest[from..].find(|it| !is_word(it)).map_or(rest.len(), |end| from + end);
            let (token, len) = match first {
                _ if *in_comment || (self.line_comment == "//" && rest.starts_with("/*")) => {
                    let from = if *in_comment { 0 } else { 2 };
                    let end = rest[from..].find("*/").map(|end| from + end + 2);
                    *in_comment = end.is_none();
                    (Token::Comment, end.unwrap_or(rest.len()))
                }
                _ if rest.starts_with(self.line_comment) => (Token::Comment, rest.len()),
                '"' => (Token::Text, quoted(rest, b'"').unwrap_or(rest.len())),
                // A quote that does not close soon is a lifetime or a prime.
                '\'' => match quoted(rest, b'\'').filter(|len| *len <= 3 || rest[1..].starts_with('\\')) {
                    Some(len) => (Token::Text, len),
                    None => (Token::Plain, 1),
                },
                '#' => (Token::Keyword, word_end(1)),
                '0'..='9' => (Token::Number, rest.find(|it| !is_word(it) && it != '.').unwrap_or(rest.len())),
                _ if is_word(first) => (classify(&rest[..word_end(0)]), word_end(0)),
                _ => (Token::Plain, first.len_utf8()),
            };
            emit(token, &rest[..len]);
            rest = &rest[len..];
        }
    }
}

fn classify(word: &str) -> Token {
    let is_among = |words: &str| words.split(' ').any(|it| it == word);
    match word {
        _ if is_among(KEYWORDS) => Token::Keyword,
        _ if is_among(TYPES) || word.ends_with("_t") => Token::Type,
        _ => Token::Plain,
    }
}

/// The length of the literal that opens `text`, if it closes.
fn quoted(text: &str, quote: u8) -> Option<usize> {
    let mut is_escaped = false;
    let closes = |byte: u8| {
        let was_escaped = std::mem::replace(&mut is_escaped, false);
        is_escaped = byte == b'\\' && !was_escaped;
        byte == quote && !was_escaped
    };
    text.bytes().skip(1).position(closes).map(|end| end + 2)
}

#[cfg(test)]
mod tests {
    use hunt_replayer::SourceId;

    use super::*;

    #[test]
    fn comments_span_lines_and_do_not_start_in_strings() {
        let text = b"int a = 1; /* one\n\ttwo */ if \"/*\\\"\x1b\"\nreturn &'a".to_vec();
        let source = Source { id: SourceId(1), path: b"a.c".to_vec(), text: Some(text), newer_than_module: false };
        let listing = Listing::of(&source);
        let marked = |line| {
            let tokens = listing.tokens(line).into_iter().filter(|token| token.0 != Token::Plain);
            tokens.map(|(token, text)| format!("{token:?}({text})")).collect::<String>()
        };
        assert_eq!(marked(0), "Type(int)Number(1)Comment(/* one)");
        assert_eq!(marked(1), r#"Comment(    two */)Keyword(if)Text("/*\"\x1b")"#);
        assert_eq!(marked(2), "Keyword(return)");
    }
}
