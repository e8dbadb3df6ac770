//! Fits text to the columns of a terminal, where a character may take two, or none.

use textwrap::{Options, WordSeparator, WordSplitter, WrapAlgorithm};
use unicode_truncate::UnicodeTruncateStr;
use unicode_width::UnicodeWidthStr;

/// The text in exactly `width` columns.
pub fn fitted(text: &str, width: usize) -> String {
    let (kept, mark) =
        if text.width() > width { (text.unicode_truncate(width.saturating_sub(1)).0, "…") } else { (text, "") };
    format!("{kept}{mark}{}", " ".repeat(width.saturating_sub(kept.width() + mark.width())))
}

/// `file:line` in at most `width` columns. The line number is the last to go.
pub fn fitted_place(place: &str, width: usize) -> String {
    match place.rsplit_once(':').filter(|_| place.width() > width) {
        Some((file, line)) => format!("{}:{line}", fitted(file, width.saturating_sub(line.width() + 1))),
        None => place.to_owned(),
    }
}

/// The fewest columns in which each of the places has its line number, and a few letters of its file.
pub fn least_for_places<'p>(places: impl Iterator<Item = &'p String>) -> usize {
    let least = |place: &String| place.rsplit_once(':').map_or(0, |(_, line)| place.width().min(line.width() + 6));
    places.map(least).max().unwrap_or(0)
}

/// The text without its first columns. A space stands for a character that is cut in two.
pub fn scrolled(text: &str, columns: usize) -> String {
    // Truncating would drop a combining mark at the start, which belongs to the text before.
    if columns == 0 {
        return text.to_owned();
    }
    let left = text.width().saturating_sub(columns);
    let (kept, width) = text.unicode_truncate_start(left);
    " ".repeat(left.saturating_sub(width)) + kept
}

/// Breaks text at spaces.
pub fn wrapped(text: &str, width: usize) -> Vec<String> {
    let options = Options::new(width)
        .break_words(false)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation)
        .wrap_algorithm(WrapAlgorithm::FirstFit);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_character_takes_two_columns() {
        assert_eq!([3, 4, 6, 7].map(|width| fitted("漢字語", width)), ["漢…", "漢… ", "漢字語", "漢字語 "]);
        assert_eq!(fitted_place("漢字語.c:12", 8), "漢字…:12");
        assert_eq!([0, 1, 2, 9].map(|columns| scrolled("漢字a", columns)), ["漢字a", " 字a", "字a", ""]);
        assert_eq!(wrapped("漢字 語 a 400-byte", 6), ["漢字", "語 a", "400-byte"]);
    }
}
