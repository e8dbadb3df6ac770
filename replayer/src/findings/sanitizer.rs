//! The sanitizers' suppressions, `TYPE:PATTERN`. Only LeakSanitizer's are about something that hunt reports alike.

/// The types of AddressSanitizer, ThreadSanitizer and UndefinedBehaviorSanitizer, which often share a file with it.
const OTHER_TYPES: &str = "interceptor_name interceptor_via_fun interceptor_via_lib odr_violation alloc_dealloc_mismatch \
    race race_top thread mutex signal deadlock called_from_lib vptr_check vptr undefined null nullability-assign \
    nullability-arg nullability-return pointer-overflow alignment object-size signed-integer-overflow \
    unsigned-integer-overflow integer-divide-by-zero float-divide-by-zero invalid-builtin-use invalid-objc-cast \
    implicit-unsigned-integer-truncation implicit-signed-integer-truncation implicit-integer-sign-change \
    implicit-signed-integer-truncation-or-sign-change shift-base shift-exponent bounds local-bounds unreachable return \
    vla-bound float-cast-overflow bool enum function returns-nonnull-attribute nonnull-attribute cfi";

pub(super) enum Line {
    /// With the pattern for a whole name, in which `*` is any text.
    Leak(String),
    OfOtherTool,
}

/// `None` for a line that is no sanitizer's.
pub(super) fn parse(line: &str) -> Option<Result<Line, String>> {
    let (kind, pattern) =
        line.split_once(':').map(|(kind, rest)| (kind.trim_end().to_lowercase(), rest.trim_start()))?;
    match (kind.as_str(), pattern) {
        ("leak", "") => Some(Err("`leak:` has no pattern".to_owned())),
        ("leak", _) => Some(Ok(Line::Leak(for_whole_name(pattern)))),
        _ => OTHER_TYPES.split(' ').any(|it| it == kind).then_some(Ok(Line::OfOtherTool)),
    }
}

/// A pattern matches any part of a name, unless `^` or `$` ties it to an end. hunt's names end before their parameters.
fn for_whole_name(pattern: &str) -> String {
    let (start, pattern) = pattern.strip_prefix('^').map_or(("*", pattern), |rest| ("", rest));
    let opens_parameters = |&(at, _): &(usize, &str)| {
        let (before, after) = pattern.split_at(at);
        !before.is_empty()
            && !before.ends_with([':', ' ', '<', '/'])
            && !before.ends_with("operator")
            && !after.starts_with("(anon")
    };
    let parameters = pattern.match_indices('(').find(opens_parameters).map(|it| it.0);
    match parameters.or(pattern.find('$')) {
        Some(end) => format!("{start}{}", &pattern[..end]),
        None => format!("{start}{pattern}*"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_is_open_at_the_ends_that_it_does_not_tie() {
        for (pattern, whole) in [
            ("cache", "*cache*"),
            ("^cache$", "cache"),
            ("lib*.so$", "*lib*.so"),
            ("^ns::fill(int, char*)", "ns::fill"),
            ("(anonymous namespace)::fill", "*(anonymous namespace)::fill*"),
            ("Grid::operator()", "*Grid::operator()*"),
        ] {
            assert_eq!(for_whole_name(pattern), whole);
        }
    }
}
