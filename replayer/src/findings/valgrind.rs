//! Valgrind's suppressions.
//!
//! ```text
//! {
//!    any name
//!    Memcheck:Addr4
//!    fun:_ZN6vendor4peek*
//!    ...
//!    obj:*/libvendor.so*
//! }
//! ```

use wildmatch::WildMatch;

use super::valgrind_frames::{Pattern, Seen};

/// Memcheck's kinds that hunt does not look for, without their sizes.
const OTHER_KINDS: &str = "cond value jump overlap coremem user mempool fishyvalue realloczero badalign badalignment \
    badsize alignmismatch";

/// An error, as Memcheck sorts them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Class {
    /// `AddrN`. One finding has accesses of any size, and a string routine's differ, so N does not count.
    Access,
    /// `Param`.
    SystemCall,
    Free,
    DirectLeak,
    IndirectLeak,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Rule {
    pub classes: Vec<Class>,
    /// The frames between one `...` and the next. The first of these runs starts at the innermost frame.
    runs: Vec<Vec<Pattern>>,
}

/// The number of a line, and what is wrong with it.
pub(super) type Mistake = (usize, String);

/// Takes the lines that follow the `{` of line `opened`, which come without comments, empty ones and outer spaces.
/// `None` is a rule for another tool or error.
pub(super) fn parse<'a>(opened: usize, lines: impl Iterator<Item = (usize, &'a str)>) -> Result<Option<Rule>, Mistake> {
    let mut body = Vec::new();
    for (number, line) in lines {
        match line {
            "}" => return parse_body(&body, number),
            "{" => return Err((number, format!("a rule begins, and that of line {opened} has no `}}` yet"))),
            _ => body.push((number, line)),
        }
    }
    Err((opened, "this rule has no `}`".to_owned()))
}

fn parse_body(body: &[(usize, &str)], closed: usize) -> Result<Option<Rule>, Mistake> {
    let [_name, (number, line), rest @ ..] = body else {
        return Err((closed, "a rule needs a name, a line such as `Memcheck:Leak`, and frames".to_owned()));
    };
    let (tools, kind) = line.split_once(':').filter(|_| frame(line).is_err()).ok_or_else(|| {
        (*number, format!("`{line}` is no tool and kind such as `Memcheck:Leak`, which follow a rule's name"))
    })?;
    if !tools.split(',').any(|tool| tool.trim().eq_ignore_ascii_case("memcheck")) {
        return Ok(None);
    }
    let (lowered, mut rest) = (kind.trim().to_lowercase(), rest);
    let kind_of = lowered.trim_end_matches(|it: char| it.is_ascii_digit());
    let has_detail = matches!(kind_of, "param" | "fishyvalue") && rest.first().is_some_and(|it| frame(it.1).is_err());
    rest = &rest[usize::from(has_detail)..];
    let classes = match kind_of {
        "addr" => vec![Class::Access],
        "param" => vec![Class::SystemCall],
        "free" | "sizemismatch" => vec![Class::Free],
        "leak" => match rest.first().and_then(|it| Some((it.0, it.1.strip_prefix("match-leak-kinds:")?))) {
            Some((number, kinds)) => {
                rest = &rest[1..];
                leak_classes(kinds).map_err(|problem| (number, problem))?
            }
            None => vec![Class::DirectLeak, Class::IndirectLeak],
        },
        _ if OTHER_KINDS.split(' ').any(|it| it == kind_of) => Vec::new(),
        _ => return Err((*number, format!("`{kind}` is none of Memcheck's kinds, such as Addr4, Free and Leak"))),
    };
    if rest.is_empty() {
        return Err((closed, "this rule has no frame".to_owned()));
    }
    let frames = rest.iter().map(|&(number, line)| frame(line).map_err(|problem| (number, problem)));
    let frames = frames.collect::<Result<Vec<_>, _>>()?;
    let is_doubled = matches!(&frames[..], [Some(inner), Some(outer), ..] if outer.is_served_by(inner));
    let runs =
        frames[usize::from(is_doubled)..].split(Option::is_none).map(|run| run.iter().flatten().cloned().collect());
    Ok((!classes.is_empty()).then(|| Rule { classes, runs: runs.collect() }))
}

/// hunt reports neither reachable blocks nor those that a pointer into them holds, which are Memcheck's `possible`.
fn leak_classes(kinds: &str) -> Result<Vec<Class>, String> {
    let classes = |kind: &str| match kind.trim().to_lowercase().as_str() {
        "all" => Ok(vec![Class::DirectLeak, Class::IndirectLeak]),
        "definite" => Ok(vec![Class::DirectLeak]),
        "indirect" => Ok(vec![Class::IndirectLeak]),
        "possible" | "reachable" | "none" => Ok(Vec::new()),
        kind => Err(format!("`{kind}` is none of definite, indirect, possible, reachable, all and none")),
    };
    Ok(kinds.split(',').map(classes).collect::<Result<Vec<_>, _>>()?.concat())
}

/// `None` is `...`.
fn frame(line: &str) -> Result<Option<Pattern>, String> {
    let (key, value) = line.split_once(':').map_or(("", ""), |(key, value)| (key.trim_end(), value.trim_start()));
    Ok(Some(match key.to_lowercase().as_str() {
        _ if line == "..." => return Ok(None),
        "fun" | "obj" | "src" if value.is_empty() => return Err(format!("`{line}` has no pattern")),
        "fun" => Pattern::function(value),
        "obj" => Pattern::Object { path: WildMatch::new(value), is_preloaded: value.contains("vgpreload") },
        "src" => match value.rsplit_once(':').and_then(|(name, line)| Some((name, line.parse().ok()?))) {
            Some((name, line)) => Pattern::Source { name: WildMatch::new(name), line: Some(line) },
            None => Pattern::Source { name: WildMatch::new(value), line: None },
        },
        _ => return Err(format!("`{line}` is no frame: write `fun:`, `obj:` or `src:` and a pattern, or `...`")),
    }))
}

impl Rule {
    /// The stack may go on beyond the rule's last frame.
    pub fn fits(&self, mut stack: &[Seen]) -> bool {
        self.runs.iter().enumerate().all(|(number, run)| {
            let starts_at = |at: &usize| {
                stack.get(*at..at + run.len()).is_some_and(|part| run.iter().zip(part).all(|(it, seen)| it.fits(seen)))
            };
            let found = (0..=if number == 0 { 0 } else { stack.len() }).find(starts_at);
            found.inspect(|at| stack = &stack[at + run.len()..]).is_some()
        })
    }
}
