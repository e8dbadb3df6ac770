//! Holds the frames of a Valgrind rule against a stack of hunt's.
//!
//! Valgrind runs its own allocator and string routines, so its innermost frame is a *stand-in* where hunt has the real
//! routine, under one of many names. It also spells functions as the linker does, and inlined ones as the source does.

use std::path::Path;

use wildmatch::WildMatch;

use crate::{StackFrame, bare_name};

/// The names that one routine can have on either side. The first is the one that they count as.
const ALIASES: [&[&str]; 9] = [
    &["memcpy", "memmove", "mempcpy", "bcopy"],
    &["memset", "bzero"],
    &["memcmp", "bcmp"],
    &["strchr", "index"],
    &["strrchr", "rindex"],
    &["memalign", "posix_memalign", "aligned_alloc", "valloc", "pvalloc"],
    &["realloc", "reallocarray"],
    &["free", "cfree"],
    &["clone", "clone3"],
];
const STRING_PREFIXES: [&str; 6] = ["mem", "str", "stp", "wcs", "wmem", "rawmemchr"];
const CLONE_SUFFIXES: [&str; 5] = [".part.", ".isra.", ".constprop.", ".lto_priv.", ".cold"];

/// One line of a rule's stack.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Pattern {
    Function { whole: WildMatch, plain: WildMatch, inlined: WildMatch, routine: String },
    Object { path: WildMatch, is_preloaded: bool },
    Source { name: WildMatch, line: Option<u32> },
}

/// A frame of hunt's, with what Valgrind would call it.
pub(super) struct Seen<'a> {
    pub frame: StackFrame<'a>,
    pub symbol: Option<&'a str>,
    /// Valgrind would have a stand-in here. It is empty for a string routine of a stripped libc.
    pub stand_in: Option<String>,
}

/// Without a version, the prefix of glibc's hidden aliases, or a clone's suffix. These differ from build to build.
fn plain(name: &str) -> &str {
    let name = name.split('@').next().unwrap_or(name);
    let end = CLONE_SUFFIXES.iter().filter_map(|suffix| name.find(suffix)).min().unwrap_or(name.len());
    name[..end].strip_prefix("__GI_").unwrap_or(&name[..end])
}

/// The routine behind a name such as `__memmove_avx_unaligned_erms`, `__libc_malloc` or `_ZdlPvm`.
fn routine_of(name: &str) -> &str {
    if let Some(operator) = ["_Znw", "_Zna", "_Zdl", "_Zda"].into_iter().find(|it| name.starts_with(it)) {
        return operator;
    }
    let name = plain(name).trim_start_matches('_').trim_start_matches("libc_");
    let name = name.split_once('_').filter(|it| is_of_strings(it.0)).map_or(name, |it| it.0);
    ALIASES.iter().find(|names| names.contains(&name)).map_or(name, |names| names[0])
}

fn is_of_strings(routine: &str) -> bool {
    routine != "memalign" && STRING_PREFIXES.iter().any(|prefix| routine.starts_with(prefix))
}

fn is_in_libc(frame: &StackFrame) -> bool {
    let name = frame.module_path().and_then(Path::file_name).unwrap_or_default().as_encoded_bytes();
    [&b"libc.so"[..], b"libc-", b"ld-"].iter().any(|prefix| name.starts_with(prefix))
}

impl Seen<'_> {
    /// The stand-in for this innermost frame, if it has one. `called` is the routine that hunt knows it for.
    pub fn stand_in(&self, is_allocator: bool, called: Option<&str>) -> Option<String> {
        let is_mangled = |symbol: &&str| symbol.starts_with("_Z");
        let name = self.symbol.filter(is_mangled).or(called.filter(|_| !is_allocator)).or(self.frame.function);
        let routine = name.map_or("", routine_of);
        let is_string_routine = is_in_libc(&self.frame) && (name.is_none() || is_of_strings(routine));
        (is_allocator || is_string_routine).then(|| routine.to_owned())
    }

    fn has_name(&self, pattern: &WildMatch) -> bool {
        let StackFrame { function, inlined, .. } = self.frame;
        let is_start = matches!(function, Some("__libc_start_main" | "__libc_start_call_main" | "_start"));
        let stated = [(inlined, "UnknownInlinedFun"), (is_start, "(below main)"), (function.is_none(), "???")];
        let mut stated = stated.into_iter().filter_map(|(holds, name)| holds.then_some(name));
        let symbol = self.symbol.filter(|_| !inlined);
        stated.any(|name| pattern.matches(name))
            || symbol.is_some_and(|name| pattern.matches(name) || pattern.matches(plain(name)))
            || function.is_some_and(|name| pattern.matches(name))
    }
}

