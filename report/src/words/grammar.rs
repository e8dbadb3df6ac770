//! Numbers and nouns as a sentence needs them.

use hunt_replayer::FindingKind;

use super::escape::printable;

/// A C++ name can fill a screen with its template arguments.
const LONGEST_NAME: usize = 72;

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let mut shown = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            shown.push(',');
        }
        shown.push(digit);
    }
    shown
}

/// `1 write`, `2 writes`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// `a 400-byte block`, `an 8-byte block`.
pub(crate) fn block_of(size: u64) -> String {
    let digits = size.to_string();
    let is_eleven_or_eighteen = digits.len() % 3 == 2 && (digits.starts_with("11") || digits.starts_with("18"));
    let article = if digits.starts_with('8') || is_eleven_or_eighteen { "an" } else { "a" };
    format!("{article} {size}-byte block")
}

/// The kind with its article.
pub(crate) fn one_of(kind: FindingKind) -> &'static str {
    match kind {
        FindingKind::Overflow => "an overflow",
        FindingKind::Underflow => "an underflow",
        FindingKind::UseAfterFree => "a use after free",
        FindingKind::WildWrite => "a wild write",
        FindingKind::DoubleFree => "a double free",
        FindingKind::InvalidFree => "an invalid free",
        FindingKind::MismatchedFree => "a mismatched free",
        FindingKind::DevicePointer => "a device pointer used on the host",
        FindingKind::ReadOverflow => "a read past a block's end",
        FindingKind::ReadUnderflow => "a read before a block's start",
        FindingKind::ReadAfterFree => "a read after free",
        FindingKind::WildRead => "a wild read",
        FindingKind::FieldOverflow => "a field overflow",
        _ => kind.name(),
    }
}

/// The kind as a noun, after "the".
pub(crate) fn noun(kind: FindingKind) -> &'static str {
    match kind {
        FindingKind::UseAfterFree => "stale write",
        FindingKind::DevicePointer => "use of a device pointer",
        _ if kind.is_read() => "bad read",
        _ => one_of(kind).split_once(' ').map_or("finding", |(_, noun)| noun),
    }
}

/// The text with an ellipsis in place of what goes beyond `most` characters.
pub(crate) fn shortened(text: String, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text,
    }
}

/// The name of a function or a type, as short as it must be.
pub(crate) fn brief(name: &str) -> String {
    let name = printable(name);
    if name.len() > LONGEST_NAME { shortened(without_templates(&name), LONGEST_NAME) } else { name }
}

fn without_templates(name: &str) -> String {
    let mut short = String::new();
    let mut depth = 0_usize;
    for character in name.chars() {
        let follows_name =
            short.ends_with(|it: char| it.is_alphanumeric() || it == '_') && !short.ends_with("operator");
        match character {
            '<' if depth > 0 || follows_name => depth += 1,
            '>' if depth > 0 => {
                depth -= 1;
                short.push_str(if depth == 0 { "<...>" } else { "" });
            }
            _ if depth == 0 => short.push(character),
            _ => {}
        }
    }
    if depth == 0 { short } else { name.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_they_are_spoken() {
        assert_eq!([0, 999, 1000, 1234567].map(grouped), ["0", "999", "1,000", "1,234,567"]);
        let takes_an = [8, 11, 18, 80, 110, 400, 1800, 18000].map(|size| block_of(size).starts_with("an "));
        assert_eq!(takes_an, [true, true, true, true, false, false, false, true]);
    }

    #[test]
    fn template_arguments_fold_and_operators_stay() {
        assert_eq!(without_templates("std::vector<a<b>, c>::at(d<e>)"), "std::vector<...>::at(d<...>)");
        assert_eq!(without_templates("a<b>::operator<<(int)"), "a<...>::operator<<(int)");
        assert_eq!(without_templates("<Vec<T> as Drop>::drop"), "<Vec<...> as Drop>::drop");
    }
}