/// `at` for `ns::row<a::b>::at<int>`. Valgrind names an inlined function without its scopes, and spells the arguments of
/// a generic one otherwise.
fn unqualified(name: &str) -> String {
    let bare = bare_name(&name.replace("::<", "<"));
    let last = bare.rsplit("::").next().unwrap_or_default();
    if last.trim_start_matches('{').starts_with("closure") && last.starts_with('{') { "{closure}" } else { last }
        .to_owned()
}

impl Pattern {
    pub fn function(name: &str) -> Pattern {
        let (whole, plain) = (WildMatch::new(name), WildMatch::new(plain(name)));
        Pattern::Function {
            whole,
            plain,
            inlined: WildMatch::new(&unqualified(name)),
            routine: routine_of(name).to_owned(),
        }
    }

    /// Whether `inner` is only Valgrind's own way to do this routine's work, as `memalign` is for `posix_memalign`.
    pub fn is_served_by(&self, inner: &Pattern) -> bool {
        let (Pattern::Function { routine, .. }, Pattern::Function { routine: inner, .. }) = (self, inner) else {
            return false;
        };
        matches!((routine.as_str(), inner.as_str()), ("memalign", "memalign") | ("realloc", "realloc" | "malloc"))
    }

    pub fn fits(&self, seen: &Seen) -> bool {
        match self {
            Pattern::Function { whole, plain, inlined, routine } => {
                let is_stand_in = |own: &str| {
                    let aliases = ALIASES.iter().find(|names| names[0] == own).copied().unwrap_or_default();
                    // Valgrind takes `realloc` of a null pointer for `malloc`.
                    routine == own
                        || (own.is_empty() && is_of_strings(routine))
                        || (own == "realloc" && routine == "malloc")
                        || aliases.iter().chain([&own]).any(|name| plain.matches(name))
                };
                let is_alias = || is_in_libc(&seen.frame) && seen.frame.function.map(routine_of) == Some(routine);
                seen.has_name(whole)
                    || seen.has_name(plain)
                    || seen.stand_in.as_deref().is_some_and(is_stand_in)
                    || is_alias()
                    || seen.frame.function.is_some_and(|name| seen.frame.inlined && inlined.matches(&unqualified(name)))
            }
            Pattern::Object { is_preloaded: true, .. } => seen.stand_in.is_some(),
            Pattern::Object { path: pattern, .. } => {
                let path = seen.frame.module_path().map_or("???".into(), Path::to_string_lossy);
                // `/lib` has become a link to `/usr/lib` on most systems.
                pattern.matches(&path) || path.strip_prefix("/usr").is_some_and(|rest| pattern.matches(rest))
            }
            Pattern::Source { name, line } => {
                let own = seen.frame.file().and_then(Path::file_name).map(|it| it.to_string_lossy());
                own.is_some_and(|own| name.matches(&own)) && line.is_none_or(|line| seen.frame.line == Some(line))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_names_of_one_routine_count_as_one() {
        let names = ["memcpy@@GLIBC_2.14", "__memmove_avx_unaligned_erms", "__GI_memcpy", "__memcpy_chk"];
        assert_eq!(names.map(routine_of), ["memcpy"; 4]);
        let names = ["_ZdlPvm", "__libc_malloc", "posix_memalign", "__strlen_evex", "parse_row"];
        assert_eq!(names.map(routine_of), ["_Zdl", "malloc", "memalign", "strlen", "parse_row"]);
        let names = ["ns::row<a::b>::at<c::d>", "at<fn() -> u8, ()>", "ns::at::<u8>", "<a::B<T> as c::D>::at"];
        assert_eq!(names.map(unqualified), ["at"; 4]);
        assert_eq!(unqualified("main::{{closure}}"), unqualified("{closure#2}<u8>"));
    }
}
